//! The laptop may go away: the connection is cut, or strawpot is killed.

use nix::sys::signal::Signal;
use serde_json::json;

use super::fixture::PodWorld;
use crate::support::proxy::Way;
use crate::support::{Background, poll};

const MEGABYTE: &str = "head -c 1000000 /dev/urandom";

fn kill(session: Background) {
    session.signal(Signal::SIGKILL);
    assert!(session.finish().was_killed());
}

#[test]
fn every_transfer_gets_through_a_connection_that_is_cut_in_its_middle() {
    let Some(world) = PodWorld::new("") else { return };
    let cutting = |way, script: &str| {
        world.namespace.proxy.set_trap(way, 300_000);
        let printed = world.sh(script);
        assert!(world.namespace.proxy.has_trapped(way), "{script}");
        printed
    };
    let checksum = |file: &str| world.sh(&format!("git hash-object {file}"));
    world.sh(&format!("{MEGABYTE} > first; git add first; git commit -qm first"));

    cutting(Way::ToServer, "strawpot create --name s");
    assert_eq!(world.exec("git hash-object first"), checksum("first"));

    cutting(Way::ToClient, &format!("strawpot exec s -- sh -c '{MEGABYTE} > made'"));
    let made = world.in_pod("git hash-object made");

    world.sh(&format!("{MEGABYTE} > merged; git add merged; git commit -qm merged"));
    cutting(Way::ToServer, "strawpot sync s");
    assert_eq!(world.exec("git hash-object merged; git status --short"), checksum("merged"));

    assert_eq!(
        cutting(Way::ToClient, "strawpot exec s -- cat first | git hash-object --stdin"),
        checksum("first")
    );
    assert_eq!(
        cutting(Way::ToServer, "strawpot exec s -- git hash-object --stdin < first"),
        checksum("first")
    );

    world.sh("strawpot merge s");
    assert_eq!(checksum("made"), made);
    world.assert_nothing_left();
}

#[test]
fn an_agent_works_on_while_the_connection_is_down() {
    let Some(world) = PodWorld::new("") else { return };
    let session = world.spawn_waiting("", "echo waiting >&2; await offline; seq 5000; echo x > work");
    world.namespace.proxy.cut(true);
    world.allow_to_end("offline");
    session.wait_until_it_says("strawpot keeps trying");
    // Another command neither hangs, nor takes the agent for dead.
    assert_eq!(world.show("s")["environment"]["pod"], format!("{} (out of reach)", world.pod()));
    world.namespace.proxy.cut(false);
    let ended = session.finish().exits(0).says("The connection is back");
    assert_eq!(
        (ended.stdout.trim_end(), world.sh("cat work").as_str()),
        (world.sh("seq 5000").as_str(), "x")
    );
}

#[test]
fn after_a_kill_the_next_command_finds_the_whole_log_and_wait_lands_the_work() {
    let Some(world) = PodWorld::new("session.verify = ['test -e work']") else { return };
    let agent = r#"echo waiting >&2; await one; seq 3; echo '{"last_message": "halfway"}' >> $STRAWPOT_REPORT; touch ~/said
        await two; echo last; echo x > work"#;
    kill(world.spawn_waiting("", agent));
    world.in_pod("touch ~/one; until [ -e ~/said ]; do sleep 0.05; done");
    assert_eq!(world.sh("strawpot logs s"), "waiting\n1\n2\n3");
    let session = world.show("s");
    assert_eq!(
        [&session["state"], &session["unsupervised"], &session["last_message"]],
        [&json!("running"), &json!(true), &json!("halfway")]
    );

    // Without a connection it counts as running.
    world.allow_to_end("two");
    world.namespace.proxy.cut(true);
    assert_eq!(world.state("s"), "running");
    world.namespace.proxy.cut(false);

    // Looking lands nothing.
    assert_eq!(
        (world.sh("strawpot logs s"), &world.show("s")["exit_code"]),
        ("waiting\n1\n2\n3\nlast".into(), &json!(0))
    );
    assert_eq!(world.sh("git show strawpot/s:work; git log --format=%s main"), "x\nfirst");
    assert!(world.sh("strawpot show s 2>&1").contains("strawpot wait s sees it through"));
    world.sh("strawpot wait");
    assert_eq!(
        (world.state("s"), world.sh("cat work"), &world.show("s")["verified"]),
        ("landed".into(), "x".into(), &json!(true))
    );
    world.assert_nothing_left();
}

#[test]
fn attach_takes_up_an_agent_that_still_runs_and_tells_its_true_exit_code() {
    let Some(world) = PodWorld::new("") else { return };
    kill(world.spawn_waiting("", "echo half > work; echo waiting >&2; await end; echo failing; exit 7"));
    let attached = world.spawn_with("strawpot attach s", &[]);
    poll("a supervisor", || world.show("s")["unsupervised"] == false);
    world.allow("end");
    assert_eq!(attached.finish().exits(4).says("exited with code 7").stdout, "waiting\nfailing\n");
    assert_eq!(
        (world.state("s"), world.sh("git show strawpot/s:work")),
        ("kept/agent_failed".into(), "half".into())
    );
}

#[test]
fn an_agent_that_was_told_to_stop_never_lands_however_it_exits() {
    let Some(world) = PodWorld::new("") else { return };
    let agent = "trap 'echo stopping >&2; await end; exit 0' TERM; echo half > work; echo waiting >&2; sleep 600 & wait";
    let session = world.spawn_waiting("", agent);
    session.signal(Signal::SIGTERM);
    session.wait_until_it_says("stopping\n");
    kill(session);
    world.allow_to_end("end");
    world.run("strawpot wait s");
    assert_eq!(
        (world.state("s"), world.sh("git log --format=%s main")),
        ("kept/crashed".into(), "first".into())
    );
}

#[test]
fn a_request_to_stop_holds_although_the_supervisor_never_saw_it() {
    let Some(world) = PodWorld::new("") else { return };
    let session = world.spawn_waiting("", "echo half > work; echo waiting >&2; await end");
    session.signal(Signal::SIGSTOP);
    let stop = world.spawn_with("exec strawpot stop s", &[]);
    poll("the request", || {
        world.sh("ls ~/.strawpot/sessions/*/s").lines().any(|file| file.starts_with("stop"))
    });
    kill(stop);
    world.allow_to_end("end");
    kill(session);
    world.run("strawpot wait s");
    assert_eq!(world.sh("git log --format=%s main; git show strawpot/s:work"), "first\nhalf");
}

#[test]
fn wait_lands_nothing_that_the_user_has_taken_in_hand_since() {
    let Some(world) = PodWorld::new("agents.guest.command = ['touch', 'unfinished']") else { return };
    kill(world.spawn_waiting("", "echo x > work; echo waiting >&2; await end"));
    world.allow_to_end("end");
    assert_eq!(world.show("s")["unsupervised"], true);
    world.sh("strawpot exec s --agent guest");
    world.run("strawpot wait s");
    assert_eq!(
        (world.state("s"), world.sh("git log --format=%s main")),
        ("kept/requested".into(), "first".into())
    );
}
