//! Giving a session that is resumed an environment to run in.

use derive_new::new;

use super::finish::Finisher;
use super::predecessors;
use super::watch::Watcher;
use crate::history::refs;
use crate::landing::catch_up::CatchUp;
use crate::landing::unresolved;
use crate::model::{Error, Gap, Result, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Waiter};
use crate::workspace::capture::Capturer;
use crate::workspace::files;
use crate::workspace::provider::Provider;

/// Readies the kept environment, or rebuilds one from the work.
#[derive(new)]
pub(crate) struct Reopener<'a> {
    project: &'a Project,
    waiter: &'a Waiter,
    watcher: &'a Watcher<'a>,
    provider: &'a Provider<'a>,
    capturer: &'a Capturer<'a>,
    catch_up: &'a CatchUp<'a>,
    finisher: &'a Finisher<'a>,
}

impl Reopener<'_> {
    pub(crate) fn reopen(&self, session: &mut LockedSession) -> Result<()> {
        let record = &mut session.record;
        if !record.is_isolated() {
            return self.reopen_in_place(session);
        }
        let has_never_begun = record.status.environment_is_gone() && record.own_work().is_none();
        if has_never_begun {
            predecessors::follow(self.project, self.watcher, self.waiter, record)?;
        }
        if record.status.environment_is_gone() || !files::exist(record) {
            self.rebuild(session)
        } else if !record.setup.has_succeeded {
            // Whatever is there after `setup` counts as its output, so save what people wrote first.
            self.capturer.stop_and_capture(session)
        } else {
            Ok(())
        }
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
        self.catch_up.move_past_landing(session)?;
        unresolved::remember_markers(repository, &mut session.record)?;
        refs::restore_branch(repository, &mut session.record)?;
        let branch = session.record.branch()?;
        if let Some(checkout) = repository.checkouts_of(branch)?.pop() {
            return Err(Error::BranchCheckedOut { branch: branch.to_owned(), path: checkout.work_tree });
        }
        self.provider.recreate(session)?;
        self.catch_up.move_past_undo(session)
    }
}
