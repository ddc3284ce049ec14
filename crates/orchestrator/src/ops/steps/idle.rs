//! Locking a session for a command that changes it.

use derive_new::new;

use super::recovery::Recovery;
use crate::model::{Error, Result, State};
use crate::project::Project;
use crate::store::{LOCK_PATIENCE, LockedSession, Locks, Record, Store};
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

    /// The same, for a session that the caller has locked.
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

    fn is_in_use(&self, record: &Record) -> bool {
        record.state() == State::Queued || self.isolation.has_live_agent(record)
    }
}
