//! Whatever happens to the container, the engine or strawpot, the work is kept and the cause is told.

use nix::sys::signal::Signal;

use super::fixture::{DockerWorld, docker, image_for_archives, proxy};
use crate::support::poll;

#[test]
fn a_container_that_is_stopped_or_removed_from_outside_leaves_its_work() {
    let Some(world) = DockerWorld::new("") else { return };
    for (transfer, outside) in [("bind", &["rm", "--force"][..]), ("copy", &["stop"])] {
        world.set(&format!("transfer = '{transfer}'"));
        let session = world.spawn_sleeper();
        docker(&[outside, &[&world.container()]].concat()).unwrap();
        session.finish().says("The agent was lost. Its container was");
        assert_eq!(
            (world.state("s"), world.sh("git show strawpot/s:work")),
            ("kept/crashed".into(), "half".into())
        );
        world.sh(&format!("strawpot resume s -- mv work {transfer}"));
    }
    assert_eq!(world.sh("cat bind copy"), "half\nhalf");
    world.assert_nothing_left();
}

#[test]
fn with_git_an_agent_outlasts_its_connection_and_its_strawpot() {
    let (proxy, address) = proxy();
    let Some(world) = DockerWorld::new(&format!("host = '{address}'")) else { return };
    let agent = "for step in one two; do echo $step >&2; until [ -e ~/$step ]; do sleep 0.05; done; done; echo three; echo x > work";
    let session = world.spawn("--name s", agent);
    session.wait_until_it_says("one\n");
    world.wait_for_agent_of("s");
    let container = world.container();
    let allow = |step| docker(&["exec", &container, "touch", &format!("/home/strawpot/{step}")]).unwrap();
    proxy.cut(true);
    allow("one");
    proxy.cut(false);
    session.wait_until_it_says("two\n");
    // A kill between logging a line and counting it would repeat that line.
    let counted = "od -An -t u8 -j 8 ~/.strawpot/sessions/*/s/logged/*";
    poll("both lines to be counted", || world.run(counted).stdout.trim() == "8");
    session.signal(Signal::SIGKILL);
    session.finish();
    allow("two");
    assert_eq!(world.sh("strawpot wait s; strawpot logs s; cat work"), "one\ntwo\nthree\nx");
    world.assert_nothing_left();
}

#[test]
fn without_git_a_lost_connection_keeps_the_work_until_the_engine_is_back() {
    let ((proxy, address), Some(image)) = (proxy(), image_for_archives()) else { return };
    let Some(world) = DockerWorld::new(&format!("host = '{address}'\nimage = '{image}'")) else { return };
    let session = world.spawn_sleeper();
    proxy.cut(true);
    session.finish().says(&format!("The connection to the Docker engine at {address} was lost"));
    assert_eq!(world.state("s"), "kept/crashed");
    assert!(!world.run("strawpot discard s").status.success());
    world.run("strawpot stop s").says("Cannot reach the Docker engine");
    proxy.cut(false);
    assert_eq!(world.sh("strawpot stop s > /dev/null; strawpot merge s > /dev/null; cat work; git rm -q work; git commit -qm next"), "half");

    // When it is back at once, the agent that can no longer be heard is stopped, and its work fetched.
    let session = world.spawn_sleeper();
    proxy.cut(false);
    session.finish().says("was lost");
    assert_eq!(
        (world.state("s"), world.sh("git show strawpot/s:work")),
        ("kept/crashed".into(), "half".into())
    );
}

#[test]
fn running_out_of_memory_is_named() {
    let Some(world) = DockerWorld::new("memory = '32m'") else { return };
    let ran = world.start("--name s", "echo half > work; exec tail /dev/zero");
    ran.exits(4).says("signal 9: the container ran out of memory (`docker.memory` is 32 MiB)");
    assert_eq!(world.sh("git show strawpot/s:work"), "half");
}

#[test]
fn an_agent_that_ignores_the_request_to_stop_is_killed() {
    let Some(world) = DockerWorld::new("") else { return };
    let session = world.spawn("--name s", "trap '' TERM; echo half > work; echo waiting >&2; sleep 600");
    session.wait_until_it_says("waiting");
    session.signal(Signal::SIGTERM);
    session.finish().exits(143);
    assert_eq!(
        (world.state("s"), world.sh("git show strawpot/s:work")),
        ("kept/interrupted".into(), "half".into())
    );
    assert!(world.fact("container").ends_with("(stopped)"));
}

#[test]
fn an_agent_outlives_strawpot_and_is_recovered_when_it_ends() {
    let Some(world) = DockerWorld::new("transfer = 'copy'") else { return };
    let session = world.spawn_sleeper();
    session.signal(Signal::SIGKILL);
    assert!(session.finish().was_killed());
    assert_eq!(world.state("s"), "running");
    docker(&["kill", &world.container()]).unwrap();
    poll("recovery", || world.state("s") == "kept/crashed");
    assert_eq!(world.sh("strawpot merge s > /dev/null; cat work"), "half");
    world.assert_nothing_left();
}

#[test]
fn gc_frees_ours_and_only_ours() {
    let (Some(world), Some(neighbour)) = (DockerWorld::new("transfer = 'copy'"), DockerWorld::new("")) else {
        return;
    };
    neighbour.sh("strawpot create --name s; rm -r ~/.strawpot/sessions ~/.strawpot/worktrees");
    world.sh("strawpot create --name s; strawpot create --name orphan; strawpot create --name unrecorded");
    world.sh("cd ~/.strawpot; rm -r sessions/*/orphan worktrees/*/orphan sessions/*/unrecorded");
    let gc = |flag| {
        let report = world.run(&format!("strawpot gc --json {flag}")).exits(0).json();
        report["freed"]
            .as_array()
            .unwrap()
            .iter()
            .map(|freed| freed["what"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!((gc("--dry-run").as_str(), world.litter.left().len()), ("container volume volume", 9));
    assert_eq!((gc("").as_str(), world.litter.left().len()), ("container volume volume", 6));
    assert!(world.sh("strawpot gc 2>&1").contains("has lost its record, and may hold work"));
    assert_eq!((world.exec("head -n 1 f").as_str(), neighbour.litter.left().len()), ("1", 1));
}

#[test]
fn a_session_follows_its_moved_project_and_repairs_a_conflict_there() {
    for transfer in ["bind", "copy"] {
        let Some(world) = DockerWorld::new(&format!("transfer = '{transfer}'")) else { return };
        world.keep("s", "echo agent > f; git commit -qam agent");
        world.sh("echo user > f; echo u > more; git add .; git commit -qm user; mv ../project ../moved; mkdir ../project");
        world.run("cd ../moved; strawpot merge s").exits(3).says("followed it here");
        let fix =
            "git log --format=%s main; git status --short; cat more; grep -v '^[<=>]' f > new; mv new f";
        let ran = world
            .spawn_with(r#"cd ../moved; strawpot resume s --fix -- sh -ec "$1"; cat f more"#, &[fix])
            .finish();
        assert_eq!(ran.exits(0).stdout, "user\nfirst\n M f\nu\nagent\nuser\nu\n", "{transfer}");
    }
}
