//! A session's way through a landing queue: when it may build on those ahead, and what it tells those behind.

use std::time::{Duration, Instant};

use strawpot_git::{Oid, Repository};

use super::leftovers::Leftovers;
use super::speculation;
use crate::model::{Error, Notice, QueueStage, Result};
use crate::store::{Build, Holder, LockedSession, Note, Place};

/// After this long for each job, a wait that more `verify_jobs` would shorten says so.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// What a session in line is to do next.
pub(super) enum Position {
    /// Nobody is ahead.
    Front {
        /// Whether others have gone ahead since it was last here, while it was suspended.
        has_rejoined: bool,
    },
    /// It is to be verified on this, which those ahead are expected to make of the target.
    Behind(Oid),
}

/// A session in line to land.
pub(super) struct Line<'a> {
    repository: &'a Repository,
    leftovers: &'a Leftovers<'a>,
    place: Place,
    is_uncommitted: bool,
    /// Since when it has waited, if it has a gate and has not yet been told of `verify_jobs`.
    waiting_since: Option<Instant>,
}

impl<'a> Line<'a> {
    pub(super) fn new(
        repository: &'a Repository,
        leftovers: &'a Leftovers<'a>,
        place: Place,
        is_uncommitted: bool,
        is_gated: bool,
    ) -> Self {
        Self { repository, leftovers, place, is_uncommitted, waiting_since: is_gated.then(Instant::now) }
    }

    /// Waits until the session is at the front, or has something new to be verified on.
    pub(super) fn next_position(&mut self, session: &LockedSession) -> Result<Position> {
        let Self { repository, place, is_uncommitted, waiting_since, .. } = self;
        let position = place.wait(&session.record, None, |place| {
            let (ahead, jobs) = (notes(place.ahead()?), place.ticket.places);
            if ahead.is_empty() {
                return Ok(Some(Position::Front { has_rejoined: std::mem::take(&mut place.has_rejoined) }));
            }
            let long_wait = LONG_WAIT.saturating_mul(jobs.try_into().unwrap_or(u32::MAX));
            let has_room = ahead.len() < jobs;
            if !has_room && waiting_since.take_if(|since| since.elapsed() > long_wait).is_some() {
                session.reporter.notice(Notice::FewVerifyJobs(jobs));
            }
            let base = speculation::expected_base(&ahead, *is_uncommitted).filter(|_| has_room);
            let note = place.ticket.note();
            if note.stage != QueueStage::Restarting && is_built_on(repository, note, base) {
                return Ok(None);
            }
            place.ticket.post(|note| (note.stage, note.build) = (QueueStage::Waiting, None))?;
            Ok(base.filter(|_| speculation::may_start_run(&ahead)).map(Position::Behind))
        })?;
        self.place.pass_over_suspended()?;
        position.ok_or(Error::Interrupted)
    }

    /// Tells the others how far the session is. With one job it lets nobody build on its work, and so runs alone.
    pub(super) fn post(&mut self, stage: QueueStage, build: Build) -> Result<()> {
        let build = (self.place.ticket.places > 1).then_some(build);
        // One that tries again after a race may have the checkout locked, and stays firm until its gate runs.
        let is_firm = self.place.ticket.note().is_firm && stage == QueueStage::Passed;
        self.place.ticket.post(|note| (note.is_firm, note.stage, note.build) = (is_firm, stage, build))
    }

    /// For changing the target, during which nobody may pass. False if someone already has.
    pub(super) fn hold_firm(&mut self) -> Result<bool> {
        self.place.hold_firm()
    }

    /// Returns whether no other gate of the queue is running. Ask [`Self::has_stayed_alone`] after the run.
    pub(super) fn begin_run(
        &mut self,
        session: &LockedSession,
        stage: QueueStage,
        build: Build,
    ) -> Result<bool> {
        // In this order, so that of two runs that overlap, each learns of the other.
        self.post(stage, build)?;
        self.place.ticket.mark_run()?;
        Ok(!others_run(self.leftovers, &self.place, session)?)
    }

    pub(super) fn has_stayed_alone(&self) -> bool {
        self.place.ticket.has_latest_run()
    }

    /// At the front: waits until no other gate runs. Those behind get `grace` to finish, since their passes
    /// count if this session fails again. Then they are told to give way. False if it is passed over meanwhile.
    pub(super) fn clear_the_way(
        &mut self,
        session: &LockedSession,
        build: Build,
        grace: Duration,
    ) -> Result<bool> {
        for (stage, patience) in [(QueueStage::Failed, Some(grace)), (QueueStage::VerifyingAlone, None)] {
            self.post(stage, build)?;
            let leftovers = self.leftovers;
            self.place.wait(&session.record, patience, |place| {
                Ok((place.has_rejoined || !others_run(leftovers, place, session)?).then_some(()))
            })?;
            if self.place.has_rejoined {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How a run on `base` stands with the queue.
    pub(super) fn standing(&self, base: Oid) -> Result<Standing> {
        let ahead = notes(self.place.ahead()?);
        let expected = speculation::expected_base(&ahead, self.is_uncommitted);
        Ok(if self.place.ticket.is_lost() || speculation::must_give_way(&ahead) {
            Standing::Pointless
        } else if ahead.is_empty() {
            Standing::AtFront
        } else if expected.is_some_and(|expected| have_same_files(self.repository, base, expected)) {
            Standing::Behind
        } else {
            Standing::Pointless
        })
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Standing {
    /// Nobody is ahead, so only the target itself can tell whether the run is of use.
    AtFront,
    /// Those ahead are still expected to land what it is built on.
    Behind,
    Pointless,
}

/// Whether another gate of the queue is running. One whose strawpot is suspended runs on by itself, and is stopped.
fn others_run(leftovers: &Leftovers<'_>, place: &Place, session: &LockedSession) -> Result<bool> {
    place.pass_over_suspended()?;
    let (suspended, continued): (Vec<_>, _) =
        place.ticket.passed_over()?.into_iter().partition(|it| it.is_suspended);
    for suspended in suspended.iter().filter(|holder| holder.note.stage.runs_gate()) {
        let stopped = leftovers.end_gate_of(suspended.key());
        session.reporter.tolerate(format_args!("stop the gate of {}", suspended.key()), stopped);
    }
    Ok([place.ticket.ahead()?, place.ticket.behind()?, continued]
        .concat()
        .iter()
        .any(|it| it.note.stage.runs_gate()))
}

fn notes(holders: Vec<Holder>) -> Vec<Note> {
    holders.into_iter().map(|holder| holder.note).collect()
}

fn is_built_on(repository: &Repository, note: &Note, base: Option<Oid>) -> bool {
    note.build.zip(base).is_some_and(|(build, base)| have_same_files(repository, build.base, base))
}

/// Commits are made again when they are signed or a hook changes their message, so only their trees count.
pub(super) fn have_same_files(repository: &Repository, one: Oid, other: Oid) -> bool {
    one == other || repository.as_tree(one).is_ok_and(|tree| repository.as_tree(other).ok() == Some(tree))
}
