//! Neither the user's shell nor a cache makes `verify` test other code than what lands.

use crate::support::{World, has, private_isolations};

/// A project with the module `app`, which is installed in the environment `venv` as `pip install -e` does it.
fn python_project(venv: &str) -> World {
    let world = World::new();
    world.sh(&format!(
        "mkdir src; echo 'works = True' > src/app.py; echo __pycache__ >> .gitignore; git add -A; git commit -qm app
        python3 -m venv --without-pip {venv}; echo $PWD/src > $(echo {venv}/lib/*/site-packages)/__editable__.app.pth"
    ));
    world.install("check", "PYTHONPATH=$PYTHONPATH exec python3 -B -c 'import sys; sys.path.append(\"src\"); import app; assert app.works'");
    world
}

const BREAK: &str =
    "strawpot start --merge-strategy merge --verify check -- sh -c 'echo works = False > src/app.py'";

#[test]
fn an_active_python_environment_does_not_lead_the_gate_into_the_checkout() {
    if !has("python3") {
        return;
    }
    for (venv, config, told) in [
        (".venv", "", "PATH, VIRTUAL_ENV led into your checkout"),
        ("../elsewhere", "", "is not active in the session"),
        (".venv", "worktree.symlink_directories = ['.venv']", "is not active in the session"),
    ] {
        let world = python_project(venv);
        world.configure(config);
        world.run(&format!(". {venv}/bin/activate; {BREAK}")).exits(3).says("verify_failed").says(told);
        world.sh(&format!(
            ". {venv}/bin/activate; strawpot start --merge-strategy merge --verify check -- touch x"
        ));
    }
}

#[test]
fn any_variable_leads_to_the_sessions_own_files() {
    let world = World::new();
    world.configure("session.setup = 'test $CODE = $PWD/pkg'");
    world.sh("ln -s project ../link; echo key > .env; mkdir -p node_modules/.bin; printf '#!/bin/sh\\nexec \"$@\"' > node_modules/.bin/agent; chmod +x node_modules/.bin/*");
    let variables = r#"export CODE=$PWD/pkg LINKED=$HOME/../link/f FLAGS="-I$PWD/pkg/a -O2" KEY=$PWD/.env PATH=$PWD/node_modules/.bin:$PATH"#;
    let agent = r#"test "$FLAGS" = "-I$PWD/pkg/a -O2"; test $LINKED = $PWD/f; grep key $KEY; echo broken > $CODE/a/file"#;
    let script = format!(
        r#"{variables}; strawpot start --name s --merge-strategy merge --verify 'grep -x a $CODE/a/file' -- agent sh -ec "$1""#
    );
    world
        .spawn_with(&script, &[agent])
        .finish()
        .exits(3)
        .says("verify_failed")
        .says("KEY still leads to a file of your checkout");
    // A shell that stands in the session leads the gate astray just as well.
    let in_session = "cd $(strawpot path s); mkdir notes; echo a > notes/file; CODE=$PWD/pkg NOTES=$PWD/notes strawpot merge s --verify 'cat $NOTES/file'";
    world.run(in_session).exits(3).says("verify_failed");
}

#[test]
fn a_cache_that_trusts_times_builds_the_gates_own_files() {
    for isolation in [vec!["worktree"], private_isolations()].concat() {
        let world = World::new();
        world.configure(&format!("isolation = '{isolation}'"));
        world.install("build", "for file in f pkg/a/file; do out=$SIGNALS/${file##*/}.o; [ -e $out ] && [ ! $file -nt $out ] || cp $file $out; done");
        world.sh("echo broken > pkg/a/file; git commit -qam broken");
        world.start("", "true").exits(0);
        world.keep("s", "echo x > x");
        world.start("--merge-strategy discard", "echo fixed > pkg/a/file; build").exits(0);
        world.start("", "true").exits(0);
        world
            .run("strawpot merge s --verify 'build; grep fixed $SIGNALS/file.o'")
            .exits(3)
            .says("verify_failed");
        world.sh("strawpot merge s --verify 'build; grep broken $SIGNALS/file.o && test -z \"$(git status --short)\"'");
        assert_eq!(world.start("", "git status --short; cat x").exits(0).stdout, "x\n");
    }
}

#[test]
fn the_gate_does_not_build_into_a_shared_cargo_folder() {
    let world = World::new();
    let script = "CARGO_TARGET_DIR=$HOME/shared strawpot start --merge-strategy merge --verify 'test $CARGO_TARGET_DIR = $PWD/target' -- sh -c 'echo $CARGO_TARGET_DIR > x'";
    assert_eq!(world.sh(&format!("{script}; cat x")), format!("{}/shared", world.home.display()));
}

#[test]
fn a_way_into_a_checkout_is_moved_or_named() {
    let world = World::new();
    world.sh("git worktree add -q ../other; mkdir ~/bin; ln -s $PWD/f ~/bin/tool; touch lib.jar");
    let variables = "export OTHER=$(cd ../other; pwd)/pkg DOTS=$HOME/../project/pkg CLASSPATH=$PWD/lib.jar PATH=~/bin:$PATH GOPATH=${PWD%/*}";
    let agent = "test $OTHER:$DOTS:$CLASSPATH = $PWD/pkg:$PWD/pkg:$PWD/lib.jar";
    world
        .run(&format!("{variables}; strawpot start -- sh -ec '{agent}'"))
        .exits(0)
        .says("GOPATH, PATH still");
}

#[test]
fn an_included_cache_is_never_newer_than_the_gates_files() {
    let world = World::new();
    world.sh(
        "echo out >> .git/info/exclude; echo out > .worktreeinclude; mkdir out; touch -d tomorrow out/f.o",
    );
    world.start("--merge-strategy merge --verify 'test f -nt out/f.o'", "echo x > x").exits(0);
}
