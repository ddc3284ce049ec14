//! What lands is what `diff` showed. Nothing else rides along, in the tree or in history.

use crate::pull_requests::RESULT_BY_STRATEGY;
use crate::support::{World, private_isolations};

const COMMIT_KEY: &str = "echo secret > key.pem; git add key.pem; git commit -qm key";

#[track_caller]
fn assert_never_had(world: &World, revision: &str, file: &str) {
    assert_eq!(
        world.sh(&format!("git log --format=%s --full-history {revision} -- {file}")),
        "",
        "{file} is in history"
    );
}

fn shown(world: &World, name: &str) -> String {
    world.sh(&format!("strawpot diff {name} | sed -n 's/^diff --git a.\\(.*\\) b.*/\\1/p' | xargs"))
}

fn isolations() -> Vec<&'static str> {
    [vec!["worktree"], private_isolations()].concat()
}

fn with_remote(world: &World) {
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main");
    world.install("gh", "echo https://forge.example/1");
}

#[test]
fn a_commit_that_the_user_dropped_stays_dropped() {
    for (strategy, result) in RESULT_BY_STRATEGY {
        let world = World::new();
        with_remote(&world);
        world.sh(COMMIT_KEY);
        world.keep("s", "echo a > a; git add a; git commit -qm 'Add a'; echo b > b");
        world.sh("git reset -q --hard HEAD~; git commit -q --allow-empty -m later");
        assert_eq!(shown(&world, "s"), "a b");
        world
            .run(&format!("strawpot merge s --merge-strategy {strategy}"))
            .exits(0)
            .says("1 commit that the session built on");
        assert_eq!(
            world.sh(&format!("git ls-tree --name-only {result} | xargs")),
            ".gitignore a b f pkg",
            "{strategy}"
        );
        assert_never_had(&world, result, "key.pem");
        assert!(world.sh(&format!("git log --format=%B {result}")).contains("Add a"), "{strategy}");
        if result == "main" {
            world.sh("strawpot undo s; test ! -e a; test ! -e key.pem; strawpot merge s; cat a b");
            assert_never_had(&world, "main", "key.pem");
        }
    }
}

#[test]
fn an_amended_base_is_no_conflict() {
    for isolation in isolations() {
        let world = World::new();
        world.start(&format!("--name s --isolation {isolation}"), "echo x > x").exits(0);
        // The first commit, so that the two share no history at all.
        world.sh("set-line f 5 amended; git commit -qa --amend -m amended");
        assert_eq!(
            world.run("strawpot sessions --json").json()[0]["conflicts_with_target"].to_string(),
            "[]"
        );
        world.sh("strawpot merge s");
        assert_eq!(world.sh("sed -n 5p f; cat x; git rev-list --count HEAD"), "amended\nx\n2");
    }
}

#[test]
fn what_the_agent_merged_in_can_be_dropped_too() {
    for (update, is_captured_first) in
        [("merge -q main -m merge", true), ("rebase -q main", false), ("merge -q main -m merge", false)]
    {
        let world = World::new();
        world.sh(
            "strawpot create --name s; strawpot exec s -- sh -c 'echo x > x; git add x; git commit -qm x'",
        );
        world.sh(&format!("{COMMIT_KEY}; strawpot exec s -- git {update}"));
        if is_captured_first {
            world.sh("strawpot stop s; git reflog expire --expire=now --all");
        }
        world.sh("git reset -q --hard HEAD~");
        assert_eq!(shown(&world, "s"), "x", "{update}");
        world.sh("strawpot merge s; test -e x; test ! -e key.pem");
        assert_never_had(&world, "main", "key.pem");
    }
}

#[test]
fn work_that_was_merged_by_hand_and_reset_is_still_the_sessions() {
    let world = World::new();
    world.sh("strawpot create --name s; strawpot exec s -- sh -c 'echo x > x; git add x; git commit -qm x'");
    world.sh("git merge -q strawpot/s; git reset -q --hard HEAD~; strawpot merge s; cat x");
}

#[test]
fn a_conflict_after_a_rewrite_is_mended_without_the_dropped_commit() {
    for mend in ["strawpot resume s --fix -- set-line f 1 both", "by-hand"] {
        let world = World::new();
        world.install("by-hand", "cd $(strawpot path s); git merge -q main; seq 10 > f; git commit -qam merged; cd -; strawpot merge s");
        world.sh(COMMIT_KEY);
        world.keep("s", "set-line f 1 agent; echo x > x");
        world.sh("git reset -q --hard HEAD~; set-line f 1 mine; git commit -qam mine");
        world.run("strawpot merge s").exits(3);
        world.sh(&mend.replace("set-line f 1 both", "sh -c 'seq 10 > f'"));
        world.sh("test -e x; test ! -e key.pem");
        assert_never_had(&world, "main", "key.pem");
    }
}

#[test]
fn a_base_branch_that_was_rewritten_does_not_come_along() {
    let world = World::new();
    world.sh(&format!("git switch -qc side; {COMMIT_KEY}; git switch -q main"));
    world.start("--name s --base side --into main", "echo x > x").exits(0);
    world.sh("git branch -f side main; strawpot merge s; test -e x");
    assert_never_had(&world, "main", "key.pem");
}

#[test]
fn a_landing_that_was_rewritten_does_not_land_again() {
    let world = World::new();
    world.start("--name s --merge-strategy merge --keep", "set-line f 1 one").exits(0);
    world.sh("git commit -q --amend -m reworded");
    world.sh("strawpot resume s -- set-line f 1 two");
    assert_eq!(
        world.sh("head -n 1 f; git log --format=%s | xargs"),
        "two\nChanges from session s reworded first"
    );
}

#[test]
fn undone_work_lands_again_after_the_undo_was_reworded() {
    let world = World::new();
    world.start("--name s --merge-strategy merge", "echo x > x").exits(0);
    world.sh("strawpot undo s; git commit -q --amend -m reworded; strawpot merge s; cat x");
}

#[test]
fn a_file_that_was_deleted_before_the_landing_is_in_no_commit() {
    let removals = [
        "rm token.txt",
        "git rm -qf token.txt 2> /dev/null || rm token.txt; git commit -q --allow-empty -m clean",
        "echo y > y; git add y; git commit -qm y; rm token.txt",
    ];
    for isolation in isolations() {
        for removal in removals {
            let world = World::new();
            world
                .start(&format!("--name s --isolation {isolation}"), "echo secret > token.txt; echo x > x")
                .exits(0);
            world
                .spawn_with(r#"strawpot exec s -- sh -ec "$1"; strawpot merge s; cat x"#, &[removal])
                .finish()
                .exits(0);
            assert_never_had(&world, "main", "token.txt");
        }
    }
}

#[test]
fn a_draft_is_replaced_with_both_tasks_but_not_once_it_is_published() {
    let world = World::new();
    with_remote(&world);
    world.start("--name s --task First", "echo 1 > x").exits(0);
    world.sh("strawpot resume s --task Second -- sh -c 'echo 2 > x'");
    assert_eq!(world.sh("git log --format=%B main..strawpot/s"), "First\n\nSecond");
    world.sh("git push -q origin strawpot/s; strawpot resume s -- sh -c 'echo 3 > x'; git push -q origin strawpot/s");
}

#[test]
fn what_only_setup_changed_does_not_land() {
    for isolation in isolations() {
        let world = World::new();
        world.configure(&format!(
            "isolation = '{isolation}'\nsession.merge_strategy = 'merge'\nsession.setup = 'set-line f 1 setup; echo made > made; rm pkg/b/file'"
        ));
        world
            .start("", "true")
            .exits(0)
            .says("changed nothing")
            .says("only by `setup`")
            .says("f, made, pkg/b/file");
        world
            .start("", "grep setup f; echo x > x; git add -A; git commit -qm all")
            .exits(0)
            .says("only by `setup`");
        assert_eq!(world.sh("git log --format=%s --name-only HEAD~.."), "all\n\nx");
        world.start("", "set-line f 9 agent").exits(0).says("by `setup` too");
        assert_eq!(world.sh("git diff --name-only HEAD~; sed -n 9p f"), "f\nagent");
    }
}

#[test]
fn setups_changes_stay_out_after_a_failure_a_crash_a_repair_and_a_dirty_start() {
    let world = World::new();
    let setup = |more: &str| world.configure(&format!("session.setup = 'echo setup >> pkg/a/file; {more}'"));
    setup("false");
    world.start("--name failed", "true").exits(4);
    setup("kill -9 $PPID");
    assert!(world.start("--name crashed", "true").was_killed());
    assert_eq!([shown(&world, "failed"), shown(&world, "crashed")], ["", ""]);

    setup("");
    world.keep("s", "set-line f 1 agent");
    world.run("set-line f 1 mine; git commit -qam mine; strawpot merge s").exits(3);
    world
        .sh("strawpot resume s --fix -- sh -ec 'grep setup pkg/a/file; seq 10 > f'; echo mine >> pkg/a/file");
    world.start("--base dirty --merge-strategy local", "echo x > x").exits(0);
    assert_eq!(world.sh("git show HEAD:pkg/a/file; cat pkg/a/file x"), "a\na\nmine\nx");
}

#[test]
fn a_very_large_file_is_named_even_if_only_history_has_it() {
    let world = World::new();
    world
        .start("--name s", "truncate -s 51M core; echo x > x")
        .exits(0)
        .says("Larger than 50 MiB")
        .says(": core\n");
    assert!(world.show("s")["warnings"][0].as_str().unwrap().ends_with("core"));
    let merged = world.run("rm $(strawpot path s)/core; strawpot merge s").exits(0);
    assert!(!merged.stderr.contains("Larger"));
    world
        .start("", "truncate -s 51M core; git add core; git commit -qm core; git rm -q core; echo y > y")
        .exits(0)
        .says(": core\n");
}

#[test]
fn discarded_work_does_not_land_with_a_task_that_came_after_it() {
    let team = |first: &str| {
        let world = World::new();
        world.configure(&format!(
            "[[teams.t.tasks]]\nname = 'a'\ncommand = ['sh', '-c', '{first}']
            [[teams.t.tasks]]\nname = 'b'\nafter = ['a']\ncommand = ['sh', '-c', 'echo b > b']"
        ));
        world.run("strawpot team t --name t");
        world.sh("strawpot discard t-a");
        world
    };
    team("echo bad > bad; exit 1").run("strawpot resume t-b --merge-strategy merge").exits(3).says("t-a");
    let world = team("echo bad > bad");
    world.sh("strawpot merge t-b; cat b");
    assert_never_had(&world, "main", "bad");
}

#[test]
fn a_reviewer_sees_the_whole_change_and_nothing_that_it_writes_lands() {
    for isolation in isolations() {
        let world = World::new();
        world
            .start(
                &format!("--name s --isolation {isolation}"),
                "set-line f 1 own; git commit -qam own; echo x > x",
            )
            .exits(0);
        world.sh("echo y > $(strawpot path s)/y");
        let looked = world.run(
            "echo input | strawpot exec s --role reviewer -- sh -c 'cat; git diff HEAD --name-only; exit 7'",
        );
        assert_eq!(looked.exits(7).stdout, "input\nf\nx\ny\n");
        assert_eq!(world.run("strawpot sessions --all --json").json().as_array().unwrap().len(), 1);
        assert_eq!(world.show("s")["agents"][1]["role"], "reviewer");

        world.run("strawpot exec s --role reviewer -- sh -c 'touch oops; echo no > x; git add -A; git commit -qm oops'").exits(0).says("does not land");
        assert_eq!(world.sh("strawpot merge latest; cat x y; test ! -e oops"), "x\ny");
        world.assert_nothing_left();
    }
}

#[test]
fn a_reviewer_can_look_at_a_running_session_and_is_stopped_with_it() {
    let world = World::new();
    let agent = world.spawn("--name s", "echo x > x; signal wrote; await never");
    world.wait_for("wrote");
    let reviewer = world
        .spawn_with("strawpot exec s --role reviewer -- sh -ec 'test -s x; signal looked; await never'", &[]);
    world.wait_for("looked");
    world.sh("strawpot stop s");
    assert!(!reviewer.finish().status.success());
    agent.finish().exits(4);
    world.sh("strawpot merge s");
    world.assert_nothing_left();
}

#[test]
fn a_gitlink_that_is_added_or_replaced_lands() {
    for isolation in isolations() {
        let world = World::new();
        let flags = format!("--isolation {isolation} --merge-strategy merge");
        let mode = || world.sh("git ls-tree HEAD link | cut -c 1-6");
        world
            .start(
                &flags,
                "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),link; git commit -qm link",
            )
            .exits(0);
        assert_eq!(mode(), "160000");
        world.start(&flags, "rmdir link; ln -s f link; git add link; git commit -qm symlink").exits(0);
        assert_eq!(
            (mode().as_str(), world.sh("readlink link; git status --short").as_str()),
            ("120000", "f")
        );
        world.start(&flags, "mkdir full; echo x > full/x; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),full; git commit -qm full").exits(3);
    }
}

#[test]
fn commits_of_the_sessions_that_the_target_once_had_are_still_its_own() {
    let ways = [
        // On its branch, in the user's checkout.
        "strawpot start --name s --merge-strategy branch -- touch x; git switch -q strawpot/s; touch y; git add y; git commit -qm y; git switch -q main
        git merge -q strawpot/s; git reset -q --hard $first",
        // By a child.
        "strawpot create --name s; strawpot exec s -- strawpot start --merge-strategy merge -- touch x y
        git merge -q strawpot/s; git reset -q --hard $first",
        // As its own landing, which the agent then merged in.
        "strawpot start --name s --merge-strategy squash --keep -- touch x y; strawpot exec s -- git merge -q main -m merge
        git reset -q --hard $first",
    ];
    for way in ways {
        let world = World::new();
        world.sh(&format!("first=$(git rev-parse HEAD); {way}; strawpot merge s"));
        assert_eq!(world.sh("ls | xargs"), "f pkg x y", "{way}");
    }
}

#[test]
fn landing_again_after_a_reset_says_so() {
    let world = World::new();
    world.start("--name s --merge-strategy merge", "echo x > x").exits(0);
    world.run("strawpot merge s").exits(0).says("is already landed");
    let again = world.run("git reset -q --hard HEAD~; strawpot merge s").exits(0);
    assert!(!again.stderr.contains("already"), "{}", again.stderr);
}

#[test]
fn a_rebase_by_the_agent_does_not_make_a_dropped_commit_its_own() {
    for isolation in ["worktree", "overlay"] {
        let world = World::new();
        world.sh(&format!("{COMMIT_KEY}; strawpot create --name s --isolation {isolation}"));
        world.sh("strawpot exec s -- sh -c 'echo x > x; git add x; git commit -qm x'");
        world.sh("git reset -q --hard HEAD~; git commit -q --allow-empty -m later; strawpot exec s -- git rebase -q main");
        assert_eq!(shown(&world, "s"), "x");
        world.sh("strawpot merge s; test -e x");
        assert_never_had(&world, "main", "key.pem");
    }
}

#[test]
fn a_target_that_was_deleted_does_not_come_along_into_another() {
    let world = World::new();
    world.sh(&format!("git switch -qc side; {COMMIT_KEY}"));
    world.keep("s", "echo x > x");
    world.sh("git switch -q main; git branch -qD side; strawpot merge s --into main; test -e x");
    assert_never_had(&world, "main", "key.pem");
}

#[test]
fn a_landing_that_was_amended_with_an_edit_does_not_land_again() {
    let world = World::new();
    world.start("--name s --merge-strategy merge --keep", "echo secret > key.pem; echo x > x").exits(0);
    world.sh("git rm -q key.pem; git commit -q --amend --no-edit; strawpot resume s -- touch y; test -e y");
    assert_never_had(&world, "main", "key.pem");
}

#[test]
fn a_pull_request_after_a_rewrite_publishes_none_of_the_users_new_commits() {
    let world = World::new();
    with_remote(&world);
    world.sh(COMMIT_KEY);
    world.keep("s", "echo x > x");
    world.sh("git reset -q --hard HEAD~; touch private; git add private; git commit -qm private");
    world.sh("strawpot merge s --merge-strategy pr");
    assert_eq!(world.sh("git diff --name-only origin/main origin/strawpot/s"), "x");
    assert_never_had(&world, "origin/strawpot/s", "key.pem");
}

#[test]
fn a_pull_request_that_conflicts_after_a_rewrite_can_be_mended() {
    let world = World::new();
    with_remote(&world);
    world.sh(&format!("set-line f 1 dropped; git add f; {COMMIT_KEY}"));
    world.keep("s", "set-line f 1 agent");
    world.run("git reset -q --hard HEAD~; strawpot merge s --merge-strategy pr").exits(3);
    world.sh("strawpot resume s --fix -- sh -c 'seq 10 | sed 1s/1/agent/ > f'");
    assert_eq!(world.sh("git show origin/strawpot/s:f | head -n 1"), "agent");
    assert_never_had(&world, "origin/strawpot/s", "key.pem");
}

#[test]
fn a_draft_that_another_session_builds_on_stays_unless_a_file_is_taken_back() {
    for (later, files) in [("touch more", "f key.pem pkg x y"), ("rm key.pem", "f pkg y")] {
        let world = World::new();
        world.keep("a", "touch x key.pem");
        world.start("--name b --base strawpot/a --into main", "touch y").exits(0);
        world.sh(&format!("strawpot resume a -- {later}; strawpot merge b"));
        assert_eq!(world.sh("ls | xargs"), files);
    }
}

#[test]
fn a_buried_draft_loses_its_secret_through_a_rebase_a_merge_and_on_a_branch() {
    let commit = "echo clean > key.pem; git commit -qam clean";
    for (agent, strategy, result) in [
        (format!("{commit}; git rebase -q main"), "merge", "main"),
        (format!("git merge -q main -m merge; {commit}"), "merge", "main"),
        (commit.to_owned(), "branch", "strawpot/s"),
    ] {
        let world = World::new();
        world.keep("s", "echo secret > key.pem; echo x > x");
        world.sh("set-line f 1 mine; git commit -qam mine");
        world.sh(&format!("strawpot resume s --merge-strategy {strategy} -- sh -ec '{agent}'"));
        assert_eq!(world.sh(&format!("git show {result}:key.pem {result}:x")), "clean\nx");
        assert_eq!(world.sh(&format!("git log -m --format=%s -Ssecret {result}")), "", "{agent}");
    }
}

#[test]
fn leaving_setups_change_out_does_not_take_back_what_was_merged_in() {
    let world = World::new();
    world.configure("session.setup = 'echo generated > f'");
    world.keep("s", "echo x > x");
    world.sh("set-line f 1 mine; git commit -qam mine");
    world.sh("strawpot exec s -- sh -ec 'git checkout -q f; git merge -q main -m merge; echo generated > f'");
    assert_eq!(shown(&world, "s"), "x");
    assert_eq!(world.sh("strawpot merge s; head -n 1 f"), "mine");
}

#[test]
fn a_case_that_only_the_projects_disk_ignores_loses_no_file() {
    let world = World::new();
    world.sh("git config core.ignorecase true");
    world.start("--name s --merge-strategy branch", "mv f F; echo more >> F").exits(0);
    assert_eq!(world.sh("git show strawpot/s:F | tail -n 1"), "more");
}
