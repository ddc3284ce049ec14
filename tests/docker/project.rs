//! What a container gets of the project's git set-up, and what it does not.

use super::fixture::DockerWorld;
use crate::support::has;

#[test]
fn an_optional_excludes_file_is_passed_in() {
    let Some(world) = DockerWorld::new("").filter(|world| world.with_recent_git()) else { return };
    world.sh("echo '*.mine' > ~/ignore; git config --global core.excludesFile ':(optional)~/ignore'");
    assert_eq!(world.start("", "touch a.mine x; git status --short").exits(0).stdout, "?? x\n");
}

#[test]
fn it_gets_no_key_and_only_ciphertext_lands() {
    for transfer in ["bind", "copy"] {
        let Some(world) = DockerWorld::new(&format!("transfer = '{transfer}'")).filter(|_| has("git-crypt"))
        else {
            return;
        };
        world.sh("git crypt init; echo '*.key filter=git-crypt' > .gitattributes; echo plain > a.key; git add -A; git commit -qm key");
        let agent = format!(
            "grep plain a.key; test ! -e .git/git-crypt; test ! -e {}/.git/git-crypt; echo plain-b > b.key; git add -A; git commit -qm b",
            world.project.display()
        );
        world.start("", &agent).exits(0);
        assert_eq!(world.sh("cat b.key; git log -p --text | grep -ac plain || true"), "plain-b\n0");
    }
}

#[test]
fn it_is_announced_that_no_hook_runs_there() {
    let Some(world) = DockerWorld::new("") else { return };
    world.sh("mkdir -p .git/hooks; printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    world.start("", "git commit -q --allow-empty -m own").exits(0).says("hooks do not run");
}
