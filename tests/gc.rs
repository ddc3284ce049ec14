//! What is deleted, and above all what is not.

use crate::support::{Tmpfs, World};

#[test]
fn it_frees_finished_sessions_and_never_unlanded_work() {
    let world = World::new();
    let live = world.spawn("--merge-strategy merge", "signal started; await go; echo x > live");
    world.wait_for("started");
    let open = world.sh("strawpot create");
    world.keep("named", "echo x > named");
    let unnamed = world.start("--json", "echo x > unnamed").json();
    let nested = world.start("--json", "git init -q inner").exits(3).json();
    world.start("--name landed --merge-strategy merge", "echo x > landed").exits(0);
    world.start("--name dropped --merge-strategy discard", "echo x > dropped").exits(0);
    let freed = world.run("strawpot gc --json").json()["freed"].take();
    assert!(freed.as_array().unwrap().iter().all(|freed| freed["id"] == "spare-0"), "{freed}");

    world.configure("session.cleanup_period_days = 0");
    let state = "ls ~/.strawpot/*/*; git for-each-ref";
    let before = world.sh(state);
    assert!(world.sh("strawpot gc --dry-run").contains("in 3 items; kept 4"));
    assert_eq!(world.sh(state), before);
    let report = world.sh("strawpot gc");
    assert!(
        ["it is running", "it is open", "it is named", "its work stays on"]
            .iter()
            .all(|why| report.contains(why)),
        "{report}"
    );
    world.run("strawpot merge dropped").exits(2);
    assert_eq!(world.sh("git for-each-ref refs/strawpot/sessions/*/base | wc -l").trim(), "5");

    world.sh(&format!(
        "test ! -e {}; test -d {}/inner/.git; test -f {open}/f; strawpot gc; strawpot merge named {}",
        unnamed["path"], nested["path"], unnamed["id"]
    ));
    world.signal("go");
    live.finish().exits(0);
    world.sh("cat live named unnamed landed");
}

#[test]
fn an_environment_that_was_edited_since_capture_stays() {
    let world = World::new();
    let kept = world.start("--json", "echo x > x").json();
    world.configure("session.cleanup_period_days = 0");
    assert!(
        world
            .sh(&format!("echo later > {0}/later; strawpot gc; test -f {0}/later", kept["path"]))
            .contains("worked in since")
    );
}

#[test]
fn start_sweeps_what_is_past_its_time() {
    let world = World::new();
    world.start("--name old --merge-strategy merge", "echo x > x").exits(0);
    world.keep("waiting", "echo y > y");
    world.sh(r#"cd ~/.strawpot; for r in sessions/*/*/session.json; do sed 's/"updated_at": "20../"updated_at": "2001/' $r > r; mv r $r; done; touch -t 200101010000 projects/*/swept"#);
    world.start("--name new", "true").exits(0);
    assert_eq!(world.sh("ls ~/.strawpot/sessions/* | xargs"), "new waiting");
}

#[test]
fn commits_that_the_agent_left_aside_outlast_the_retention_period() {
    let world = World::new();
    world
        .start(
            "--name s",
            "git switch -q --detach; echo x > x; git add x; git commit -qm aside; git switch -q -",
        )
        .exits(0)
        .says("Other commits");
    world.configure("session.cleanup_period_days = 0");
    assert!(world.sh("strawpot gc").contains("holds commits that have not landed"));
    assert_eq!(world.sh("strawpot discard s; strawpot gc > /dev/null; git for-each-ref refs/strawpot"), "");
}

#[test]
fn cleanup_never_crosses_a_mount() {
    let world = World::new();
    let mount_point =
        world.sh(r#"cd "$(strawpot create --name s)"; mkdir node_modules; echo $PWD/node_modules"#);
    let Some(mount) = Tmpfs::mount(mount_point.as_ref()) else { return };
    world.run(&format!("echo precious > {mount_point}/data; strawpot discard s")).says("is a mount point");
    assert_eq!(world.sh(&format!("strawpot gc > /dev/null; cat {mount_point}/data")), "precious");
    drop(mount);
    world.sh("strawpot sessions");
    world.assert_nothing_left();
}

#[test]
fn a_session_survives_a_prune_while_its_folder_is_out_of_sight() {
    let world = World::new();
    world.keep("s", "echo x > x");
    world.sh("mv ~/.strawpot/worktrees ~/hidden; git worktree prune --expire now; strawpot sessions; mv ~/hidden ~/.strawpot/worktrees");
    world.sh("strawpot resume s --merge-strategy merge -- git commit -q --allow-empty -m again; test -f x");
}

#[test]
fn a_folder_deleted_by_hand_is_not_read_as_everything_deleted() {
    let world = World::new();
    world.keep("a", "echo a > a");
    world.keep("b", "echo b > b");
    world.sh("rm -rf ~/.strawpot/worktrees/*/*; strawpot merge a; strawpot resume b --merge-strategy merge -- test -f b; cat a b f");
    world.assert_nothing_left();
}

#[test]
fn the_project_itself_is_never_deleted() {
    let world = World::new();
    world.start("--name plain --isolation none --merge-strategy discard", "echo x > x").exits(0);
    world.keep("s", "echo y > y");
    let before = world.checkout();
    for command in
        ["discard plain", "merge plain", "discard .", "discard \"$PWD\"", "discard ../project", "discard ''"]
    {
        world.run(&format!("strawpot {command}")).exits(2);
    }
    // Even a record that points at the project.
    world.run(r#"record=$(echo ~/.strawpot/sessions/*/s/session.json); sed "s|$(strawpot path s)|$PWD|; s|\"owned\": .*|\"owned\": \"/\"|" $record > ~/r; mv ~/r $record; strawpot discard s --force"#).says("not inside");
    world.sh("STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc");
    assert_eq!(world.checkout(), before);
}

#[test]
fn too_many_ignored_bytes_hold_the_session() {
    let world = World::new();
    world
        .start(
            "--name s --merge-strategy merge",
            "echo x > x; mkdir notes; dd if=/dev/zero of=notes/big bs=1 count=1 seek=200000000",
        )
        .exits(3)
        .says("100 MiB");
    world.run("strawpot discard s").exits(3).says("--force");
    world.sh(r#"strawpot merge s --allow-incomplete; test -f x; test -f "$(strawpot path s)/notes/big"; strawpot discard s --force"#);
    world.assert_nothing_left();
}

#[test]
fn what_capture_cannot_hold_goes_only_by_force() {
    for (agent, flags) in [
        ("true", ""),
        ("echo x > x", ""),
        ("echo x > x", "--merge-strategy branch"),
        ("echo x > x", "--merge-strategy discard"),
    ] {
        let world = World::new();
        world.start("--name s", &format!("{agent}; git init -q inner; echo mine > inner/file")).exits(3);
        let merge = format!("strawpot merge s --allow-incomplete {flags}");
        assert_eq!(world.sh(&format!(r#"{merge}; {merge}; cat "$(strawpot path s)/inner/file""#)), "mine");
        world.run("strawpot discard s").exits(3);
        world.sh("strawpot discard s --force");
        world.assert_nothing_left();
    }
}

#[test]
fn the_ignored_files_that_go_with_a_record_are_named() {
    let world = World::new();
    world.start("", "mkdir notes; echo x > notes/plan").exits(0);
    world.configure("session.cleanup_period_days = 0");
    assert!(world.sh("strawpot gc --dry-run").contains("ignored files notes/plan"));
}
