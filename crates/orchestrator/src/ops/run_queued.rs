//! Being a queued session's supervisor: waiting for its turn, and running it.

use derive_new::new;

use super::resume::Resumer;
use super::steps::finish::{Finisher, STOPPED_EARLY};
use super::steps::notify::Notifier;
use super::steps::predecessors;
use super::steps::recovery::HANDOVER;
use super::steps::run_session::SessionRunner;
use super::steps::turns::Turns;
use super::steps::watch::Watcher;
use crate::agent::launcher::{Launcher, Memory};
use crate::model::{Blocker, Error, Reason, Result, State, Transition};
use crate::project::Project;
use crate::store::format::Resumption;
use crate::store::{LockedSession, Locks, Record, Waiter, agent_runs};
use crate::workspace::provider::Provider;

#[derive(new)]
pub(crate) struct QueuedRunner<'a> {
    project: &'a Project,
    launcher: &'a Launcher<'a>,
    locks: &'a Locks<'a>,
    waiter: &'a Waiter,
    watcher: &'a Watcher<'a>,
    provider: &'a Provider<'a>,
    session_runner: &'a SessionRunner<'a>,
    finisher: &'a Finisher<'a>,
    turns: &'a Turns<'a>,
    resumer: &'a Resumer<'a>,
    notifier: &'a Notifier<'a>,
}

impl QueuedRunner<'_> {
    /// Nobody may be there to see an error, so one that comes before the agent parks the session.
    pub(crate) fn run(&self, found: &Record) -> Result<Record> {
        if agent_runs::adoptable(found).is_some() {
            return self.adopt(found);
        }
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
        if let Some(resumption) = session.record.runs.resumption.take() {
            self.run_resumed(&mut session, resumption)?;
            return Ok(session.record.clone());
        }
        match self.run_in_turn(&mut session) {
            Ok(()) => {
                let strategy = session.record.config.session.merge_strategy;
                self.turns.finish(&mut session, strategy)?;
            }
            Err(Error::CannotFollow { why, .. }) => self.finisher.skip(&mut session, &why)?,
            Err(Error::Interrupted) if session.record.state() == State::Queued => {
                self.finisher.skip(&mut session, STOPPED_EARLY)?;
            }
            Err(error)
                if session.record.state() == State::Queued || agent_runs::never_ran(&session.record) =>
            {
                session.change(Transition::Park(could_not_start(&error)))?;
                self.provider.remove_unused(&mut session)?;
            }
            Err(error) => return Err(error),
        }
        self.notifier.notify_at_rest(&mut session);
        Ok(session.record.clone())
    }

    /// Takes up a remote session whose strawpot has died, unless someone else has by now.
    fn adopt(&self, found: &Record) -> Result<Record> {
        let mut session =
            match self.locks.wait_and_open(found, HANDOVER, |now| !agent_runs::lacks_supervisor(now)) {
                Err(Error::Busy(_)) => return Ok(found.clone()),
                opened => opened?,
            };
        if let Some(run) = agent_runs::adoptable(&session.record) {
            let record = &session.record;
            let strategy = record.repair.strategy.unwrap_or(record.config.session.merge_strategy);
            session.open_reception()?;
            self.session_runner.adopt(&mut session, &run, strategy)?;
            self.turns.finish(&mut session, strategy)?;
        }
        Ok(session.record.clone())
    }

    fn run_resumed(&self, session: &mut LockedSession, resumption: Resumption) -> Result<()> {
        match self.resumer.run(session, resumption) {
            Err(Error::Interrupted) => session.save(),
            Err(error) if session.record.is_isolated() && session.record.is_at_rest() => {
                session.park(could_not_start(&error))?;
                self.notifier.notify_at_rest(session);
                Ok(())
            }
            ran => ran,
        }
    }

    fn run_in_turn(&self, session: &mut LockedSession) -> Result<()> {
        session.open_reception()?;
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
            self.launcher.launch(record, &record.runs.last.to_options(), is_attended, Memory::Fresh)?;
        session.change_and_save(Transition::BeginCreating)?;
        self.provider.create(session)?;
        self.session_runner.announce_start(session);
        self.session_runner.run_session(session, Some(&launch), session.record.config.session.merge_strategy)
    }
}

fn could_not_start(error: &Error) -> Blocker {
    Blocker::new(Reason::SetupFailed, format!("It could not start. {error}"))
}
