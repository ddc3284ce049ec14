//! Waiting for a session that another operation runs.

use derive_new::new;

use super::recovery::Recovery;
use crate::model::{Awaiting, Error, Phase, Result};
use crate::project::Home;
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::{Bell, Locks, Record, Store, Waiter};
use crate::workspace::isolation::Isolation;

/// Looks at sessions from outside. One whose supervisor has died, it recovers.
#[derive(new)]
pub(crate) struct Watcher<'a> {
    home: &'a Home,
    store: &'a Store,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    recovery: &'a Recovery<'a>,
}

impl Watcher<'_> {
    /// The record, if neither strawpot nor an agent is at work on the session.
    pub(crate) fn if_ended(&self, id: &str, uid: &str) -> Result<Option<Record>> {
        let key = self.store.reload(id, uid)?.key;
        let session = match self.locks.try_open(&key)?.filter(|session| session.record.uid == uid) {
            Some(session) if !session.record.is_at_rest() => self.recovery.recover(session)?,
            session => session,
        };
        let record = session.map(|session| session.record.clone());
        Ok(record.filter(|record| !record.state().is_underway() && !self.isolation.has_live_agent(record)))
    }

    /// Waits until [`Self::if_ended`] has the record. `keep_waiting` can end the wait with an error.
    pub(crate) fn wait_for_end(
        &self,
        waiter: &Waiter,
        id: &str,
        uid: &str,
        keep_waiting: impl Fn() -> Result<()>,
    ) -> Result<Record> {
        let bell = Bell::changes(self.home, &self.store.reload(id, uid)?.key);
        let waited = waiter.until(&bell, None, || keep_waiting().and_then(|()| self.if_ended(id, uid)))?;
        waited.done().ok_or(Error::Interrupted)
    }

    /// As [`Self::wait_for_end`], but it also returns while an agent cannot go on without its user.
    pub(crate) fn wait_until_needed(&self, waiter: &Waiter, session: &Record) -> Result<Record> {
        let Record { id, uid, key, .. } = session;
        let waited = waiter.until(&Bell::changes(self.home, key), None, || {
            let now = self.store.reload(id, uid)?;
            let awaits_user =
                |entry: AgentEntry| entry.awaits_user() && self.isolation.is_running(&now, &entry);
            if agent_runs::list(&now).any(awaits_user) { Ok(Some(now)) } else { self.if_ended(id, uid) }
        })?;
        waited.done().ok_or(Error::Interrupted)
    }

    /// Waits until `is_reached` says so of the session, or `waiter` is interrupted. Returns the record as it is then.
    pub(crate) fn wait_until(
        &self,
        waiter: &Waiter,
        session: &Record,
        mut is_reached: impl FnMut(&Record) -> Result<bool>,
    ) -> Result<Record> {
        let Record { id, uid, key, .. } = session;
        waiter.until(&Bell::changes(self.home, key), None, || {
            if is_reached(&self.store.reload(id, uid)?)? {
                return Ok(Some(()));
            }
            // The supervisor may have died.
            Ok(self.if_ended(id, uid)?.map(drop))
        })?;
        self.store.reload(id, uid)
    }

    /// Waits until a queued session has its environment, has ended, or says what it waits for.
    pub(crate) fn wait_until_begun(&self, waiter: &Waiter, session: &Record) -> Result<Record> {
        let is_starting = |now: &Record| {
            matches!(now.status.phase(), Phase::Queued(Awaiting::Supervisor | Awaiting::Environment))
        };
        self.wait_until(waiter, session, |now| Ok(!is_starting(now)))
    }
}
