//! Every way that a session's processes come to an end.

use nix::sys::signal::Signal;
use strawpot_orchestrator::{Environment, IsolationStrategy};

use crate::support::{World, is_alive, poll};

const STRAYS: &str = "sleep 600 & echo $! >> ~/pids; perl -MPOSIX -e 'setsid; %ENV = (); exec qw(/bin/sleep 600)' & echo $! >> ~/pids";

fn survivors(world: &World) -> usize {
    world.sh("cat ~/pids").lines().filter(|pid| is_alive(pid)).count()
}

#[test]
fn strays_are_stopped_and_nothing_else_is() {
    let world = World::new();
    let neighbour = world.spawn("", "signal started; await over");
    world.wait_for("started");
    for isolation in ["worktree", "none"] {
        world.start(&format!("--isolation {isolation}"), STRAYS).exits(0);
        assert_eq!(survivors(&world), 0);
    }
    world.signal("over");
    neighbour.finish().exits(0);
}

#[test]
fn a_signal_stops_everything_politely_and_keeps_the_work() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let world = World::new();
        let session = world.spawn(
            "--name s --merge-strategy merge",
            &format!("trap 'echo bye > x; exit 0' TERM; {STRAYS}; signal started; wait"),
        );
        world.wait_for("started");
        session.signal(signal);
        session.finish().exits(128 + signal as i32);
        assert_eq!((world.state("s").as_str(), survivors(&world)), ("kept/interrupted", 0));
        assert_eq!(world.sh("test ! -e x; git show strawpot/s:x"), "bye");
    }
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let world = World::new();
    let session = world.spawn_with(
        "exec nohup strawpot start --merge-strategy merge -- sh -c 'signal started; await go; echo x > x'",
        &[],
    );
    world.wait_for("started");
    session.signal(Signal::SIGHUP);
    world.signal("go");
    session.finish().exits(0);
}

#[test]
fn a_timeout_ends_even_an_agent_that_ignores_sigterm() {
    let world = World::new();
    let ended = world
        .start("--timeout 5s --merge-strategy merge --json", "trap '' TERM; echo x > x; sleep 600")
        .exits(4)
        .json();
    assert_eq!(
        (ended["reason"].as_str(), ended["signal"].as_i64(), ended["files_changed"][0].as_str()),
        (Some("timeout"), Some(9), Some("x"))
    );
}

#[test]
fn stop_keeps_the_work_although_the_agent_exits_zero() {
    let world = World::new();
    let session = world.spawn(
        "--name s --merge-strategy merge",
        &format!("trap 'exit 0' TERM; echo x > x; {STRAYS}; signal started; wait"),
    );
    world.wait_for("started");
    world.run("strawpot merge s").exits(2).says("strawpot stop s");
    world.sh("strawpot stop s");
    assert_eq!((world.state("s").as_str(), survivors(&world)), ("kept/interrupted", 0));
    session.finish().exits(4);
    world.sh("test ! -e x; strawpot resume s -- true; test -e x");
}

#[test]
fn an_agent_outlives_a_killed_strawpot_and_can_be_stopped_and_landed() {
    let world = World::new();
    let session = world.spawn(
        "--name s --merge-strategy merge",
        "echo $$ > ~/pids; signal started; await killed; seq 100000; echo later > x; signal wrote; sleep 600",
    );
    world.wait_for("started");
    world.wait_for_agent_of("s");
    session.signal(Signal::SIGKILL);
    session.finish();
    world.signal("killed");
    world.wait_for("wrote");
    world.sh("STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc");
    assert_eq!(world.state("s"), "running");
    world.sh("strawpot stop s; strawpot merge s");
    assert_eq!((world.sh("cat x").as_str(), survivors(&world)), ("later", 0));
    poll("the log to catch up", || world.sh("tail -n 1 ~/.strawpot/sessions/*/s/output.log") == "100000");
}

#[test]
fn crashed_work_is_kept_and_never_landed_unasked() {
    let world = World::new();
    let session = world.spawn(
        "--name s --merge-strategy merge",
        &format!("echo x > x; {STRAYS}; signal started; await killed"),
    );
    world.wait_for("started");
    session.signal(Signal::SIGKILL);
    session.finish();
    world.signal("killed");
    poll("recovery", || world.state("s") == "kept/crashed");
    assert_eq!((world.sh("test ! -e x; git show strawpot/s:x").as_str(), survivors(&world)), ("x", 0));
}

/// What `strategy` says is running in the session `s`.
fn processes(world: &World, strategy: &dyn IsolationStrategy) -> Vec<String> {
    let mut record = world.run("cat ~/.strawpot/sessions/*/s/session.json").json();
    let mut environment: Environment = serde_json::from_value(record["environment"].take()).unwrap();
    environment.store =
        format!("{}/store/{}", world.sh("ls -d ~/.strawpot/projects/*"), strategy.name()).into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(strategy.processes(&environment))
}

/// Leaves a `sleep` running in the session `s`, and checks that `strategy` names it and nothing else.
pub(crate) fn assert_names_a_stray(world: &World, strategy: &dyn IsolationStrategy) {
    world.sh("strawpot create --name s; strawpot exec s -- true");
    assert_eq!(processes(world, strategy), [""; 0]);
    let pid = world.sh("strawpot exec s -- sh -c 'sleep 600 > /dev/null 2>&1 & echo $!'");
    poll("the stray to be named", || processes(world, strategy) == [format!("sleep (pid {pid})")]);
    world.sh("strawpot stop s");
    assert_eq!(processes(world, strategy), [""; 0]);
}

#[test]
fn live_processes_are_named_without_their_arguments() {
    assert_names_a_stray(&World::new(), &strawpot_strategy_worktree::Worktree::default());
}
