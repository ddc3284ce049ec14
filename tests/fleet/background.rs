use nix::sys::signal::Signal;

use super::column;
use crate::support::{Tmux, World, poll};

#[test]
fn a_detached_session_ends_by_its_merge_strategy() {
    let world = World::new();
    let agent = "echo first; await go; echo second >&2; echo x > work; echo $SECRET";
    world.configure("[agents.mine]\ncommand = ['true']\nenv = ['SECRET=hunter2']");
    // The pipe closes, so the supervisor holds none of our descriptors.
    let started = world.spawn_with(r#"strawpot start --detach --json --name s --agent mine --merge-strategy squash -- sh -ec "$1" 2>&1 | cat"#, &[agent]);
    assert!(started.finish().exits(0).stdout.contains(r#""state": "running""#));
    let following = world.spawn_with("exec strawpot logs -f s >&2", &[]);
    following.wait_until_it_says("first");
    world.signal("go");
    assert_eq!(column(&world.run("strawpot wait s --json").exits(0).json(), "state"), "landed");
    let mut followed: Vec<_> = following.finish().exits(0).stderr.lines().map(str::to_owned).collect();
    followed.sort();
    assert_eq!(followed, ["first", "hunter2", "second"]);
    assert_eq!(world.sh("cat work; strawpot logs s | wc -l | tr -d ' '"), "x\n3");
    world.assert_nothing_left();
}

#[test]
fn wait_exits_as_the_session_would_have() {
    let world = World::new();
    assert_eq!(world.start("--detach --name failed", "exit 9").exits(0).stdout, "failed\n");
    world.start("--detach --name held --merge-strategy merge --verify false", "echo x > work").exits(0);
    world.start("--detach --name stopped", "echo x > work; signal up; await never").exits(0);
    world.run("strawpot wait held").exits(3).says("verify_failed");
    world.run("strawpot wait held failed").exits(4).says("exited with code 9");
    world.wait_for("up");
    world.sh("strawpot stop stopped");
    world.run("strawpot wait stopped").exits(4).says("interrupted");
    assert_eq!(world.sh("git show strawpot/stopped:work"), "x");
}

#[test]
fn bad_input_is_refused_before_anything_detaches() {
    let world = World::new();
    world.start("--detach --base nowhere", "true").exits(2).says("no revision");
    world.run("strawpot start --detach -- no-such-program").exits(2);
    world.assert_nothing_left();
    // Only the environment can tell that this one is missing, and by then nobody may be listening.
    world.run("strawpot start --detach --name late -- ./no-such-file");
    world.run("strawpot wait late").exits(4).says("no-such-file");
    world.sh("strawpot resume late --merge-strategy merge -- touch made; test -f made");
}

#[test]
fn max_parallel_queues_the_rest_in_order() {
    let world = World::new();
    world.configure("[session]\nmax_parallel = 2\nmerge_strategy = 'merge'");
    let agent = "signal $STRAWPOT_SESSION_ID; await end-$STRAWPOT_SESSION_ID; touch $STRAWPOT_SESSION_ID";
    for name in ["a", "b", "c", "d"] {
        world.start(&format!("--detach --name {name}"), agent).exits(0);
    }
    let foreground = world.spawn("--name e", agent);
    foreground.wait_until_it_says("Queued e");
    let states = || column(&world.run("strawpot sessions --all --json").json(), "state");
    assert_eq!(states(), "running running queued queued queued");
    world.run("strawpot merge c").exits(2).says("in use");
    world.sh("strawpot stop d");
    world.signal("end-b");
    world.wait_for("c");
    assert_eq!(states(), "running landed running skipped queued");
    ["end-a", "end-c", "end-e"].iter().for_each(|name| world.signal(name));
    foreground.finish().exits(0);
    world.sh("strawpot wait a c");
    assert_eq!(world.sh("git ls-files ? | xargs"), "a b c e f");
    world.assert_nothing_left();
}

#[test]
fn a_dead_session_frees_its_slot_and_a_dead_waiter_can_be_resumed() {
    let world = World::new();
    world.configure("[session]\nmax_parallel = 1\nmerge_strategy = 'merge'");
    let first = world.spawn("--name first", "signal up; await go");
    world.wait_for("up");
    world.wait_for_agent_of("first");
    let waiter = world.spawn("--name waiter", "touch waited");
    waiter.wait_until_it_says("Queued");
    waiter.signal(Signal::SIGKILL);
    first.signal(Signal::SIGKILL);
    drop((waiter.finish(), first.finish()));
    assert_eq!(world.state("waiter"), "kept/crashed");
    world.sh("strawpot resume waiter; test -f waited; signal go");
}

#[test]
fn the_log_is_bounded_and_keeps_its_end() {
    let world = World::new();
    world.start("--detach --name s", "head -c 60000000 /dev/zero; echo; echo the end").exits(0);
    world.sh("strawpot wait s");
    let size: u64 = world.sh("strawpot logs s | wc -c").trim().parse().unwrap();
    assert!((16 << 20..34 << 20).contains(&size), "{size}");
    assert_eq!(world.sh("strawpot logs s | tail -n 1"), "the end");
}

#[test]
fn an_interactive_session_survives_its_terminal_and_is_attached_again() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.install("agent", r#"[ -t 0 ] || exit 1; while echo listening; read -r line && [ "$line" != bye ]; do echo "heard $line"; echo "$line" >> work; done"#);
    terminal.enter(
        "STRAWPOT_HOME=../home/.strawpot strawpot start --detach --name s -- agent; strawpot attach s",
    );
    terminal.expect("listening");
    terminal.enter("one");
    terminal.expect("heard one");
    terminal.press("C-q");
    terminal.expect("s goes on");
    drop(terminal);

    poll("the log", || world.sh("strawpot logs s").contains("heard one"));
    world.run("strawpot attach s").exits(2).says("needs a terminal");
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot attach s; echo code=$?");
    terminal.expect("heard one");
    terminal.enter("two");
    terminal.enter("bye");
    terminal.expect("[m/K/v/d]");
    terminal.enter("m");
    terminal.expect("code=0");
    assert_eq!(world.sh("git show main:work"), "one\ntwo");
}

#[test]
fn the_log_stays_bounded_when_strawpot_dies_and_the_agent_lives_on() {
    let world = World::new();
    let session = world.spawn("--name s", "signal up; await go; head -c 80000000 /dev/zero; touch survived");
    world.wait_for("up");
    world.wait_for_agent_of("s");
    session.signal(Signal::SIGKILL);
    session.finish();
    world.signal("go");
    world.run("strawpot wait s").exits(4).says("survived");
    let size: u64 = world.sh("strawpot logs s | wc -c").trim().parse().unwrap();
    assert!((1..=64 << 20).contains(&size), "{size}");
}

#[test]
fn following_a_log_ends_when_its_reader_does() {
    let world = World::new();
    let session =
        world.spawn("--name s", "signal up; until [ -e $SIGNALS/go ]; do echo line; sleep 0.05; done");
    world.wait_for("up");
    assert_eq!(world.sh("strawpot logs -f s | head -n 1; signal go"), "line");
    session.finish().exits(0);
}
