//! Handing sessions to other processes.

use std::process::Command;

use strawpot_orchestrator::{Session, State};

use super::program::{as_program, session, sh};

fn supervise(session: &Session) -> Command {
    let mut command = Command::new("strawpot");
    command.args(["supervise", &session.id]);
    command
}

#[test]
fn a_detached_session_outlives_the_program() {
    let world = as_program(async |strawpot| {
        let queued = strawpot.enqueue(session("s", "await go; echo x > new")).await.unwrap();
        let begun = strawpot.detach(&[queued], supervise).await.unwrap();
        assert_eq!((begun[0].state, begun[0].has_environment), (State::Running, true));
    });
    let Some(world) = world else { return };
    assert_eq!(world.sh("signal go; strawpot wait s; cat new"), "x");
    world.assert_nothing_left();
}

#[test]
fn sessions_are_not_taken_for_crashed_however_long_they_wait_to_be_handed_over() {
    as_program(async |strawpot| {
        let queued = strawpot.enqueue_attempts(session("a", "touch new"), 3, Vec::new()).await.unwrap();
        let after_a_long_time = |session: &Session| {
            if session.id == "a-1" {
                sh(r#"for record in ~/.strawpot/sessions/*/a-[23]/session.json; do
                        sed 's/"updated_at": "20../"updated_at": "2001/' $record > ~/aged; mv ~/aged $record
                    done
                    strawpot sessions"#);
            }
            supervise(session)
        };
        for begun in strawpot.detach(&queued, after_a_long_time).await.unwrap() {
            let ended = strawpot.wait(&begun.id).await.unwrap();
            assert_eq!((ended.exit_code, ended.detail), (Some(0), None));
        }
    });
}

#[test]
fn a_supervisor_that_fails_is_an_error_and_leaves_no_session_waiting() {
    let world = as_program(async |strawpot| {
        for (group, program, complaint) in
            [("a", "sh", "exited with code 7\nout of luck"), ("b", "./missing", "No such file")]
        {
            let queued = strawpot.enqueue_attempts(session(group, "true"), 2, Vec::new()).await.unwrap();
            let failing = move |_: &Session| {
                let mut command = Command::new(program);
                command.args(["-c", "echo out of luck >&2; exit 7"]);
                command
            };
            let error = strawpot.detach(&queued, failing).await.unwrap_err().to_string();
            assert!(error.contains(&format!("session {group}-1")) && error.contains(complaint), "{error}");
            for session in queued {
                assert_eq!(strawpot.session(&session.id).await.unwrap().state, State::Skipped);
            }
        }
    });
    world.inspect(crate::support::World::assert_nothing_left);
}
