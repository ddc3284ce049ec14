//! The landing queue: first come, first served, across processes and without a daemon.
//!
//! Each waiter locks a numbered ticket file and waits on the lock of the ticket before its own.
//! The kernel frees a dead process's lock, so a crash never blocks the queue.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use strawpot_fs::{Context as _, FileLock, children, kill_point};

use crate::context::Context;
use crate::project::short_hash;
use crate::session::Held;
use crate::{Event, Result};

/// How often a waiting session says again what it waits for.
const REMIND_AFTER: Duration = Duration::from_secs(30);

/// A place in the queue; once [`Held::take_turn`] returns it, the turn itself.
pub(crate) struct Ticket {
    path: PathBuf,
    file: File,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.file.unlock();
    }
}

fn folder(context: &Context) -> PathBuf {
    context.home.project().join("queue")
}

fn is_held(ticket: &Path) -> bool {
    File::open(ticket).is_ok_and(|file| file.try_lock_shared().is_err())
}

impl Ticket {
    /// The queue for `max_parallel`. Every other is named by the hash of a branch.
    pub(crate) const SLOTS: &str = "slots";

    /// Its name is `<queue>-<number>-<uid>-<id>`, and so never comes up twice at one place in line.
    pub(crate) fn draw(context: &Context, queue: &str, id: &str) -> Result<Self> {
        let (folder, uid) = (folder(context), crate::session::name::new_uid());
        context.home.ensure(&folder)?;
        let _drawing = FileLock::acquire(&folder.join("dispenser"))?;
        let last = tickets(&folder, queue)?.last().and_then(|last| field(last, 1).parse::<u64>().ok());
        let path = folder.join(format!("{queue}-{:012}-{uid}-{id}", last.unwrap_or(0) + 1));
        kill_point("ticket");
        let file = File::create_new(&path).doing("create", &path)?;
        file.lock().doing("lock", &path)?;
        Ok(Self { path, file })
    }

    fn earlier(&self) -> Result<Vec<PathBuf>> {
        let mut earlier = tickets(self.path.parent().unwrap_or(&self.path), field(&self.path, 0))?;
        earlier.retain(|other| *other < self.path);
        Ok(earlier)
    }

    /// How many live processes came before. The tickets of dead ones are cleared.
    pub(crate) fn live_ahead(&self) -> Result<usize> {
        let (live, dead): (Vec<_>, Vec<_>) = self.earlier()?.into_iter().partition(|ticket| is_held(ticket));
        dead.iter().for_each(|ticket| drop(fs::remove_file(ticket)));
        Ok(live.len())
    }
}

impl Context {
    /// The ids of the sessions in line to land on `branch`. The first has the turn.
    pub(crate) fn landing_queue(&self, branch: &str) -> Result<Vec<String>> {
        let tickets = tickets(&folder(self), &short_hash(branch.as_bytes()))?;
        Ok(tickets
            .iter()
            .filter(|ticket| is_held(ticket))
            .map(|ticket| field(ticket, 3).to_owned())
            .collect())
    }
}

fn field(ticket: &Path, index: usize) -> &str {
    ticket.file_name().and_then(|name| name.to_str()?.splitn(4, '-').nth(index)).unwrap_or_default()
}

fn tickets(folder: &Path, queue: &str) -> Result<Vec<PathBuf>> {
    let mut tickets = children(folder)?;
    tickets.retain(|ticket| field(ticket, 0) == queue);
    Ok(tickets)
}

impl Held<'_> {
    /// Waits for all who came earlier to be done with `branch`. If `interruptible`, `None` means
    /// that the session was asked to stop first.
    pub(crate) fn take_turn(&self, branch: &str, interruptible: bool) -> Result<Option<Ticket>> {
        let context = self.context;
        let ticket = Ticket::draw(context, &short_hash(branch.as_bytes()), &self.record.id)?;
        let mut announced: Option<Instant> = None;
        while let Some(previous) = ticket.earlier()?.pop() {
            let file = match File::open(&previous) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened.doing("open", &previous)?,
            };
            let (freed, on_freed) = mpsc::channel();
            let is_dead = file.try_lock_shared().is_ok();
            // A thread, because a wait for a lock cannot be cancelled.
            std::thread::Builder::new()
                .spawn(move || freed.send(file.lock_shared()))
                .doing("wait for", &previous)?;
            let outcome = loop {
                let due = !is_dead && announced.is_none_or(|last| last.elapsed() > REMIND_AFTER);
                let ahead = if due { ticket.earlier()? } else { Vec::new() };
                if let Some(first) = ahead.first() {
                    context.frontend.event(&Event::Waiting {
                        target: branch,
                        holder: field(first, 3),
                        ahead: ahead.len(),
                    });
                    announced = Some(Instant::now());
                }
                match on_freed.recv_timeout(Duration::from_millis(250)) {
                    Ok(outcome) => break outcome,
                    Err(_) if interruptible && context.should_stop(&self.record) => return Ok(None),
                    Err(_) => {}
                }
            };
            outcome.doing("wait for", &previous)?;
            strawpot_fs::remove_within(&folder(context), &previous)?;
        }
        Ok(Some(ticket))
    }
}
