//! First come, first served, across processes and without a daemon: the landing queues, and `max_parallel`.
//!
//! Each waiter locks a numbered ticket file, and goes ahead once few enough earlier tickets are locked.
//! The kernel frees a dead process's lock, so a crash never blocks a queue.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use derive_new::new;
use strawpot_fs::{Context as _, FileLock, children, kill_point};

use super::bell::Bell;
use super::format::Record;
use super::waiter::Waiter;
use crate::model::name::{self, short_hash};
use crate::model::{Blocker, Error, Event, LandingResult, Reporter, Result};
use crate::project::Home;

/// How often a session that waits to land says again what it waits for.
const REMIND_AFTER: Duration = Duration::from_secs(30);
/// The queue for `max_parallel`. Every other is named by the hash of a branch.
const SLOTS: &str = "slots";

/// One project's queues.
#[derive(new)]
pub(crate) struct Queues<'a> {
    home: &'a Home,
    waiter: &'a Waiter,
    reporter: &'a Reporter,
}

impl Queues<'_> {
    /// Takes a place in line to be one of the `max_parallel` sessions that run.
    pub(crate) fn draw_slot(&self, record: &Record, max_parallel: usize) -> Result<Ticket> {
        Ticket::draw(self.home, SLOTS, &record.key, max_parallel)
    }

    /// Waits for the turn of a ticket from [`Self::draw_slot`]. Fails if the session is stopped first.
    pub(crate) fn wait_for_slot(&self, record: &Record, ticket: &Ticket) -> Result<()> {
        ticket.wait_for_turn(self.waiter, || self.waiter.fail_if_stopped(record))
    }

    /// Waits for all who came earlier to be done with `branch`. The turn lasts as long as the ticket.
    pub(crate) fn turn_to_land(&self, record: &Record, branch: &str) -> LandingResult<Ticket> {
        match self.wait_for_branch(record, branch, self.waiter, || self.waiter.fail_if_stopped(record)) {
            Err(Error::Interrupted) => Err(Blocker::interrupted().into()),
            turn => Ok(turn?),
        }
    }

    /// The same, for a capture, which a request to stop must not cut short.
    pub(crate) fn turn_to_capture(&self, record: &Record, branch: &str) -> Result<Ticket> {
        self.wait_for_branch(record, branch, &self.waiter.uninterruptible(), || Ok(()))
    }

    /// The keys of the sessions in line to land on `branch`. The first has the turn.
    pub(crate) fn landing_order(&self, branch: &str) -> Result<Vec<String>> {
        let tickets = tickets_in(self.home, &short_hash(branch.as_bytes()))?;
        Ok(tickets
            .iter()
            .filter(|ticket| is_held(ticket))
            .map(|ticket| owner_of(ticket).to_owned())
            .collect())
    }

    fn wait_for_branch(
        &self,
        record: &Record,
        branch: &str,
        waiter: &Waiter,
        check_stop: impl Fn() -> Result<()>,
    ) -> Result<Ticket> {
        let ticket = Ticket::draw(self.home, &short_hash(branch.as_bytes()), &record.key, 1)?;
        let mut announced: Option<Instant> = None;
        ticket.wait_for_turn(waiter, || {
            if announced.is_none_or(|last| last.elapsed() > REMIND_AFTER) {
                announced = Some(Instant::now());
                let ahead = ticket.earlier()?;
                if let Some(first) = ahead.first() {
                    self.reporter.about(record).event(&Event::Waiting {
                        target: branch,
                        holder: owner_of(first),
                        ahead: ahead.len(),
                    });
                }
            }
            check_stop()
        })?;
        Ok(ticket)
    }
}

/// A place in a queue, and then the turn itself. Dropping it wakes those who come next.
pub(crate) struct Ticket {
    home: Home,
    /// Named `<queue>-<number>-<random>-<session's key>`, so that no name comes up twice at one place in line.
    path: PathBuf,
    file: File,
    /// How many of the queue may have their turn at once.
    places: usize,
}

impl Ticket {
    fn draw(home: &Home, queue: &str, key: &str, places: usize) -> Result<Self> {
        let folder = folder_of_tickets(home);
        home.ensure(&folder)?;
        let _drawing = FileLock::acquire(&folder.join("dispenser"))?;
        let last_number =
            tickets_in(home, queue)?.last().and_then(|last| part_of_name(last, 1).parse::<u64>().ok());
        let path =
            folder.join(format!("{queue}-{:012}-{}-{key}", last_number.unwrap_or(0) + 1, name::new_uid()));
        kill_point("ticket");
        let file = File::create_new(&path).doing("create", &path)?;
        file.lock().doing("lock", &path)?;
        Ok(Self { home: home.clone(), path, file, places })
    }

    pub(crate) fn has_turn(&self) -> Result<bool> {
        Ok(self.nearest_ahead()?.len() < self.places)
    }

    /// `while_waiting` is called each time that the turn has not come, and can end the wait with an error.
    fn wait_for_turn(&self, waiter: &Waiter, mut while_waiting: impl FnMut() -> Result<()>) -> Result<()> {
        let mut ahead: Vec<PathBuf> = Vec::new();
        let waited = waiter.until(&Bell::supervisor(&self.home, owner_of(&self.path)), None, || {
            // While those that filled all places are still there, the queue need not be listed again.
            if ahead.is_empty() || !ahead.iter().all(|ticket| is_held(ticket)) {
                ahead = self.nearest_ahead()?;
            }
            if ahead.len() < self.places {
                return Ok(Some(()));
            }
            while_waiting().map(|()| None)
        })?;
        waited.done().ok_or(Error::Interrupted)
    }

    /// As many of the live tickets just before this one as there are places. Dead ones on the way are cleared.
    fn nearest_ahead(&self) -> Result<Vec<PathBuf>> {
        let is_live = |ticket: &PathBuf| {
            let is_live = is_held(ticket);
            if !is_live {
                let _ = std::fs::remove_file(ticket);
            }
            is_live
        };
        Ok(self.earlier()?.into_iter().rev().filter(is_live).take(self.places).collect())
    }

    fn earlier(&self) -> Result<Vec<PathBuf>> {
        let mut tickets = tickets_in(&self.home, queue_of(&self.path))?;
        tickets.retain(|other| *other < self.path);
        Ok(tickets)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
        let _ = self.file.unlock();
        let tickets = tickets_in(&self.home, queue_of(&self.path)).unwrap_or_default();
        for next in tickets.iter().filter(|other| **other > self.path && is_held(other)).take(self.places) {
            Bell::supervisor(&self.home, owner_of(next)).ring();
        }
    }
}

fn folder_of_tickets(home: &Home) -> PathBuf {
    home.project().join("queue")
}

/// In the order in which they were drawn.
fn tickets_in(home: &Home, queue: &str) -> Result<Vec<PathBuf>> {
    let mut tickets = children(&folder_of_tickets(home))?;
    tickets.retain(|ticket| queue_of(ticket) == queue);
    Ok(tickets)
}

fn is_held(ticket: &Path) -> bool {
    File::open(ticket).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn queue_of(ticket: &Path) -> &str {
    part_of_name(ticket, 0)
}

fn owner_of(ticket: &Path) -> &str {
    part_of_name(ticket, 3)
}

fn part_of_name(ticket: &Path, index: usize) -> &str {
    ticket.file_name().and_then(|name| name.to_str()?.splitn(4, '-').nth(index)).unwrap_or_default()
}
