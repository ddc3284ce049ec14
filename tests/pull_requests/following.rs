//! What happens to a pull request after it is opened, seen with git and `pr_command` alone.

use super::{add_remote, with_remote};
use crate::support::{Venue, World};

/// The session `s` is published, with a commit of the agent's that adds `x`.
fn published() -> World {
    let world = with_remote();
    world.start("--name s --merge-strategy pr", "echo x > x; git add x; git commit -qm 'Add x'").exits(0);
    world
}

/// The files that the remote's `branch` changes, against where it left the remote's main.
fn changed_on(world: &World, branch: &str) -> String {
    world.sh(&format!("git -C ../remote diff --name-only main...{branch} | xargs"))
}

/// For an agent, from whose folder the remote's relative address leads nowhere.
fn push(world: &World) -> String {
    format!("git push -q {} HEAD", world.project.with_file_name("remote").display())
}

fn opened(world: &World) -> String {
    world.sh(r"grep -o '\[--head\]\[[^]]*' ~/gh-calls | cut -c 10- | xargs")
}

#[test]
fn a_published_session_goes_on_as_a_pull_request_unless_told_otherwise() {
    for configured in ["ask", "merge", "squash", "local"] {
        let world = with_remote();
        world.configure(&format!("session.merge_strategy = '{configured}'"));
        let before = world.checkout();
        world
            .sh("strawpot create --name s; strawpot exec s -- touch x; strawpot merge s --merge-strategy pr");
        world.sh("strawpot resume s -- touch y");
        world
            .run("strawpot resume s --merge-strategy ask -- touch z")
            .exits(0)
            .says("pushes it to its pull request");
        world.sh("strawpot merge s");
        assert_eq!((changed_on(&world, "strawpot/s").as_str(), world.checkout()), ("x y z", before));
        world.sh("strawpot merge s --merge-strategy squash; cat x y z");
        assert_eq!(opened(&world), "strawpot/s");
    }
}

#[test]
fn a_first_push_that_fails_is_tried_again_as_a_push() {
    let world = with_remote();
    world.keep("s", "touch x");
    world.run("mv ../remote ../away; strawpot merge s --merge-strategy pr").exits(3);
    world.sh("mv ../away ../remote; strawpot merge s; test ! -e x");
    assert_eq!(world.state("s"), "published");
}

#[test]
fn the_users_unpushed_commits_stay_unpushed() {
    for venue in Venue::all() {
        add_remote(&venue);
        venue.sh("change private; reviewer remote main 'change theirs'");
        let agent = "touch x; git add x; git commit -qm 'Add x'; touch y";
        venue.start("--name s --merge-strategy pr", agent).exits(0).says("leaves out 1 unpushed commit");
        assert_eq!(changed_on(&venue, "strawpot/s"), "x y");
        assert_eq!(venue.sh("strawpot diff s --name-only | xargs"), "x y");
        venue.sh("git -C ../remote log --format=%s strawpot/s | grep -x 'Add x'");
        assert_eq!(venue.sh("git -C ../remote log --all --format=%s -- private"), "");
    }
    let world = published();
    world.sh("change private; strawpot resume s -- sh -c 'git merge -q --no-edit main; touch y'");
    assert_eq!(changed_on(&world, "strawpot/s"), "x y");
    assert_eq!(world.sh("git -C ../remote log --all --format=%s -- private"), "");
}

#[test]
fn work_that_needs_an_unpushed_commit_is_held_until_that_is_pushed() {
    let world = with_remote();
    world.sh("set-line f 1 mine; git commit -qam mine");
    world
        .start("--name s --merge-strategy pr", "set-line f 1 agent")
        .exits(3)
        .says("conflicts with origin/main")
        .says("Push first");
    world.run("strawpot resume s --fix").exits(2);
    assert_eq!(world.sh("git -C ../remote branch"), "* main");
    world.sh("git push -q origin main; strawpot merge s");
    assert_eq!(changed_on(&world, "strawpot/s"), "f");
}

#[test]
fn what_could_not_be_pushed_is_refused_before_the_agent_runs() {
    for (trouble, said) in [
        ("reviewer remote main 'git switch -qc strawpot/s; change theirs'", "origin/strawpot/s"),
        ("git push -q origin main:strawpot", "origin/strawpot,"),
        ("git remote set-url --push origin nowhere", "could not be pushed"),
        ("git switch -qc feature; change private", "origin has no branch feature"),
    ] {
        let world = with_remote();
        world.sh(trouble);
        world.start("--name s --merge-strategy pr", "signal ran").exits(2).says(said);
        assert!(!world.signalled("ran"));
        world.assert_nothing_left();
    }
    let world = published();
    world.run("git remote set-url --push origin nowhere; strawpot resume s -- signal ran").exits(2);
    assert_eq!((world.signalled("ran"), world.state("s").as_str()), (false, "published"));
}

#[test]
fn someone_elses_branch_of_the_same_name_is_left_alone() {
    let world = with_remote();
    world.keep("s", "touch x");
    world.sh("reviewer remote main 'git switch -qc strawpot/s; change theirs'");
    world.run("strawpot merge s --merge-strategy pr").exits(0).says("pushed as strawpot/s-2");
    world.sh("strawpot resume s -- touch y");
    assert_eq!([changed_on(&world, "strawpot/s"), changed_on(&world, "strawpot/s-2")], ["theirs", "x y"]);
    assert_eq!(opened(&world), "strawpot/s-2");
}

#[test]
fn both_sides_work_is_on_the_branch_whatever_happened_to_it() {
    for happening in [
        "change theirs",
        "touch theirs; git add theirs; git commit -q --amend --no-edit",
        "git reset -q --soft HEAD~; change theirs",
        "git reset -q --hard HEAD~; change theirs",
        "git merge -q --no-edit origin/main; change theirs",
        "git rebase -q origin/main; change theirs",
    ] {
        for is_during_run in [false, true] {
            let world = published();
            world.sh("reviewer remote main 'change later'");
            world.install("happen", &format!("reviewer remote strawpot/s '{happening}'"));
            let script = match is_during_run {
                true => "strawpot resume s -- sh -ec 'happen; touch y'",
                false => "happen; strawpot resume s -- sh -ec 'cat theirs x; touch y'",
            };
            world.sh(script);
            assert_eq!(changed_on(&world, "strawpot/s"), "theirs x y", "{happening}: {script}");
            assert_eq!(
                world.sh("strawpot diff s --name-only | xargs"),
                "theirs x y",
                "{happening}: {script}"
            );
            assert_eq!(opened(&world), "strawpot/s");
            world.assert_nothing_left();
        }
    }
}

#[test]
fn others_commits_reach_a_kept_environment_under_every_isolation() {
    for venue in Venue::all() {
        add_remote(&venue);
        venue.start("--name s --merge-strategy pr --keep", "touch x").exits(0);
        venue.sh("reviewer remote strawpot/s 'change theirs'");
        venue.sh("strawpot resume s -- sh -ec 'cp theirs y; git add y; git commit -qm y'");
        assert_eq!(changed_on(&venue, "strawpot/s"), "theirs x y");
    }
}

#[test]
fn what_a_reviewer_has_taken_out_of_history_stays_out() {
    let world = with_remote();
    world.start("--name s --merge-strategy pr", "touch x key.pem").exits(0);
    world.sh("strawpot resume s --merge-strategy ask -- touch y");
    world.sh(
        "reviewer remote strawpot/s 'git rm -q key.pem; git commit -q --amend --no-edit'; strawpot merge s",
    );
    assert_eq!(changed_on(&world, "strawpot/s"), "x y");
    assert_eq!(world.sh("git -C ../remote log --format=%s strawpot/s -- key.pem"), "");
}

#[test]
fn a_commit_that_comes_between_the_look_and_the_push_is_not_overwritten() {
    let world = published();
    world.sh("strawpot resume s --merge-strategy ask -- sh -c 'touch y; git add y; git commit -q --amend --no-edit'");
    world.around_git("*--force-with-lease*", "reviewer remote strawpot/s 'change theirs'", "true");
    world.sh("strawpot merge s");
    assert!(world.signalled("intercepted"));
    assert_eq!(changed_on(&world, "strawpot/s"), "theirs x y");
}

#[test]
fn an_agent_may_rewrite_its_own_commits_but_drops_nobody_elses() {
    let amend = "strawpot resume s -- git commit -q --amend -m 'Better words'";
    let world = published();
    world.sh(amend);
    assert_eq!(world.sh("git -C ../remote log --format=%s main..strawpot/s"), "Better words");
    world.sh("reviewer remote strawpot/s 'change theirs'");
    world.sh("strawpot resume s -- sh -c 'git reset -q --hard HEAD~; touch y'");
    assert_eq!(changed_on(&world, "strawpot/s"), "theirs x y");

    let world = published();
    world.sh(&format!("git -C ../remote config receive.denyNonFastForwards true; {amend}"));
    world.sh("git -C ../remote log --format=%s main..strawpot/s | grep 'Better words'");
}

#[test]
fn a_conflict_with_a_reviewer_goes_to_the_agent() {
    for happening in ["change x", "echo theirs >> x; git commit -qa --amend --no-edit"] {
        let world = published();
        world.install("happen", &format!("reviewer remote strawpot/s '{happening}'"));
        world
            .run("strawpot resume s -- sh -c 'happen; echo mine >> x'")
            .exits(3)
            .says("origin/strawpot/s in x");
        let theirs = world.sh("git -C ../remote rev-parse strawpot/s");
        world.sh("strawpot resume s --fix -- sh -ec 'grep -q ^======= x; echo both > x'");
        world.sh(&format!("git -C ../remote merge-base --is-ancestor {theirs} strawpot/s"));
        assert_eq!(
            world.sh("git -C ../remote show strawpot/s:x; git -C ../remote log -p | grep -c ======= || true"),
            "both\n0"
        );
    }
}

#[test]
fn after_a_merge_the_work_goes_into_a_new_pull_request_from_the_new_base() {
    for merge in [
        "git merge -q --no-ff --no-edit origin/strawpot/s",
        "git merge -q --squash origin/strawpot/s; git commit -qm Squashed",
        "change before; git cherry-pick origin/strawpot/s",
        "git merge -q --squash origin/strawpot/s; echo edited > x; git commit -qam 'Squashed (#1)'",
    ] {
        for afterwards in ["true", "git -C ../remote branch -qD strawpot/s"] {
            let world = published();
            world.sh(&format!("reviewer remote main \"{merge}; change x\"; {afterwards}"));
            world.run("strawpot resume s -- sh -ec 'grep Reviewer x; touch y'").exits(0).says("was merged");
            let branch = world.show("s")["branch"].as_str().unwrap().to_owned();
            assert_eq!(opened(&world), format!("strawpot/s {branch}"), "{merge}");
            assert_eq!(world.sh(&format!("git -C ../remote diff --name-only main {branch}")), "y");
            assert_eq!(world.sh(&format!("git -C ../remote rev-list --count main..{branch}")), "1");
            assert_eq!(world.sh("strawpot diff s --name-only"), "y");
            world.assert_nothing_left();
        }
    }
}

#[test]
fn a_merge_is_seen_whenever_it_comes() {
    const SQUASH: &str =
        "reviewer remote main 'git merge -q --squash origin/strawpot/s; git commit -qm Squashed'";
    let world = published();
    world.sh(&format!("strawpot resume s -- sh -c \"{SQUASH}; touch y\""));
    assert_eq!(
        (opened(&world).as_str(), changed_on(&world, "strawpot/s-2").as_str()),
        ("strawpot/s strawpot/s-2", "y")
    );

    for command in ["strawpot resume s -- true", "strawpot sync s", "git fetch -q; strawpot sessions"] {
        let world = published();
        assert!(world.sh("strawpot sessions").contains("forge.example/pull/1"));
        world.sh(&format!("{SQUASH}; {command}"));
        assert_eq!(
            (world.state("s").as_str(), opened(&world).as_str()),
            ("landed", "strawpot/s"),
            "{command}"
        );
        assert_eq!(world.sh("strawpot sessions"), "");
        world.sh("strawpot resume s -- touch y; test ! -e y");
        assert_eq!(changed_on(&world, "strawpot/s-2"), "y", "{command}");
        world.assert_nothing_left();
    }
}

#[test]
fn a_branch_that_was_deleted_unmerged_gets_a_new_pull_request_with_all_of_the_work() {
    let world = published();
    world
        .run("git -C ../remote branch -qD strawpot/s; strawpot resume s -- touch y")
        .exits(0)
        .says("was closed");
    assert_eq!([opened(&world), changed_on(&world, "strawpot/s")], ["strawpot/s strawpot/s", "x y"]);
}

#[test]
fn a_pull_request_that_the_agent_opened_is_adopted() {
    for afterwards in [
        "touch y",
        "touch y; git add y; git commit -q --amend --no-edit",
        "reviewer remote strawpot/s 'change y'",
    ] {
        let world = with_remote();
        world.install("gh", r#"echo 'a pull request for branch "b" already exists:' >&2; echo https://forge.example/pull/7 >&2; exit 1"#);
        let agent = format!("change x; {}; {afterwards}", push(&world));
        assert_eq!(
            world.start("--name s --merge-strategy pr", &agent).exits(0).stdout,
            "https://forge.example/pull/7\n"
        );
        assert_eq!(changed_on(&world, "strawpot/s"), "x y");
    }
}

#[test]
fn a_forks_branch_is_named_with_its_owner() {
    for remotes in [
        "git remote add upstream https://forge.example/team/p.git; git remote add origin git@forge.example:me/p.git
        git config branch.main.remote upstream; git config remote.pushDefault origin",
        "git remote add upstream https://forge.example/team/p.git; git remote add origin git@forge.example:me/p.git",
        "git remote add origin https://forge.example/team/p.git; git remote set-url --push origin git@forge.example:me/p.git",
    ] {
        let world = with_remote();
        world.sh(&format!(
            "git remote remove origin; git clone -q --bare ../remote ../fork; {remotes}
            git config url.$PWD/../remote.insteadOf https://forge.example/team/p.git
            git config url.$PWD/../fork.insteadOf git@forge.example:me/p.git
            change private; git push -q ../fork main"
        ));
        world.start("--name s --merge-strategy pr", "touch x").exits(0);
        world.sh("reviewer fork strawpot/s 'change theirs'; strawpot resume s -- cp theirs y");
        assert_eq!(opened(&world), "me:strawpot/s");
        assert_eq!(world.sh("git -C ../fork diff --name-only main~ strawpot/s | xargs"), "theirs x y");
    }
}

#[test]
fn sync_brings_in_the_remotes_base_and_not_the_users() {
    let world = published();
    world.sh("change private; reviewer remote main 'change later'");
    world.run("strawpot sync s").exits(0).says("Synced s");
    assert_eq!(world.sh("strawpot diff s --name-only"), "x");
    world.sh("strawpot merge s; git -C ../remote merge-base --is-ancestor main strawpot/s");
    world.run("strawpot sync s").exits(0).says("up to date");
    assert_eq!((changed_on(&world, "strawpot/s").as_str(), world.state("s").as_str()), ("x", "published"));

    world
        .run("reviewer remote main 'change x'; strawpot sync s")
        .exits(3)
        .says("conflicts with origin/main in x");
    world.sh("strawpot resume s --fix -- sh -c 'echo both > x'; git -C ../remote merge-base --is-ancestor main strawpot/s");
    assert_eq!(world.sh("git -C ../remote log --all --format=%s -- private"), "");
    world.assert_nothing_left();
}

#[test]
fn a_kill_at_any_point_of_a_follow_up_loses_neither_side() {
    for point in (1..).step_by(3) {
        let world = World::in_memory();
        add_remote(&world);
        world.start("--name s --merge-strategy pr", "touch x").exits(0);
        world.sh(
            "strawpot resume s --merge-strategy ask -- touch y; reviewer remote strawpot/s 'change theirs'",
        );
        let was_killed =
            world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot merge s")).was_killed();
        world.sh("strawpot merge s; test ! -e x");
        assert_eq!(
            [changed_on(&world, "strawpot/s"), opened(&world)],
            ["theirs x y", "strawpot/s"],
            "at {point}"
        );
        if !was_killed {
            return assert!(point > 10);
        }
    }
}

#[test]
fn what_a_merge_lacks_goes_into_the_next_pull_request() {
    let world = published();
    world.sh("strawpot resume s -- touch y
        reviewer remote strawpot/s 'git reset -q --hard HEAD~; change theirs'
        reviewer remote main 'git merge -q --squash origin/strawpot/s; git commit -qm Squashed'
        strawpot resume s -- cat y theirs");
    assert_eq!(changed_on(&world, "strawpot/s-2"), "y");
}

#[test]
fn a_squash_that_was_reverted_has_still_ended_its_pull_request() {
    let world = published();
    world.sh("reviewer remote main \"git merge -q --squash origin/strawpot/s; git commit -qm 'X (#1)'; git revert --no-edit HEAD\"
        strawpot resume s -- touch y");
    assert_eq!(changed_on(&world, "strawpot/s-2"), "y");
}

#[test]
fn a_pull_request_whose_base_is_gone_follows_the_default_branch() {
    const SQUASH: &str = "git merge -q --squash origin/strawpot/s; git commit -qm Squashed";
    for (before, after) in [
        (
            "git switch -qc feature; change feat; git push -q origin feature",
            "git -C ../remote branch -qD feature",
        ),
        ("true", "git -C ../remote branch -m main trunk"),
    ] {
        let world = with_remote();
        world.sh(&format!("git -C ../remote symbolic-ref HEAD refs/heads/main; {before}"));
        world.start("--name s --merge-strategy pr", "touch x").exits(0);
        world.sh(&format!("reviewer remote main '{SQUASH}'; {after}"));
        world.run("strawpot resume s -- touch y").exits(0).says("is now for origin/").says("was merged");
        assert_eq!(world.sh("git -C ../remote diff --name-only HEAD strawpot/s-2"), "y");
    }
}

#[test]
fn what_the_agent_has_pushed_itself_must_pass_the_gate_too() {
    let world = with_remote();
    world
        .start("--name s --merge-strategy pr --verify false", &format!("change x; {}", push(&world)))
        .exits(3);
    world.run("strawpot verify s --verify true; strawpot merge s --verify false").exits(3);
    assert_eq!(
        (world.state("s").as_str(), world.home.join("gh-calls").exists()),
        ("kept/verify_failed", false)
    );
}

#[test]
fn a_branch_that_the_agent_made_and_pushed_is_adopted_but_not_one_of_the_teams() {
    for (switch, pushed) in [("-c feature", "feature"), ("develop", "strawpot/s")] {
        let world = with_remote();
        world.sh("reviewer remote main 'git switch -qc develop; change theirs'; git fetch -q");
        let agent = format!("git switch -q {switch}; change x; {}; touch y", push(&world));
        world.start("--name s --merge-strategy pr", &agent).exits(0);
        assert_eq!(opened(&world), pushed);
        world.sh(&format!("strawpot resume s -- touch z; git -C ../remote cat-file -e {pushed}:z"));
    }
}

#[test]
fn work_that_the_remote_has_got_by_hand_opens_no_pull_request() {
    for first in ["true", "strawpot sync s"] {
        let world = with_remote();
        world.keep("s", "change x");
        world.sh(&format!("git merge -q --squash strawpot/s; git commit -qm Squashed; change x; git push -q origin main; {first}"));
        world.run("strawpot merge s --merge-strategy pr").exits(0).says("already has its changes");
        assert_eq!(world.sh("git -C ../remote branch"), "* main");
    }
}

#[test]
fn leaving_a_pull_request_behind_is_said() {
    let world = published();
    world.run("strawpot merge s --merge-strategy squash").exits(0).says("Its pull request stays open");
    let world = published();
    world
        .run("git branch other; git push -q origin other; strawpot merge s --into other")
        .exits(0)
        .says("Published");
}

#[test]
fn files_that_are_written_while_the_remote_is_asked_are_kept() {
    for (edit, code, content) in [("echo mine >> x", 0, "agent mine"), ("echo mine > later", 3, "mine agent")]
    {
        let world = with_remote();
        world.start("--name s --merge-strategy pr --keep", "echo agent > x").exits(0);
        let folder = world.sh("reviewer remote main 'change later'; strawpot path s");
        world.around_git("*ls-remote*", &format!("(cd {folder}; {edit})"), "true");
        world.run("strawpot sync s").exits(code);
        assert_eq!(world.sh(&format!("cd {folder}; cat later x | grep -v Reviewer | xargs")), content);
    }
}

#[test]
fn a_shared_branch_that_the_agent_has_only_pulled_is_not_adopted() {
    let world = with_remote();
    world.sh("git remote set-url origin $PWD/../remote; git push -q origin main:develop");
    world.keep("s", "git switch -q develop; touch x");
    world.sh("reviewer remote develop 'change theirs'
        strawpot resume s --merge-strategy pr -- git pull -q --no-rebase --no-edit origin develop");
    assert_eq!([opened(&world), changed_on(&world, "develop")], ["strawpot/s", "theirs"]);
}

#[test]
fn a_commit_that_the_agent_pulled_before_our_first_push_is_still_someone_elses() {
    let world = with_remote();
    world.sh("git remote set-url origin $PWD/../remote");
    let agent = "change x; git push -q origin HEAD; reviewer remote strawpot/s 'change theirs'; git pull -q origin strawpot/s";
    world.start("--name s --merge-strategy pr", agent).exits(0);
    world.sh("strawpot resume s -- sh -c 'git reset -q --hard HEAD~; touch y'");
    assert_eq!(changed_on(&world, "strawpot/s"), "theirs x y");
}
