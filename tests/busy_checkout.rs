//! The user, or their editor, acts at the worst moment of a landing.

use crate::support::{World, private_isolations, skip};

fn dirty_world(agent: &str) -> World {
    let world = World::new();
    world.keep("s", agent);
    world.sh("echo mine >> f");
    world
}

const READS_THE_CHECKOUT: &str = "*/project:*update-index\\ --add*";
const LOCKS_THE_BRANCH: &str = "*/project:*update-ref*land*";

#[test]
fn half_of_a_file_that_is_being_saved_is_never_merged() {
    for strategy in ["merge", "local"] {
        let world = dirty_world("set-line f 1 agent");
        world.around_git(READS_THE_CHECKOUT, "cp f ../all; head -n 5 ../all > f", "tail -n +6 ../all >> f");
        world.sh(&format!("strawpot merge s --merge-strategy {strategy}"));
        assert!(world.signalled("intercepted"));
        assert_eq!(world.sh("xargs < f"), "agent 2 3 4 5 6 7 8 9 10 mine");
    }
}

#[test]
fn a_file_that_is_moved_away_to_be_saved_is_no_conflict() {
    let world = dirty_world("set-line f 1 agent");
    world.around_git(READS_THE_CHECKOUT, "mv f ../f~", "mv ../f~ f");
    world.sh("strawpot merge s");
    assert!(world.signalled("intercepted"));
    assert_eq!(world.sh("xargs < f"), "agent 2 3 4 5 6 7 8 9 10 mine");
}

#[test]
fn a_file_that_is_open_for_writing_holds_the_session() {
    if !cfg!(target_os = "linux") {
        return skip("Linux");
    }
    // It is opened before the landing, or between the last look and the swap. Only the shell has it open.
    let open = "exec 3>> f; signal opened 3>&-; await close 3>&-; echo late >&3";
    for is_late in [false, true] {
        let world = dirty_world("set-line f 1 agent");
        let writer = world.spawn_with(&format!("await open; {open}"), &[]);
        if is_late {
            world.around_git(LOCKS_THE_BRANCH, "signal open; await opened", "true");
        } else {
            world.sh("signal open; await opened");
        }
        world.run("strawpot merge s").exits(3).says("`sh` (pid").says("has f open for writing");
        world.signal("close");
        writer.finish().exits(0);
        world.sh("exec 3< f; strawpot merge s");
        assert_eq!(world.sh("xargs < f"), "agent 2 3 4 5 6 7 8 9 10 mine late");
    }
}

#[test]
fn a_roll_back_names_only_the_files_that_it_could_not_put_back() {
    let world = dirty_world("set-line f 1 agent; echo agent > pkg/a/file");
    let killed = world.run("exec env STRAWPOT_KILL_AT=swap:2 strawpot merge s");
    assert!(killed.was_killed());
    world.sh("grep -q agent f; echo later | tee -a f >> pkg/a/file");
    let recovered =
        world.run("strawpot sessions").says("f was edited before the landing could be rolled back");
    assert!(!recovered.stderr.contains("pkg/a/file"), "{recovered:?}");
}

#[test]
fn a_roll_back_without_a_crash_names_them_too() {
    let world = dirty_world("set-line f 1 agent");
    world.sh("git update-index --assume-unchanged f");
    // That flag is set again after the files have been swapped.
    world.around_git("*/project:*--assume-unchanged*", "echo later >> f", "false");
    world.run("strawpot merge s").exits(3).says("f was edited before the landing could be rolled back");
    assert_eq!(world.sh("tail -n 2 f | xargs; head -n 1 .git/strawpot-rescued/*/f"), "mine later\n1");
}

/// The checkout is on another branch, and a switch back to `main` stalls, with the index locked, for `pause`.
fn world_with_a_slow_switch(pause: &str) -> World {
    let world = World::new();
    world.keep("s", "set-line f 1 agent; echo new > new");
    world.sh(&format!(
        "git switch -qc other; echo other > pkg/a/file; git commit -qam other; echo mine >> f
        echo 'pkg/a/file filter=slow' > .git/info/attributes
        git config filter.slow.smudge 'signal switching; {pause}; cat'"
    ));
    world
}

fn assert_the_checkout_has_the_landing(world: &World) {
    assert_eq!(world.sh("git status --short; head -n 1 f; tail -n 1 f; cat new"), " M f\nagent\nmine\nnew");
    world.assert_nothing_left();
}

#[test]
fn the_branch_does_not_move_under_a_switch() {
    let world = world_with_a_slow_switch("await go");
    let (before, switch) = (world.sh("git rev-parse main"), world.spawn_with("git switch -q main", &[]));
    world.wait_for("switching");
    world.run("strawpot merge s").exits(3).says("index.lock");
    assert_eq!(world.sh("git rev-parse main"), before);
    world.signal("go");
    world.sh("strawpot merge s");
    switch.finish().exits(0);
    assert_the_checkout_has_the_landing(&world);
}

#[test]
fn a_switch_that_starts_as_the_branch_moves_gets_the_landing() {
    let world = world_with_a_slow_switch("until git cat-file -e main:new; do sleep 0.02; done 2> /dev/null");
    let switch = world.spawn_with("await switch; git switch -q main", &[]);
    world.around_git(LOCKS_THE_BRANCH, "signal switch; await switching", "true");
    world.sh("strawpot merge s");
    switch.finish().exits(0);
    assert_the_checkout_has_the_landing(&world);
}

#[test]
fn neither_an_open_commit_message_nor_a_stale_lock_on_another_branch_is_a_switch() {
    let world = dirty_world("echo new > new");
    world.sh("git switch -qc other");
    let commit = world.spawn_with("GIT_EDITOR='signal editing; await go; echo mine >' git commit -qa", &[]);
    world.wait_for("editing");
    let merged = world.run("strawpot merge s").exits(0);
    world.signal("go");
    commit.finish().exits(0);
    let undone = world.run("touch -t 202001010000 .git/index.lock; strawpot undo s").exits(0);
    assert!(!(merged.stderr + &undone.stderr).contains("switch"));
}

#[test]
fn what_is_saved_in_the_environment_during_a_landing_is_kept() {
    let edits = [
        ("echo late > late", "A\tlate"),
        ("echo late >> pkg/a/file", "M\tpkg/a/file"),
        ("echo late > made/late", "A\tmade/late"),
        ("rm made/x", "D\tmade/x"),
        ("echo late > made/target/late", "A\tmade/target/late"),
        ("git commit -q --allow-empty -m late", ""),
    ];
    for isolation in [vec!["worktree"], private_isolations()].concat() {
        for (edit, expected) in edits {
            let world = World::new();
            let folder = world.sh(&format!("strawpot create --name s --isolation {isolation}"));
            world.sh(&format!("cd {folder}; mkdir -p made/target; touch made/x made/target/y"));
            world.around_git(LOCKS_THE_BRANCH, &format!("sleep 0.02; (cd {folder}; {edit})"), "true");
            world.run("strawpot merge s").exits(0).says("newer work is kept");
            assert_eq!(world.sh("git diff --name-status main strawpot/s"), expected, "{isolation}");
            world.sh("strawpot discard s");
        }
    }
}

#[test]
fn what_is_put_aside_in_a_private_repository_during_a_landing_is_kept() {
    let edits = ["git stash -qu", "git switch -qc idea; git add .; git commit -qm late; git switch -q -"];
    for isolation in private_isolations() {
        for edit in edits {
            let world = World::new();
            let folder = world.sh(&format!("strawpot create --name s --isolation {isolation}"));
            world.sh(&format!("cd {folder}; set-line f 1 agent; git commit -qam agent"));
            let edit = format!("sleep 0.02; cd {folder}; echo late > late; {edit}");
            world.around_git(LOCKS_THE_BRANCH, &edit, "true");
            world.run("strawpot merge s").exits(0).says("refs/strawpot/");
            assert_ne!(
                world.sh("git log --all --full-history --format=%s -- late"),
                "",
                "{isolation}: {edit}"
            );
        }
    }
}

#[test]
fn a_diff_does_not_take_a_landed_sessions_removal_for_its_work() {
    let world = World::new();
    world.sh(r#"cd "$(strawpot create --name s)"; set-line f 1 agent"#);
    world.around_git("*/s:*\\ status\\ *", "true", r#"strawpot -C "$SIGNALS/../disk/project" merge s"#);
    let diff = world.sh("strawpot diff s");
    assert!(world.state("s") == "landed" && diff.contains("-1\n+agent\n 2"), "{diff}");
}

#[test]
fn a_fetch_that_loses_to_the_editors_is_tried_again() {
    let world = World::new();
    world.sh(
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q
        git -C ../remote update-ref refs/heads/main $(git -C ../remote commit-tree -p main -m newer main^{tree})",
    );
    let locked = if world.uses_reftable() { "reftable/tables.list" } else { "refs/remotes/origin/main" };
    let lock = format!("{}/.git/{locked}.lock", world.project.display());
    world.around_git("*\\ fetch\\ *", &format!("touch {lock}"), &format!("rm {lock}"));
    let ran = world.start("--base fresh", "git log -1 --format=%s").exits(0);
    assert!(ran.stdout == "newer\n" && world.signalled("intercepted"), "{ran:?}");
}

#[test]
fn a_rebase_of_the_target_that_was_left_for_another_branch_still_holds_a_landing() {
    let world = World::new();
    world.keep("s", "touch x");
    world.sh(
        "git commit -q --allow-empty -m second; git rebase -q --exec false HEAD~ || git checkout -qb other",
    );
    world.run("strawpot merge s").exits(3).says("rebase is paused");
}
