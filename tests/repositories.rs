//! Repositories as people have them.

use crate::support::World;

/// A merge commit around the user's edits, a sparse session, a dirty one and an undo, from `directory`.
fn exercise(world: &World, directory: &str) {
    let sh = |script: &str| world.sh(&format!("cd {directory}; {script}"));
    sh("strawpot start --name s -- sh -ec 'set-line f 9 agent; git commit -qam own; echo x > pkg/a/x'");
    sh(
        "set-line f 6 moved; git commit -qam moved; set-line f 1 staged; git add f; set-line f 3 unstaged; strawpot merge s --verify 'test -f pkg/a/x'",
    );
    sh("strawpot start --sparse pkg/a --merge-strategy rebase -- sh -c 'echo y > pkg/a/y'");
    sh("strawpot start --base dirty --merge-strategy local -- set-line f 3 again");
    assert_eq!(
        sh("sed -n '1p;3p;6p;9p' f; cat pkg/a/x pkg/a/y; git status --short"),
        "staged\nagain\nmoved\nagent\nx\ny\nMM f"
    );
    assert_eq!(
        sh(
            "strawpot undo s; sed -n 9p f; git status --short; strawpot discard s; git worktree list | grep -c strawpot || true"
        ),
        "9\nMM f\n0"
    );
}

#[test]
fn sha256() {
    let world = World::bare();
    world.init("--object-format=sha256");
    exercise(&world, ".");
}

#[test]
fn reftable() {
    let world = World::bare();
    // Before 2.45 git has no reftable.
    if world.git_version() >= [2, 45] || world.with_recent_git() {
        world.init("--ref-format=reftable");
        exercise(&world, ".");
    }
}

#[test]
fn shallow_and_partial_clones() {
    for options in ["--depth 1", "--filter=blob:none", "--filter=tree:0"] {
        let world = World::new();
        world.sh(&format!("git commit -q --allow-empty -m second; git config uploadpack.allowFilter true; git clone -q {options} file://$PWD ../clone"));
        exercise(&world, "../clone");
    }
}

#[test]
fn bare_with_linked_worktrees() {
    let world = World::new();
    world.sh("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../main main");
    exercise(&world, "../main");
    assert_eq!(
        world.sh("cd ../bare.git; strawpot start --merge-strategy merge -- touch z; ls ../main/z"),
        "../main/z"
    );
}

#[test]
fn reached_through_a_link_with_a_split_index_and_a_separate_git_directory() {
    let world = World::bare();
    world.init("--separate-git-dir ../elsewhere.git");
    world.sh("ln -s project ../link; git config core.splitIndex true; git update-index --split-index");
    exercise(&world, "../link");
}

#[test]
fn a_checkout_that_is_already_sparse_stays_so() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = World::new();
        world.sh(&format!("git sparse-checkout set {index} pkg/a"));
        exercise(&world, ".");
        world
            .start(
                "--merge-strategy merge",
                "echo more >> pkg/b/file; echo new > pkg/b/new; mkdir other; echo o > other/o",
            )
            .exits(0);
        assert_eq!(
            world.sh("git show main:pkg/b/file; ls . pkg | xargs; git status --short"),
            "b\nmore\n.: f pkg pkg: a\nMM f"
        );
    }
}

#[test]
fn a_project_that_is_moved_takes_its_sessions_along_and_a_copy_does_not() {
    let world = World::new();
    world.configure("worktree.symlink_directories = ['node_modules']");
    world.sh("mkdir node_modules; echo lib > node_modules/lib");
    world.keep("kept", "echo k > kept");
    world.start("--name branch --merge-strategy branch", "echo b > branch").exits(0);
    world.start("--name landed --merge-strategy local", "echo l > landed").exits(0);
    assert_eq!(world.sh("cp -R . ../copy; strawpot -C ../copy sessions --all --json; rm -r ../copy"), "[]");

    // Cut short at each of its steps, and then let through.
    world.sh("mv ../project ../moved; mkdir ../project");
    (1..).find(|point| {
        !world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot -C ../moved sessions")).was_killed()
    });
    let found = world.sh(
        "cd ../moved; strawpot exec kept -- sh -ec 'cp node_modules/lib more; git add more; git commit -qm more'
        strawpot undo landed; strawpot discard landed; strawpot merge kept branch
        git status --short; cat kept more branch; git worktree list | wc -l | tr -d ' '; ls ~/.strawpot/worktrees/*",
    );
    assert_eq!(found, "k\nlib\nb\n1");
}

#[test]
fn a_project_that_makes_way_for_a_new_clone_keeps_its_sessions() {
    let world = World::new();
    world.keep("kept", "echo k > kept");
    world.sh("mv ../project ../old; git clone -q ../old ../project");
    assert_eq!(
        world.sh("cd ../old; strawpot exec kept -- git status -s; strawpot merge kept; cat kept"),
        "k"
    );
    assert_eq!(world.sh("strawpot sessions --all --json"), "[]");
}
