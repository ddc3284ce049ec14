//! Where a session's own changes begin.
//!
//! They are the difference between the [`Fork`]'s tree and the work's. `diff`, the forecast, every merge
//! strategy and `undo` all count from there, whatever has become of the target's history.

use strawpot_git::{Authorship, Merged, Oid, Repository, commit, markers, merge};

use super::borrowed;
use crate::model::{MergeStrategy, Result};
use crate::store::Record;
use crate::store::format::Since;

const FORK_MESSAGE: &str = "Where the session's changes begin";

/// The point at which a session's own changes begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fork {
    /// The session's own commits are those after this one.
    pub(crate) commit: Oid,
    /// Its own changes count from this tree.
    pub(crate) tree: Oid,
    pub(crate) kind: ForkKind,
    /// Whether the work's history has commits that their branch has since dropped or rewritten.
    /// Then the work itself must become no part of any other history.
    pub(crate) has_withdrawn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ForkKind {
    /// git's merge base with the target.
    MergeBase,
    /// The base, which has commits that the target lacks.
    AheadOfTarget,
    /// A snapshot, an earlier landing, an undo or a withdrawn commit, which history knows nothing of.
    Recorded,
}

/// What the changes are counted for. The two differ after a `local` landing, which commits nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// What that landing put in the checkout is there already.
    ChangeFiles,
    /// What that landing put in the checkout has yet to be committed.
    Commit,
}

impl Purpose {
    pub(crate) fn of(strategy: MergeStrategy) -> Self {
        if strategy == MergeStrategy::Local { Self::ChangeFiles } else { Self::Commit }
    }
}

/// Where `work` begins, against the target as it is now. This is what `diff` shows.
pub(crate) fn find(repository: &Repository, record: &Record, work: Oid) -> Result<Fork> {
    let tip = record.target_tip_or_base(repository)?;
    find_for(repository, record, tip, work, Purpose::ChangeFiles)
}

/// Where `work` begins, against a target whose tip is `tip`.
pub(crate) fn find_for(
    repository: &Repository,
    record: &Record,
    tip: Oid,
    work: Oid,
    purpose: Purpose,
) -> Result<Fork> {
    let base = record.base()?;
    let withdrawn = borrowed::withdrawn(repository, record, tip, work)?;
    let has_withdrawn = !withdrawn.is_empty();
    let merge_base = repository.merge_base(tip, work)?;

    let at = |commit, kind| Ok(Fork { commit, tree: repository.tree_of(commit)?, kind, has_withdrawn });
    // As `at`, but what the agent merged in from the target, or what was withdrawn, is not its own either.
    let at_with_merged_in = |commit: Oid, kind| {
        if has_withdrawn {
            let mut others = withdrawn.iter().copied().chain(merge_base);
            let all = others.try_fold(commit, |all, next| joined(repository, all, next))?;
            return at(all, ForkKind::Recorded);
        }
        let Some(merged_in) = merge_base else { return at(commit, kind) };
        if repository.contains(commit, merged_in)? {
            return at(commit, kind);
        }
        match merge::commits(repository, commit, merged_in)? {
            Merged::Clean(tree) => Ok(Fork { commit, tree, kind, has_withdrawn }),
            Merged::Conflict(_) => at(merged_in, ForkKind::MergeBase),
        }
    };

    // The first case that applies decides. A `local` landing has put some of the work in the checkout.
    let uncommitted_landing = record.landings.last().filter(|last| last.commit.is_none());
    if let (Some(landing), Purpose::ChangeFiles) = (uncommitted_landing, purpose) {
        return at_with_merged_in(landing.work, ForkKind::Recorded);
    }
    // Some of the work has landed, or been undone, in a way that history does not show.
    if let Some(commit) = after_squash_or_undo(repository, record, tip, work, merge_base)? {
        return at(commit, ForkKind::Recorded);
    }
    // The session started from the user's uncommitted work.
    if let Some(snapshot) = record.start.snapshot {
        return at_with_merged_in(snapshot, ForkKind::Recorded);
    }
    // It started from, or merged in, commits that their branch no longer has.
    if let Some(first) = withdrawn.first() {
        return at_with_merged_in(repository.merge_base(base, work)?.unwrap_or(*first), ForkKind::Recorded);
    }
    // It has got commits from the remote's target that the local one lacks.
    if let Some(upstream) = record.start.upstream
        && repository.still_contains(work, upstream)?
        && !repository.contains(tip, upstream)?
    {
        let start =
            if repository.contains(work, base)? { joined(repository, base, upstream)? } else { upstream };
        return at_with_merged_in(start, ForkKind::AheadOfTarget);
    }
    // Work that was moved past its undo has that target's commits, which another target may lack.
    let base = match record.landings.undone().map(|undone| undone.until) {
        Some(undo) if repository.still_contains(work, undo)? => undo,
        _ => base,
    };
    // git's merge base is right, unless the work builds on a base that the target lacks.
    match merge_base {
        Some(shared) if repository.contains(shared, base)? || !repository.contains(work, base)? => {
            at(shared, ForkKind::MergeBase)
        }
        _ => at_with_merged_in(base, ForkKind::AheadOfTarget),
    }
}

/// The commit that the record says to count from, as long as that applies to `tip` and `work`.
fn after_squash_or_undo(
    repository: &Repository,
    record: &Record,
    tip: Oid,
    work: Oid,
    merge_base: Option<Oid>,
) -> Result<Option<Oid>> {
    let Some(Since { commit, until }) = record.landings.since else { return Ok(None) };
    if repository.still_contains(work, until)? {
        return Ok(None);
    }
    if repository.still_contains(tip, until)? {
        return Ok(Some(commit));
    }
    // Once the undo's commit is rewritten, history alone would say that the target has the work.
    let Some(shared) = merge_base.filter(|_| record.landings.undone().is_some()) else { return Ok(None) };
    let seems_landed = repository.has_object(commit) && !repository.contains(commit, shared)?;
    Ok(seems_landed.then_some(commit))
}

/// A commit with the history and the changes of both. Where they conflict, the `later` one holds.
fn joined(repository: &Repository, earlier: Oid, later: Oid) -> Result<Oid> {
    let tree = match repository.merge_base(earlier, later)? {
        Some(base) if base == later => return Ok(earlier),
        Some(base) if base == earlier => return Ok(later),
        Some(_) => markers::resolved_as(
            repository,
            &markers::merge(repository, None, earlier, later)?,
            repository.tree_of(later)?,
        )?,
        None => repository.tree_of(later)?,
    };
    Ok(commit::create(repository, tree, &[earlier, later], FORK_MESSAGE, Authorship::Safekeeping)?)
}

impl Fork {
    /// For a merge with another line of history, from git's own merge base.
    pub(crate) fn by_history(repository: &Repository, record: &Record, tip: Oid) -> Result<Self> {
        let commit = repository.merge_base(tip, record.work()?)?.map_or_else(|| record.base(), Ok)?;
        Ok(Self {
            commit,
            tree: repository.tree_of(commit)?,
            kind: ForkKind::MergeBase,
            has_withdrawn: false,
        })
    }

    /// For moving the session's own commits elsewhere, without `others` and whatever it has got from its target.
    pub(crate) fn without(repository: &Repository, record: &Record, others: Option<Oid>) -> Result<Self> {
        let work = record.work()?;
        let tip = record.target_tip_or_base(repository)?;
        let start = find_for(repository, record, tip, work, Purpose::Commit)?.commit;
        let mut later = repository.merge_base(tip, work)?.into_iter().chain(others);
        let commit = later.try_fold(start, |all, next| joined(repository, all, next))?;
        Ok(Self { commit, tree: repository.tree_of(commit)?, kind: ForkKind::Recorded, has_withdrawn: true })
    }

    /// Whether git's own merge base is right, and the base's other commits are to come along.
    pub(crate) fn merges_by_history(&self, strategy: MergeStrategy) -> bool {
        self.kind == ForkKind::MergeBase
            || (self.kind == ForkKind::AheadOfTarget && strategy == MergeStrategy::Merge)
    }

    /// A commit that has the fork's tree.
    pub(crate) fn to_commit(self, repository: &Repository) -> Result<Oid> {
        if repository.tree_of(self.commit)? == self.tree {
            return Ok(self.commit);
        }
        Ok(commit::create(repository, self.tree, &[self.commit], FORK_MESSAGE, Authorship::Safekeeping)?)
    }
}
