//! Where a session starts, and where its work goes.

use crate::support::World;

#[test]
fn a_clean_base_says_what_it_leaves_behind() {
    let world = World::new();
    assert!(!world.start("", "true").stderr.contains("note:"));
    world.sh("echo x >> f; echo u > untracked");
    world.start("", "test ! -e untracked").exits(0).says("your 2 uncommitted changes").says("--base dirty");
}

#[test]
fn fresh_fetches_and_lands_on_the_local_default_branch() {
    let world = World::new();
    world.start("--base fresh", "true").exits(2).says("needs a remote");
    world.sh("git clone -q . ../upstream; git remote add origin ../upstream; cd ../upstream; echo new > new; git add new; git commit -qm new");
    world.sh("git switch -qc topic; git commit -q --allow-empty -m unpushed");
    world
        .start("--base fresh --merge-strategy merge", "cp new copy")
        .exits(0)
        .says("1 unpushed commit")
        .says("also brings 1 commit");
    assert_eq!(world.sh("git show main:copy; git branch --show-current; test ! -e copy"), "new\ntopic");
    world
        .run("rm -rf ../upstream; strawpot start --base fresh -- test -f new")
        .exits(0)
        .says("as last fetched");
}

#[test]
fn a_fetch_that_hangs_is_given_up() {
    let world = World::new();
    world.install("silent-ssh", "sleep 600");
    world.sh("git remote add origin host.invalid:repo; git update-ref refs/remotes/origin/main main; git config core.sshCommand silent-ssh");
    world.start("--base fresh", "true").exits(0).says("no answer in 10 s");
}

#[test]
fn squash_rebase_and_local_land_only_the_sessions_own_changes() {
    for (strategy, expected) in
        [("merge", "own\nside"), ("squash", "own"), ("rebase", "own"), ("local", "own")]
    {
        let world = World::new();
        world.sh("git switch -qc side; echo x > side; git add side; git commit -qm side; git switch -q main");
        let ran = world
            .start(&format!("--base side --into main --merge-strategy {strategy}"), "cp side own")
            .exits(0);
        assert_eq!(world.sh("ls own side 2> /dev/null || true"), expected);
        assert_eq!(ran.stderr.contains("also brings 1 commit"), strategy == "merge");
    }
}

#[test]
fn the_users_uncommitted_work_is_never_committed() {
    let world = World::new();
    world.sh("echo mine > untracked");
    for strategy in ["merge", "squash", "rebase", "pr"] {
        world
            .start(&format!("--base dirty --merge-strategy {strategy}"), "true")
            .exits(2)
            .says("--merge-strategy local");
    }
    world.configure("session.merge_strategy = 'squash'");
    world
        .start("--base dirty", "git add -A; git commit -qm all; echo x > x")
        .exits(0)
        .says("becomes `local`");
    world.start("--base dirty --name idle", "true").exits(0).says("changed nothing");
    world.start("--base dirty --name s --merge-strategy branch", "echo y >> untracked").exits(0);
    world.run("strawpot merge s --merge-strategy merge").exits(2);
    assert_eq!(
        world.sh("strawpot merge s; git log --format=%s; git status --short; cat untracked"),
        "first\n?? untracked\n?? x\nmine\ny"
    );
    world.assert_nothing_left();
}

#[test]
fn a_dirty_session_lands_after_the_user_has_committed_their_part() {
    let world = World::new();
    world.sh("set-line f 2 mine");
    world.start("--base dirty --name s", "set-line f 2 again").exits(0);
    assert_eq!(world.sh("git commit -qam mine; strawpot merge s; git diff -U0 | tail -n 2"), "-mine\n+again");
}

#[test]
fn what_a_dirty_session_merges_in_from_the_target_is_not_its_own() {
    let world = World::new();
    world.sh(
        "set-line f 1 mine; strawpot create --name s --base dirty; echo k > k; git add k; git commit -qm k",
    );
    world.sh("strawpot exec s -- sh -c 'git merge -q main; touch x'; git rm -q k; git commit -qm gone; strawpot merge s");
    assert_eq!(world.sh("git status --short"), " M f\n?? x");
}

#[test]
fn a_session_that_takes_back_the_users_edits_is_held_or_says_so() {
    let world = World::new();
    world.sh("set-line f 1 mine; echo u > untracked");
    let before = world.checkout();
    world
        .start("--name s --base dirty --merge-strategy local", "git stash -qu; echo x > x")
        .exits(3)
        .says("takes back your uncommitted changes to f, untracked");
    assert_eq!((world.state("s").as_str(), &world.checkout()), ("kept/takes_back_edits", &before));
    world.run("strawpot merge s; test ! -e untracked").exits(0).says("takes back");
    world.sh("strawpot undo");
    world.start("--base dirty --merge-strategy local", "rm untracked").exits(0).says("takes back");
    world.sh("strawpot undo");
    assert_eq!(world.checkout(), before);
}

#[test]
fn dirty_names_the_edits_that_git_was_told_to_overlook() {
    let world = World::new();
    world.sh("git update-index --skip-worktree f .gitignore; git update-index --assume-unchanged pkg/a/file
        echo mine > f; echo mine > pkg/a/file; touch .gitignore");
    let ran = world.start("--base dirty", "cat pkg/a/file").exits(0);
    assert_eq!(ran.says("does not see your changes to f, pkg/a/file.").stdout, "a\n");
}
