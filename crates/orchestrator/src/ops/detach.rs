//! Handing queued sessions to supervisors in the background.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::Command;

use derive_new::new;
use strawpot_fs::write_synced;

use super::steps::finish::{Finisher, STOPPED_EARLY};
use super::steps::recovery::HANDOVER;
use super::steps::view::Viewer;
use super::steps::watch::Watcher;
use crate::host;
use crate::model::{Awaiting, Error, Exit, Phase, Result, Session};
use crate::project::Home;
use crate::store::{Bell, LOCK_PATIENCE, LockedSession, Locks, Record, Store, Waiter, agent_runs};

const STDERR_SHOWN: u64 = 2000;

#[derive(new)]
pub(crate) struct Detacher<'a> {
    home: &'a Home,
    store: &'a Store,
    locks: &'a Locks<'a>,
    waiter: &'a Waiter,
    watcher: &'a Watcher<'a>,
    finisher: &'a Finisher<'a>,
    viewer: &'a Viewer<'a>,
}

impl Detacher<'_> {
    /// Starts a supervisor for each of `queued` that needs one, and waits until all have begun.
    pub(crate) fn detach(
        &self,
        queued: &[Record],
        mut command_for: impl FnMut(&Session) -> Command,
    ) -> Result<Vec<Session>> {
        for record in queued.iter().filter(|record| agent_runs::lacks_supervisor(record)) {
            self.have_adopted(record, command_for(&self.viewer.view(record)))?;
        }
        // Those still to be handed over stay locked, so that nobody takes them for crashed however long it takes.
        let uninterruptible = self.waiter.uninterruptible();
        let locks = self.locks.waiting_with(&uninterruptible);
        let mut waiting = Vec::new();
        for record in queued.iter().filter(|record| record.status.needs_supervisor()) {
            waiting.push(locks.wait_and_open(record, LOCK_PATIENCE, |_| false)?);
        }
        waiting.retain(|session| session.record.status.needs_supervisor());

        let mut waiting = waiting.into_iter();
        while let Some(session) = waiting.next() {
            let record = session.record.clone();
            let _span = record.enter_span();
            if let Err(error) = self.start_supervisor(session, &mut command_for) {
                let failed = locks.wait_and_open(&record, LOCK_PATIENCE, |_| false).ok();
                for mut orphan in
                    failed.into_iter().chain(waiting).filter(|it| it.record.status.needs_supervisor())
                {
                    self.finisher.skip(&mut orphan, STOPPED_EARLY)?;
                }
                return Err(error);
            }
        }
        queued
            .iter()
            .map(|record| Ok(self.viewer.view(&self.watcher.wait_until_begun(self.waiter, record)?)))
            .collect()
    }

    /// For a remote session whose strawpot has died. Returns once a supervisor has it.
    fn have_adopted(&self, record: &Record, command: Command) -> Result<()> {
        write_synced(&record.unseen_file(), b"")?;
        let cannot_detach = |cause: String| Error::CannotDetach { id: record.id.clone(), cause };
        let mut supervisor = Supervisor::spawn(command).map_err(|error| cannot_detach(error.to_string()))?;
        let waited = self.waiter.until(&Bell::changes(self.home, &record.key), Some(HANDOVER), || {
            if !agent_runs::lacks_supervisor(&self.store.reload(&record.id, &record.uid)?) {
                return Ok(Some(()));
            }
            supervisor.failure().map_or(Ok(None), |how| Err(cannot_detach(how)))
        })?;
        waited.unless_interrupted()?.ok_or_else(|| cannot_detach("it has not taken the session".to_owned()))
    }

    /// Returns once the session has its place under `max_parallel`, so that sessions take those in order.
    fn start_supervisor(
        &self,
        mut session: LockedSession,
        command_for: impl FnOnce(&Session) -> Command,
    ) -> Result<()> {
        // The supervisor's time to arrive counts from this save.
        session.save()?;
        write_synced(&session.record.unseen_file(), b"")?;
        let record = session.record.clone();
        let command = command_for(&self.viewer.view(&record));
        drop(session);

        let cannot_detach = |cause: String| Error::CannotDetach { id: record.id.clone(), cause };
        let mut supervisor = Supervisor::spawn(command).map_err(|error| cannot_detach(error.to_string()))?;
        self.watcher.wait_until(self.waiter, &record, |now| match now.status.phase() {
            Phase::Queued(Awaiting::Supervisor) => {
                supervisor.failure().map_or(Ok(false), |how| Err(cannot_detach(how)))
            }
            // An environment is only begun once the session has its place.
            Phase::Queued(Awaiting::Environment) => Ok(!now.status.environment_is_gone()),
            _ => Ok(true),
        })?;
        Ok(())
    }
}

/// The process that is to run a session, or to start the one that does.
struct Supervisor {
    /// When this is dropped the process goes on, and tokio reaps it.
    process: tokio::process::Child,
    /// A file, because a pipe would break once we have gone.
    stderr: File,
}

impl Supervisor {
    fn spawn(command: Command) -> io::Result<Self> {
        let stderr = tempfile::tempfile()?;
        Ok(Self { process: host::spawn_detached(command, stderr.try_clone()?)?, stderr })
    }

    /// How the process has failed, if it has.
    fn failure(&mut self) -> Option<String> {
        let status = self.process.try_wait().ok()?.filter(|status| !status.success())?;
        let mut said = Vec::new();
        let _ = self.stderr.rewind().and_then(|()| (&self.stderr).take(STDERR_SHOWN).read_to_end(&mut said));
        Some(format!("it {}\n{}", Exit::from(status), String::from_utf8_lossy(&said)).trim_end().to_owned())
    }
}
