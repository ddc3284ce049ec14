//! Where a session's own changes begin.
//!
//! They are the difference between the [`Fork`]'s tree and the work's. `diff`, the forecast, every merge
//! strategy and `undo` all count from there, whatever has become of the target's history.

use strawpot_git::{Authorship, Merged, Repository};

use super::borrowed;
use crate::context::Context;
use crate::session::{Record, Since};
use crate::{Oid, Result};

const FORK_MESSAGE: &str = "Where the session's changes begin";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fork {
    /// The session's own commits are those after this one.
    pub(crate) commit: Oid,
    /// Its own changes count from this tree.
    pub(crate) tree: Oid,
    pub(super) kind: ForkKind,
    /// Whether the work's history has commits that their branch has since dropped or rewritten.
    /// Then the work itself must become no part of any other history.
    pub(super) has_withdrawn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ForkKind {
    /// git's merge base with the target.
    MergeBase,
    /// The base, which has commits that the target lacks.
    AheadOfTarget,
    /// A snapshot, an earlier landing, an undo or a withdrawn commit, which history knows nothing of.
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
        let withdrawn = borrowed::withdrawn(repository, record, tip, work)?;
        let has_withdrawn = !withdrawn.is_empty();
        let fork = |commit, kind| Ok(Fork { commit, tree: repository.tree_of(commit)?, kind, has_withdrawn });
        let merge_base = repository.merge_base(tip, work)?;
        // If the agent has also merged the target in, what came that way is not its own either.
        let beside_target = |commit: Oid, kind| match merge_base {
            _ if has_withdrawn => {
                let mut others = withdrawn.iter().copied().chain(merge_base);
                fork(others.try_fold(commit, |all, next| joined(repository, all, next))?, ForkKind::Recorded)
            }
            Some(merged_in) if !repository.contains(commit, merged_in)? => {
                match repository.merge_commits(commit, merged_in)? {
                    Merged::Clean(tree) => Ok(Fork { commit, tree, kind, has_withdrawn }),
                    Merged::Conflict(_) => fork(merged_in, ForkKind::MergeBase),
                }
            }
            _ => fork(commit, kind),
        };
        if let Some(local) = record.landings.last().filter(|last| last.commit.is_none() && !committing) {
            return beside_target(local.work, ForkKind::Recorded);
        }
        if let Some(Since { commit, until }) = record.since
            && !repository.still_contains(work, until)?
        {
            // Once the undo's commit is rewritten, history alone would say that the target has the work.
            let seems_landed = |shared| {
                Ok::<_, crate::Error>(repository.has_object(commit) && !repository.contains(commit, shared)?)
            };
            if repository.still_contains(tip, until)?
                || (record.undone().is_some() && merge_base.map_or(Ok(false), seems_landed)?)
            {
                return fork(commit, ForkKind::Recorded);
            }
        }
        if let Some(snapshot) = record.snapshot {
            return beside_target(snapshot, ForkKind::Recorded);
        }
        if let Some(first) = withdrawn.first() {
            return beside_target(repository.merge_base(base, work)?.unwrap_or(*first), ForkKind::Recorded);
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

/// A commit with the history and the changes of both. Where they conflict, the `later` one holds.
fn joined(repository: &Repository, earlier: Oid, later: Oid) -> Result<Oid> {
    let tree = match repository.merge_base(earlier, later)? {
        Some(base) if base == later => return Ok(earlier),
        Some(base) if base == earlier => return Ok(later),
        Some(_) => repository
            .resolved_as(&repository.merge_marked(None, earlier, later)?, repository.tree_of(later)?)?,
        None => repository.tree_of(later)?,
    };
    Ok(repository.commit(tree, &[earlier, later], FORK_MESSAGE, Authorship::Safekeeping)?)
}

impl Fork {
    /// A commit that has the fork's tree.
    pub(crate) fn to_commit(self, repository: &Repository) -> Result<Oid> {
        if repository.tree_of(self.commit)? == self.tree {
            return Ok(self.commit);
        }
        Ok(repository.commit(self.tree, &[self.commit], FORK_MESSAGE, Authorship::Safekeeping)?)
    }
}
