//! What a landing does, or fails to do, that its diffstat would not make plain.

use std::collections::BTreeSet;
use std::path::PathBuf;

use strawpot_git::{Change, EntryKind};

use super::borrowed;
use super::fork::{Fork, ForkKind};
use crate::frontend::some_of;
use crate::lifecycle::Hold;
use crate::session::{Held, Warning};
use crate::{MergeStrategy, Notice, Oid, Reason, Result};

impl Held<'_> {
    /// The diffstat shows the session's own changes, so say what became of the base's.
    pub(super) fn announce_base(&self, fork: &Fork, tip: Oid, strategy: MergeStrategy) -> Result<()> {
        if fork.has_withdrawn && self.record.snapshot.is_none() {
            let withdrawn = borrowed::withdrawn(self.repository()?, &self.record, tip, fork.commit)?;
            let mut commits = BTreeSet::new();
            for commit in withdrawn {
                commits.extend(self.repository()?.commits_since(commit, &[tip])?);
            }
            if !commits.is_empty() {
                self.context.notice(Notice::BaseWithdrawn { commits: commits.len() });
            }
        } else if fork.kind == ForkKind::AheadOfTarget {
            self.context.notice(Notice::BaseAhead {
                base: self.record.base_name.clone().unwrap_or_default(),
                commits: self.repository()?.commits_since(fork.commit, &[tip])?.len(),
                landed: strategy == MergeStrategy::Merge,
            });
        }
        Ok(())
    }

    /// As after `git pull`, a submodule's files stay where they were, and look like an edit that takes the move back.
    pub(super) fn warn_of_moved_submodules(&mut self, from: Oid, to: Oid) -> Result<()> {
        let repository = self.repository()?;
        let changes = repository.diff_trees(repository.tree_of(from)?, repository.tree_of(to)?)?;
        let is_submodule =
            |change: &Change| change.after.is_some_and(|entry| entry.kind == EntryKind::Submodule);
        let moved = changes.into_iter().filter(is_submodule).map(|change| change.path);
        self.record.warn(Warning::SubmodulesMoved(moved.collect()));
        Ok(())
    }

    /// An agent can amend or reset a commit that the target has too, and no merge takes that back.
    pub(crate) fn announce_dropped_commits(&self) -> Result<()> {
        let (repository, base, work) = (self.repository()?, self.record.base()?, self.record.work()?);
        let Some((target, tip)) = self.target_tip()?.filter(|_| self.record.snapshot.is_none()) else {
            return Ok(());
        };
        if !repository.contains(work, base)? && repository.contains(tip, base)? {
            let commits = repository.commits_since(base, &[work])?.len();
            self.context.notice(Notice::DroppedCommits { commits, target });
        }
        Ok(())
    }

    /// Each of the uncommitted changes that a `dirty` session started from, and whether it took that back.
    fn users_edits(&self) -> Result<Vec<(Change, bool)>> {
        let (repository, Some(snapshot)) = (self.repository()?, self.record.snapshot) else {
            return Ok(Vec::new());
        };
        let [base, snapshot, work] =
            [self.record.base()?, snapshot, self.record.work()?].map(|commit| repository.tree_of(commit));
        let work = work?;
        let judged = repository.diff_trees(base?, snapshot?)?.into_iter().map(|change| {
            let now = repository.entry_at(work, &change.path)?;
            let is_taken_back = now != change.after && (now.is_none() || now == change.before);
            Ok((change, is_taken_back))
        });
        judged.collect()
    }

    pub(super) fn warn_of_undone_edits(&self) -> Result<()> {
        let undone = taken_back(&self.users_edits()?);
        if !undone.is_empty() {
            self.context.notice(Notice::UndoesUserEdits(undone));
        }
        Ok(())
    }

    /// An agent that wants a clean tree runs `git stash`, `reset` or `clean`. It does not mean to have
    /// that done to the user's checkout, so work that bears those marks does not land by itself.
    pub(crate) fn swept_edits_aside(&self) -> Result<Option<Hold>> {
        let (edits, work) = (self.users_edits()?, self.repository()?.tree_of(self.record.work()?)?);
        let (tracked, new): (Vec<_>, Vec<_>) = edits.iter().partition(|(change, _)| change.before.is_some());
        let mut was_reset = !tracked.is_empty();
        for (change, _) in tracked {
            was_reset &= self.repository()?.entry_at(work, &change.path)? == change.before;
        }
        let was_cleaned = new.len() > 1 && new.iter().all(|(_, is_taken_back)| *is_taken_back);
        Ok((was_reset || was_cleaned).then(|| {
            let detail =
                format!("It takes back your uncommitted changes to {}", some_of(&taken_back(&edits)));
            Hold::new(Reason::TakesBackEdits, detail)
        }))
    }
}

fn taken_back(edits: &[(Change, bool)]) -> Vec<PathBuf> {
    edits.iter().filter(|(_, is_taken_back)| *is_taken_back).map(|(change, _)| change.path.clone()).collect()
}
