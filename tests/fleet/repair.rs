use crate::support::World;

/// Sets line 2 to its name; told of a conflict, it keeps both sides. It never runs git.
const AGENT: &str = r#"if [ -z "$STRAWPOT_FIX" ]; then set-line f 2 agent; signal up; await go; exit; fi
    echo "$STRAWPOT_TASK" > $SIGNALS/task; grep -v '^[<=>]\{7\}' f > new; mv new f"#;

/// The user changes line 2, and adds a file, while `agent` runs.
fn collide(world: &World, flags: &str, agent: &str, user: &str) -> crate::support::Ran {
    let session = world.spawn(&format!("--name s --task 'Do the thing' {flags}"), agent);
    world.wait_for("up");
    world.sh(&format!("set-line f 2 user; echo u > pkg/b/more; {user}; signal go"));
    session.finish()
}

const COMMIT: &str = "git add f pkg; git commit -qm user";

fn assert_repaired(world: &World, context: &str) {
    let found = world.sh(
        "sed -n 2,3p f; cat pkg/b/more pkg/b/file; git log -p --remerge-diff main | grep -c '^+<<<' || true",
    );
    assert_eq!(found, "agent\nuser\nu\nb\n0", "{context}");
    world.assert_nothing_left();
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_then_lands() {
    let cases = [
        ("merge", "Do the thing/user/first"),
        ("squash", "Do the thing/user/first"),
        ("rebase", "Do the thing/user/first"),
        ("local", "user/first"),
        ("squash --sparse pkg/a", "Do the thing/user/first"),
    ];
    for (strategy, history) in cases {
        let world = World::new();
        world.configure("[session]\nfix_attempts = 1");
        collide(&world, &format!("--merge-strategy {strategy}"), AGENT, COMMIT)
            .exits(0)
            .says("Fixing s, attempt 1 of 1");
        assert_repaired(&world, strategy);
        assert_eq!(
            world.sh("git log --first-parent --format=%s main").replace('\n', "/"),
            history,
            "{strategy}"
        );
        let task = world.sh("cat $SIGNALS/task");
        assert!(task.contains("conflict:\n- f\n") && task.ends_with("Do the thing"), "{task}");
    }
}

#[test]
fn a_conflict_is_repaired_in_a_private_repository_too() {
    for isolation in crate::support::private_isolations() {
        let world = World::new();
        world.configure("[session]\nfix_attempts = 1");
        let agent =
            format!("{AGENT}; git log --format=%s main; git status --short; git commit -qam resolved");
        let ran = collide(&world, &format!("--isolation {isolation} --merge-strategy merge"), &agent, COMMIT)
            .exits(0);
        assert_eq!(ran.stdout, "user\nfirst\n M f\n");
        assert_repaired(&world, isolation);
    }
}

#[test]
fn what_lands_uncommitted_is_repaired_against_the_users_edits() {
    for flags in ["--base dirty --merge-strategy local", "--merge-strategy local"] {
        let world = World::new();
        world.configure("[session]\nfix_attempts = 1");
        world.sh("set-line f 8 mine; echo draft > draft");
        // A session that started from the user's work had the draft all along.
        let given = if flags.contains("dirty") { "f, pkg/b/more" } else { "draft, f, pkg/b/more" };
        collide(&world, flags, AGENT, "true")
            .exits(0)
            .says(&format!("now has your uncommitted changes to {given}, because"));
        assert_repaired(&world, flags);
        assert_eq!(world.sh("grep -c mine f; git log --format=%s main"), "1\nfirst");
    }
    // Left unresolved, it is finished in the session's folder, with nothing more to merge there.
    let world = World::new();
    collide(&world, "--merge-strategy local", AGENT, "true").exits(3);
    world
        .run("strawpot resume s --fix -- true")
        .exits(3)
        .says("or resolve it in its folder and strawpot merge s");
    world.sh(r#"perl -ni -e 'print unless /^[<=>]{7}/' "$(strawpot path s)/f"; strawpot merge s"#);
    assert_repaired(&world, "by hand");
    // To land it as a commit, the agent would have to commit their work.
    let world = World::new();
    world.configure("[session]\nfix_attempts = 1");
    collide(&world, "--merge-strategy merge", AGENT, "true").exits(3);
    world.run("strawpot resume s --fix").exits(3).says("your uncommitted work");
    assert!(!world.signalled("task"));
}

#[test]
fn conflict_markers_never_land() {
    let world = World::new();
    world.configure("[session]\nfix_attempts = 2");
    let careless = r#"if [ -z "$STRAWPOT_FIX" ]; then set-line f 2 agent; signal up; await go; exit; fi
        echo try >> tries; git add -A; git commit -qm "markers and all""#;
    collide(&world, "--merge-strategy merge", careless, COMMIT)
        .exits(3)
        .says("attempt 2 of 2")
        .says("still has conflict markers in f");
    let heir = world.start("--name heir --base strawpot/s --into main --merge-strategy merge", "touch new");
    heir.exits(3).says("markers in f");
    world.sh(r#"strawpot discard heir; cd "$(strawpot path s)"; git mv f moved"#);
    world.run("strawpot merge s").exits(3).says("markers in moved");
    world.sh(r#"cd "$(strawpot path s)"; git mv moved f"#);
    world
        .spawn_with(r#"strawpot resume s --fix --task 'Keep both' -- sh -ec "$1""#, &[AGENT])
        .finish()
        .exits(0);
    assert_repaired(&world, "by hand");
    assert!(world.sh("cat $SIGNALS/task").contains("Keep both"));
    assert_eq!(world.sh("git log -p main | grep -c '<<<' || true"), "0");
}

#[test]
fn a_conflict_without_markers_is_not_taken_as_resolved() {
    let world = World::new();
    let agent = r#"[ -n "$STRAWPOT_FIX" ] || { set-line f 2 agent; signal up; await go; }"#;
    collide(&world, "", agent, "git rm -qf f; git commit -qm gone").exits(0);
    world.run("strawpot resume s --fix").exits(2).says("not held by a conflict");
    world.run("strawpot merge s").exits(3).says("resume s --fix");
    world.run("strawpot resume s --fix").exits(3);
    // It lands as `merge` would have, although the session's own strategy is `ask`.
    world.sh("strawpot resume s --fix -- rm f");
    assert_eq!(world.state("s"), "landed");
}

#[test]
fn a_failed_verify_is_quoted_to_an_agent_that_sees_the_merged_result() {
    let world = World::new();
    world.configure(
        "[session]\nfix_attempts = 3\nverify = ['cmp -s copy pkg/b/more || { echo copy is stale; exit 1; }']",
    );
    let agent = r#"if [ -z "$STRAWPOT_FIX" ]; then touch copy; signal up; await go; exit; fi
        echo "$STRAWPOT_FIX $STRAWPOT_TASK" | grep -c -e '^verify_failed' -e '^copy is stale'; cp pkg/b/more copy"#;
    assert_eq!(collide(&world, "--merge-strategy squash", agent, COMMIT).exits(0).stdout, "2\n");
    assert_eq!(world.sh("cat copy; git log --format=%s main"), "u\nDo the thing\nuser\nfirst");
}

#[test]
fn a_kill_while_the_target_is_merged_in_lands_no_marker_and_reverts_nothing() {
    for point in (1..).step_by(4) {
        let world = World::new();
        collide(&world, "--merge-strategy squash", AGENT, COMMIT).exits(3);
        let ran = world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot resume s --fix"));
        if world.signalled("task") || !ran.was_killed() {
            return assert!(point > 10);
        }
        world.sh("strawpot stop s");
        // Cut short after the files, the merge looks like the agent's own edit, and is made once more.
        for _ in (0..2).take_while(|_| world.run("strawpot merge s").status.code() == Some(3)) {
            world.run("strawpot resume s --fix");
        }
        assert_repaired(&world, &format!("killed at {point}"));
    }
}

#[test]
fn markers_of_a_merge_by_hand_or_of_another_size_do_not_land() {
    let world = World::new();
    collide(&world, "--merge-strategy merge", AGENT, COMMIT).exits(3);
    world.sh(r#"cd "$(strawpot path s)"; git merge main || git commit -qam careless"#);
    world.run("strawpot merge s").exits(3).says("markers in f");
    world.run(r#"git -C "$(strawpot path s)" mv f g; strawpot merge s"#).exits(3).says("markers in g");

    let world = World::new();
    world.sh("echo 'f conflict-marker-size=3' > .gitattributes; git add .; git commit -qm short");
    collide(&world, "--merge-strategy merge", AGENT, COMMIT).exits(3);
    world.run("strawpot resume s --fix -- touch other").exits(3).says("markers in f");

    // Written on purpose, they are only text.
    world.start("--merge-strategy merge", r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' > sample").exits(0);
}

#[test]
fn a_repair_that_fails_or_passes_over_a_binary_file_can_be_tried_again() {
    let world = World::new();
    let agent = format!(r#"[ -n "$STRAWPOT_FIX" ] || printf 'agent\0' > image; {AGENT}"#);
    collide(
        &world,
        "--merge-strategy merge",
        &agent,
        &format!(r"printf 'user\0' > image; git add image; {COMMIT}"),
    )
    .exits(3);
    world.run("strawpot resume s --fix -- false").exits(4);
    assert_eq!(world.run("strawpot sessions --json").json()[0]["conflicts_with_target"][0], "f");
    let mends_text = world.spawn_with(r#"strawpot resume s --fix -- sh -ec "$1""#, &[AGENT]);
    mends_text.finish().exits(3).says("left the conflict in image");
    assert!(world.sh("cat $SIGNALS/task").contains("deleted on one side: image"));
    assert_eq!(world.sh("strawpot resume s --fix -- sh -c 'echo both > image'; cat image"), "both");
    assert_repaired(&world, "binary");
}
