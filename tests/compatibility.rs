//! A released strawpot writes the state, and this build carries on with it.

use crate::support::{Release, World, upgrade, upgrade_and_compare};

/// Leaves a commit of the agent's own, and a change for capture to commit.
const AGENT: &str = "set-line f 9 agent; git commit -qam own; echo loose > loose";

/// Resumes the session `s` with the script `agent`, and leaves it kept.
#[track_caller]
fn resume(world: &World, agent: &str) {
    let script = r#"strawpot resume s --merge-strategy ask -- sh -ec "$1""#;
    world.spawn_with(script, &[agent]).finish().exits(0);
    assert_eq!(world.state("s"), "kept/requested");
}

#[track_caller]
fn assert_work_is_in_checkout(world: &World) {
    assert_eq!(world.sh("sed -n 9p f; cat loose"), "agent\nloose");
}

/// Undoes the landing of `s`, and then lands it again.
#[track_caller]
fn undo_and_land_again(world: &World, strategy: &str) {
    assert_eq!(world.sh("strawpot undo s; sed -n 9p f; test ! -e loose"), "9", "{strategy}");
    assert_eq!(world.state("s"), "kept/undone");
    world.sh(&format!("strawpot merge s --merge-strategy {strategy}"));
    assert_work_is_in_checkout(world);
    world.assert_nothing_left();
}

#[test]
fn a_kept_session_lands_by_each_strategy_and_is_undone() {
    for release in Release::each() {
        for (strategy, own_commits) in [("merge", 1), ("rebase", 1), ("squash", 0), ("local", 0)] {
            let world = release.world();
            world.start("--name s -m work", AGENT).exits(0);
            world.sh("set-line f 1 user; git commit -qam user");
            upgrade_and_compare(&world);

            world.sh(&format!("strawpot merge s --merge-strategy {strategy}"));
            assert_work_is_in_checkout(&world);
            assert_eq!(world.sh("head -n 1 f"), "user");
            let history = world.sh("git log --format=%s");
            assert_eq!(history.lines().filter(|subject| *subject == "own").count(), own_commits, "{history}");
            assert_eq!(world.sh("git log --format=%ae%n%ce | sort -u"), "user@example.com", "{strategy}");
            undo_and_land_again(&world, strategy);
        }
    }
}

#[test]
fn a_session_is_resumed_however_it_ended() {
    let endings = [
        ("", "true", "kept/requested"),
        ("--merge-strategy branch", "true", "kept/requested"),
        ("--merge-strategy merge", "exit 1", "kept/agent_failed"),
        ("--merge-strategy merge --verify 'test -f more'", "true", "kept/verify_failed"),
        ("--merge-strategy discard", "true", "discarded"),
    ];
    for release in Release::each() {
        for (flags, ending, state) in endings {
            let world = release.world();
            world.start(&format!("--name s {flags}"), &format!("{AGENT}; {ending}"));
            assert_eq!(world.state("s"), state);
            upgrade_and_compare(&world);

            resume(&world, "grep -q agent f; cp loose more");
            assert_eq!(world.sh("strawpot merge s --merge-strategy merge; git show HEAD:more"), "loose");
            assert_work_is_in_checkout(&world);
            undo_and_land_again(&world, "merge");
        }
    }
}

#[test]
fn a_failed_or_discarded_session_lands_as_it_is() {
    for release in Release::each() {
        for (flags, ending, code) in [("", "exit 1", 4), ("--merge-strategy discard", "true", 0)] {
            let world = release.world();
            world.start(&format!("--name s {flags}"), &format!("{AGENT}; {ending}")).exits(code);
            upgrade_and_compare(&world);

            world.sh("strawpot merge s");
            assert_work_is_in_checkout(&world);
            world.assert_nothing_left();
        }
    }
}

#[test]
fn a_resumed_session_runs_the_command_that_it_was_started_with() {
    for release in Release::each() {
        let world = release.world();
        world.keep("s", "echo run >> runs");
        upgrade_and_compare(&world);

        assert_eq!(world.sh("strawpot resume s --merge-strategy merge; cat runs"), "run\nrun");
    }
}

#[test]
fn a_conflict_is_repaired() {
    for release in Release::each() {
        let world = release.world();
        world.keep("s", AGENT);
        world.run("set-line f 9 user; git commit -qam user; strawpot merge s").exits(3);
        upgrade_and_compare(&world);

        world.sh("strawpot resume s --fix -- sh -ec 'grep -q \"^<<<<<<<\" f; seq 10 > f; set-line f 9 both'");
        assert_eq!(world.sh("sed -n 9p f; cat loose; git status --short"), "both\nloose");
        world.assert_nothing_left();
    }
}

#[test]
fn the_uncommitted_work_in_a_dirty_base_stays_out_of_history() {
    for release in Release::each() {
        let world = release.world();
        world.sh("set-line f 1 mine; echo mine > untracked");
        let before = world.checkout();
        world.start("--name s --base dirty", AGENT).exits(0);
        upgrade_and_compare(&world);

        resume(&world, "grep -q mine f; grep -q mine untracked");
        world.run("strawpot merge s --merge-strategy merge").exits(2);
        world.sh("strawpot merge s");
        assert_work_is_in_checkout(&world);
        assert_eq!(world.sh("git log --format=%s; head -n 1 f; cat untracked"), "first\nmine\nmine");
        world.sh("strawpot undo s");
        assert_eq!(world.checkout(), before);
    }
}

#[test]
fn a_sparse_session_keeps_its_cone() {
    for release in Release::each() {
        let world = release.world();
        world.start("--name s --sparse pkg/a", AGENT).exits(0);
        world.start("--name stray --sparse pkg/a", "mkdir pkg/c; echo c > pkg/c/file");
        upgrade_and_compare(&world);

        assert_eq!(world.show("stray")["out_of_scope"][0], "pkg/c/file");
        resume(&world, "test ! -e pkg/b; echo more >> pkg/a/file");
        assert_eq!(world.sh("strawpot merge s; strawpot discard stray; cat pkg/*/file"), "a\nmore\nb");
        undo_and_land_again(&world, "merge");
    }
}

#[test]
fn ignored_files_stay_saved_and_included_ones_never_land() {
    for release in Release::each() {
        let world = release.world();
        world.configure("worktree.include = ['.env']");
        world.write(".env", "secret");
        world.keep("s", &format!("{AGENT}; mkdir notes; echo plan > notes/plan.md"));
        upgrade_and_compare(&world);

        assert_eq!(world.show("s")["ignored_saved"][0], "notes/plan.md");
        resume(&world, "test -f notes/plan.md; git add -f .env; git commit -qm leak");
        world.sh("strawpot merge s");
        assert_work_is_in_checkout(&world);
        assert_eq!(world.sh("git log --format=%s -- .env notes"), "");
        let record = world.show("s")["record"].as_str().unwrap().to_owned();
        assert_eq!(world.sh(&format!("cat '{record}/ignored/notes/plan.md'")), "plan");
    }
}

#[test]
fn a_session_keeps_its_own_setup_verify_and_teardown() {
    for release in Release::each() {
        let world = release.world();
        world.configure(
            "[session]
            setup = ['mkdir -p .venv; echo ready >> .venv/state']
            verify = ['test -f .venv/state', 'signal verified']
            teardown = ['signal torn-down']",
        );
        world.keep("s", AGENT);
        world.configure("");
        upgrade_and_compare(&world);

        resume(&world, "test \"$(cat .venv/state)\" = ready");
        assert!(!world.signalled("verified") && !world.signalled("torn-down"));
        world.sh("strawpot merge s");
        assert!(world.signalled("verified") && world.signalled("torn-down"));
        assert_work_is_in_checkout(&world);
        world.assert_nothing_left();
    }
}

#[test]
fn an_open_session_is_entered_and_lands() {
    for release in Release::each() {
        let world = release.world();
        world.sh(&format!("strawpot create --name s; strawpot exec s -- sh -ec '{AGENT}'"));
        assert_eq!(world.state("s"), "open");
        upgrade_and_compare(&world);

        assert_eq!(world.sh("strawpot exec s -- cp loose more; strawpot merge s; cat more"), "loose");
        undo_and_land_again(&world, "merge");
    }
}

#[test]
fn a_landing_is_undone() {
    for release in Release::each() {
        for strategy in ["merge", "squash", "rebase", "local"] {
            let world = release.world();
            world.keep("s", AGENT);
            world.sh("set-line f 1 user; git commit -qam user; set-line f 4 unstaged");
            world.sh(&format!("strawpot merge s --merge-strategy {strategy}"));
            upgrade_and_compare(&world);

            undo_and_land_again(&world, strategy);
            assert_eq!(world.sh("sed -n '1p;4p' f; git show HEAD:f | sed -n 4p"), "user\nunstaged\n4");
        }
    }
}

#[test]
fn an_undone_session_lands_again() {
    for release in Release::each() {
        let world = release.world();
        world.start("--name s --merge-strategy merge", AGENT).exits(0);
        world.sh("strawpot undo s");
        upgrade_and_compare(&world);

        world.sh("strawpot merge s");
        assert_work_is_in_checkout(&world);
    }
}

#[test]
fn a_finished_sessions_name_and_spare_checkout_are_used_again() {
    for release in Release::each() {
        let world = release.world();
        world.start("--name s --merge-strategy discard", "echo older > older").exits(0);
        let older = world.show("s")["uid"].as_str().unwrap().to_owned();
        world.start("--name s", "true").exits(0);
        upgrade_and_compare(&world);

        world.start("--name s --merge-strategy merge", &format!("test ! -e older; {AGENT}")).exits(0);
        assert_eq!(world.sh(&format!("strawpot merge {older}; cat older loose")), "older\nloose");
        world.assert_nothing_left();
    }
}

#[test]
fn a_published_session_updates_its_pull_request() {
    for release in Release::each() {
        let world = release.world();
        world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main");
        world.install("gh", "echo called >> ~/gh-calls; echo https://forge.example/pull/1");
        world.start("--name s --merge-strategy pr", AGENT).exits(0);
        let pushed = world.sh("git -C ../remote rev-parse strawpot/s");
        upgrade_and_compare(&world);

        world.run("strawpot undo s").exits(2).says("pull request");
        world.sh("strawpot resume s -- cp loose more");
        assert_eq!(world.state("s"), "published");
        assert_eq!(world.sh("git -C ../remote show strawpot/s:more; cat ~/gh-calls"), "loose\ncalled");
        world.sh(&format!("git -C ../remote merge-base --is-ancestor {pushed} strawpot/s"));
        world.assert_nothing_left();
    }
}

#[test]
fn trust_holds_until_the_settings_change() {
    let settings = |setup: &str| {
        format!(
            "session.setup = ['{setup}']\nsession.verify = ['true']\nsession.pr_command = 'true'
            agents.own.command = 'true'\nroles.tidy.session.teardown = ['true']"
        )
    };
    for release in Release::each() {
        let world = release.world();
        world.write(".strawpot/config.toml", settings("signal trusted"));
        world.run("strawpot start -- true").exits(2).says("trust");
        world.sh("strawpot trust");
        upgrade(&world);

        world.start("", "true").exits(0);
        world.write(".strawpot/config.toml", settings("signal changed"));
        world.start("", "true").exits(2).says("trust");
        assert!(world.signalled("trusted") && !world.signalled("changed"));
    }
}

#[test]
fn trust_for_one_session_holds_for_that_session_alone() {
    for release in Release::each() {
        let world = release.world();
        world.write(".strawpot/config.toml", "session.verify = ['signal verified']");
        world.start("--name s --trust", AGENT).exits(0);
        upgrade_and_compare(&world);

        world.start("", "true").exits(2).says("trust");
        resume(&world, "true");
        world.sh("strawpot merge s");
        assert!(world.signalled("verified"));
    }
}

/// Kills the release at each step from the first swapped file until the journal is gone.
fn recover_from_each_step_of_a_landing(release: &Release, strategy: &str) {
    let (mut rolled_back, mut completed) = (0, 0);
    for point in 1.. {
        let world = release.world();
        world.keep("s", AGENT);
        world.sh("set-line f 1 staged; git add f; set-line f 4 unstaged");
        let before = world.checkout();
        let kill = format!("STRAWPOT_KILL_AFTER=swap STRAWPOT_KILL_AT={point}");
        let merge = format!("strawpot merge s --merge-strategy {strategy}");
        assert!(world.run(&format!("exec env {kill} {merge}")).was_killed());
        let has_journal = world.project.join(".git/strawpot-landing").exists();
        // The receipt moves with the branch, and alone decides a `local` landing.
        let ref_moved = !world.sh("git for-each-ref 'refs/strawpot/sessions/*/landing-*'").is_empty();
        upgrade(&world);

        let context = format!("{strategy}, killed at {point}");
        if ref_moved {
            assert_eq!(world.state("s"), "landed", "{context}");
            completed += usize::from(has_journal);
        } else {
            assert_eq!(world.show("s")["state"], "kept", "{context}");
            assert_eq!(world.checkout(), before, "{context}");
            world.sh(&merge);
            rolled_back += 1;
        }
        assert_work_is_in_checkout(&world);
        world.assert_nothing_left();
        let undone = "strawpot undo s; test ! -e loose; sed -n '1p;4p;9p' f; git show :f | sed -n '1p;4p;9p'";
        assert_eq!(world.sh(undone), "staged\nunstaged\n9\nstaged\n4\n9", "{context}");
        if !has_journal {
            break;
        }
    }
    assert!(rolled_back > 1 && completed > 1, "{rolled_back} were rolled back, and {completed} completed");
}

#[test]
fn a_merge_that_crashed_is_rolled_back_or_completed() {
    Release::each().for_each(|release| recover_from_each_step_of_a_landing(&release, "merge"));
}

#[test]
fn a_local_landing_that_crashed_is_rolled_back_or_completed() {
    Release::each().for_each(|release| recover_from_each_step_of_a_landing(&release, "local"));
}

#[test]
fn a_presets_session_is_in_the_inbox_and_takes_a_message() {
    for release in Release::each() {
        let world = release.world();
        world.install("claude", r#"printf '%s\n' "$@" > told"#);
        world.sh("strawpot start --name s --agent claude --task One");
        upgrade_and_compare(&world);

        assert_eq!(world.run("strawpot inbox --json").json()[0]["attention"], "ready");
        world
            .run("strawpot send s Two; strawpot wait s; strawpot merge s")
            .exits(0)
            .says("cannot be restored");
        assert!(
            world
                .sh("cat told")
                .contains("> One\n\nNow:\n\nTwo\n--permission-mode\nacceptEdits\n--output-format")
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_release_that_cannot_close_a_network_refuses_a_session_that_has_one_closed() {
    for release in Release::each().filter(|_| crate::overlay::lab::can_confine()) {
        let world = World::in_memory();
        world.start("--name s --allow-host a.test", AGENT).exits(0);
        release.install_in(&world);
        world.run("strawpot resume s -- signal ran").exits(1).says("Upgrade strawpot");
        assert!(!world.signalled("ran"));
        upgrade(&world);
        world.sh("strawpot merge s --merge-strategy merge");
        assert_work_is_in_checkout(&world);
    }
}
