//! The pod may go away.

use nix::sys::signal::Signal;

use super::fixture::{IMAGE, PodWorld};
use crate::support::poll;

/// It would exit 0 if it were asked to stop, with half of its work done.
const HALFWAY: &str = "trap 'exit 0' TERM; echo 1 > one; git add one; git commit -qm one; echo 2 > two; rm f
    mkdir notes; echo plan > notes/plan; echo waiting >&2; sleep 600 & wait";
const FINISH: &str = "strawpot resume s -- sh -ec 'test ! -e f; git log -1 --format=%s -- one | cat - two notes/plan node_modules/made > all'";
const SETUP: &str = "session.setup = ['mkdir -p node_modules; echo set up >> node_modules/made']";

#[test]
fn with_a_volume_a_pod_is_made_again_with_its_work() {
    let Some(world) = PodWorld::new("") else { return };
    world.set(&format!("{SETUP}\n{}", world.add_volume()));
    let session = world.spawn_waiting("", HALFWAY);
    // With nobody there to fetch anything.
    session.signal(Signal::SIGKILL);
    assert!(!session.finish().stderr.contains("no volume"));
    world.namespace.kubectl(&["delete", "pod", &world.pod(), "--force"]);

    world.run("strawpot wait s").says("with all its files from its volume");
    assert_eq!((world.state("s"), world.sh("git show strawpot/s:two")), ("kept/crashed".into(), "2".into()));
    world.sh(FINISH);
    assert_eq!(world.sh("cat all"), "one\n2\nplan\nset up");
    world.assert_nothing_left();
}

#[test]
fn a_volume_also_keeps_the_log_and_the_exit_code() {
    let Some(world) = PodWorld::new("") else { return };
    world.set(&world.add_volume());
    let session = world.spawn_waiting("", "echo waiting >&2; await end; echo x > work; echo done");
    world.namespace.proxy.cut(true);
    world.allow_to_end("end");
    world.namespace.kubectl(&["delete", "pod", &world.pod()]);
    world.namespace.proxy.cut(false);
    assert_eq!((session.finish().exits(0).stdout.as_str(), world.sh("cat work").as_str()), ("done\n", "x"));
    world.assert_nothing_left();
}

#[test]
fn without_one_an_eviction_waits_for_a_last_checkpoint() {
    let Some(world) = PodWorld::new(SETUP) else { return };
    let session = world.spawn_waiting("", HALFWAY);
    world.namespace.kubectl(&["delete", "pod", &world.pod()]);
    session
        .finish()
        .says("all since the last checkpoint is lost")
        .says("The agent was lost. Its pod was deleted or evicted");
    assert_eq!(
        (world.state("s"), world.sh("git log --format=%s main")),
        ("kept/crashed".into(), "first".into())
    );

    world.run(FINISH).exits(0).says("The session has a new pod");
    assert_eq!(world.sh("cat all"), "one\n2\nplan\nset up");
    world.assert_nothing_left();
}

#[test]
fn a_pod_that_vanishes_while_we_are_away_leaves_its_last_checkpoint_and_lands_nothing() {
    let Some(world) = PodWorld::new("") else { return };
    let session =
        world.spawn_waiting("", "echo early > early; echo waiting >&2; await end; echo late > late");
    poll("a checkpoint", || world.run("test -e ~/.strawpot/worktrees/*/s/early").status.success());
    world.namespace.proxy.cut(true);
    world.allow_to_end("end");
    world.namespace.kubectl(&["delete", "pod", &world.pod(), "--force"]);
    world.namespace.proxy.cut(false);
    session.finish().says("its work is as of the last checkpoint");
    assert_eq!(
        (world.state("s"), world.sh("strawpot diff s --name-only")),
        ("kept/crashed".into(), "early".into())
    );
}

#[test]
fn the_last_checkpoint_outlasts_the_cluster() {
    let Some(world) = PodWorld::new("") else { return };
    let session = world.spawn_waiting("", "echo early > early; echo waiting >&2; sleep 600");
    poll("a checkpoint", || world.run("test -e ~/.strawpot/worktrees/*/s/early").status.success());
    session.signal(Signal::SIGKILL);
    session.finish();
    world.sh("rm ~/.kube/config");
    let refusal = world.run("strawpot stop s").says("may still run").says("Not captured").stderr;
    let advice = refusal.split("If the cluster is gone for good, delete ").nth(1).unwrap();
    std::fs::remove_file(advice.split(' ').next().unwrap()).unwrap();
    assert_eq!(world.sh("strawpot merge s; cat early"), "early");
}

#[test]
fn a_success_does_not_count_until_its_work_is_home() {
    let Some(world) = PodWorld::new("") else { return };
    let session = world.spawn_waiting("", "echo waiting >&2; await end; echo theirs > work");
    world.sh("echo mine > $(echo ~/.strawpot/worktrees/*/s)/work");
    world.allow("end");
    session.finish().says("It has succeeded, but its work has not come home");
    world.namespace.kubectl(&["delete", "pod", &world.pod(), "--force"]);
    world.run("strawpot wait s");
    assert_eq!(world.sh("git log --format=%s main"), "first");
}

#[test]
fn a_pod_that_cannot_start_again_keeps_its_work() {
    let Some(world) = PodWorld::new("") else { return };
    world.sh("strawpot create --name s");
    world.in_pod("echo x > /workspace/work");
    let (pod, state) = (world.pod(), "jsonpath={.status.containerStatuses[0].state}");
    let switch_image = |image: &str, awaited: &str| {
        world.namespace.kubectl(&["set", "image", &format!("pod/{pod}"), &format!("session={image}")]);
        poll(awaited, || world.namespace.kubectl(&["get", "pod", &pod, "-o", state]).contains(awaited));
    };
    switch_image("localhost/NoImage", "InvalidImageName");
    world.run("strawpot exec s -- true").exits(1).says("cannot get the image");
    switch_image(IMAGE, "running");
    assert_eq!(world.exec("cat work"), "x");
}

#[test]
fn running_out_of_memory_is_named() {
    let Some(world) = PodWorld::new("kubernetes.memory = '64Mi'") else { return };
    let ran =
        world.start("--name s", "echo half > work; exec awk 'BEGIN { for (text = 1; ; text = text text); }'");
    ran.exits(4).says("signal 9: the pod ran out of memory (`kubernetes.memory` is 64Mi)");
    assert_eq!(world.sh("git show strawpot/s:work"), "half");
    world.sh("strawpot discard s");
    world.assert_nothing_left();
}
