//! The project's git hooks, on the commits that strawpot makes and on what it pushes.

use crate::pull_requests::{RESULT_BY_STRATEGY, add_remote};
use crate::support::{Venue, World};

const ON: &str = "session.commit_hooks = true";
const NO_TOKEN: &str = "touch hook-was-here; ! git diff --cached | grep '^+.*TOKEN'";
const TRAILER: &str = r#"printf '\nChecked-by: hook\n' >> "$1""#;
const NOT_BROKEN: &str =
    r#"read -r _ new _ _; echo "$1 $new $(git rev-parse HEAD)" > "$SIGNALS/pushed"; ! grep broken x"#;

fn hook(world: &World, file: &str, script: &str) {
    let write = r#"mkdir -p "${1%/*}"; printf '#!/bin/sh\n%s\n' "$2" > "$1"; chmod +x "$1""#;
    world.spawn_with(write, &[file, script]).finish().exits(0);
}

fn add_commit_hooks(world: &World, folder: &str) {
    hook(world, &format!("{folder}/pre-commit"), NO_TOKEN);
    hook(world, &format!("{folder}/commit-msg"), TRAILER);
}

#[test]
fn the_hooks_refuse_and_amend_under_every_merge_strategy() {
    for (strategy, result) in RESULT_BY_STRATEGY {
        let world = World::new();
        add_remote(&world);
        world.configure(ON);
        world.start("--name s --task 'Add x'", "echo TOKEN > x").exits(0);
        world.sh("change later; git push -q origin main");
        add_commit_hooks(&world, ".git/hooks");
        let before = world.checkout();
        world
            .run(&format!("strawpot merge s --merge-strategy {strategy}"))
            .exits(3)
            .says("`pre-commit`")
            .says("+TOKEN");
        assert_eq!((world.checkout(), world.sh("git -C ../remote branch")), (before, "* main".into()));

        world
            .sh(r#"strawpot resume s --fix -- sh -ec 'echo "$STRAWPOT_TASK" | grep +TOKEN; echo clean > x'"#);
        let log = world.sh(&format!("git log -p --format=%B origin/main..{result}"));
        assert!(
            log.contains("+clean") && !log.contains("TOKEN") && !log.contains("hook-was-here"),
            "{strategy}: {log}"
        );
        let commits =
            world.sh(&format!("git rev-list --count origin/main..{result}; test ! -e hook-was-here"));
        assert_eq!(log.matches("Checked-by: hook").count().to_string(), commits, "{strategy}: {log}");
    }
}

#[test]
fn they_run_under_every_isolation_wherever_they_are_installed() {
    for venue in Venue::all() {
        venue.also_configure(ON);
        for (folder, installing) in [
            (".git/hooks", "true"),
            (
                ".husky/_",
                "rm .git/hooks/*; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_",
            ),
        ] {
            add_commit_hooks(&venue, folder);
            venue.sh(installing);
            venue.start("", "echo TOKEN >> x").exits(3).says("+TOKEN");
            venue.start("-m Clean", "echo clean >> x").exits(0);
            assert_eq!(venue.sh("git log -1 --format=%B; git status --short"), "Clean\n\nChecked-by: hook");
        }
    }
}

#[test]
fn the_agents_own_commits_are_left_as_they_are() {
    let world = World::new();
    world.configure(ON);
    add_commit_hooks(&world, ".git/hooks");
    let ran = world.start("--merge-strategy merge", "touch x; git add x; git commit -qnm Own").exits(0);
    assert_eq!((world.sh("git log -1 --format=%B").as_str(), ran.stderr.contains("hook")), ("Own", false));
}

#[test]
fn what_a_hook_changes_goes_back_to_the_agent_and_can_be_skipped() {
    let world = World::new();
    world.configure(ON);
    hook(&world, ".git/hooks/pre-commit", "echo formatted > x; git add x");
    world.start("--name s --merge-strategy merge", "echo rough > x").exits(3).says("+formatted");
    assert_eq!(world.sh("strawpot merge s --skip-hooks; cat x"), "rough");
}

#[test]
fn hooks_in_the_config_run_too() {
    let world = World::new();
    if world.with_recent_git() {
        world.configure(ON);
        world.sh("git config hook.h.event pre-commit; git config --add hook.h.event post-merge; git config hook.h.command 'test ! -e x'");
        world.start("--merge-strategy merge", "touch x").exits(3).says("`pre-commit`");
    }
}

#[test]
fn a_landing_that_skips_them_says_so_and_init_turns_them_on() {
    let world = World::new();
    add_remote(&world);
    assert!(!world.start("--merge-strategy merge", "touch w").exits(0).stderr.contains("hooks"));
    assert_eq!(world.run("strawpot init --json; rm -r .strawpot").json()["commit_hooks"], false);
    add_commit_hooks(&world, ".git/hooks");
    for strategy in ["merge", "squash", "pr"] {
        let flags = format!("--merge-strategy {strategy}");
        world
            .start(&flags, &format!("echo TOKEN > {strategy}"))
            .exits(0)
            .says("did not run")
            .says("session.commit_hooks");
    }
    assert!(!world.start("--merge-strategy local", "touch y").exits(0).stderr.contains("hooks"));
    world.sh("strawpot init");
    world.start("--merge-strategy merge", "echo TOKEN > z").exits(3);
}

#[test]
fn the_hooks_for_a_push_check_what_is_pushed() {
    for venue in Venue::all() {
        add_remote(&venue);
        hook(&venue, ".git/hooks/pre-push", NOT_BROKEN);
        venue.start("--name s --merge-strategy pr", "echo broken > x").exits(3).says("`pre-push`");
        assert_eq!(venue.sh("git -C ../remote branch"), "* main");
        venue.sh("echo broken > x; strawpot resume s --fix -- sh -c 'echo fine > x'");
        let pushed = venue.sh("git -C ../remote rev-parse strawpot/s");
        assert_eq!(venue.noted("pushed").trim(), format!("origin {pushed} {pushed}"));
    }
}

#[test]
fn files_in_git_lfs_are_uploaded_with_the_push() {
    if !crate::support::has("git-lfs") {
        return;
    }
    let world = World::new();
    add_remote(&world);
    world.sh("git remote set-url origin file://$PWD/../remote; git lfs install; git lfs track '*.bin'; git add -A; git commit -qm lfs; git push -q origin main");
    let ran = world.start("--name s --merge-strategy pr", "echo content > big.bin").exits(0);
    assert!(!ran.stderr.contains("hook:"), "{}", ran.stderr);
    assert_eq!(
        world.sh("git clone -q -b strawpot/s file://$PWD/../remote ../clone; cat ../clone/big.bin"),
        "content"
    );
}

#[test]
fn a_message_that_is_refused_is_shown_and_the_agent_can_propose_another() {
    for (strategy, result) in [("squash", "main"), ("merge", "main"), ("pr", "origin/strawpot/s")] {
        let world = World::new();
        add_remote(&world);
        world.configure(ON);
        hook(&world, ".git/hooks/commit-msg", r#"grep -q ^feat: "$1" || : > "$1""#);
        let flags = format!("--name s --task 'Add x' --merge-strategy {strategy}");
        world.start(&flags, "touch x").exits(3).says("The message was: Add x");
        world.sh(r#"strawpot resume s --fix -- report '{"commit_message": "feat: x"}'"#);
        assert_eq!(world.sh(&format!("git log --format=%s {result}")), "feat: x\nfirst");
    }
}

#[test]
fn a_hook_for_a_push_finds_its_branch_even_if_it_is_newer_than_the_session() {
    for venue in Venue::all() {
        add_remote(&venue);
        venue.keep("s", "touch x");
        hook(&venue, ".githooks/pre-push", r#"git symbolic-ref --short HEAD > "$SIGNALS/branch""#);
        venue.sh("git add .githooks; git commit -qm hooks; git push -q origin main; git config core.hooksPath .githooks");
        venue.sh("strawpot merge s --merge-strategy pr");
        assert_eq!(venue.noted("branch").trim(), "strawpot/s");
    }
}

#[test]
fn hooks_that_pass_are_no_verdict_on_a_gate_that_has_not_run() {
    let world = World::new();
    world.configure(ON);
    add_commit_hooks(&world, ".git/hooks");
    world.start("--name s --merge-strategy branch --verify false", "touch x").exits(0);
    assert!(world.show("s")["verified"].is_null());
}

#[test]
fn what_a_hook_for_a_push_commits_is_not_pushed() {
    let world = World::new();
    add_remote(&world);
    hook(&world, ".git/hooks/pre-push", "change from-hook; false");
    world.start("--name s --merge-strategy pr", "touch x").exits(3);
    world.sh("strawpot merge s --skip-hooks");
    assert_eq!(world.sh("git -C ../remote log --format= --name-only main..strawpot/s"), "x");
}
