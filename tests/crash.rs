//! A session is cut short at every step that writes: by SIGKILL, by a failing git, by a full disk.

use crate::support::{Ran, Tmpfs, World, is_alive, poll};

const AGENT: &str = "echo $$ > $SIGNALS/agent; set-line f 9 agent; git commit -qam own; mkdir -p new notes; echo n > new/file; echo plan > notes/plan.md
    rm -r pkg/b; echo file > pkg/b; signal agent-done";

/// The user has staged, unstaged and untracked work, some of it in the file that the agent edits.
fn dirty_checkout(world: &World) -> String {
    world.sh("echo secret > .env; echo .env > .worktreeinclude; set-line f 1 staged; git add f; set-line f 4 unstaged; echo u > untracked");
    world.checkout()
}

fn start(world: &World, variables: &str, flags: &str) -> Ran {
    world
        .spawn_with(
            &format!(r#"exec env {variables} strawpot start --name s {flags} -- sh -ec "$1""#),
            &[AGENT],
        )
        .finish()
}

/// What must hold after any failure, once the next command has run.
fn check_recovery(world: &World, before: &str, strategy: &str, context: &str) {
    let list = || world.run("strawpot sessions --all --json").exits(0).json();
    poll("the agent to end", || list()[0]["state"] != "running");
    let session = &list()[0];
    let (state, worked) = (session["state"].as_str().unwrap_or("absent"), world.signalled("agent-done"));
    if state != "landed" {
        assert_eq!(world.checkout(), before, "{context}: {session:#}");
    }
    assert!(!worked || matches!(state, "kept" | "landed"), "{context}: {session:#}");
    let finish = if worked { format!("merge s --merge-strategy {strategy}") } else { "discard s".to_owned() };
    if state != "absent" {
        let ran = world.run(&format!("strawpot {finish}"));
        assert!(ran.status.success(), "{context}: {}", ran.stderr);
    }
    if worked {
        assert_eq!(
            world.sh("sed -n 9p f; cat new/file pkg/b ~/.strawpot/sessions/*/s/ignored/notes/plan.md"),
            "agent\nn\nfile\nplan",
            "{context}"
        );
    }
    world.start("--merge-strategy merge", "echo next > next").exits(0);
    let staged = world.sh("git diff --cached -U0 | grep '^[+-][a-z0-9]' | xargs; git diff -U0 | grep -c unstaged; cat untracked .env next");
    assert_eq!(staged, "-1 +staged\n1\nu\nsecret\nnext", "{context}");
    if strategy != "local" {
        assert_eq!(world.sh("git status --short"), "MM f\n?? .worktreeinclude\n?? untracked", "{context}");
    }
    world.assert_nothing_left();
}

/// Kills the recovery at its first write, then at its second, until one gets through.
fn kill_every_recovery(world: &World) {
    (1..).find(|point| {
        !world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot sessions")).was_killed()
    });
}

fn kill_at_every_step(prepare: impl Fn(&World), strategy: &str, flags: &str, variables: &str) {
    for point in 1.. {
        let world = World::in_memory();
        prepare(&world);
        let before = dirty_checkout(&world);
        let ran = start(
            &world,
            &format!("STRAWPOT_KILL_AT={point} {variables}"),
            &format!("--merge-strategy {strategy} {flags}"),
        );
        if !ran.was_killed() {
            ran.exits(0);
            return assert!(point > 30, "only {point} steps were found");
        }
        assert_eq!(
            world.sh("sed -n '1p;4p' f; git show :f | head -n 1"),
            "staged\nunstaged\nstaged",
            "before recovery, at {point}"
        );
        // Recovery stops an agent that was not yet recorded, and a git that is stopped can leave a lock.
        let agent = || std::fs::read_to_string(world.root.join("signals/agent"));
        poll("the agent to end", || !agent().is_ok_and(|pid| pid.is_empty() || is_alive(&pid)));
        // Neighbouring points leave recovery much the same to do.
        if point % 4 == 0 {
            kill_every_recovery(&world);
        }
        check_recovery(&world, &before, strategy, &format!("killed at {point}"));
    }
}

#[test]
fn a_kill_at_any_step_of_a_verified_merge_loses_nothing() {
    let leave_a_spare = |world: &World| {
        drop(world.sh("strawpot start -- true; rm -r ~/.strawpot/sessions/*/*; git for-each-ref --format='delete %(refname)' refs/strawpot | git update-ref --stdin"))
    };
    kill_at_every_step(leave_a_spare, "merge", "--verify 'test -f new/file'", "");
}

#[test]
fn a_kill_at_any_step_of_a_local_landing_loses_nothing() {
    kill_at_every_step(|_| {}, "local", "", "STRAWPOT_KILL_AFTER=ticket");
}

#[test]
fn locks_of_a_git_that_died_with_us_are_cleared() {
    if !cfg!(target_os = "linux") {
        return crate::support::skip("Linux");
    }
    for point in ["swap:1", "swap:3", "commit-refs:1", "commit-refs:2", "commit-refs:3", "commit-refs:4"] {
        let world = World::in_memory();
        let before = dirty_checkout(&world);
        assert!(
            start(
                &world,
                &format!("STRAWPOT_KILL_AT={point} STRAWPOT_KILL_CHILDREN=1"),
                "--merge-strategy squash"
            )
            .was_killed()
        );
        // A reftable's one lock is not held while files are swapped.
        let was_locked = !(world.uses_reftable() && point.starts_with("swap"));
        assert_eq!(!world.sh("find .git/ref* -name '*.lock'").is_empty(), was_locked, "{point}");
        check_recovery(&world, &before, "squash", point);
    }
}

#[test]
fn a_kill_at_any_step_of_an_undo_loses_nothing() {
    for point in 1.. {
        let world = World::in_memory();
        dirty_checkout(&world);
        start(&world, "", "--merge-strategy squash").exits(0);
        let landed = world.checkout();
        let killed = world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot undo s")).was_killed();
        if world.state("s") == "landed" {
            assert_eq!(world.checkout(), landed, "{point}");
        } else {
            assert_eq!(world.sh("git diff --name-only HEAD HEAD~2; sed -n 9p f"), "9", "{point}");
        }
        check_recovery(&world, &world.checkout(), "squash", &format!("undo killed at {point}"));
        if !killed {
            return assert!(point > 15);
        }
    }
}

#[test]
fn a_file_edited_after_the_crash_is_not_rolled_back() {
    let world = World::new();
    dirty_checkout(&world);
    assert!(start(&world, "STRAWPOT_KILL_AT=swap:3", "--merge-strategy merge").was_killed());
    world.sh("grep -q agent f; echo later >> f");
    world.run("strawpot sessions").exits(0).says("rolled back").says("f was edited before the landing could");
    assert_eq!(
        world.sh("tail -n 1 f; sed -n '4p;9p' .git/strawpot-rescued/*/f; cat pkg/b/file"),
        "later\nunstaged\n9\nb"
    );
}

#[test]
fn a_landing_that_rolls_back_a_killed_one_names_the_files_that_it_left_alone() {
    let world = World::new();
    dirty_checkout(&world);
    let next = world.spawn("--name next --merge-strategy merge", "signal running; await go; touch other");
    world.wait_for("running");
    assert!(start(&world, "STRAWPOT_KILL_AT=swap:3", "--merge-strategy merge").was_killed());
    world.sh("grep -q agent f; echo later >> f; signal go");
    next.finish().exits(0).says("f was edited before the landing could");
    assert_eq!(world.sh("tail -n 1 f; sed -n 9p .git/strawpot-rescued/*/f; ls other"), "later\n9\nother");
}

#[test]
fn a_git_that_fails_at_any_call_loses_nothing() {
    for (comparison, lasting, step) in [("-eq", "once", 1), ("-ge", "from then on", 3)] {
        for call in (1..).step_by(step) {
            let world = World::in_memory();
            let (before, git) = (dirty_checkout(&world), world.sh("command -v git"));
            world.install(
                "git",
                &format!(
                    r#"if [ -n "$FAIL_AT" ] && [ -z "$STRAWPOT_SESSION_ID" ]; then
                        echo >> "$SIGNALS/calls"
                        if [ $(wc -l < "$SIGNALS/calls") {comparison} $FAIL_AT ]; then signal failed; echo 'fatal: out of order' >&2; exit 128; fi
                    fi; exec {git} "$@""#
                ),
            );
            let ran = start(&world, &format!("FAIL_AT={call}"), "--merge-strategy merge");
            assert!(
                matches!(ran.status.code(), Some(0 | 1 | 3)) && !ran.stderr.contains("panicked"),
                "{ran:?}"
            );
            check_recovery(
                &world,
                &before,
                "merge",
                &format!("git failed at call {call}, {lasting}: {}", ran.stderr),
            );
            if world.sh(r#"wc -l < "$SIGNALS/calls""#).trim().parse::<u32>().unwrap() < call {
                assert!(call > 20);
                break;
            }
        }
    }
}

#[test]
fn a_failed_look_after_the_landing_keeps_the_environment_of_a_landed_session() {
    let world = World::new();
    let git = world.sh("command -v git");
    world.install(
        "git",
        &format!(
            r#"if [ -e "$SIGNALS/verified" ] && [ "$PWD" != "${{PWD%/s}}" ]; then exit 128; fi; exec {git} "$@""#
        ),
    );
    let flags = "--name s --merge-strategy merge --verify 'sleep 0.02; touch ../s/x; signal verified'";
    world.start(flags, "echo x > x").exits(0).says("Landed s").says("Not captured").says("environment is at");
    world.sh(
        r#"rm "$SIGNALS/verified"; echo y > "$(strawpot path s)/y"; strawpot merge s --verify true; cat x y"#,
    );
    world.assert_nothing_left();
}

#[test]
fn a_disk_that_fills_at_any_point_loses_nothing() {
    for free_pages in (0..).step_by(2) {
        let world = World::bare();
        let Some(disk) = Tmpfs::mount(&world.root.join("disk")) else { return };
        world.make_folders();
        world.init("");
        let before = dirty_checkout(&world);
        disk.leave_free(free_pages);
        let ran = start(&world, "", "--merge-strategy merge");
        disk.leave_free(10_000);
        assert!(
            ran.status.code().is_some_and(|code| code <= 4) && !ran.stderr.contains("panicked"),
            "{ran:?}"
        );
        check_recovery(&world, &before, "merge", &format!("{free_pages} pages free: {}", ran.stderr));
        if ran.status.success() {
            return assert!(free_pages > 20);
        }
    }
}

#[test]
fn one_damaged_or_newer_record_does_not_break_the_others() {
    let world = World::new();
    for name in ["damaged", "newer", "fine"] {
        world.keep(name, &format!("echo x > {name}"));
    }
    world.sh(r#"cd ~/.strawpot/sessions/*; echo '{"form' > damaged/session.json; echo '{"format": 2}' > newer/session.json"#);
    let listed =
        world.run("strawpot sessions --json").exits(0).says("is damaged").says("newer strawpot").json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    world.run("strawpot merge newer").exits(1).says("Upgrade");
    world.start("--name damaged", "true").exits(1);
    world.sh("strawpot merge fine; STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc");
    assert_eq!(world.sh("cd ~/.strawpot; cat sessions/*/newer/session.json worktrees/*/damaged/damaged worktrees/*/newer/newer"), "{\"format\": 2}\nx\nx");
}
