//! One clear message with a way out, and nothing left behind.

use crate::support::World;

#[track_caller]
fn refused(world: &World, flags: &str, code: i32, message: &str) {
    let ran = world.run(&format!("strawpot start {flags}")).exits(code).says(message);
    assert_eq!(ran.stderr.lines().filter(|line| line.starts_with("error:")).count(), 1, "{}", ran.stderr);
    assert_eq!(world.sh("ls -d ~/.strawpot/sessions/*/* ~/.strawpot/ports/* 2> /dev/null || true; git for-each-ref refs/strawpot 2> /dev/null || true"), "");
}

#[test]
fn outside_a_repository_or_before_the_first_commit() {
    let world = World::bare();
    refused(&world, "-- true", 2, "--isolation none");
    refused(&world, "-C nowhere -- true", 2, "not a folder");
    world.sh("git init -q");
    refused(&world, "-- true", 2, "Make a first commit");
    assert_eq!(world.sh("ls -A ~"), ".gitconfig");
}

#[test]
fn wrong_names_and_values() {
    let world = World::new();
    world.sh("git branch strawpot/taken; head -c 200000 /dev/zero | tr '\\0' x > ~/long");
    let cases = [
        ("--agent claud", "Did you mean `claude`?"),
        ("--role reviewr -- true", "Did you mean `reviewer`?"),
        ("--isolation worktre -- true", "Did you mean `worktree`?"),
        ("--merge-strategy sqash -- true", "squash"),
        ("--base nope -- true", "no revision named \"nope\""),
        ("--base=--all -- true", "no revision"),
        ("--base HEAD:f -- true", "no revision"),
        ("--into mian -- true", "Did you mean `main`?"),
        ("--name ../up -- true", "lower-case letters"),
        ("--name -x -- true", "lower-case letters"),
        ("--name latest -- true", "not `latest`"),
        ("--name taken -- true", "already a branch strawpot/taken"),
        ("--timeout soon -- true", "90s"),
        ("--task-file missing -- true", "no such file"),
        ("--task-file ~/long -- true", "200000 bytes"),
        ("--task ' ' -- true", "empty"),
        ("-- no-such-program", "no program named"),
        ("-- ./no-such-file", "no program named"),
    ];
    for (flags, message) in cases {
        refused(&world, flags, 2, message);
    }
    world.sh("git branch -d strawpot/taken");
    world.assert_nothing_left();
}

#[test]
fn a_git_that_is_too_old() {
    let world = World::new();
    world.install("git", "case $* in *--version) echo git version 2.37.9;; esac");
    refused(&world, "-- true", 1, "2.37.9 is too old: strawpot needs 2.38");
}

#[test]
fn a_home_that_cannot_be_written() {
    let world = World::new();
    world.sh("touch ~/.strawpot");
    refused(&world, "-- true", 1, "STRAWPOT_HOME");
    world.assert_nothing_left();
}

#[test]
fn an_environment_that_cannot_be_made_is_rolled_back() {
    let world = World::new();
    let path = world.start("--name s --json", "true").json()["path"].as_str().unwrap().to_owned();
    world.sh(&format!(
        "STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc; mkdir {path}; echo mine > {path}/file"
    ));
    refused(&world, "--name s -- signal ran", 1, "already exists");
    assert_eq!(world.sh(&format!("cat {path}/file; rm -r {path}")), "mine");

    world.sh("echo 'f filter=broken' > .gitattributes; git add .; git commit -qm filter; git config filter.broken.smudge false; git config filter.broken.required true");
    refused(&world, "--name s -- signal ran", 1, "broken");
    assert!(!world.signalled("ran"));
    world.assert_nothing_left();
}
