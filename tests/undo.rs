//! Taking back landings and discards.

use crate::support::World;

#[test]
fn any_earlier_landing_can_be_undone_and_landed_again() {
    for strategy in ["merge", "squash", "rebase", "local"] {
        let world = World::new();
        world
            .start(
                &format!("--name s --merge-strategy {strategy}"),
                "set-line f 5 agent; git commit -qam own; echo x > x; rm pkg/b/file",
            )
            .exits(0);
        world.start("--merge-strategy merge", "set-line f 9 later").exits(0);
        world.sh("set-line f 1 mine");
        for _ in 0..2 {
            world.sh("strawpot undo s");
            assert_eq!(
                world.sh("sed -n '1p;5p;9p' f; git status --short"),
                "mine\n5\nlater\n M f",
                "{strategy}"
            );
            assert_eq!(world.state("s"), "kept/undone");
            world.sh("strawpot merge s");
            assert_eq!(
                world.sh("sed -n '1p;5p;9p' f; cat x; ls pkg"),
                "mine\nagent\nlater\nx\na",
                "{strategy}"
            );
        }
        world.assert_nothing_left();
    }
}

#[test]
fn without_a_name_it_undoes_the_newest_landing_by_adding_a_commit() {
    let world = World::new();
    world.run("strawpot undo").exits(2).says("no landing");
    world.keep("a", "echo a > a");
    world.keep("b", "echo b > b");
    let landed = world.sh("strawpot merge b a; git rev-parse main");
    assert_eq!(
        world.sh("strawpot undo; git rev-parse main^; ls a b 2> /dev/null || true"),
        format!("{landed}\nb")
    );
}

#[test]
fn an_undo_that_conflicts_changes_nothing() {
    let world = World::new();
    world.start("--name s --merge-strategy merge", "set-line f 5 agent").exits(0);
    for users in ["set-line f 5 mine", "git commit -qam mine"] {
        world.sh(users);
        let before = world.checkout();
        world.run("strawpot undo s").exits(3).says("conflicts");
        assert_eq!((world.checkout(), world.state("s").as_str()), (before, "landed"));
    }
}

#[test]
fn an_undone_session_can_be_resumed() {
    let world = World::new();
    world.start("--name s --merge-strategy merge", "set-line f 5 wrong; echo x > x").exits(0);
    world.sh("strawpot undo; strawpot resume s -- set-line f 5 right");
    assert_eq!(world.sh("sed -n 5p f; cat x"), "right\nx");
}

#[test]
fn a_discard_is_taken_back_even_after_git_gc_and_reuse_of_its_name() {
    let world = World::new();
    let uid = world.start("--name s --merge-strategy discard --json", "echo x > x").exits(0).json()["uid"]
        .as_str()
        .unwrap()
        .to_owned();
    world.assert_nothing_left();
    world.keep("s", "echo y > y");
    world.sh(&format!("git reflog expire --expire=now --all; git gc -q --prune=now; strawpot merge {uid}; test -f x; test ! -f y"));
    world.sh(&format!("strawpot undo {uid}; strawpot merge s {uid}; cat x y"));
    world.assert_nothing_left();
}

#[test]
fn resume_repeats_the_last_command_unless_given_another() {
    let world = World::new();
    world.start("--name s --task first", r#"echo "$STRAWPOT_TASK" >> x"#).exits(0);
    world.sh("strawpot resume s --task second --merge-strategy rebase");
    assert_eq!(world.sh("cat x; git log -1 --format=%B"), "first\nsecond\nfirst\n\nsecond");
}

#[test]
fn commits_that_came_along_with_the_base_are_not_undone() {
    let world = World::new();
    world
        .sh("git switch -qc side; echo t > teammate; git add .; git commit -qm teammate; git switch -q main");
    world.start("--name s --base side --into main --merge-strategy merge", "echo x > x").exits(0);
    assert_eq!(
        world.sh("strawpot undo; test ! -e x; cat teammate; strawpot merge s; cat teammate x"),
        "t\nt\nx"
    );
}

#[test]
fn work_that_landed_on_one_branch_lands_whole_on_another() {
    for between in ["strawpot undo", ":"] {
        let world = World::new();
        world.sh("git branch release; echo m > m; git add m; git commit -qm m");
        world.start("--name s --merge-strategy squash", "echo x > x").exits(0);
        assert_eq!(world.sh(&format!("{between}; strawpot merge s --into release --merge-strategy merge; git show release:m release:x")), "m\nx");
        world.assert_nothing_left();
    }
}

#[test]
fn what_an_earlier_landing_brought_is_not_brought_again() {
    let world = World::new();
    world
        .start("--name s --keep --merge-strategy squash", "echo g > g; git add g; git commit -qm g")
        .exits(0);
    world.sh("git rm -q g; git commit -qm dropped; strawpot resume s --merge-strategy local -- touch h; strawpot undo s");
    world.sh("strawpot merge s --merge-strategy squash; test -f h; test ! -e g");
}

#[test]
fn undone_work_survives_catching_up_with_the_target_by_hand() {
    for (flags, command) in [("merge", "merge"), ("squash", "rebase"), ("rebase --keep", "rebase")] {
        let world = World::new();
        world.sh("git branch release");
        world.start(&format!("--name s --merge-strategy {flags}"), "echo x > x").exits(0);
        world.sh(
            "echo k > k; git add k; git commit -qm k; strawpot undo; echo m > m; git add m; git commit -qm m",
        );
        world.sh("strawpot resume s --merge-strategy ask -- true");
        world.sh("strawpot merge s --keep --into release --merge-strategy squash");
        assert_eq!(world.sh("git diff --name-only release^ release"), "x");

        world.start(&format!("--name t --merge-strategy {flags}"), "echo y > y").exits(0);
        world.sh("strawpot undo t; git commit -q --allow-empty -m later");
        world.sh(&format!("strawpot resume t -- git {command} -q main"));
        assert_eq!(world.sh("git show main:y main:m"), "y\nm", "{flags}");
    }
}

#[test]
fn a_file_that_git_was_told_to_skip_comes_back_too() {
    let world = World::new();
    world.sh("git update-index --skip-worktree f");
    let before = world.checkout();
    world.start("--merge-strategy local", "rm f").exits(0);
    world.sh("test ! -e f; strawpot undo");
    assert_eq!(world.checkout(), before);
}
