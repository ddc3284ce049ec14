//! Deciding what becomes of captured work: at the end of every run, and on `merge`.

use derive_new::new;

use super::finish::Finisher;
use super::leads::Leads;
use super::notify::Notifier;
use super::readiness::{self, Readiness};
use super::view::Viewer;
use crate::history::part::Part;
use crate::history::refs::{self, WorkRefs};
use crate::history::{drafts, uncommitted};
use crate::landing::catch_up::CatchUp;
use crate::landing::choice;
use crate::landing::incoming::OnConflict;
use crate::landing::land::Lander;
use crate::landing::pull_request::publish::Publisher;
use crate::model::{
    Blocker, Choice, Halt, LandingResult, MergeOptions, MergeStrategy, Outcome, Reason, Result, Review,
};
use crate::project::Project;
use crate::store::{LockedSession, Store};
use crate::workspace::capture::Capturer;
use crate::workspace::changes::Trees;

/// Applies a merge strategy: lands the work, publishes it, drops it or parks it.
#[derive(new)]
pub(crate) struct Delivery<'a> {
    project: &'a Project,
    store: &'a Store,
    work_refs: &'a WorkRefs<'a>,
    capturer: &'a Capturer<'a>,
    catch_up: &'a CatchUp<'a>,
    leads: &'a Leads<'a>,
    lander: &'a Lander<'a>,
    publisher: &'a Publisher<'a>,
    finisher: &'a Finisher<'a>,
    notifier: &'a Notifier<'a>,
    viewer: &'a Viewer<'a>,
}

impl Delivery<'_> {
    /// For the work of an agent that has just succeeded, and that nobody has looked at.
    pub(crate) fn after_run(&self, session: &mut LockedSession, strategy: MergeStrategy) -> Result<()> {
        if let Some(publication) = &mut session.record.landings.publication {
            publication.feedback_at = publication.offered_at;
        }
        let (repository, record) = (self.project.git()?, &session.record);
        if let Some(blocker) = readiness::conflict_without_markers(repository, record, strategy)? {
            return self.park(session, blocker);
        }
        if record.is_attempt() {
            return self.try_and_park(session);
        }
        let may_change_checkout = matches!(strategy, MergeStrategy::Local | MergeStrategy::Auto)
            && !record.read_only
            && record.captured.gaps.is_empty();
        if may_change_checkout && let Some(blocker) = uncommitted::swept_aside(repository, record)? {
            return self.park(session, blocker);
        }
        self.apply_merge_strategy(session, strategy, &MergeOptions::default())
    }

    /// Applies `strategy` to freshly captured work. Work that is blocked is parked, which is no error.
    pub(crate) fn apply_merge_strategy(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
    ) -> Result<()> {
        let repository = self.project.git()?;
        let strategy = choice::resolve_auto(repository, &session.record, strategy);
        match readiness::judge(repository, self.store, self.work_refs, session, strategy, options)? {
            Readiness::Blocked(blocker) => return self.park(session, blocker),
            Readiness::Settled(outcome) => return self.finisher.finish(session, outcome),
            Readiness::Ready => {}
        }
        session.record.repair.strategy = Some(strategy);
        let record = &session.record;
        match strategy {
            MergeStrategy::Discard => self.finisher.finish(session, Outcome::Discarded),
            MergeStrategy::Ask if !session.reporter.frontend().is_attended() => {
                self.verify_if_in_background(session);
                self.park(session, Blocker::requested())
            }
            strategy
                if strategy == MergeStrategy::Branch
                    || record.read_only
                    || !choice::has_destination(record, strategy) =>
            {
                self.leave_on_branch(session, options)
            }
            MergeStrategy::Ask => self.ask(session, options),
            strategy => self.land_or_publish(session, strategy, options),
        }
    }

    /// Lands freshly captured work, or a `part` of it, and leaves the session's state as it is.
    pub(crate) fn land_so_far(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
        part: Option<&Part>,
    ) -> LandingResult<()> {
        match readiness::judge(self.project.git()?, self.store, self.work_refs, session, strategy, options)? {
            Readiness::Blocked(blocker) if blocker.reason != Reason::Requested => Err(blocker.into()),
            Readiness::Ready if strategy == MergeStrategy::Pr => {
                self.publisher.publish(session, options).map(drop)
            }
            Readiness::Ready => self.land(session, strategy, options, part),
            _ => Ok(()),
        }
    }

    fn land_or_publish(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
    ) -> Result<()> {
        session.record.keep_environment |= !session.record.captured.gaps.is_empty();
        let delivered = match strategy {
            MergeStrategy::Pr => self.publisher.publish(session, options),
            _ => self.land(session, strategy, options, None).map(|()| Outcome::Landed),
        };
        match delivered {
            Ok(outcome) => self.finisher.finish_after_landing(session, outcome),
            Err(halt) => self.park(session, halt.into_blocker()),
        }
    }

    fn land(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
        part: Option<&Part>,
    ) -> LandingResult<()> {
        self.leads.commit_target_of(&session.record)?;
        self.lander.land(session, strategy, options, part)
    }

    /// The user takes the branch from here, so its history is made fit to be seen.
    fn leave_on_branch(&self, session: &mut LockedSession, options: &MergeOptions) -> Result<()> {
        self.park(session, Blocker::requested())?;
        drafts::drop_outdated(self.project.git()?, self.work_refs, session)?;
        let mut finished = self.catch_up.leave_withdrawn_behind(session, OnConflict::Block);
        if !session.record.read_only {
            finished = finished.and_then(|()| self.lander.finish_branch(session, options));
        }
        match finished {
            Err(Halt::Failed(error)) => Err(error),
            Err(Halt::Blocked(blocker)) => self.park(session, blocker),
            Ok(()) if session.record.keep_environment => Ok(()),
            Ok(()) => self.finisher.remove_environment(session),
        }
    }

    /// Nobody waits for such a session, so its user finds the verdict there when they come to review it.
    fn verify_if_in_background(&self, session: &mut LockedSession) {
        let record = &session.record;
        if record.unseen_file().exists()
            && !record.read_only
            && let Err(Halt::Failed(error)) = self.lander.dry_run(session, &MergeOptions::default())
        {
            session.reporter.tolerate::<()>("verify the work", Err(error));
        }
    }

    /// The work is parked first, so that nothing depends on the answer ever coming.
    fn ask(&self, session: &mut LockedSession, options: &MergeOptions) -> Result<()> {
        self.verify_if_in_background(session);
        self.park(session, Blocker::requested())?;
        // Others may run while the user makes up their mind.
        session.slot = None;
        self.notifier.notify_at_rest(session);
        let repository = self.project.git()?;
        let Trees { before, after } = Trees::captured(repository, &session.record)?;
        let review = Review {
            session: &self.viewer.view(&session.record),
            changes: &repository.diffstat(before, after)?,
            patch: &|| Ok(repository.patch(before, after)?),
        };
        let strategy = match session.reporter.frontend().choose(&review) {
            Choice::Keep => return Ok(()),
            Choice::Merge => choice::usual(&session.record),
            Choice::Discard => MergeStrategy::Discard,
        };
        self.capturer.stop_and_capture(session)?;
        self.apply_merge_strategy(session, strategy, options)
    }

    /// One of several attempts is only tried against its target and `verify`, and then waits to be picked.
    fn try_and_park(&self, session: &mut LockedSession) -> Result<()> {
        let options = MergeOptions::default();
        let blocker = match readiness::judge(
            self.project.git()?,
            self.store,
            self.work_refs,
            session,
            MergeStrategy::Ask,
            &options,
        )? {
            Readiness::Settled(outcome) => return self.finisher.finish(session, outcome),
            Readiness::Blocked(blocker) => blocker,
            Readiness::Ready => self
                .lander
                .dry_run(session, &options)
                .err()
                .map_or_else(Blocker::requested, Halt::into_blocker),
        };
        self.park(session, blocker)
    }

    /// Parked work needs a branch, which a session that had ended no longer has.
    pub(crate) fn park(&self, session: &mut LockedSession, blocker: Blocker) -> Result<()> {
        if session.record.status.is_closed() {
            refs::restore_branch(self.project.git()?, &mut session.record)?;
        }
        session.park(blocker)
    }
}
