//! Locking a session for a command that changes it.

use derive_new::new;

use super::recovery::Recovery;
use crate::model::{Activity, Error, Result, State};
use crate::project::Project;
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::{LOCK_PATIENCE, LockedSession, Locks, Mailbox, Record, Store};
use crate::workspace::isolation::Isolation;
use crate::workspace::reboot;

/// Hands out sessions that are locked, recovered and have no agent in them.
#[derive(new)]
pub(crate) struct IdleSessions<'a> {
    project: &'a Project,
    store: &'a Store,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    recovery: &'a Recovery<'a>,
}

impl IdleSessions<'_> {
    /// Waits a little for another command that has the session. Fails if it is queued or an agent runs in it.
    pub(crate) fn lock(&self, name: &str) -> Result<LockedSession> {
        let found = self.store.find(name)?;
        self.settle(self.locks.wait_and_open(&found, LOCK_PATIENCE, |record| self.is_in_use(record))?)
    }

    /// As [`Self::lock`], but it also hands out a session whose agent is idle at its terminal, as a visit.
    pub(crate) fn lock_or_visit(&self, name: &str) -> Result<LockedSession> {
        let found = self.store.find(name)?;
        let is_idle = |record: &Record| self.has_idle_agent(record);
        if is_idle(&found)
            && let Some(mut visit) = self.locks.visit(&found, is_idle)?
        {
            // Its supervisor would only see to an earlier visit's crash once the agent has ended.
            self.recovery.settle_cut_short(&mut visit)?;
            return Ok(visit);
        }
        self.lock(found.lookup_name())
    }

    /// As [`Self::lock`], for a session that the caller has locked.
    pub(crate) fn settle(&self, mut session: LockedSession) -> Result<LockedSession> {
        let id = session.record.id.clone();
        if !session.record.is_at_rest() {
            session = self.recovery.recover(session)?.ok_or_else(|| Error::Busy(id.clone()))?;
        }
        session.lock_out_exec()?;
        if self.is_in_use(&session.record) {
            return Err(Error::Busy(id));
        }
        // If this fails, capture tries again, and keeps the environment if it cannot.
        let mended = reboot::mend(self.project, self.isolation, &mut session);
        session.reporter.tolerate("check the environment after the machine's restart", mended);
        Ok(session)
    }

    /// Whether an agent has ended its turn at a terminal, and no other is at work. A shell does not count.
    fn has_idle_agent(&self, record: &Record) -> bool {
        let running: Vec<_> =
            agent_runs::list(record).filter(|run| self.isolation.is_running(record, run)).collect();
        // Without its supervisor, nobody keeps an agent's activity up to date.
        let is_followed = |run: &AgentEntry| run.is_guest || Mailbox::of(record).has_reception();
        let is_idle = |run: &AgentEntry| {
            run.is_interactive && run.report.activity == Some(Activity::Idle) && is_followed(run)
        };
        let is_shell = |run: &AgentEntry| run.is_guest && run.is_interactive && run.report.activity.is_none();
        record.is_isolated()
            && running.iter().any(is_idle)
            && running.iter().all(|run| is_idle(run) || is_shell(run))
    }

    fn is_in_use(&self, record: &Record) -> bool {
        record.state() == State::Queued || self.isolation.has_live_agent(record)
    }
}
