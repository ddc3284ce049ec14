//! What a large fleet meets: slow checkouts, a long line for `max_parallel`, and the end of the ports.

use nix::sys::signal::Signal;

use crate::support::{Tmux, World, poll};

#[test]
fn detached_attempts_check_out_side_by_side() {
    let world = World::new();
    // No checkout ends until all five have begun.
    world.install("slow", r#"signal "checkout-$$"; await go; cat"#);
    world.sh("git config filter.slow.smudge slow; git config filter.slow.clean cat; echo 'f filter=slow' > .git/info/attributes");
    let start = world.spawn("--name a --attempts 5 --detach", "touch new");
    poll("five checkouts", || world.sh(r#"ls "$SIGNALS""#).lines().count() == 5);
    world.signal("go");
    start.finish().exits(0);
    for number in 1..=5 {
        world.sh(&format!("strawpot wait a-{number}"));
        assert_eq!(world.state(&format!("a-{number}")), "kept/requested");
    }
}

#[test]
fn the_line_for_max_parallel_moves_on_past_a_killed_holder_and_a_stopped_waiter() {
    let world = World::new();
    world.configure("session.max_parallel = 2");
    let holders = ["first", "second"].map(|name| {
        let holder = world.spawn(&format!("--name {name}"), &format!("signal {name}; await go"));
        world.wait_for(name);
        holder
    });
    for name in ["stopped", "next", "last"] {
        world.start(&format!("--name {name} --detach"), &format!("signal {name}; await go")).exits(0);
    }
    world.sh("strawpot stop stopped");
    assert_eq!(["stopped", "next", "last"].map(|name| world.state(name)), ["skipped", "queued", "queued"]);

    // The holder that is not the nearest to the head of the line.
    holders[0].signal(Signal::SIGKILL);
    world.wait_for("next");
    assert_eq!(world.state("last"), "queued");
    world.sh("signal go; strawpot wait second next last");
    assert!(world.signalled("last") && !world.signalled("stopped"));
}

#[test]
fn a_repair_after_the_question_waits_for_a_place_under_max_parallel() {
    for is_stopped in [false, true] {
        let world = World::new();
        let Some(terminal) = Tmux::open(&world) else { return };
        world.configure("session = { max_parallel = 1, fix_attempts = 1, verify = 'test -f fixed' }");
        world.install("agent", r#"touch work ${STRAWPOT_FIX:+fixed}"#);
        terminal.enter("strawpot start --name asked -- agent");
        terminal.expect("[m/K/v/d]");
        let holder = world.spawn("--name holder", "signal holding; await go");
        world.wait_for("holding");
        terminal.enter("m");
        poll("the repair to wait", || world.state("asked") == "queued");

        if is_stopped {
            world.sh("strawpot stop asked");
        }
        world.signal("go");
        holder.finish().exits(0);
        world.run("strawpot wait asked");
        assert_eq!(world.state("asked"), if is_stopped { "kept/verify_failed" } else { "landed" });
    }
}

/// Claims every block of ten ports in `range`, as other sessions would have.
fn claim_ports(world: &World, range: std::ops::Range<u32>) {
    let claims = world.home.join(".strawpot/ports");
    std::fs::create_dir_all(&claims).unwrap();
    for first in range.step_by(10).filter(|first| !claims.join(first.to_string()).exists()) {
        std::os::unix::fs::symlink(&world.home, claims.join(first.to_string())).unwrap();
    }
}

#[test]
fn sessions_go_on_starting_when_the_usual_ports_and_then_all_are_taken() {
    let world = World::new();
    claim_ports(&world, 20_000..32_000);
    let port = world.start("--name beyond", "echo $STRAWPOT_PORT").exits(0).stdout.trim().parse().unwrap();
    assert!((10_000..20_000).contains(&port), "{port}");

    claim_ports(&world, 10_000..65_540);
    let agent = r#"test -z "${STRAWPOT_PORT+set}"; touch new"#;
    world.start("--name without --merge-strategy merge", agent).exits(0).says("gets no STRAWPOT_PORT");
    assert_eq!(world.state("without"), "landed");
    assert!(world.show("without")["port"].is_null());
}
