//! Neither a suspended process nor a busy user stalls the queue in silence.

use nix::sys::signal::Signal;

use super::{assert_only_passed_trees_landed, keep_all, landed, merge, runs, wait_for_run, with_gate};
use crate::support::{World, is_alive, poll};

#[test]
fn suspended_sessions_are_passed_over_and_land_once_continued() {
    for jobs in [1, 4] {
        let world = with_gate(World::new(), jobs, "");
        // A gate that is told to stop may well exit 0.
        let gate = world.sh("cat $(command -v gate)");
        world.install(
            "gate",
            &format!("trap 'exit 0' TERM; echo $$ > $SIGNALS/pid-$STRAWPOT_SESSION_ID\n{gate}"),
        );
        world.configure(&format!("session.verify = 'exec gate'\nsession.verify_jobs = {jobs}"));
        keep_all(&world, &["red", "b", "c"]);
        world.sh("signal hold; signal go-c");
        let red = merge(&world, "red");
        wait_for_run(&world, "red:red");
        let b = merge(&world, "b");
        poll("b to be in line", || world.sh("strawpot sessions").contains("#2"));
        let orphan = world.noted("pid-red");
        [&b, &red].iter().for_each(|process| process.signal(Signal::SIGSTOP));
        poll("both to be suspended", || world.sh("strawpot sessions").matches("suspended").count() == 2);

        world
            .run("strawpot merge --all")
            .exits(0)
            .says("Leaving red")
            .says("Passing over red")
            .says("Passing over b");
        assert_eq!(world.show("red")["queue_stage"], "suspended");
        assert!(!is_alive(&orphan));

        world.signal("go");
        [&b, &red].iter().for_each(|process| process.signal(Signal::SIGCONT));
        b.finish().exits(0).says("joins the queue again");
        red.finish().exits(3);
        assert_eq!(landed(&world), "c b");
        assert_only_passed_trees_landed(&world, "");
    }
}

#[test]
fn a_session_that_is_suspended_while_it_changes_the_checkout_is_named() {
    let world = World::new();
    keep_all(&world, &["a", "b"]);
    world.around_git("*update-ref*land\\ a", "signal landing; await go", ":");
    let a = merge(&world, "a");
    world.wait_for("landing");
    a.signal(Signal::SIGSTOP);
    let b = merge(&world, "b");
    b.wait_until_it_says("a is suspended (pid");
    assert_eq!(landed(&world), "");
    a.signal(Signal::SIGCONT);
    world.signal("go");
    [a, b].into_iter().for_each(|process| drop(process.finish().exits(0)));
    assert_eq!(landed(&world), "a b");
}

#[test]
fn one_that_is_suspended_while_it_waits_for_a_slot_is_passed_over() {
    let world = World::new();
    world.configure("session.max_parallel = 1");
    let first = world.spawn("", "signal running; await go");
    world.wait_for("running");
    let second = world.spawn("--name second", "true");
    second.wait_until_it_says("max_parallel");
    second.signal(Signal::SIGSTOP);
    world.signal("go");
    first.finish().exits(0);
    world.start("", "true").exits(0).says("Passing over second");
    second.signal(Signal::SIGCONT);
    second.finish().exits(0);
}

#[test]
fn the_gate_of_a_killed_session_is_ended_before_the_next_runs() {
    let world = World::new();
    let gate = "if [ -e s-a ]; then echo $$ > $SIGNALS/pid; signal running; await never; fi; ! ps -o state= -p $(cat $SIGNALS/pid) | grep -v Z";
    world.configure(&format!("session.verify = '{gate}'"));
    keep_all(&world, &["a", "b"]);
    let a = merge(&world, "a");
    world.wait_for("running");
    let b = merge(&world, "b");
    // A long wait names the key that would shorten it.
    b.wait_until_it_says("`session.verify_jobs` is 1");
    a.signal(Signal::SIGKILL);
    b.finish().exits(0);
}

#[test]
fn a_commit_of_the_users_restarts_the_runs_at_once() {
    let world = with_gate(World::new(), 2, "");
    keep_all(&world, &["a", "b"]);
    world.signal("hold");
    let both = merge(&world, "a b");
    wait_for_run(&world, "b:a b");
    // More often than whole runs may be in vain.
    for (file, files) in [("u", "u"), ("v", "u v"), ("w", "u v w")] {
        world.sh(&format!("touch s-{file}; git add s-{file}; git commit -qm user"));
        wait_for_run(&world, &format!("b:a b {files}"));
    }
    world.signal("go");
    both.finish().exits(0).says("main has changed meanwhile");
    assert_only_passed_trees_landed(&world, "");
}

#[test]
fn the_last_run_waits_for_the_user_to_pause() {
    let commit = "echo x >> counter; git add counter; git commit -qm user";
    let during =
        format!(r#"if [ ! -e $SIGNALS/paused ]; then sleep 0.4; (cd "$STRAWPOT_PROJECT_DIR"; {commit}); fi"#);
    let world = with_gate(World::new(), 1, &during);
    keep_all(&world, &["a"]);
    let a = merge(&world, "a");
    poll("two runs in vain", || world.sh("git rev-list --count main") == "3");
    world.sh(&format!("for n in $(seq 15); do sleep 0.1; {commit}; done; signal paused"));
    a.finish().exits(0).says("Waiting for a pause");
    assert_eq!(runs(&world).len(), 3);
    assert_only_passed_trees_landed(&world, "");
}

#[test]
fn a_local_landing_that_was_passed_over_is_verified_with_what_has_landed_since() {
    let world = with_gate(World::new(), 1, "test ! -e s-a || test ! -e s-b");
    keep_all(&world, &["a", "b"]);
    world.sh("signal hold; signal go-b");
    let a = merge(&world, "a --merge-strategy local");
    wait_for_run(&world, "a:a");
    a.signal(Signal::SIGSTOP);
    world.run("strawpot merge b --merge-strategy local").exits(0);
    world.signal("go");
    a.signal(Signal::SIGCONT);
    a.finish().exits(3);
    assert_eq!(runs(&world), ["a:a", "b:b", "a:a b"]);
}

#[test]
fn the_teardown_of_a_killed_or_suspended_gate_runs_once_and_before_the_next() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let world = World::new();
        world.start("--name z --merge-strategy merge", "touch z").exits(0);
        world.install(
            "gate",
            "mkdir $SIGNALS/database || exit 1; if [ ! -e s-b ]; then signal a-runs; sleep 600; exit 1; fi
            signal b-runs; await go; test -e $SIGNALS/database",
        );
        world.configure("session = { verify = 'gate', teardown = 'case $PWD in *verify*) rmdir $SIGNALS/database; esac' }");
        keep_all(&world, &["a", "b"]);
        let a = merge(&world, "a");
        world.wait_for("a-runs");
        a.signal(signal);
        // It passes over a suspended session too, and runs no gate.
        world.run("strawpot undo z").exits(0);
        let b = merge(&world, "b");
        world.wait_for("b-runs");
        if signal == Signal::SIGSTOP {
            a.signal(Signal::SIGCONT);
            a.wait_until_it_says("joins the queue again");
        }
        world.signal("go");
        b.finish().exits(0);
        assert_eq!(a.finish().status.success(), signal == Signal::SIGSTOP);
    }
}

#[test]
fn a_session_that_is_continued_lets_another_finish_its_teardown() {
    let world = World::new();
    world.install(
        "gate",
        "mkdir $SIGNALS/database || exit 1; if [ ! -e s-b ]; then signal a-runs; sleep 600; exit 1; fi",
    );
    world.install(
        "free",
        "case $PWD in *verify*) signal tearing-down; await go; rmdir $SIGNALS/database; esac",
    );
    world.configure("session = { verify = 'gate', teardown = 'free' }");
    keep_all(&world, &["a", "b"]);
    let a = merge(&world, "a");
    world.wait_for("a-runs");
    a.signal(Signal::SIGSTOP);
    let b = merge(&world, "b");
    world.wait_for("tearing-down");
    a.signal(Signal::SIGCONT);
    // Long enough for it to end the teardown, if it is going to.
    std::thread::sleep(std::time::Duration::from_millis(500));
    world.signal("go");
    b.finish().exits(0);
    a.finish().exits(0);
}
