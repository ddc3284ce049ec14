//! Every way that a session's processes come to an end.

use nix::sys::signal::Signal;
use strawpot_orchestrator::{Environment, IsolationStrategy};

use crate::support::{World, has, is_alive, poll};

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

/// Makes Linux find processes as macOS must, by capping the limit that is otherwise their mark.
const LIKE_MACOS: &str = "ulimit -x 1000 2> /dev/null || true";

/// A world with the command `hide`, which runs another with no variables. With `-s` that gets a new
/// Unix session, and with `-c` no open file but the standard three. It adds its id to `~/pids`.
fn world_that_hides() -> Option<World> {
    let world = (has("perl") && has("bash")).then(World::new)?;
    world.install(
        "hide",
        r#"exec perl -MPOSIX -MGetopt::Std -e 'getopts "sc"; setsid if $opt_s; POSIX::close $_ for $opt_c ? 3..255 : ();
        open F, ">>$ENV{HOME}/pids"; print F "$$\n"; close F; %ENV = (); exec @ARGV' -- "$@""#,
    );
    world
        .install("hidden", r#"until [ "$(cat ~/pids 2> /dev/null | wc -l)" -ge "$1" ]; do sleep 0.02; done"#);
    world.install("capped", &format!(r#"exec bash -c '{LIKE_MACOS}; exec "$@"' bash "$@""#));
    // Like `await`, it ends with the test.
    world.install("linger", &format!("while [ -d '{}' ]; do /bin/sleep 0.1; done", world.root.display()));
    Some(world)
}

fn linger(world: &World) -> String {
    world.root.join("bin/linger").display().to_string()
}

#[test]
fn orphans_that_show_no_variables_are_stopped() {
    let Some(world) = world_that_hides() else { return };
    let linger = linger(&world);
    let agent = format!("hide {linger} & hide -s {linger} & hide -c {linger} & hidden 3");
    world.spawn_with(r#"capped strawpot start -- sh -c "$1""#, &[&agent]).finish().exits(0);
    assert_eq!(survivors(&world), 0);
}

#[test]
fn hidden_processes_are_stopped_after_their_supervisor_died_and_no_others() {
    let Some(world) = world_that_hides() else { return };
    let linger = linger(&world);
    let neighbour =
        world.spawn_with("exec capped strawpot start -- sh -c 'signal neighbour; await over'", &[]);
    world.wait_for("neighbour");
    // The agent itself ends up with no sign of the session. Its child outlives it, as it ignores SIGTERM.
    let agent =
        format!("(trap '' TERM; exec hide -sc {linger}) & (hide -c {linger} &); exec hide -c {linger}");
    let session = world.spawn_with(r#"exec capped strawpot start --name s -- sh -c "$1""#, &[&agent]);
    world.sh("hidden 3");
    world.wait_for_agent_of("s");
    session.signal(Signal::SIGKILL);
    session.finish();
    let users_shell = world.spawn_with(r#"cd "$(strawpot path s)"; signal standing; await over"#, &[]);
    world.wait_for("standing");

    world.sh("strawpot stop s");
    assert_eq!(survivors(&world), 0);
    world.signal("over");
    users_shell.finish().exits(0);
    neighbour.finish().exits(0);
}

#[test]
fn a_recorded_id_that_another_process_now_has_is_left_alone() {
    let Some(world) = world_that_hides() else { return };
    world.sh("capped strawpot create --name s; capped strawpot exec s -- sh -c 'linger > /dev/null 2>&1 &'");
    let other = world.spawn_with("echo $$ > ~/other; signal started; await over", &[]);
    world.wait_for("started");
    world.sh(r#"roster=$(ls ~/.strawpot/processes/*); echo "$(cat ~/other) 1 earlier" >> "$roster"
        capped strawpot stop s; test ! -e "$roster""#);
    world.signal("over");
    other.finish().exits(0);
}

/// It runs itself again, as `nohup` and a shell's background job would run it.
#[test]
fn the_tests_own_commands_get_signals_that_the_test_run_ignores() {
    let world = World::bare();
    if std::env::var_os("IGNORING_SIGNALS").is_some() {
        for signal in ["HUP", "INT", "QUIT", "TERM"] {
            assert_eq!(
                world.run(&format!("ulimit -c 0; kill -s {signal} $$")).status.code(),
                None,
                "{signal}"
            );
        }
        return;
    }
    let (program, test) = (std::env::current_exe().unwrap(), std::thread::current());
    let script = r#"trap '' HUP INT QUIT TERM; IGNORING_SIGNALS=1 exec "$1" --exact "$2""#;
    let ran = world.spawn_with(script, &[program.to_str().unwrap(), test.name().unwrap()]).finish();
    assert!(ran.exits(0).stdout.contains("1 passed"));
}
