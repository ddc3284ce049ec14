//! What a session has changed so far, for `diff` and the forecast. Its agent may be at work meanwhile.

use derive_new::new;
use strawpot_git::{Merged, Oid, Repository, merge};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use super::{known_files, reboot};
use crate::history::fork;
use crate::model::{Error, Result};
use crate::project::Project;
use crate::store::{Locks, Record, Store};

/// A look at a private repository fails if the agent's `git gc` moves its objects just then.
const TRIES_TO_OBSERVE: usize = 5;

/// The two trees whose difference is a session's own work.
#[derive(Clone, Copy)]
pub(crate) struct Trees {
    pub(crate) before: Oid,
    pub(crate) after: Oid,
}

impl Trees {
    /// The changes as they were last captured.
    pub(crate) fn captured(repository: &Repository, record: &Record) -> Result<Self> {
        let before = match record.captured.counted_from {
            Some(tree) => tree,
            None => repository.tree_of(record.start_point()?)?,
        };
        Ok(Self { before, after: repository.tree_of(record.work()?)? })
    }

    /// The changes that lead from the files of `earlier` to those of `self`. Where the two began from
    /// different commits, the difference between those is left out, if it can be.
    pub(crate) fn against(self, repository: &Repository, earlier: Self) -> Result<Self> {
        let before = match merge::trees(repository, earlier.before, self.before, earlier.after)? {
            Merged::Clean(tree) => tree,
            Merged::Conflict(_) => earlier.after,
        };
        Ok(Self { before, ..self })
    }
}

pub(crate) enum BranchState {
    /// The branch has all that is in the environment.
    HasAll,
    /// The environment has changes that the branch lacks, or a merge or the like half done.
    NeedsCapture,
    /// The agent is on another branch, or on none.
    Left,
}

/// Looks into environments without stopping them.
#[derive(new)]
pub(crate) struct LiveChanges<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    store: &'a Store,
    locks: &'a Locks<'a>,
}

impl LiveChanges<'_> {
    /// The changes as they are right now, uncommitted ones included.
    pub(crate) fn of(&self, record: &Record) -> Result<Trees> {
        self.isolation.while_paused(record, || self.written_to(self.project.git()?, record))
    }

    /// The same, with any new objects in `repository`, which may be a view of the project's.
    pub(crate) fn written_to(&self, repository: &Repository, record: &Record) -> Result<Trees> {
        let work = record.work()?;
        let observed = self.observe_unlocked(repository, record);
        // A folder that was being removed looks as if the agent had deleted its files.
        let is_intact = |now: Record| now.uid == record.uid && now.status.environment_is_ready();
        if record.status.environment_is_ready() && !self.store.load(&record.key)?.is_some_and(is_intact) {
            return Trees::captured(repository, &self.store.find(&record.uid)?);
        }
        if let Some(Observed { head, snapshot: Some(snapshot), merged_in, .. }) = observed?
            && (head != work || snapshot.tree != repository.tree_of(work)?)
        {
            let mut record = record.clone();
            record.start.borrowed.extend(merged_in);
            return Ok(Trees { before: fork::find(repository, &record, head)?.tree, after: snapshot.tree });
        }

        // Nothing is new since the last capture, but the target may have been rewritten.
        let mut trees = Trees::captured(repository, record)?;
        if !record.status.is_finished() && work != record.start_point()? {
            let fork = fork::find(repository, record, work)?;
            if fork.commit != work {
                trees.before = fork.tree;
            }
        }
        Ok(trees)
    }

    /// Compares the session's branch with its environment.
    pub(crate) fn branch_state(&self, record: &Record) -> Result<BranchState> {
        let repository = self.project.git()?;
        let observed = self.isolation.while_paused(record, || self.observe_unlocked(repository, record))?;
        let Some(observed @ Observed { head, snapshot: Some(snapshot), .. }) = &observed else {
            return Ok(BranchState::HasAll);
        };
        let has_all = repository.branch_tip(record.branch()?)? == Some(*head)
            && repository.tree_of(*head)? == snapshot.tree;
        Ok(match observed.state.paused {
            None if observed.has_left_branch(record) => BranchState::Left,
            None if has_all => BranchState::HasAll,
            _ => BranchState::NeedsCapture,
        })
    }

    /// `None` also for an environment that a power cut may have damaged, and that cannot be mended now.
    fn observe_unlocked(&self, repository: &Repository, record: &Record) -> Result<Option<Observed>> {
        if record.status.environment_is_ready() && known_files::are_from_another_boot(record) {
            reboot::mend_if_idle(self.project, self.isolation, self.store, self.locks, &record.key);
            let mended = self.store.load(&record.key)?.filter(|now| !known_files::are_from_another_boot(now));
            return mended.map_or(Ok(None), |mended| self.observe_unlocked(repository, &mended));
        }
        let scratch = tempfile::tempdir().map_err(|error| Error::Internal(error.to_string()))?;
        let look = || observe::observe(repository, self.isolation, record, scratch.path());
        for _ in 1..TRIES_TO_OBSERVE {
            match look() {
                Err(Error::Git(_) | Error::File(_)) => {}
                observed => return observed,
            }
        }
        look()
    }
}
