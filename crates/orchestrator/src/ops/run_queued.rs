//! Being a queued session's supervisor: waiting for its turn, and running it.

use derive_new::new;

use super::steps::finish::{Finisher, STOPPED_EARLY};
use super::steps::predecessors;
use super::steps::recovery::HANDOVER;
use super::steps::run_session::SessionRunner;
use super::steps::watch::Watcher;
use crate::agent::launch::Launch;
use crate::config::ConfigSources;
use crate::model::{Blocker, Error, Reason, Result, State, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Locks, Record, Waiter, agent_runs};
use crate::workspace::provider::Provider;

#[derive(new)]
#[allow(clippy::too_many_arguments, reason = "`new` takes one for each field")]
pub(crate) struct QueuedRunner<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    locks: &'a Locks<'a>,
    waiter: &'a Waiter,
    watcher: &'a Watcher<'a>,
    provider: &'a Provider<'a>,
    session_runner: &'a SessionRunner<'a>,
    finisher: &'a Finisher<'a>,
}

impl QueuedRunner<'_> {
    /// Nobody may be there to see an error, so one that comes before the agent parks the session.
    pub(crate) fn run(&self, found: &Record) -> Result<Record> {
        let is_taken =
            |record: &Record| !record.status.needs_supervisor() && record.state() != State::Skipped;
        // Not cut short by an interrupt: the session must still be brought to rest.
        let mut session = self
            .locks
            .waiting_with(&self.waiter.uninterruptible())
            .wait_and_open(found, HANDOVER, is_taken)?;
        if !session.record.status.needs_supervisor() {
            return Ok(session.record.clone());
        }
        match self.run_in_turn(&mut session) {
            Ok(()) => {}
            Err(Error::CannotFollow { why, .. }) => self.finisher.skip(&mut session, &why)?,
            Err(Error::Interrupted) if session.record.state() == State::Queued => {
                self.finisher.skip(&mut session, STOPPED_EARLY)?;
            }
            Err(error)
                if session.record.state() == State::Queued || agent_runs::never_ran(&session.record) =>
            {
                let blocker = Blocker::new(Reason::SetupFailed, format!("It could not start. {error}"));
                session.change(Transition::Park(blocker))?;
                self.provider.remove_unused(&mut session)?;
            }
            Err(error) => return Err(error),
        }
        Ok(session.record.clone())
    }

    fn run_in_turn(&self, session: &mut LockedSession) -> Result<()> {
        session.change_and_save(Transition::Supervise)?;
        if !session.record.after.is_empty() {
            self.session_runner.announce_wait(session, &session.record.predecessor_ids().join(", "))?;
            predecessors::follow(self.project, self.watcher, self.waiter, &mut session.record)?;
            session.change(Transition::Supervise)?;
        }
        self.session_runner.wait_for_slot(session)?;
        self.waiter.fail_if_stopped(&session.record)?;

        let record = &session.record;
        let is_attended = session.reporter.frontend().is_attended();
        let (launch, _) =
            Launch::in_session(self.config_sources, record, &record.runs.last.to_options(), is_attended)?;
        session.change_and_save(Transition::BeginCreating)?;
        self.provider.create(session)?;
        self.session_runner.announce_start(session);
        self.session_runner.run_session(session, Some(&launch), session.record.config.session.merge_strategy)
    }
}
