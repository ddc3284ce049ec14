//! What the target becomes under each merge strategy. Only the object database is written.

use strawpot_git::{Authorship, Merged};

use super::fork::{Fork, ForkKind};
use super::{Attempt, Destination, unless_held};
use crate::lifecycle::Hold;
use crate::session::Held;
use crate::{MergeOptions, MergeStrategy, Notice, Oid, Reason, Result};

pub(super) fn clean(merged: Merged, with: &str) -> Attempt<Oid> {
    Ok(match merged {
        Merged::Clean(tree) => Ok(tree),
        Merged::Conflict(paths) => Err(Hold::conflict(with, paths)),
    })
}

impl Fork {
    /// Whether git's own merge base is right, and the base's other commits are to come along.
    pub(super) fn merges_by_history(&self, strategy: MergeStrategy) -> bool {
        self.kind == ForkKind::MergeBase
            || (self.kind == ForkKind::AheadOfTarget && strategy == MergeStrategy::Merge)
    }
}

impl Held<'_> {
    /// The target's next tip, which is its present one if it already has the work.
    pub(super) fn result_on(
        &self,
        destination: &Destination,
        fork: &Fork,
        strategy: MergeStrategy,
        options: &MergeOptions,
    ) -> Attempt<Oid> {
        let (repository, work, tip) = (self.repository()?, self.record.work()?, destination.tip);
        let (by_history, tip_tree) = (fork.merges_by_history(strategy), repository.tree_of(tip)?);
        if by_history && repository.merge_base(tip, work)?.is_none() {
            let detail = format!(
                "It shares no history with {}; `--merge-strategy squash` would land its files",
                destination.branch
            );
            return Ok(Err(Hold::new(Reason::LandFailed, detail)));
        }
        let merged = self.merged_with(tip, fork, strategy)?;
        let tree = unless_held!(clean(merged, &destination.branch));
        let message = options.message.as_deref();
        let squashed = || match tree == tip_tree {
            true => Ok::<_, crate::Error>(tip),
            false => {
                let message = self.squash_message(message, &self.own_commits(fork, tip)?)?;
                Ok(repository.commit(tree, &[tip], &message, Authorship::User)?)
            }
        };
        let result = match strategy {
            MergeStrategy::Rebase => unless_held!(self.replay(destination, fork, tree)),
            // As a parent, the work would bring the withdrawn commits back.
            MergeStrategy::Merge if fork.has_withdrawn => {
                self.replay(destination, fork, tree)?.or_else(|_| squashed())?
            }
            MergeStrategy::Merge if by_history && repository.contains(work, tip)? => work,
            // The work is only a parent if the result has all that the work's history promises.
            MergeStrategy::Merge
                if !repository.contains(tip, work)?
                    && (by_history || repository.contains(tip, fork.commit)?) =>
            {
                repository.commit(
                    tree,
                    &[tip, work],
                    &self.record.merge_message(message),
                    Authorship::User,
                )?
            }
            _ => squashed()?,
        };
        if result != tip && repository.read_commit(result)?.has_stand_in_author() {
            self.context.notice(Notice::NoIdentity);
        }
        Ok(Ok(result))
    }

    pub(super) fn merged_with(&self, tip: Oid, fork: &Fork, strategy: MergeStrategy) -> Result<Merged> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        Ok(if fork.merges_by_history(strategy) {
            repository.merge_commits(tip, work)?
        } else {
            repository.merge_trees(fork.tree, repository.tree_of(tip)?, repository.tree_of(work)?)?
        })
    }

    /// Parents first.
    fn own_commits(&self, fork: &Fork, tip: Oid) -> Result<Vec<Oid>> {
        // After an undo the target has the commits, but not their changes.
        let known = if fork.kind == ForkKind::Recorded { vec![fork.commit] } else { vec![fork.commit, tip] };
        Ok(self.repository()?.commits_since(self.record.work()?, &known)?)
    }

    /// Replays the session's commits on the target, so that they end in the tree `merged`.
    fn replay(&self, destination: &Destination, fork: &Fork, merged: Oid) -> Attempt<Oid> {
        let repository = self.repository()?;
        let mut head = destination.tip;
        for id in self.own_commits(fork, destination.tip)? {
            let commit = repository.read_commit(id)?;
            let [parent] = commit.parents[..] else { continue };
            if parent == head {
                head = id;
                continue;
            }
            let (before, onto) = (repository.tree_of(parent)?, repository.tree_of(head)?);
            let with = format!(
                "{}, when its commit {} is replayed (`merge` or `squash` would land it),",
                destination.branch,
                id.short()
            );
            let tree = if self.record.repair.resolved {
                // The agent has given its answer for these files, once, for all of its commits.
                repository.resolved_as(&repository.merge_marked(Some(before), onto, commit.tree)?, merged)?
            } else {
                unless_held!(clean(repository.merge_trees(before, onto, commit.tree)?, &with))
            };
            // As in git: a commit that the target already has goes, and one that was always empty stays.
            if tree != onto || commit.tree == before {
                head = repository.recommit(&commit, tree, &[head], Authorship::User)?;
            }
        }
        // A merge commit can carry changes of its own, and replaying drops it.
        if repository.tree_of(head)? != merged {
            head = repository.commit(merged, &[head], &self.record.draft_message(), Authorship::User)?;
        }
        Ok(Ok(head))
    }

    /// The checkout's files as a `local` landing would leave them, as a commit to verify.
    pub(super) fn local_preview(&self, destination: &Destination, fork: &Fork) -> Attempt<Oid> {
        let repository = self.repository()?;
        let committed = repository.tree_of(destination.tip)?;
        let files = match &destination.checkout {
            Some(checkout) => repository.working_tree(checkout, committed, &|_| true, &self.scratch()?)?.0,
            None => committed,
        };
        let merged =
            repository.merge_around_edits(fork.tree, files, repository.tree_of(self.record.work()?)?)?;
        let tree = unless_held!(
            clean(merged, "your checkout")
                .map(|tree| tree.map_err(|hold| Hold { with_checkout: true, ..hold }))
        );
        Ok(Ok(repository.commit(
            tree,
            &[destination.tip],
            "The checkout with the session's changes",
            Authorship::Safekeeping,
        )?))
    }
}
