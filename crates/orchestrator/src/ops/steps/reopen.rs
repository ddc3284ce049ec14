//! Giving a session that is resumed an environment to run in.

use derive_new::new;
use strawpot_git::Prompting;

use super::finish::Finisher;
use super::predecessors;
use super::watch::Watcher;
use crate::history::refs::{self, WorkRefs};
use crate::history::{follow_up, landed};
use crate::landing::catch_up::CatchUp;
use crate::landing::incoming::OnConflict;
use crate::landing::pull_request::tracker::Tracker;
use crate::landing::unresolved;
use crate::model::{Error, Gap, Notice, Reason, Result, State, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Record, Waiter};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;
use crate::workspace::{files, room};

/// Readies the kept environment, or rebuilds one from the work.
#[derive(new)]
pub(crate) struct Reopener<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    waiter: &'a Waiter,
    watcher: &'a Watcher<'a>,
    work_refs: &'a WorkRefs<'a>,
    provider: &'a Provider<'a>,
    capturer: &'a Capturer<'a>,
    catch_up: &'a CatchUp<'a>,
    tracker: &'a Tracker<'a>,
    finisher: &'a Finisher<'a>,
}

impl Reopener<'_> {
    pub(crate) fn reopen(&self, session: &mut LockedSession) -> Result<()> {
        let record = &mut session.record;
        if !record.is_isolated() {
            return self.reopen_in_place(session);
        }
        if has_never_begun(record) {
            predecessors::follow(self.project, self.watcher, self.waiter, record)?;
        }
        if record.status.environment_is_gone() || !files::exist(record) {
            return self.rebuild(session);
        }
        room::wake(self.isolation, session)?;
        let record = &session.record;
        // Whatever is there after `setup` counts as its output, so save what people wrote first.
        if !record.setup.has_succeeded || record.landings.published.is_some() {
            self.capturer.stop_and_capture(session)?;
        }
        self.follow_others(session)
    }

    /// Shows the agent what others have done with its work. Where that fails, landing will try again.
    fn follow_others(&self, session: &mut LockedSession) -> Result<()> {
        if !session.record.is_sound() {
            return Ok(());
        } else if session.record.landings.published.is_none() {
            return landed::note_if_squashed(self.project.git()?, &mut session.record);
        }
        let Err(halt) = self.tracker.follow(session, OnConflict::Block, Prompting::Never) else {
            return Ok(());
        };
        let cause = halt.into_blocker().detail.unwrap_or_default();
        session
            .reporter
            .notice(Notice::Trouble { action: "catch up with its pull request".to_owned(), cause });
        Ok(())
    }

    /// Fails if [`Self::reopen`] would have to wait for a session that this one comes after.
    pub(crate) fn require_no_wait(&self, record: &Record) -> Result<()> {
        for (id, uid) in record.after.iter().filter(|_| has_never_begun(record)) {
            if self.watcher.if_ended(id, uid)?.is_none() {
                let why = format!("It comes after {id}, which has not ended yet");
                return Err(Error::CannotFollow { id: record.id.clone(), why });
            }
        }
        Ok(())
    }

    fn reopen_in_place(&self, session: &mut LockedSession) -> Result<()> {
        if session.record.status.environment_is_gone() {
            session.change(Transition::Restart)?;
            session.change_and_save(Transition::BeginCreating)?;
            self.provider.create(session)?;
        }
        Ok(())
    }

    fn rebuild(&self, session: &mut LockedSession) -> Result<()> {
        let repository = self.project.git()?;
        self.capturer.stop_and_capture(session)?;
        let record = &session.record;
        if record.status.environment_is_ready() {
            let gaps = &record.captured.gaps;
            if gaps.iter().any(|gap| matches!(gap, Gap::Failed(_))) {
                return Err(Error::WouldLoseWork { id: record.id.clone(), gaps: gaps.clone() });
            }
            self.finisher.remove_environment_despite_gaps(session)?;
        }
        follow_up::move_to_target(repository, self.work_refs, session)?;
        unresolved::remember_markers(repository, &mut session.record)?;
        refs::restore_branch(repository, &mut session.record)?;
        let branch = session.record.branch()?;
        if let Some(checkout) = repository.checkouts_of(branch)?.pop() {
            return Err(Error::BranchCheckedOut { branch: branch.to_owned(), path: checkout.work_tree });
        }
        self.follow_others(session)?;
        if matches!(session.record.state(), State::Landed | State::Unchanged) {
            // It has no work to be ready for review, should its agent not get to run.
            session.change(Transition::Park(Reason::Interrupted.into()))?;
        }
        self.provider.recreate(session)?;
        self.catch_up.move_past_undo(session)
    }
}

fn has_never_begun(record: &Record) -> bool {
    record.status.environment_is_gone() && record.own_work().is_none()
}
