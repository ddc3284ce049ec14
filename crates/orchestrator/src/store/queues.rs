//! Waiting in a project's queues: one to land on each branch, and one for `max_parallel`.

use std::time::{Duration, Instant};

use derive_new::new;

use super::format::Record;
use super::tickets::{Holder, Queue, Ticket};
use super::waiter::Waiter;
use crate::model::name::short_hash;
use crate::model::{Blocker, Error, Event, Halt, LandingResult, Notice, QueueStage, Reporter, Result};
use crate::project::Home;

/// How often a session that waits to land says again what it waits for.
const REMIND_AFTER: Duration = Duration::from_secs(30);

/// One project's queues.
#[derive(new)]
pub(crate) struct Queues<'a> {
    home: &'a Home,
    waiter: &'a Waiter,
    reporter: &'a Reporter,
}

impl Queues<'_> {
    /// Takes a place in line to be one of the `max_parallel` sessions that run.
    pub(crate) fn line_up_for_slot(&self, record: &Record, max_parallel: usize) -> Result<Place> {
        // A lead may be waiting for its delegates in its own slot, so they have slots of their own.
        let name = record
            .lead()
            .map_or("slots".to_owned(), |lead| format!("slots{}", short_hash(lead.uid.as_bytes())));
        let ticket = Queue::new(self.home, name).draw(&record.key, max_parallel)?;
        Ok(self.place(record, ticket, None))
    }

    /// Takes a place in line to land on `branch`, where up to `jobs` sessions are verified at once.
    pub(crate) fn line_up_to_land(&self, record: &Record, branch: &str, jobs: usize) -> Result<Place> {
        let ticket = self.of_branch(branch).draw(&record.key, jobs.max(1))?;
        Ok(self.place(record, ticket, Some(branch)))
    }

    /// Waits for all who came earlier to be done with `branch`. The turn lasts as long as the place.
    pub(crate) fn turn_to_land(&self, record: &Record, branch: &str) -> LandingResult<Place> {
        let mut place = self.line_up_to_land(record, branch, 1)?;
        place.take_turn(record).map_err(interruption_blocks)?;
        Ok(place)
    }

    /// The same, for a capture, which a request to stop must not cut short.
    pub(crate) fn turn_to_capture(&self, record: &Record, branch: &str) -> Result<Place> {
        let mut place = Place { may_stop: false, ..self.line_up_to_land(record, branch, 1)? };
        place.take_turn(record)?;
        Ok(place)
    }

    /// Those in line to land on `branch`. The first has the turn. Also those who have been passed over.
    pub(crate) fn landing_order(&self, branch: &str) -> Result<(Vec<Holder>, Vec<Holder>)> {
        let queue = self.of_branch(branch);
        Ok((queue.holders()?, queue.of_the_passed_over().holders()?))
    }

    fn of_branch(&self, branch: &str) -> Queue {
        Queue::new(self.home, short_hash(branch.as_bytes()))
    }

    fn place(&self, record: &Record, ticket: Ticket, branch: Option<&str>) -> Place {
        Place {
            ticket,
            branch: branch.map(str::to_owned),
            waiter: self.waiter.clone(),
            reporter: self.reporter.about(record),
            has_rejoined: false,
            may_stop: true,
            announced: None,
            named: None,
        }
    }
}

/// A landing whose wait is interrupted leaves the work parked, which is no error.
pub(crate) fn interruption_blocks(error: Error) -> Halt {
    if let Error::Interrupted = error { Blocker::interrupted().into() } else { error.into() }
}

/// A session's place in a queue. It tells the user what it waits for.
pub(crate) struct Place {
    pub(crate) ticket: Ticket,
    /// The branch, in a queue to land.
    branch: Option<String>,
    waiter: Waiter,
    reporter: Reporter,
    /// Set each time that it has been passed over, and has gone to the back.
    pub(crate) has_rejoined: bool,
    /// Whether a request to stop ends its waits.
    may_stop: bool,
    /// When it last said whom it waits for.
    announced: Option<Instant>,
    /// The suspended session that it has named last.
    named: Option<String>,
}

impl Place {
    /// Those who have their places before this one, nearest first, as far as there are places.
    pub(crate) fn ahead(&self) -> Result<Vec<Holder>> {
        let mut ahead = self.ticket.ahead()?;
        ahead.retain(|holder| !holder.can_be_passed());
        Ok(ahead)
    }

    pub(crate) fn has_turn(&self) -> Result<bool> {
        Ok(self.ahead()?.len() < self.ticket.places)
    }

    /// Waits for the turn, which nobody can then take away. Fails if the session is stopped first.
    pub(crate) fn take_turn(&mut self, record: &Record) -> Result<()> {
        loop {
            self.wait(record, None, |place| Ok(place.has_turn()?.then_some(())))?;
            self.pass_over_suspended()?;
            if self.hold_firm()? {
                return Ok(());
            }
        }
    }

    /// Keeps others from going ahead, should this process be suspended. False if they already have.
    pub(crate) fn hold_firm(&mut self) -> Result<bool> {
        self.ticket.post(|note| (note.is_firm, note.stage) = (true, QueueStage::Landing))?;
        Ok(!self.ticket.is_lost())
    }

    /// Takes their places from the suspended ones ahead, and from those behind whose gates may run.
    pub(crate) fn pass_over_suspended(&self) -> Result<()> {
        let mut passed = self.ticket.ahead()?;
        passed.extend(self.ticket.behind()?.into_iter().filter(|holder| holder.note.stage.runs_gate()));
        passed.retain(Holder::can_be_passed);
        for holder in &passed {
            holder.pass_over();
            self.reporter.notice(Notice::PassingOver(holder.key().to_owned()));
        }
        Ok(())
    }

    /// Calls `look` whenever the queue may have changed, until it gives a value or `patience` is over.
    pub(crate) fn wait<T>(
        &mut self,
        record: &Record,
        patience: Option<Duration>,
        mut look: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let waiter = if self.may_stop { self.waiter.clone() } else { self.waiter.uninterruptible() };
        let waited = waiter.until(&self.ticket.bell(), patience, || {
            if self.ticket.is_lost() {
                self.reporter.notice(Notice::PassedOver);
                self.ticket.draw_again()?;
                self.has_rejoined = true;
            }
            let found = look(self)?;
            if found.is_none() {
                self.announce()?;
                if self.may_stop {
                    waiter.fail_if_stopped(record)?;
                }
            }
            Ok(found)
        });
        waited?.unless_interrupted()
    }

    fn announce(&mut self) -> Result<()> {
        let Some((first, ahead)) = self.ticket.first_ahead()? else { return Ok(()) };
        if let Some(target) = &self.branch
            && self.announced.is_none_or(|last| last.elapsed() > REMIND_AFTER)
        {
            self.announced = Some(Instant::now());
            self.reporter.event(&Event::Waiting { target, holder: first.key(), ahead });
        }
        let stuck = (first.is_suspended && first.note.is_firm).then(|| first.key().to_owned());
        if let Some(session) = stuck.clone().filter(|_| stuck != self.named) {
            let pid = first.note.process.iter().filter_map(|id| id.0.split(' ').next()).collect();
            self.reporter.notice(Notice::BehindSuspended { session, pid });
        }
        self.named = stuck;
        Ok(())
    }
}
