//! A session that this process has locked, and so may change.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use strawpot_fs::{FileLock, create_private_dir, remove_within};

use super::bell::Bell;
use super::format::{RECORD_FILE, Record};
use super::mailbox::{Mailbox, Reception};
use super::queues::Place;
use super::records::write_record;
use super::short_names;
use crate::model::{Blocker, Error, EventKind, Reporter, Result, Status, Transition};
use crate::project::Home;

/// The right to change a session: its record, under its lock.
pub(crate) struct LockedSession {
    pub(crate) record: Record,
    /// Its events name this session.
    pub(crate) reporter: Reporter,
    /// The session's place among the `max_parallel` that may run.
    pub(crate) slot: Option<Place>,
    /// Whether its user has been told since its agent last ran.
    pub(crate) has_notified: bool,
    home: Home,
    /// Held while this process runs the session's agent, or will run it again for a message.
    reception: Option<Reception>,
    /// Held from when the session's processes are stopped, so that `exec` starts no new one.
    exec_lock: Option<FileLock>,
    /// Whether `lock` is only the exec lock. See [`Locks::visit`](super::Locks::visit).
    pub(super) is_visit: bool,
    /// The status in the file, unless the session is new.
    saved_status: Option<Status>,
    /// Its file stays behind while the saved record is not at rest, which is how recovery finds it.
    lock: FileLock,
    /// Declared after `lock`, so that it is dropped after it.
    bell: RingOnUnlock,
}

/// A holder that only looked rings no bell, or two waiters would keep waking each other.
struct RingOnUnlock {
    bell: Bell,
    has_changed: bool,
}

impl Drop for RingOnUnlock {
    fn drop(&mut self) {
        if self.has_changed {
            self.bell.ring();
        }
    }
}

impl LockedSession {
    /// `saved_status` is `None` for a record that has never been saved.
    pub(super) fn new(
        record: Record,
        saved_status: Option<Status>,
        lock: FileLock,
        home: &Home,
        reporter: &Reporter,
    ) -> Self {
        let bell = Bell::changes(home, &record.key);
        Self {
            reporter: reporter.about(&record),
            record,
            slot: None,
            has_notified: false,
            home: home.clone(),
            reception: None,
            exec_lock: None,
            is_visit: false,
            saved_status,
            lock,
            bell: RingOnUnlock { bell, has_changed: false },
        }
    }

    /// Changes the status, without saving it.
    pub(crate) fn change(&mut self, transition: Transition) -> Result<()> {
        let record = &mut self.record;
        record.status = transition.clone().apply_to(&record.status).ok_or_else(|| {
            Error::Internal(format!(
                "session {} cannot go from {:?} by {transition:?}",
                record.id, record.status
            ))
        })?;
        record.runs.awaits_delivery_since = None;
        if matches!(transition, Transition::Run) {
            record.runs.counts_from = Some(Timestamp::now());
        }
        Ok(())
    }

    /// Before an agent is made to stop: however it exits, a crash must not lead to its work being landed.
    pub(crate) fn disown_agent(&mut self) -> Result<()> {
        if !self.record.files.are_remote {
            return Ok(());
        }
        self.lock_out_exec()?;
        self.record.runs.counts_from = Some(Timestamp::now());
        self.save()
    }

    pub(crate) fn change_and_save(&mut self, transition: Transition) -> Result<()> {
        self.change(transition)?;
        self.save()
    }

    /// Leaves the work to wait until someone deals with `blocker`.
    pub(crate) fn park(&mut self, blocker: Blocker) -> Result<()> {
        self.change_and_save(Transition::Park(blocker))
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.record.updated_at = Timestamp::now();
        self.save_without_renewing()
    }

    /// For a change that is nobody's use of the session, and must not put off its clean-up.
    pub(crate) fn save_without_renewing(&mut self) -> Result<()> {
        let needs_recovery = !self.record.is_at_rest();
        if needs_recovery {
            self.lock.keep_file(true);
        }
        write_record(&self.record)?;
        self.lock.keep_file(needs_recovery);
        self.announce_save();
        Ok(())
    }

    fn announce_save(&mut self) {
        let status = &self.record.status;
        let before = self.saved_status.replace(status.clone());
        let event = EventKind::changed_to(status);
        if before.as_ref().map(EventKind::changed_to).as_ref() != Some(&event) {
            tracing::info!(state = %status.state(), "saved");
            self.reporter.log(event);
        }
        let summary = |status: &Status| (status.state(), status.reason(), status.environment());
        if before.as_ref().map(summary) != Some(summary(status)) {
            append_to_own_history(&self.record);
        }
        self.bell.has_changed = true;
        self.bell.bell.ring();
    }

    /// Deletes the record and its folder.
    pub(crate) fn forget(mut self) -> Result<()> {
        let folder = &self.record.folder;
        let sessions = folder.parent().unwrap_or(folder);
        self.lock.keep_file(true);
        short_names::release(&self.home, &self.record);
        remove_within(sessions, &folder.join(RECORD_FILE))?;
        remove_within(sessions, folder)?;
        self.lock.keep_file(false);
        self.bell.has_changed = true;
        self.reporter.log(EventKind::Forgotten);
        Ok(())
    }

    /// Waits for any `exec` that is just starting a process, and lets no other begin.
    pub(crate) fn lock_out_exec(&mut self) -> Result<()> {
        if self.exec_lock.is_none() && !self.is_visit {
            self.exec_lock = Some(FileLock::acquire(&self.record.exec_lock_file())?);
            self.take_in_visits();
        }
        Ok(())
    }

    /// Whether the session's agent is still there, so that its status is not ours to change.
    pub(crate) fn is_visit(&self) -> bool {
        self.is_visit
    }

    /// Reads back what a visit may have changed since we last saved.
    fn take_in_visits(&mut self) {
        let record = &mut self.record;
        let text = std::fs::read(record.folder.join(RECORD_FILE)).unwrap_or_default();
        let Ok(saved) = serde_json::from_slice::<Record>(&text) else { return };
        if saved.visits != record.visits {
            record.visits = saved.visits;
            (record.start, record.captured, record.landings) = (saved.start, saved.captured, saved.landings);
            (record.target, record.origin.branch) = (saved.target, saved.origin.branch);
            (record.files, record.repair, record.warnings) = (saved.files, saved.repair, saved.warnings);
            (record.verify_environment, record.verify_port) = (saved.verify_environment, saved.verify_port);
            if let Some(environment) = &mut record.verify_environment {
                environment.place_in(&self.home, &record.config.isolation);
            }
        }
    }

    pub(crate) fn allow_exec(&mut self) {
        self.exec_lock = None;
        self.bell.bell.ring();
    }

    /// For a user's command that acts on the session. It drops a request to stop that was meant for an
    /// earlier holder of the lock, and the session counts as seen.
    pub(crate) fn take_over(&self) -> Result<()> {
        remove_within(&self.record.folder, &self.record.stop_request_file())?;
        self.record.mark_seen()
    }

    /// Promises senders that their messages will be delivered.
    pub(crate) fn open_reception(&mut self) -> Result<()> {
        if self.reception.is_none() {
            self.reception = Some(Mailbox::of(&self.record).open_reception()?);
            self.bell.bell.ring();
        }
        Ok(())
    }

    /// To keep the promise, look in the mailbox once more after this.
    pub(crate) fn close_reception(&mut self) {
        self.reception = None;
    }

    /// Whether a message waits that this process has promised to deliver.
    pub(crate) fn owes_a_turn(&self) -> bool {
        self.reception.is_some() && Mailbox::of(&self.record).oldest().is_some()
    }

    /// A folder for temporary files, which is deleted when the session is unlocked.
    pub(crate) fn scratch(&self) -> Result<PathBuf> {
        let scratch = self.record.folder.join("tmp");
        create_private_dir(&scratch)?;
        Ok(scratch)
    }
}

impl Drop for LockedSession {
    fn drop(&mut self) {
        let scratch = self.record.folder.join("tmp");
        if scratch.exists() {
            let _ = remove_within(&self.record.folder, &scratch);
        }
    }
}

/// The session's own list of its states lasts as long as its record, which the project's event log may not.
/// It is for people, and nothing reads it back, so a failure to write it stops nothing.
fn append_to_own_history(record: &Record) {
    let line = serde_json::json!({
        "at": record.updated_at,
        "state": record.state(),
        "reason": record.status.reason(),
        "environment": record.status.environment(),
        "work": record.captured.work,
    });
    let file = File::options().append(true).create(true).open(record.folder.join("events.jsonl"));
    let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
}
