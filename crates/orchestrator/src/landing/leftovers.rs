//! Cleaning up after a run of the gate, also when its own strawpot has died or is suspended.
//!
//! Such a gate runs on by itself, and whatever it holds could make the next one fail.

use std::time::Duration;

use derive_new::new;
use strawpot_fs::{Context as _, FileLock};

use crate::agent::commands::Commands;
use crate::environment::Environment;
use crate::model::Result;
use crate::project::Home;
use crate::store::{Bell, LockedSession, Locks, Record, Store, Waiter};
use crate::workspace::gate_provider::GateProvider;
use crate::workspace::isolation::Isolation;

/// Exists in a session's folder from before its gate's first command until someone runs `teardown`.
const TEARDOWN_DUE: &str = "teardown-due";
/// Locked by whoever cleans up for a suspended strawpot. Anyone else who ended the run's processes meanwhile
/// would end that teardown too.
const CLEANING_UP: &str = "teardown.lock";
/// How long the run's own strawpot waits for that, since the other may be suspended in turn.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(new)]
pub(crate) struct Leftovers<'a> {
    home: &'a Home,
    waiter: &'a Waiter,
    store: &'a Store,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    gate_provider: &'a GateProvider<'a>,
    commands: &'a Commands<'a>,
}

impl Leftovers<'_> {
    /// Before a run's first command.
    pub(super) fn note_teardown_due(&self, record: &Record) -> Result<()> {
        let file = record.folder.join(TEARDOWN_DUE);
        Ok(std::fs::write(&file, b"").doing("write", &file)?)
    }

    /// Ends the run's processes.
    pub(super) fn stop(&self, record: &Record, environment: &Environment) -> Result<()> {
        let is_free = || Ok(FileLock::try_acquire(&record.folder.join(CLEANING_UP))?.map(drop));
        self.waiter.until(&Bell::supervisor(self.home, &record.key), Some(PATIENCE), is_free)?;
        self.isolation.stop(record, environment)
    }

    /// Runs `teardown`, unless someone else has. The run's processes must have ended.
    pub(super) fn tear_down(&self, record: &Record, environment: &Environment) {
        if std::fs::remove_file(record.folder.join(TEARDOWN_DUE)).is_ok() {
            self.commands.run_teardown(record, environment);
        }
    }

    /// For a session whose strawpot has died: removes the environment of its gate, if it has one.
    pub(crate) fn clear(&self, session: &mut LockedSession) -> Result<()> {
        let ended = self.end_gate(&session.record);
        session.reporter.tolerate("end the run of verify that was cut short", ended);
        self.gate_provider.remove(session)
    }

    /// The same for all such sessions.
    pub(super) fn clear_all(&self) -> Result<()> {
        for key in self.locks.keys()? {
            if let Ok(Some(mut session)) = self.locks.try_open(&key)
                && !self.isolation.has_live_agent(&session.record)
            {
                self.clear(&mut session)?;
            }
        }
        Ok(())
    }

    /// For the session `key`, whose strawpot is suspended.
    pub(super) fn end_gate_of(&self, key: &str) -> Result<()> {
        let Some(record) = self.store.load(key)? else { return Ok(()) };
        let Some(_lock) = FileLock::try_acquire(&record.folder.join(CLEANING_UP))? else { return Ok(()) };
        self.end_gate(&record)
    }

    fn end_gate(&self, record: &Record) -> Result<()> {
        let is_due = record.folder.join(TEARDOWN_DUE).exists();
        let Some(environment) = record.verify_environment.as_ref().filter(|_| is_due) else { return Ok(()) };
        self.isolation.wind_down(record, environment);
        self.isolation.stop(record, environment)?;
        self.tear_down(record, environment);
        Ok(())
    }
}
