//! A session that this process has locked, and so may change.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use strawpot_fs::{FileLock, remove_within, rename, write_synced};
use strawpot_git::Repository;

use super::store::{RECORD_FILE, to_json};
use super::{Record, Stage, any_alive};
use crate::context::Context;
use crate::{Error, IsolationStrategy, Reason, Result, Session, State};

/// How long a command waits for another that is using the session.
const PATIENCE: Duration = Duration::from_secs(10);

/// What the event log last said of a session.
type Logged = (State, Option<Reason>, Stage);

pub(crate) struct Held<'a> {
    pub(crate) context: &'a Context,
    pub(crate) record: Record,
    /// Held from when the session's processes are stopped, so that `exec` starts no new one.
    gate: Option<FileLock>,
    /// Its place among the `max_parallel` sessions that may run.
    pub(crate) slot: Option<crate::landing::queue::Ticket>,
    pub(crate) last_look: Option<crate::lifecycle::LastLook>,
    /// Whether the user has been told how their variables are changed for the session.
    pub(crate) variables_announced: bool,
    logged: Option<Logged>,
    /// Its file stays behind while the saved record is not at rest, which is how recovery finds it.
    lock: FileLock,
}

impl Context {
    pub(crate) fn try_lock(&self, key: &str) -> Result<Option<FileLock>> {
        self.home.ensure(&self.home.locks())?;
        FileLock::try_acquire(&self.home.locks().join(key)).map_err(Error::Home)
    }

    /// Polls for the lock until time is up, or `give_up` says that waiting is pointless.
    pub(crate) fn wait_for_lock(
        &self,
        key: &str,
        patience: Duration,
        give_up: impl Fn(&Record) -> bool,
    ) -> Result<Option<FileLock>> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(lock) = self.try_lock(key)? {
                return Ok(Some(lock));
            }
            if self.interrupt.is_raised() {
                return Err(Error::Interrupted);
            }
            if Instant::now() > deadline || self.load(key)?.is_some_and(|record| give_up(&record)) {
                return Ok(None);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Locks the session `name`, in which no agent may be running.
    pub(crate) fn hold(&self, name: &str) -> Result<Held<'_>> {
        let found = self.find(name)?;
        let busy = || Error::Busy(found.id.clone());
        let in_use = |record: &Record| record.state == State::Queued || any_alive(self, record);
        let lock = self.wait_for_lock(&found.key, PATIENCE, in_use)?.ok_or_else(busy)?;
        let mut held = Held::resume(self, &found.key, lock)?
            .filter(|held| held.record.uid == found.uid)
            .ok_or_else(busy)?;
        if !held.record.is_at_rest() {
            held = held.recover()?.ok_or_else(busy)?;
        }
        held.close_gate()?;
        if in_use(&held.record) {
            return Err(busy());
        }
        // Capture tries again, and keeps the environment if it cannot.
        self.tolerate(
            || "check the environment after the machine's restart".to_owned(),
            held.mend_after_reboot(),
        );
        Ok(held)
    }

    /// Takes `id` for a new session, archiving a finished one that had it.
    pub(crate) fn claim(&self, id: &str) -> Result<FileLock> {
        let in_use = || Error::NameInUse(id.to_owned());
        let mut lock =
            self.wait_for_lock(id, PATIENCE, |record| !record.state.is_finished())?.ok_or_else(in_use)?;
        lock.keep_file(true);
        let folder = self.home.sessions().join(id);
        match self.load(id)? {
            Some(old) if old.state.is_finished() && old.stage == Stage::Gone => {
                rename(&folder, &folder.with_file_name(format!("{id}@{}", old.uid)))?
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

    pub(crate) fn gate_of(&self, record: &Record) -> PathBuf {
        self.folder_of(record).join("gate")
    }

    /// Keeps a session that someone else may hold from closing, for long enough to add to it.
    pub(crate) fn enter_gate(&self, record: &Record) -> Result<(Record, FileLock)> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let current = self.load(&record.key)?.filter(|current| {
                current.uid == record.uid && !matches!(current.stage, Stage::Removing | Stage::Gone)
            });
            current.ok_or_else(|| Error::NoEnvironment(record.id.clone()))?;
            if let Some(gate) = FileLock::try_acquire(&self.gate_of(record))?
                && let Some(current) = self.load(&record.key)?.filter(|current| current.stage == Stage::Ready)
            {
                return Ok((current, gate));
            }
            if Instant::now() > deadline {
                return Err(Error::Busy(record.id.clone()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl<'a> Held<'a> {
    fn new(context: &'a Context, record: Record, lock: FileLock, logged: Option<Logged>) -> Self {
        Self {
            context,
            record,
            gate: None,
            slot: None,
            last_look: None,
            variables_announced: false,
            logged,
            lock,
        }
    }

    /// Saves the first record of a session.
    pub(crate) fn begin(context: &'a Context, record: Record, mut lock: FileLock) -> Result<Self> {
        lock.keep_file(true);
        let mut held = Self::new(context, record, lock, None);
        let saved = context
            .home
            .ensure(&held.folder())
            .and_then(|()| held.save())
            .and_then(|()| Ok(strawpot_fs::sync_all(&[context.home.locks(), context.home.sessions()])?));
        match saved {
            Ok(()) => Ok(held),
            Err(error) => {
                let _ = held.forget();
                Err(error)
            }
        }
    }

    /// Reads the record that `lock` guards; `None` if there is none.
    pub(crate) fn resume(context: &'a Context, key: &str, mut lock: FileLock) -> Result<Option<Self>> {
        lock.keep_file(true);
        let Some(record) = context.load(key)? else {
            // A crash before the first record was written, or after the last was deleted.
            remove_within(&context.home.sessions(), &context.home.sessions().join(key))?;
            lock.keep_file(false);
            return Ok(None);
        };
        lock.keep_file(!record.is_at_rest());
        let logged = Some((record.state, record.reason, record.stage));
        Ok(Some(Self::new(context, record, lock, logged)))
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.record.updated_at = Timestamp::now();
        self.save_without_renewing()
    }

    /// For a change that is nobody's use of the session, and must not put off its clean-up.
    pub(crate) fn save_without_renewing(&mut self) -> Result<()> {
        let at_rest = self.record.is_at_rest();
        if !at_rest {
            self.lock.keep_file(true);
        }
        write_synced(&self.folder().join(RECORD_FILE), &to_json(&self.record)?)?;
        self.lock.keep_file(!at_rest);
        self.log_change();
        Ok(())
    }

    /// The log is for people, and nothing reads it back, so a failure to write it stops nothing.
    fn log_change(&mut self) {
        let Record { state, reason, stage, updated_at, .. } = self.record;
        if self.logged.replace((state, reason, stage)) != Some((state, reason, stage)) {
            let line = serde_json::json!({ "at": updated_at, "state": state, "reason": reason, "environment": stage, "work": self.record.captured.work });
            let log = std::fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(self.folder().join("events.jsonl"));
            let _ = log.and_then(|mut log| log.write_all(format!("{line}\n").as_bytes()));
        }
    }

    /// Deletes the record and its folder.
    pub(crate) fn forget(mut self) -> Result<()> {
        let (sessions, folder) = (self.context.home.sessions(), self.folder());
        self.lock.keep_file(true);
        remove_within(&sessions, &folder.join(RECORD_FILE))?;
        remove_within(&sessions, &folder)?;
        self.lock.keep_file(false);
        Ok(())
    }

    pub(crate) fn close_gate(&mut self) -> Result<()> {
        if self.gate.is_none() {
            self.gate = Some(FileLock::acquire(&self.context.gate_of(&self.record))?);
        }
        Ok(())
    }

    pub(crate) fn open_gate(&mut self) {
        self.gate = None;
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.context.folder_of(&self.record)
    }

    /// A folder for temporary files, emptied when the session is let go.
    pub(crate) fn scratch(&self) -> Result<PathBuf> {
        let scratch = self.folder().join("tmp");
        strawpot_fs::create_private_dir(&scratch)?;
        Ok(scratch)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.record.environment.path
    }

    pub(crate) fn repository(&self) -> Result<&'a Repository> {
        self.context.project.git()
    }

    pub(crate) fn strategy(&self) -> Result<&'a dyn IsolationStrategy> {
        self.context.strategy(&self.record.config.isolation)
    }

    pub(crate) fn view(&self) -> Session {
        self.record.view(self.context)
    }

    pub(crate) fn wrong_state(&self, action: &'static str) -> Error {
        Error::WrongState { id: self.record.id.clone(), state: self.record.state, action }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let scratch = self.folder().join("tmp");
        if scratch.exists() {
            let _ = remove_within(&self.folder(), &scratch);
        }
    }
}
