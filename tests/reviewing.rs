//! Looking at a session's work, trying it, and landing a part of it.

use crate::support::{Tmux, Venue, World, column};

const AGENT: &str = "set-line f 1 agent; echo one >> pkg/a/file; git commit -qam own; echo two >> pkg/a/file; git commit -qam more
    echo new > pkg/new; rm pkg/b/file; echo secret > 'a b'";

fn names(world: &World, arguments: &str) -> String {
    world.sh(&format!("strawpot diff --name-only {arguments} | paste -sd,"))
}

#[test]
fn diff_takes_paths_from_where_the_user_stands() {
    let world = World::new();
    world.keep("s", AGENT);
    assert_eq!(names(&world, "s"), "a b,f,pkg/a/file,pkg/b/file,pkg/new");
    assert_eq!(names(&world, "s -- pkg/a 'a b'"), "a b,pkg/a/file");
    assert_eq!(names(&world, "s -- '*/file' ':!pkg/b'"), "pkg/a/file");
    assert_eq!(names(&world, "s -- pk"), "");
    assert_eq!(world.sh("cd pkg; strawpot diff s --name-only -- new ../f"), "f\npkg/new");
    assert_eq!(world.sh("strawpot diff s -- f | git apply; git status --short"), " M f");
    assert_eq!(column(&world.run("strawpot diff s --json -- f").json()["files"], "path"), "f");
    world.run("strawpot diff s -- ../elsewhere").exits(2);
    world.run("strawpot diff s pkg/a/file").exits(2).says("A path goes after `--`");
}

#[test]
fn two_sessions_differ_only_in_their_own_changes() {
    let world = World::new();
    world.keep("one", "echo same > same; echo 1 > x");
    world.sh("echo later > later; git add later; git commit -qm later");
    world.keep("two", "echo same > same; echo 2 > x");
    assert_eq!(world.sh("strawpot diff one two | grep '^[+-]' | xargs"), "--- a/x +++ b/x -1 +2");
}

#[test]
fn a_terminal_gets_the_users_pager_and_a_pipe_does_not() {
    let world = World::new();
    world.keep("s", r"printf 'a\033]0;title\007b\n' > x");
    world.sh(r#"git config core.pager 'cat > "$SIGNALS/paged"; echo "paged with $LESS"'; strawpot diff s | grep title"#);
    assert!(!world.signalled("paged"));
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot diff s");
    terminal.expect("paged with FRX");
    assert!(world.noted("paged").contains("\x1b[32m+a\\u{1b}]0;title"), "{:?}", world.noted("paged"));
    terminal.enter("GIT_PAGER=missing-pager strawpot diff s");
    terminal.expect("+++ b/x");
}

#[test]
fn a_part_lands_and_the_rest_is_kept() {
    for strategy in ["merge", "squash", "rebase", "local"] {
        let world = World::new();
        world.keep("s", AGENT);
        let merge = format!("strawpot merge s --merge-strategy {strategy}");
        world
            .run(&format!("{merge} --only pkg/a --only pkg/b --verify 'test ! -e pkg/new'"))
            .exits(0)
            .says("This is the rest");
        assert_eq!((world.state("s"), names(&world, "s")), ("kept/requested".into(), "a b,f,pkg/new".into()));
        assert_eq!(world.sh("cat pkg/a/file | xargs; ls pkg; head -n 1 f; git log --oneline -- 'a b' f | wc -l | tr -d ' '"), "a one two\na\n1\n1");

        world.sh(&format!(
            "{merge} --only f; strawpot undo s; test $(head -n 1 f) = 1; grep -q two pkg/a/file"
        ));
        assert_eq!(names(&world, "s"), "a b,f,pkg/new", "{strategy}");
        world.sh("strawpot undo s; git diff --quiet $(git rev-list HEAD | tail -n 1)");
        assert_eq!(names(&world, "s"), "a b,f,pkg/a/file,pkg/b/file,pkg/new", "{strategy}");

        // The user's later edit of a landed file is not taken back by the rest.
        world.sh(&format!("{merge} --only pkg/a; echo mine > pkg/a/file; git commit -qam mine; {merge}"));
        assert_eq!(world.sh("cat 'a b' pkg/new pkg/a/file | xargs; head -n 1 f"), "secret new mine\nagent");
        assert_eq!(world.state("s"), "landed");
        world.assert_nothing_left();
    }
}

#[test]
fn the_rest_goes_on_under_every_isolation_and_without_an_environment() {
    for venue in Venue::all() {
        for (name, strategy) in [("kept", "ask"), ("bare", "branch")] {
            venue
                .start(
                    &format!("--name {name} --merge-strategy {strategy}"),
                    &format!("touch {name}1 {name}2"),
                )
                .exits(0);
            venue.sh(&format!("strawpot merge {name} --only {name}1; test ! -e {name}2; git rm -q {name}1; git commit -qm drop"));
            venue.sh(&format!("strawpot resume {name} --merge-strategy merge -- cp {name}2 {name}3"));
            assert_eq!(venue.sh(&format!("echo {name}*")), format!("{name}2 {name}3"));
        }
    }
}

#[test]
fn a_part_that_cannot_land_changes_nothing() {
    let world = World::new();
    world.keep("s", AGENT);
    world.sh("set-line f 1 mine; git commit -qam mine");
    let before = world.checkout();
    for flags in [
        "--only pkg --only typo",
        "--only ''",
        "--only /",
        "--only pkg --merge-strategy pr",
        "--only pkg --merge-strategy discard",
    ] {
        world.run(&format!("strawpot merge s {flags}")).exits(2);
    }
    world.run("strawpot merge s --only pkg --verify false").exits(3);
    world.run("strawpot merge s --only f").exits(3).says("conflicts with main in f");
    assert_eq!(world.checkout(), before);
    world.sh("strawpot merge s --only pkg; cat pkg/new");
    world.keep("whole", "touch y");
    world.sh("strawpot merge whole --only .");
    assert_eq!(world.state("whole"), "landed");
}

#[test]
fn a_kill_while_a_part_lands_never_ends_the_session() {
    for point in (1..).step_by(2) {
        let world = World::in_memory();
        world.keep("s", "touch x y");
        let was_killed =
            world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot merge s --only x")).was_killed();
        assert_eq!(world.show("s")["state"], "kept", "at {point}");
        assert_eq!(
            names(&world, "s"),
            if world.project.join("x").exists() { "y" } else { "x,y" },
            "at {point}"
        );
        world.sh("strawpot merge s; cat x y");
        if !was_killed {
            return assert!(point > 10);
        }
    }
}

#[test]
fn shell_and_open_lead_to_the_sessions_files() {
    for venue in Venue::all() {
        venue.keep("s", "echo x > x");
        let ran = venue.run("echo 'cat x; touch y; exit 7' | SHELL=/no/such/shell strawpot shell s").exits(7);
        assert_eq!((ran.stdout.as_str(), names(&venue, "s").as_str()), ("x\n", "x,y"));
        venue.install("edit", r#"echo "$1" > "$2/z""#);
        venue.sh("EDITOR=false VISUAL='edit --wait' strawpot open s; strawpot merge s");
        assert_eq!(venue.sh("cat z"), "--wait");
        venue.run("EDITOR=true strawpot open s").exits(2).says("no environment");
    }
}

#[test]
fn compare_shows_each_attempts_agent_cost_and_answer() {
    let world = World::new();
    world.install("thinker", r#"touch x; report "{\"last_message\": \"Idea $STRAWPOT_SESSION_ID\\nand more\", \"usage\": {\"cost_usd\": 0.25}}""#);
    let shown = world.sh("strawpot start --name a --attempts 2 -- thinker; strawpot compare a");
    for part in ["thinker", "$0.25", "Idea a-"] {
        assert_eq!(shown.matches(part).count(), 2, "{shown}");
    }
}

#[test]
fn verify_runs_the_gate_on_the_merged_result_and_lands_nothing() {
    let world = World::new();
    world.keep("none", "touch x");
    world.run("strawpot verify none").exits(0).says("nothing to verify");
    world.configure("session.verify = 'cat x y'");
    world.keep("s", "echo x > x");
    assert!(world.show("s")["verified"].is_null());
    world.run("strawpot verify s").exits(3).says("cat: y").says("--fix");
    assert_eq!((world.state("s").as_str(), &world.show("s")["verified"]), ("kept/requested", &false.into()));
    world.run("strawpot merge s").exits(3);
    let before = world.sh("touch y; git add y; git commit -qm y; git rev-parse HEAD");
    world.run("strawpot verify s").exits(0).says("Passed");
    assert_eq!((world.state("s"), world.sh("git rev-parse HEAD")), ("kept/requested".into(), before));
    world
        .run("echo mine > x; git add x; git commit -qm x; strawpot verify s")
        .exits(3)
        .says("conflicts with main");
}

#[test]
fn a_background_session_is_verified_and_stays_as_it_ended() {
    let world = World::new();
    world.configure("session.verify = 'grep good x'\nsession.fix_attempts = 2");
    world.sh("for word in good bad; do strawpot start -d --name $word -- sh -c \"echo $word >> x\"; done");
    let ended = world.run("strawpot wait good bad --json").exits(0).json();
    assert_eq!([column(&ended, "reason"), column(&ended, "verified")], ["requested requested", "true false"]);
    let listed = world.sh("strawpot sessions");
    assert!(listed.contains("passed") && listed.contains("failed"), "{listed}");
    world.sh(
        r#"strawpot resume bad --fix -- sh -ec 'echo "$STRAWPOT_TASK" | grep "grep good x"; echo good > x'"#,
    );
    assert_eq!(world.state("bad"), "kept/requested");
}

#[test]
fn a_verdict_is_about_the_whole_work_as_it_is_and_its_own_gate() {
    let world = World::new();
    let verdict = || column(&world.run("strawpot sessions --json").json(), "verified");
    world.start("--name s --verify 'test -e y -a ! -e bad'", "touch x y").exits(0);
    world.run("strawpot verify s; strawpot merge s --only x").exits(3).says("test -e y");
    assert_eq!([verdict(), world.state("s")], ["true", "kept/requested"]);
    world.sh("touch $(strawpot path s)/bad");
    assert_eq!(verdict(), "null");
    world.run("strawpot verify s").exits(3);
    world.run("strawpot verify s --verify true").exits(0).says("Passed");
    assert_eq!(verdict(), "false");

    world.keep("none", "touch z");
    world.run("strawpot verify none --verify false").exits(3);
    world.run("strawpot verify none").exits(0);
}

#[test]
fn an_uncommitted_part_is_neither_committed_with_the_rest_nor_lost() {
    for (finish, status) in [
        ("strawpot merge s", "?? x ?? y"),
        ("git add x; git commit -qm x; strawpot merge s --merge-strategy squash", ""),
    ] {
        let world = World::new();
        world.keep("s", "echo x > x; echo y > y; git add x y; git commit -qm own");
        world.sh("strawpot merge s --only x --merge-strategy local; git commit -q --allow-empty -m later; strawpot sync s");
        assert_eq!(names(&world, "s"), "y");
        world.run("strawpot merge s --merge-strategy merge").exits(3).says("landed uncommitted");
        assert_eq!(world.sh(&format!("{finish}; test -e x -a -e y; git status --short | xargs")), status);
    }
}

#[test]
fn parts_that_were_undone_do_not_land_again_with_their_undos() {
    let world = World::new();
    world.keep("s", "touch x y z");
    world.sh("strawpot merge s --only x -m X; strawpot merge s --only y -m Y; strawpot undo; strawpot undo; strawpot merge s; cat x y z");
    assert_eq!(
        world.sh("git log --format=%s | paste -sd,"),
        "Changes from session s,Undo session s,Undo session s,Y,X,first"
    );
}

#[test]
fn a_files_name_is_no_pattern() {
    let world = World::new();
    world.keep("s", "touch '[id].ts' i.ts");
    assert_eq!([names(&world, "s -- '[id].ts'"), names(&world, "s -- '[ab-z].ts'")], ["[id].ts", "i.ts"]);
}
