//! `stop`: ending a session's processes and capturing its work, whichever process runs it.

use std::time::Duration;

use derive_new::new;
use strawpot_fs::FileLock;

use super::steps::finish::{Finisher, STOPPED_EARLY};
use super::steps::leads::Leads;
use super::steps::recovery;
use super::steps::view::Viewer;
use crate::model::{Blocker, Error, Gap, Reason, Reporter, Result, Session, State};
use crate::store::{LockedSession, Locks, Record, Store, delegates, names_in};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;

/// Long enough for a supervisor to wait out a stubborn agent, and then capture.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(new)]
pub(crate) struct Stopper<'a> {
    reporter: &'a Reporter,
    store: &'a Store,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    capturer: &'a Capturer<'a>,
    finisher: &'a Finisher<'a>,
    leads: &'a Leads<'a>,
    viewer: &'a Viewer<'a>,
}

impl Stopper<'_> {
    /// Stops the session, and all delegates below it.
    pub(crate) fn stop(&self, name: &str) -> Result<Session> {
        let record = self.store.find(name)?;
        self.leads.ask_delegates_to_stop(&record)?;
        let mut stopped = self.stop_alone(&record);
        // Only now, since a lead can start another for as long as it runs.
        self.leads.ask_delegates_to_stop(&record)?;
        for delegate in delegates::below(self.store, &record).iter().filter(|it| !it.status.is_finished()) {
            let ended = self.stop_alone(delegate);
            stopped = stopped.and_then(|session| ended.map(|_| session));
        }
        stopped
    }

    fn stop_alone(&self, record: &Record) -> Result<Session> {
        let _span = record.enter_span();
        self.reporter.about(record).tolerate("stop the session's reviewers", self.stop_reviews_of(record));
        let Some(mut session) = self.locks.open(&record.key, self.take_from_supervisor(record)?)? else {
            // The session had not started, so its supervisor rolled it back.
            return Ok(Session {
                state: State::Skipped,
                has_environment: false,
                detail: None,
                ..self.viewer.view(record)
            });
        };
        session.take_over()?;
        if recovery::awaits_supervisor(&session.record) {
            self.finisher.skip(&mut session, STOPPED_EARLY)?;
        }
        if session.record.status.environment_is_ready() {
            self.stop_unsupervised(&mut session)?;
        }
        Ok(self.viewer.view(&session.record))
    }

    /// Takes the session's lock. If a supervisor has it, asks that to stop the session first.
    fn take_from_supervisor(&self, record: &Record) -> Result<FileLock> {
        if let Some(lock) = self.locks.try_acquire(&record.key)? {
            return Ok(lock);
        }
        self.locks.request_stop(record)?;
        if let Some(lock) = self.locks.acquire(&record.key, PATIENCE, |_| false)? {
            return Ok(lock);
        }
        // The supervisor is suspended. It finds the request when it wakes.
        self.isolation.stop(record, &record.environment)?;
        Err(Error::Busy(record.id.clone()))
    }

    fn stop_unsupervised(&self, session: &mut LockedSession) -> Result<()> {
        let was_live = matches!(session.record.state(), State::Running | State::Open);
        let is_isolated = session.record.is_isolated();
        if is_isolated {
            session.record.runs.awaits_delivery_since = None;
            session.disown_agent()?;
            self.capturer.put_to_rest(session)?;
        }
        match (was_live, is_isolated) {
            (true, true) => {
                let has_failed = session.record.captured.gaps.iter().any(|gap| matches!(gap, Gap::Failed(_)));
                let detail =
                    if has_failed { "It was told to stop, but may still run" } else { "It was stopped" };
                session.park(Blocker::new(Reason::Interrupted, detail))
            }
            (true, false) => self.finisher.finish_in_place(session, Some(Reason::Interrupted)),
            (false, _) => session.save(),
        }
    }

    /// Reviewers run in sessions of their own, but count as this session's agents.
    fn stop_reviews_of(&self, record: &Record) -> Result<()> {
        for child in names_in(&record.children_folder())? {
            if self
                .store
                .load(&child)?
                .is_some_and(|child| child.review_of.is_some() && child.state().is_underway())
            {
                self.stop(&child)?;
            }
        }
        Ok(())
    }
}
