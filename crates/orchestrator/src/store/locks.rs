//! Taking a session's lock. There is one file for each, and the kernel frees it if its holder dies.

use std::time::Duration;

use derive_new::new;
use strawpot_fs::{FileLock, remove_within, rename, sync_all, write_synced};

use super::bell::Bell;
use super::format::Record;
use super::locked::LockedSession;
use super::records::{Store, names_in};
use super::waiter::Waiter;
use crate::model::{EnvironmentState, Error, Reporter, Result};
use crate::project::Home;

/// How long a command waits for another that is using the session.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// Locks one project's sessions. It recovers nothing: a session comes as its last holder left it.
#[derive(Clone, Copy, new)]
pub(crate) struct Locks<'a> {
    home: &'a Home,
    store: &'a Store,
    waiter: &'a Waiter,
    reporter: &'a Reporter,
}

impl<'a> Locks<'a> {
    pub(crate) fn waiting_with(self, waiter: &'a Waiter) -> Self {
        Self { waiter, ..self }
    }

    /// The keys that have a lock file: of the sessions in use, and of those that a crash left half done.
    pub(crate) fn keys(&self) -> Result<Vec<String>> {
        names_in(&self.home.locks())
    }

    /// `None` if someone else holds the lock.
    pub(crate) fn try_acquire(&self, key: &str) -> Result<Option<FileLock>> {
        self.home.ensure(&self.home.locks())?;
        FileLock::try_acquire(&self.home.locks().join(key)).map_err(Error::Home)
    }

    /// Waits for the lock. `None` if time is up, or if `is_pointless` says so of the saved record.
    pub(crate) fn acquire(
        &self,
        key: &str,
        patience: Duration,
        is_pointless: impl Fn(&Record) -> bool,
    ) -> Result<Option<FileLock>> {
        let mut lock = None;
        let is_over = || {
            lock = self.try_acquire(key)?;
            let is_over = lock.is_some() || self.store.load(key)?.is_some_and(|record| is_pointless(&record));
            Ok(is_over.then_some(()))
        };
        self.waiter.until(&Bell::changes(self.home, key), Some(patience), is_over)?.unless_interrupted()?;
        Ok(lock)
    }

    /// Reads the record that `lock` guards; `None` if there is none.
    pub(crate) fn open(&self, key: &str, mut lock: FileLock) -> Result<Option<LockedSession>> {
        lock.keep_file(true);
        let Some(record) = self.store.load(key)? else {
            // A crash before the first record was written, or after the last was deleted.
            remove_within(&self.home.sessions(), &self.home.sessions().join(key))?;
            lock.keep_file(false);
            return Ok(None);
        };
        lock.keep_file(!record.is_at_rest());
        let saved_status = Some(record.status.clone());
        Ok(Some(LockedSession::new(record, saved_status, lock, self.home, self.reporter)))
    }

    /// `None` if the session is in use, or has no record.
    pub(crate) fn try_open(&self, key: &str) -> Result<Option<LockedSession>> {
        match self.try_acquire(key)? {
            Some(lock) => self.open(key, lock),
            None => Ok(None),
        }
    }

    /// Waits as [`Self::acquire`] does, and then reads `found` afresh. Fails if it stays in use.
    pub(crate) fn wait_and_open(
        &self,
        found: &Record,
        patience: Duration,
        is_pointless: impl Fn(&Record) -> bool,
    ) -> Result<LockedSession> {
        let busy = || Error::Busy(found.id.clone());
        let lock = self.acquire(&found.key, patience, is_pointless)?.ok_or_else(busy)?;
        self.open(&found.key, lock)?.filter(|session| session.record.uid == found.uid).ok_or_else(busy)
    }

    /// Takes `id` for a new session, archiving a finished one that had it.
    pub(crate) fn claim_name(&self, id: &str) -> Result<FileLock> {
        let in_use = || Error::NameInUse(id.to_owned());
        let mut lock =
            self.acquire(id, LOCK_PATIENCE, |record| !record.status.is_finished())?.ok_or_else(in_use)?;
        lock.keep_file(true);
        match self.store.load(id)? {
            Some(old) if old.status.is_closed() => {
                rename(&old.folder, &old.folder.with_file_name(format!("{id}@{}", old.uid)))?;
            }
            Some(old) => {
                lock.keep_file(!old.is_at_rest());
                return Err(in_use());
            }
            None => {}
        }
        lock.keep_file(false);
        Ok(lock)
    }

    /// Saves the first record of a session, under the lock from [`Self::claim_name`].
    pub(crate) fn create(&self, record: Record, mut lock: FileLock) -> Result<LockedSession> {
        lock.keep_file(true);
        let mut session = LockedSession::new(record, None, lock, self.home, self.reporter);
        let mut save = || {
            self.home.ensure(&session.record.folder)?;
            session.save()?;
            Ok(sync_all(&[self.home.locks(), self.home.sessions()])?)
        };
        match save() {
            Ok(()) => Ok(session),
            Err(error) => {
                let _ = session.forget();
                Err(error)
            }
        }
    }

    /// Takes the exec lock of a session that someone else may have locked. While it is held, the session
    /// is not captured, so a process or a child can be added to it. Also returns the record as it is then.
    pub(crate) fn acquire_exec_lock(&self, record: &Record) -> Result<(Record, FileLock)> {
        let can_be_joined = |now: &Record| {
            let environment = now.status.environment();
            now.uid == record.uid
                && matches!(environment, EnvironmentState::Creating | EnvironmentState::Ready)
        };
        let waited =
            self.waiter.until(&Bell::changes(self.home, &record.key), Some(LOCK_PATIENCE), || {
                if !self.store.load(&record.key)?.is_some_and(|now| can_be_joined(&now)) {
                    return Err(Error::NoEnvironment(record.id.clone()));
                }
                let Some(lock) = FileLock::try_acquire(&record.exec_lock_file())? else { return Ok(None) };
                let ready = self.store.load(&record.key)?.filter(|now| now.status.environment_is_ready());
                Ok(ready.map(|now| (now, lock)))
            })?;
        waited.unless_interrupted()?.ok_or_else(|| Error::Busy(record.id.clone()))
    }

    /// Opens a session whose agent still runs, under the exec lock alone; `None` unless `may_visit` it then.
    ///
    /// While an agent runs, nobody saves its record before they have taken the exec lock, which also reads
    /// back what a visitor has saved. A visitor must leave the status as it is.
    pub(crate) fn visit(
        &self,
        found: &Record,
        may_visit: impl Fn(&Record) -> bool,
    ) -> Result<Option<LockedSession>> {
        let (record, exec_lock) = self.acquire_exec_lock(found)?;
        let status = Some(record.status.clone());
        let mut session = LockedSession::new(record, status, exec_lock, self.home, self.reporter);
        session.is_visit = true;
        session.record.visits += 1;
        Ok(may_visit(&session.record).then_some(session))
    }

    /// Asks whoever has the session locked to stop its agent and let go.
    pub(crate) fn request_stop(&self, record: &Record) -> Result<()> {
        write_synced(&record.stop_request_file(), b"")?;
        Bell::supervisor(self.home, &record.key).ring();
        // A supervisor that waits for another session listens to that session's bell.
        record.predecessor_ids().iter().for_each(|id| Bell::changes(self.home, id).ring());
        Ok(())
    }
}
