//! `start` and `create`: running a new session in this process. A failure before its agent leaves nothing behind.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use derive_new::new;

use super::steps::admit::{self, Admission};
use super::steps::plan::{Plan, Planner, Worker};
use super::steps::run_session::SessionRunner;
use super::steps::turns::Turns;
use super::steps::view::Viewer;
use crate::model::{Error, Event, Result, Session, StartOptions};
use crate::project::Project;
use crate::store::{LockedSession, Waiter, agent_runs};
use crate::workspace::provider::Provider;

/// Time enough to say what a small checkout has uncommitted before the agent's output begins.
const WAIT_FOR_BASE_NOTICES: Duration = Duration::from_millis(100);

#[derive(new)]
pub(crate) struct Starter<'a> {
    project: &'a Project,
    waiter: &'a Waiter,
    planner: &'a Planner<'a>,
    admission: &'a Admission<'a>,
    provider: &'a Provider<'a>,
    session_runner: &'a SessionRunner<'a>,
    turns: &'a Turns<'a>,
    viewer: &'a Viewer<'a>,
}

impl Starter<'_> {
    /// Runs a session from start to end.
    pub(crate) fn start(&self, options: &StartOptions) -> Result<Session> {
        let is_attended = self.project.reporter.frontend().is_attended();
        self.run(self.planner.plan(options, Worker::Agent { is_attended }, None)?)
    }

    /// Makes an environment with no agent in it, and leaves it open.
    pub(crate) fn create(&self, options: &StartOptions) -> Result<Session> {
        self.run(self.planner.plan(options, Worker::Nobody, None)?)
    }

    fn run(&self, plan: Plan) -> Result<Session> {
        let span = plan.record.enter_span();
        let mut session = self.admission.admit(&plan)?;
        let admitted = session.record.clone();
        let began = Instant::now();
        std::thread::scope(|scope| {
            // Comparing the base with the user's checkout takes as long as a `git status`, so it runs
            // alongside. Its notices follow the session's first line.
            let (say_started, on_started) = channel();
            let (say_done, on_done) = channel::<()>();
            let (project, plan, admitted, span) = (self.project, &plan, &admitted, &*span);
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                let notices = span.in_scope(|| admit::base_notices(project, plan, admitted));
                if on_started.recv().is_ok() {
                    project.reporter.about(admitted).notices(notices);
                }
                drop(say_done);
            });

            if let Err(error) = self.provide_environment(&mut session, plan) {
                return Err(self.provider.abandon(session, error));
            }
            self.session_runner.announce_start(&session);
            plan.notices.iter().for_each(|notice| session.reporter.event(&Event::Notice(notice)));
            let _ = say_started.send(());
            // An agent that takes the terminal must not be written over. Any other need not wait long.
            let is_unattended = plan.launch.as_ref().is_some_and(|launch| !launch.is_interactive);
            let patience = if is_unattended { WAIT_FOR_BASE_NOTICES } else { Duration::MAX };
            let _ = on_done.recv_timeout(patience.saturating_sub(began.elapsed()));

            let strategy = session.record.config.session.merge_strategy;
            match self.session_runner.run_session(&mut session, plan.launch.as_ref(), strategy) {
                Ok(()) => {
                    if plan.launch.is_some() {
                        self.turns.finish(&mut session, strategy)?;
                    }
                    Ok(self.viewer.view(&session.record))
                }
                Err(error) if agent_runs::never_ran(&session.record) => {
                    Err(self.provider.abandon(session, error))
                }
                Err(error) => Err(error),
            }
        })
    }

    fn provide_environment(&self, session: &mut LockedSession, plan: &Plan) -> Result<()> {
        if plan.launch.is_some() {
            session.open_reception()?;
            self.session_runner.wait_for_slot(session)?;
        }
        self.provider.create(session)?;
        if self.waiter.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }
}
