//! `sync`: bringing the target's commits into a session.

use derive_new::new;
use strawpot_git::Prompting;

use super::steps::delivery::Delivery;
use super::steps::finish::Finisher;
use super::steps::idle::IdleSessions;
use super::steps::leads::Leads;
use super::steps::readiness;
use super::steps::view::Viewer;
use crate::history::refs::{self, WorkRefs};
use crate::history::{fork, landed};
use crate::landing::catch_up::CatchUp;
use crate::landing::choice;
use crate::landing::incoming::OnConflict;
use crate::landing::pull_request::tracker::Tracker;
use crate::model::{
    Blocker, Error, Halt, LandingResult, MergeStrategy, Outcome, Reason, Result, Session, State,
};
use crate::project::Project;
use crate::store::{LockedSession, Record};
use crate::workspace::capture::Capturer;

#[derive(new)]
pub(crate) struct Syncer<'a> {
    project: &'a Project,
    work_refs: &'a WorkRefs<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    capturer: &'a Capturer<'a>,
    leads: &'a Leads<'a>,
    catch_up: &'a CatchUp<'a>,
    tracker: &'a Tracker<'a>,
    delivery: &'a Delivery<'a>,
    finisher: &'a Finisher<'a>,
    viewer: &'a Viewer<'a>,
}

impl Syncer<'_> {
    /// A conflict changes no file, and parks the session for a repair.
    pub(crate) fn sync(&self, name: &str) -> Result<Session> {
        let mut session = self.idle_sessions.lock_or_visit(name)?;
        let _span = session.record.enter_span();
        let record = &session.record;
        record.require_isolated()?;
        record.target.as_ref().ok_or_else(|| Error::NoTarget(record.id.clone()))?;
        if record.status.is_closed() && record.state() != State::Published {
            return Err(record.wrong_state("synced"));
        }
        self.leads.commit_target_of(record)?;
        if session.is_visit() {
            let merged = self.capture_and_merge(&mut session);
            session.save()?;
            merged.map_err(|halt| halt.into_error(&session.record.id))?;
        } else {
            session.take_over()?;
            self.sync_at_rest(&mut session)?;
        }
        Ok(self.viewer.view_in_detail(&session.record))
    }

    fn sync_at_rest(&self, session: &mut LockedSession) -> Result<()> {
        let was_published = session.record.state() == State::Published;
        if was_published {
            self.delivery.park(session, Blocker::requested())?;
        }
        let merged = self.capture_and_merge(session);
        if was_published && let Some(outcome) = self.outcome_of_published(&session.record, &merged)? {
            self.finisher.finish(session, outcome)?;
        }
        // A conflict with the user's own edits is not one that the target's commits can mend.
        let is_mended = |held: &Blocker| held.reason == Reason::Conflict && !held.is_with_checkout;
        match merged {
            Ok(()) if session.record.status.blocker().is_some_and(is_mended) => {
                session.park(Blocker::requested())
            }
            Ok(()) => session.save(),
            Err(Halt::Blocked(blocker)) if blocker.reason == Reason::Conflict => session.park(blocker),
            Err(halt) => session.save().and(Err(halt.into_error(&session.record.id))),
        }
    }

    /// How a session that was published ends again, unless the sync has left it something to push.
    fn outcome_of_published(&self, record: &Record, merged: &LandingResult<()>) -> Result<Option<Outcome>> {
        let (landings, work) = (&record.landings, record.work()?);
        let is_all_pushed = landings.pull_request.is_some() && landings.published == Some(work);
        Ok(match merged {
            Ok(()) | Err(Halt::Failed(_)) if is_all_pushed => Some(Outcome::Published),
            // Its pull request has turned out to be merged.
            Ok(()) if landings.published.is_none() => {
                (fork::find(self.project.git()?, record, work)?.commit == work).then_some(Outcome::Landed)
            }
            _ => None,
        })
    }

    fn capture_and_merge(&self, session: &mut LockedSession) -> LandingResult<()> {
        let repository = self.project.git()?;
        self.capturer.stop_and_capture(session)?;
        readiness::require_sound(repository, self.work_refs, session)?;
        if choice::expected(repository, &session.record) != MergeStrategy::Pr {
            if session.record.target_tip(repository)?.is_none() {
                return Err(Blocker::new(Reason::LandFailed, "Its target is gone").into());
            }
            landed::note_if_squashed(repository, &mut session.record)?;
            self.catch_up.merge_target_in(session, MergeStrategy::Merge, OnConflict::Block)?;
            return Ok(refs::recount(repository, &mut session.record)?);
        }
        self.tracker.follow(session, OnConflict::Block, Prompting::Allowed)?;
        self.tracker.merge_base_in(session, OnConflict::Block).map(drop)
    }
}
