//! Sparse cones, dependencies, submodules, LFS and hooks.

use crate::support::{World, has};

#[test]
fn cones_run_side_by_side_and_nothing_outside_one_is_ever_written() {
    let world = World::new();
    world.sh("echo 'file filter=log' > .gitattributes; git add .; git commit -qm log; git config filter.log.smudge 'echo $PWD/%f >> ~/written; cat'");
    let sessions = [("a", "b"), ("b", "a")].map(|(own, other)| {
        world.spawn(
            &format!("--name {own} --sparse ./pkg/{own}/ --merge-strategy merge"),
            &format!("signal {own}; await {other}; ls pkg > pkg/{own}/seen"),
        )
    });
    sessions.into_iter().for_each(|session| drop(session.finish().exits(0)));
    assert_eq!(world.sh("cat pkg/*/seen pkg/*/file | xargs; git status --short; sed 's|.*worktrees/[^/]*/||' ~/written | sort"), "a b a b\na/pkg/a/file\nb/pkg/b/file");
}

#[test]
fn a_wrong_sparse_path_suggests_the_nearest() {
    let world = World::new();
    for (path, nearest) in
        [("pkgs/a", "pkg/a"), ("pkg/a/file", "pkg/a"), ("../pkg", "pkg"), ("/pkg/b", "pkg/b")]
    {
        world.start(&format!("--sparse {path}"), "true").exits(2).says(&format!("Did you mean `{nearest}`?"));
    }
    world.start("-C pkg --sparse a", "true").exits(2).says("`pkg/a`");
}

#[test]
fn a_sparse_session_keeps_what_lies_outside_its_cone() {
    let world = World::new();
    world
        .start("--name over --sparse pkg/a --merge-strategy merge", "mkdir pkg/b; echo over > pkg/b/file")
        .exits(3)
        .says("pkg/b/file");
    world.sh("git branch old; echo moved > pkg/b/file; echo n > pkg/b/new; git add .; git commit -qm moved");
    world
        .start(
            "--base old --into main --sparse pkg/a --merge-strategy merge",
            "git merge -q main; echo x >> pkg/a/file",
        )
        .exits(0);
    world.start("--merge-strategy merge", "git sparse-checkout set pkg/a; echo y >> pkg/a/file").exits(0);
    world.sh("echo mine >> pkg/b/file; echo mine >> pkg/a/file");
    world
        .start("--base dirty --sparse pkg/a --merge-strategy local", "echo z >> pkg/a/file")
        .exits(0)
        .says("does not see your changes to pkg/b/file");
    assert_eq!(world.sh("cat pkg/a/file pkg/b/file pkg/b/new | xargs"), "a x y mine z moved mine n");
}

#[test]
fn included_files_and_folders_are_copied_with_their_times() {
    let world = World::new();
    world.sh("mkdir -p node_modules/deep notes; echo m > node_modules/deep/m.js; echo e > .env; echo e > pkg/a/.env; echo n > notes/n; echo u > untracked; touch -t 200101010000 node_modules/deep/m.js");
    world.write(".worktreeinclude", "\u{feff}# comment\r\n.env\r\nuntracked\r\n");
    world.configure("worktree.include = 'node_modules/'");
    let ran = world.start("--json", "find . -name .env -o -name 'm.js' -mtime +1000 -o -name n -o -name untracked | sort | xargs; echo changed > .env; echo x > node_modules/deep/m.js").exits(0);
    assert_eq!(
        ran.says("./.env ./node_modules/deep/m.js ./pkg/a/.env\n").json()["ignored_saved"],
        serde_json::json!([".env"])
    );
    assert_eq!(world.sh("cat .env node_modules/deep/m.js"), "e\nm");
}

#[test]
fn a_copied_folder_stays_out_of_history_when_the_target_comes_to_track_a_file_in_it() {
    let world = World::new();
    world.sh("echo keys/ >> .git/info/exclude; mkdir keys; echo secret > keys/private");
    world.configure("worktree.include = ['keys']");
    let agent = "touch work; git add -f keys work; git commit -qm all; signal committed; await go";
    let session = world.spawn("--merge-strategy merge", agent);
    world.wait_for("committed");
    world.sh("touch keys/README; git add -f keys/README; git commit -qm readme; signal go");
    session.finish().exits(0);
    assert_eq!(world.sh("git log --all --format= --name-only -- keys work | sort -u"), "keys/README\nwork");
    assert_eq!(world.sh("cat keys/private"), "secret");
}

#[test]
fn borrowed_dependencies_that_lead_to_the_project_are_reported() {
    let world = World::new();
    world.sh("site=.venv/lib/python3.12/site-packages; mkdir -p $site node_modules/@team; touch .venv/pyvenv.cfg; echo $PWD/pkg > $site/_mine.pth; ln -s ../../pkg/a node_modules/@team/a");
    world.configure("worktree.symlink_directories = ['.venv', 'node_modules', 'absent', 'pkg']");
    world
        .start("", "true")
        .exits(0)
        .says("_mine.pth points at")
        .says("node_modules/@team/a points at")
        .says("`setup`")
        .says("absent is not linked")
        .says("pkg is not linked");
    // A copied relative link stays inside the session.
    world.configure("worktree.include = ['.venv', 'node_modules']");
    assert!(!world.start("", "true").exits(0).says("_mine.pth points at").stderr.contains("@team"));
}

#[test]
fn a_failed_setup_keeps_the_session_and_runs_again_on_resume() {
    let world = World::new();
    world.configure("[session]\nsetup = ['test -e $SIGNALS/mended', 'echo ready > .env']\nteardown = ['false', 'signal torn-down']");
    world
        .start("--name s --merge-strategy merge", "signal ran; cp .env x")
        .exits(4)
        .says("The setup command");
    assert_eq!((world.state("s").as_str(), world.signalled("ran")), ("kept/setup_failed", false));
    world.run("signal mended; strawpot resume s").exits(0).says("The teardown command `false`");
    assert_eq!((world.sh("cat x").as_str(), world.signalled("torn-down")), ("ready", true));
}

#[test]
fn live_sessions_have_ports_of_their_own() {
    let world = World::new();
    let mut ports: Vec<u16> = (0..5)
        .map(|n| {
            world
                .sh(&format!(
                    "strawpot create --name s{n} > /dev/null; strawpot exec s{n} -- printenv STRAWPOT_PORT"
                ))
                .parse()
                .unwrap()
        })
        .collect();
    ports.sort_unstable();
    assert!(ports.windows(2).all(|pair| pair[1] - pair[0] >= 10), "{ports:?}");
}

#[test]
fn the_post_checkout_hook_runs_as_after_a_clone() {
    let world = World::new();
    world.install("hook", r#"echo "$@" > .env"#);
    world.sh(r#"cp "$(command -v hook)" .git/hooks/post-checkout"#);
    assert_eq!(
        world.sh("strawpot start -- cat .env; test ! -e .env"),
        format!("{} {} 1", "0".repeat(40), world.sh("git rev-parse HEAD"))
    );
}

fn with_submodule() -> World {
    let world = World::new();
    world.sh(
        "for name in inner lib; do git init -q ../$name; echo 1 > ../$name/$name; git -C ../$name add .; git -C ../$name commit -qm one; done
        git -C ../lib submodule -q add ../inner inner; git -C ../lib commit -qm inner; echo 2 > ../lib/lib; git -C ../lib commit -qam two
        git submodule -q add ../lib lib; git -C lib checkout -q HEAD~; git add lib; git submodule -q update --init --recursive; git commit -qm lib
        rm -rf ../lib ../inner",
    );
    world
}

#[test]
fn submodules_come_from_the_projects_own_copies() {
    let world = with_submodule();
    let config = world.sh("cat .git/config");
    let ran = world
        .start(
            "--merge-strategy merge",
            "git status --short; git submodule update --recursive; cat lib/lib lib/inner/inner; echo x > x",
        )
        .exits(0);
    assert_eq!((ran.stdout.as_str(), world.sh("cat .git/config")), ("1\n1\n", config));
    world.start("--merge-strategy merge", "git -C lib checkout -q origin/main").exits(0);
    assert_eq!(world.sh("git submodule -q update; cat lib/lib; git status --short"), "2");
    world.assert_nothing_left();
}

#[test]
fn work_inside_a_submodule_holds_the_session() {
    let world = with_submodule();
    let agents = [
        "cd lib; echo x > lib; git commit -qam own; cd ..; git commit -qam bump",
        "echo x > lib/lib",
        "echo x > lib/inner/new",
        "cd lib; echo x > lib; git stash -q",
    ];
    for agent in agents {
        world.start("--merge-strategy merge", agent).exits(3).says("submodule with work of its own: lib");
    }
    assert_eq!(world.sh("git log -1 --format=%s"), "lib");
}

#[test]
fn lfs_files_are_real_in_the_session_and_land_as_pointers() {
    if !has("git-lfs") {
        return;
    }
    let world = World::new();
    world.sh("git lfs install; git lfs track '*.bin'; echo big > a.bin; git add .; git commit -qm lfs; git remote add origin ../nowhere");
    world
        .start("--merge-strategy squash", "grep -q big a.bin; echo bigger > a.bin; echo new > b.bin")
        .exits(0);
    assert_eq!(world.sh("cat a.bin b.bin; git show main:a.bin main:b.bin | grep -c '^oid sha256'; git status --short --ignored"), "bigger\nnew\n2");
}

#[test]
fn ignored_files_are_saved_however_they_got_there() {
    let world = with_submodule();
    world.sh("mkdir ../old; echo moved > ../old/plan; echo 1 > .env; git config --global core.excludesFile ~/ignore; echo '*.log' > ~/ignore");
    world.configure("worktree.include = '.env'\nsession.setup = 'echo x > setup.log'");
    let saved = world
        .start(
            "--name s --json --merge-strategy branch",
            "mv $STRAWPOT_PROJECT_DIR/../old notes; echo 2 >> .env; echo x > lib/run.log; touch x",
        )
        .exits(0)
        .json();
    assert_eq!(saved["ignored_saved"], serde_json::json!([".env", "lib/run.log", "notes/plan"]));
    assert_eq!(world.sh("strawpot resume s -- cat .env notes/plan"), "1\n2\nmoved");
}

#[test]
fn a_dirty_base_names_the_submodule_changes_that_it_leaves_out() {
    let world = with_submodule();
    world.sh("echo mine > lib/lib");
    world.start("--base dirty", "true").exits(0).says("does not see your changes to lib");
}
