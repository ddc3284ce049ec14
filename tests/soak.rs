//! A long run with random SIGKILLs. docs/testing.md has the command and its last counts.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::{World, poll};

const SESSIONS: u64 = 1000;
const AT_ONCE: usize = 8;

#[test]
#[ignore = "takes minutes"]
fn a_thousand_sessions_with_random_kills_lose_nothing() {
    let world = World::new();
    world.sh("set-line f 1 staged; git add f; set-line f 4 unstaged; echo u > untracked");
    let (next, counts, typical) =
        (AtomicU64::new(0), Mutex::new(BTreeMap::<String, u64>::new()), AtomicU64::new(200));
    let count = |what: String| *counts.lock().unwrap().entry(what).or_default() += 1;
    let worker = || {
        while let number @ ..SESSIONS = next.fetch_add(1, Ordering::Relaxed) {
            let mut random = fastrand::Rng::with_seed(number);
            let flags = format!(
                "--name s{number} --merge-strategy {}",
                ["merge", "squash", "rebase"][random.usize(..3)]
            );
            let agent =
                format!("mkdir -p work/{}; echo {number} > work/{0}/{number}; signal {number}", number % 30);
            let (began, session) = (Instant::now(), world.spawn(&flags, &agent));
            if random.bool() {
                std::thread::sleep(Duration::from_millis(random.u64(..=typical.load(Ordering::Relaxed))));
                session.signal(Signal::SIGKILL);
            }
            let ran = session.finish();
            count(if ran.was_killed() { "killed" } else { "not killed" }.to_owned());
            if !ran.was_killed() {
                ran.exits(0);
                typical.store(began.elapsed().as_millis().try_into().unwrap(), Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(worker))));

    let waiting = || world.run("strawpot sessions --json").exits(0).json().as_array().unwrap().clone();
    poll("the last agents to end", || waiting().iter().all(|session| session["state"] != "running"));
    for session in waiting() {
        count(format!("kept as {}, then merged", session["reason"].as_str().unwrap()));
        world.sh(&format!("strawpot merge {}", session["id"].as_str().unwrap()));
    }
    let landed = world.sh("git ls-tree -r --name-only main work | xargs cat");
    for number in (0..SESSIONS).map(|number| number.to_string()).filter(|number| world.signalled(number)) {
        count("agents that finished their work".to_owned());
        assert!(landed.lines().any(|line| line == number), "the work of session {number} is lost");
    }
    assert_eq!(world.sh("git status --short; sed -n '1p;4p' f"), "MM f\n?? untracked\nstaged\nunstaged");
    world.assert_nothing_left();
    writeln!(std::io::stderr(), "{:#?}", counts.lock().unwrap()).unwrap();
}
