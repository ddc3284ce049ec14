//! Where a session's own changes begin.

use strawpot_git::{Authorship, Merged};

use crate::context::Context;
use crate::session::{Held, Record};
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
        let tip = record
            .target
            .as_ref()
            .map(|target| self.project.git()?.branch_tip(target).map_err(crate::Error::from))
            .transpose()?
            .flatten();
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
        if let Some(since) = record.since {
            let outdated = since.until.map_or(Ok(committing), |until| {
                Ok::<_, crate::Error>(repository.has_object(until) && repository.contains(work, until)?)
            })?;
            if !outdated {
                return fork(since.commit, ForkKind::Recorded);
            }
        }
        if let Some(snapshot) = record.snapshot {
            return fork(snapshot, ForkKind::Recorded);
        }
        let Some(merge_base) = repository.merge_base(tip, work)? else {
            return fork(base, ForkKind::AheadOfTarget);
        };
        if repository.contains(merge_base, base)? || !repository.contains(work, base)? {
            return fork(merge_base, ForkKind::MergeBase);
        }
        // If the agent has also merged the target in, neither side's commits are its own.
        match repository.merge_commits(base, merge_base)? {
            Merged::Clean(tree) => Ok(Fork { commit: base, tree, kind: ForkKind::AheadOfTarget }),
            Merged::Conflict(_) => fork(merge_base, ForkKind::MergeBase),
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
