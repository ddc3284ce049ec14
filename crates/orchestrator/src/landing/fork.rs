//! Where a session's own changes begin.

use strawpot_git::{Authorship, Merged};

use crate::context::Context;
use crate::session::{Held, Record, Since};
use crate::{Oid, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fork {
    /// The session's own commits are those after this one.
    pub(crate) commit: Oid,
    /// Its own changes count from this tree.
    pub(crate) tree: Oid,
    pub(super) kind: ForkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ForkKind {
    /// git's merge base with the target.
    MergeBase,
    /// The base, which has commits that the target lacks.
    AheadOfTarget,
    /// A snapshot, an earlier landing or an undo, which history knows nothing of.
    Recorded,
}

impl Context {
    pub(crate) fn fork_point(&self, record: &Record, work: Oid) -> Result<Fork> {
        let tip = record.target_tip(self.project.git()?)?;
        self.fork_point_at(record, tip.map_or_else(|| record.base(), Ok)?, work, false)
    }

    /// When `committing`, what an earlier `local` landing left uncommitted still counts as the session's.
    pub(super) fn fork_point_at(
        &self,
        record: &Record,
        tip: Oid,
        work: Oid,
        committing: bool,
    ) -> Result<Fork> {
        let (repository, base) = (self.project.git()?, record.base()?);
        let fork = |commit, kind| Ok(Fork { commit, tree: repository.tree_of(commit)?, kind });
        let merge_base = repository.merge_base(tip, work)?;
        // If the agent has also merged the target in, what came that way is not its own either.
        let beside_target = |commit: Oid, kind| match merge_base {
            Some(merged_in) if !repository.contains(commit, merged_in)? => {
                match repository.merge_commits(commit, merged_in)? {
                    Merged::Clean(tree) => Ok(Fork { commit, tree, kind }),
                    Merged::Conflict(_) => fork(merged_in, ForkKind::MergeBase),
                }
            }
            _ => fork(commit, kind),
        };
        if let Some(local) = record.landings.last().filter(|last| last.commit.is_none() && !committing) {
            return beside_target(local.work, ForkKind::Recorded);
        }
        if let Some(Since { commit, until }) = record.since
            && repository.still_contains(tip, until)?
            && !repository.contains(work, until)?
        {
            return fork(commit, ForkKind::Recorded);
        }
        if let Some(snapshot) = record.snapshot {
            return beside_target(snapshot, ForkKind::Recorded);
        }
        // Work that was moved past its undo has that target's commits, which another one may lack.
        let base = match record.undone().map(|undone| undone.until) {
            Some(undo) if repository.still_contains(work, undo)? => undo,
            _ => base,
        };
        match merge_base {
            Some(shared) if repository.contains(shared, base)? || !repository.contains(work, base)? => {
                fork(shared, ForkKind::MergeBase)
            }
            _ => beside_target(base, ForkKind::AheadOfTarget),
        }
    }
}

impl Held<'_> {
    /// A commit that has the fork's tree.
    pub(super) fn as_commit(&self, fork: &Fork) -> Result<Oid> {
        let repository = self.repository()?;
        if repository.tree_of(fork.commit)? == fork.tree {
            return Ok(fork.commit);
        }
        Ok(repository.commit(
            fork.tree,
            &[fork.commit],
            "Where the session's changes begin",
            Authorship::Safekeeping,
        )?)
    }
}
