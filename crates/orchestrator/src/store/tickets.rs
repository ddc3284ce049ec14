//! First come, first served, across processes and without a daemon.
//!
//! Each waiter locks a numbered ticket file, and appends a [`Note`] to it whenever it has news for the others.
//! The kernel frees a dead process's lock, so a crash never blocks a queue.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{Context as _, FileLock, children, kill_point};
use strawpot_git::Oid;

use super::bell::Bell;
use crate::environment::ProcessId;
use crate::host;
use crate::model::{Error, QueueStage, Result, name};
use crate::project::Home;

const LOST: &str = "lost";

/// What the holder of a ticket tells the others. The last whole line of its file counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) process: Option<ProcessId>,
    /// Whether it is unsafe to go ahead of the holder, even while that is suspended.
    pub(crate) is_firm: bool,
    pub(crate) stage: QueueStage,
    /// Set by a holder who lets those behind build on its work.
    pub(crate) build: Option<Build>,
}

/// What a session's work is put on, and what comes of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Build {
    pub(crate) base: Oid,
    pub(crate) result: Oid,
    /// Whether they are no commits, but trees of the checkout's files, which is what `local` changes.
    pub(crate) is_uncommitted: bool,
}

/// A live ticket, as others see it.
#[derive(Clone, Debug)]
pub(crate) struct Holder {
    path: PathBuf,
    pub(crate) note: Note,
    pub(crate) is_suspended: bool,
}

impl Holder {
    /// `None` for a dead ticket.
    fn read(path: PathBuf) -> Option<Self> {
        if !is_held(&path) {
            return None;
        }
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let note: Note =
            text.lines().rev().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default();
        let is_suspended = note.process.as_ref().is_some_and(host::is_suspended);
        Some(Self { path, note, is_suspended })
    }

    fn read_or_clear(path: PathBuf) -> Option<Self> {
        Self::read(path.clone()).or_else(|| std::fs::remove_file(path).ok().and(None))
    }

    /// The key of its session.
    pub(crate) fn key(&self) -> &str {
        owner_of(&self.path)
    }

    pub(crate) fn can_be_passed(&self) -> bool {
        self.is_suspended && !self.note.is_firm
    }

    /// Takes its place away. It finds that out once it is continued.
    pub(super) fn pass_over(&self) {
        let _ = std::fs::rename(&self.path, once_lost(&self.path));
    }
}

/// One queue of a project.
#[derive(Clone)]
pub(super) struct Queue {
    home: Home,
    name: String,
}

impl Queue {
    /// `name` has no dash.
    pub(super) fn new(home: &Home, name: String) -> Self {
        Self { home: home.clone(), name }
    }

    pub(super) fn of_the_passed_over(&self) -> Self {
        Self::new(&self.home, format!("{LOST}{}", self.name))
    }

    fn folder(&self) -> PathBuf {
        self.home.project().join("queue")
    }

    /// In the order in which they were drawn.
    fn tickets(&self) -> Result<Vec<PathBuf>> {
        let mut tickets = children(&self.folder())?;
        tickets.retain(|ticket| part_of_name(ticket, 0) == self.name);
        Ok(tickets)
    }

    pub(super) fn holders(&self) -> Result<Vec<Holder>> {
        Ok(self.tickets()?.into_iter().filter_map(Holder::read).collect())
    }

    /// `places` is how many of the queue may be at work at once.
    pub(super) fn draw(&self, key: &str, places: usize) -> Result<Ticket> {
        let folder = self.folder();
        self.home.ensure(&folder)?;
        let (note, uid) = (Note { process: Some(host::own_id()), ..Note::default() }, name::new_uid());
        let _drawing = FileLock::acquire(&folder.join("dispenser"))?;
        let last_number = self.tickets()?.last().and_then(|last| part_of_name(last, 1).parse::<u64>().ok());
        let path = folder.join(format!("{}-{:012}-{uid}-{key}", self.name, last_number.unwrap_or(0) + 1));
        kill_point("ticket");
        let file = File::create_new(&path).doing("create", &path)?;
        file.lock().doing("lock", &path)?;
        let ticket = Ticket { queue: self.clone(), path, file, places, note };
        ticket.write_note()?;
        Ok(ticket)
    }
}

/// A place in a queue, and then the turn itself. Dropping it wakes those who come next.
pub(crate) struct Ticket {
    queue: Queue,
    /// Named `<queue>-<number>-<random>-<session's key>`, so that no name comes up twice at one place in line.
    path: PathBuf,
    file: File,
    pub(crate) places: usize,
    note: Note,
}

impl Ticket {
    /// It rings whenever someone ahead has news.
    pub(super) fn bell(&self) -> Bell {
        Bell::supervisor(&self.queue.home, owner_of(&self.path))
    }

    pub(crate) fn note(&self) -> &Note {
        &self.note
    }

    /// Changes the note, and tells those who may build on it or wait for it.
    pub(crate) fn post(&mut self, edit: impl FnOnce(&mut Note)) -> Result<()> {
        let before = self.note.clone();
        edit(&mut self.note);
        if self.note != before {
            self.write_note()?;
            if self.places > 1 && !self.note.is_firm {
                self.ring_others();
            }
        }
        Ok(())
    }

    fn write_note(&self) -> Result<()> {
        let line = serde_json::to_string(&self.note).map_err(|error| Error::Internal(error.to_string()))?;
        Ok((&self.file).write_all(format!("{line}\n").as_bytes()).doing("write", &self.path)?)
    }

    /// The tickets before this one, and those after it, each in order.
    fn others(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut before = self.queue.tickets()?;
        let mut after = before.split_off(before.partition_point(|other| *other < self.path));
        after.retain(|other| other.as_os_str() != self.path);
        Ok((before, after))
    }

    /// Whether others have gone ahead while this process was suspended.
    pub(crate) fn is_lost(&self) -> bool {
        !self.path.exists()
    }

    /// Goes to the back of the queue.
    pub(super) fn draw_again(&mut self) -> Result<()> {
        *self = self.queue.draw(owner_of(&self.path), self.places)?;
        Ok(())
    }

    /// Those just before this ticket, nearest first, until they fill all places. Dead tickets on the way are cleared.
    pub(crate) fn ahead(&self) -> Result<Vec<Holder>> {
        let (mut ahead, mut free) = (Vec::new(), self.places);
        for path in self.others()?.0.into_iter().rev() {
            let Some(holder) = Holder::read_or_clear(path) else { continue };
            free -= usize::from(!holder.can_be_passed());
            ahead.push(holder);
            if free == 0 {
                break;
            }
        }
        Ok(ahead)
    }

    /// Those after this ticket. Nobody there is at work unless the queue has several places.
    pub(crate) fn behind(&self) -> Result<Vec<Holder>> {
        let behind = if self.places > 1 { self.others()?.1 } else { Vec::new() };
        Ok(behind.into_iter().filter_map(Holder::read).collect())
    }

    /// Those who have been passed over, and have yet to join again.
    pub(crate) fn passed_over(&self) -> Result<Vec<Holder>> {
        Ok(self.queue.of_the_passed_over().tickets()?.into_iter().filter_map(Holder::read_or_clear).collect())
    }

    /// The holder of the first live ticket, and how many tickets are ahead, unless this one is first.
    pub(super) fn first_ahead(&self) -> Result<Option<(Holder, usize)>> {
        let mut earlier = self.others()?.0.into_iter();
        Ok(earlier.find_map(Holder::read).map(|first| (first, earlier.len() + 1)))
    }

    /// Marks the start of a run of the gate. Of all runs in the queue, only the latest keeps its mark.
    pub(crate) fn mark_run(&self) -> Result<()> {
        let file = self.last_run_file();
        Ok(std::fs::write(&file, part_of_name(&self.path, 2)).doing("write", &file)?)
    }

    pub(crate) fn has_latest_run(&self) -> bool {
        std::fs::read_to_string(self.last_run_file()).is_ok_and(|mark| mark == part_of_name(&self.path, 2))
    }

    fn last_run_file(&self) -> PathBuf {
        self.queue.folder().join(format!("run-{}", self.queue.name))
    }

    /// Wakes those behind who may be at work next, and the first, who may be waiting to be alone.
    fn ring_others(&self) {
        let (ahead, behind) = self.others().unwrap_or_default();
        let first = ahead.first().filter(|_| self.places > 1);
        let behind = behind.iter().filter(|other| is_held(other)).take(self.places);
        for other in first.into_iter().chain(behind) {
            Bell::supervisor(&self.queue.home, owner_of(other)).ring();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path).or_else(|_| std::fs::remove_file(once_lost(&self.path)));
        let _ = self.file.unlock();
        self.ring_others();
    }
}

fn is_held(ticket: &Path) -> bool {
    match File::open(ticket) {
        Ok(file) => file.try_lock_shared().is_err(),
        // As when no more files can be opened. A live ticket must not be cleared for that.
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

/// Where a ticket goes that has been passed over: to a queue of its own, in which nobody waits.
fn once_lost(ticket: &Path) -> PathBuf {
    ticket.with_file_name(format!("{LOST}{}", ticket.file_name().unwrap_or_default().display()))
}

fn owner_of(ticket: &Path) -> &str {
    part_of_name(ticket, 3)
}

fn part_of_name(ticket: &Path, index: usize) -> &str {
    ticket.file_name().and_then(|name| name.to_str()?.splitn(4, '-').nth(index)).unwrap_or_default()
}
