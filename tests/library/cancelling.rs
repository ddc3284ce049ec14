//! Stopping one operation, and leaving the others alone.

use strawpot_orchestrator::{Error, Interrupt, Orchestrator, Reason, Result, Session, State};
use tokio::task::{JoinHandle, JoinSet};

use super::program::{as_program, session, sh, until, until_signalled};

/// Returns once the agent runs. It ends on `signal go`.
async fn start(strawpot: Orchestrator, name: &str) -> JoinHandle<Result<Session>> {
    let options = session(name, &format!("echo x > {name}; signal {name}; await go"));
    let running = tokio::spawn(async move { strawpot.start(options).await });
    until_signalled(name).await;
    running
}

/// How many operations are waiting for news of a session.
fn watchers() -> usize {
    sh("find ~/.strawpot/projects -path '*/listeners/*/changes*' 2> /dev/null || true").lines().count()
}

#[test]
fn an_interrupt_stops_only_the_operations_that_were_given_it() {
    as_program(async |strawpot| {
        let interrupt = Interrupt::default();
        let stopped = start(strawpot.with_interrupt(interrupt.clone()), "stopped").await;
        let other = start(strawpot.clone(), "other").await;

        interrupt.raise();
        let stopped = stopped.await.unwrap().unwrap();
        assert_eq!((stopped.state, stopped.reason), (State::Kept, Some(Reason::Interrupted)));
        assert_eq!(sh("git show strawpot/stopped:stopped"), "x");
        let wait = strawpot.with_interrupt(interrupt).wait("other").await;
        assert!(matches!(wait, Err(Error::Interrupted)));

        sh("signal go");
        assert_eq!(other.await.unwrap().unwrap().state, State::Landed);
    });
}

#[test]
fn a_second_interrupt_does_not_take_the_place_of_the_first() {
    as_program(async |strawpot| {
        let first = Interrupt::default();
        let running =
            start(strawpot.with_interrupt(first.clone()).with_interrupt(Interrupt::default()), "s").await;
        first.raise();
        assert_eq!(running.await.unwrap().unwrap().reason, Some(Reason::Interrupted));
    });
}

#[test]
fn dropping_a_wait_ends_it_and_dropping_a_start_does_not() {
    as_program(async |strawpot| {
        let running = start(strawpot.clone(), "s").await;
        let mut waits = JoinSet::new();
        for _ in 0..10 {
            let (waiting, following) = (strawpot.clone(), strawpot.clone());
            waits.spawn(async move { waiting.wait("s").await.map(drop) });
            waits.spawn(async move { following.replay_log("s", true).await });
        }
        until(|| watchers() == 20).await;

        waits.shutdown().await;
        running.abort();
        until(|| watchers() == 0).await;
        assert_eq!(strawpot.session("s").await.unwrap().state, State::Running);
        sh("signal go");
        assert_eq!(strawpot.wait("s").await.unwrap().state, State::Landed);
    });
}
