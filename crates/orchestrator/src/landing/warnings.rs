//! What a landing does, or fails to do, that its diffstat would not make plain.

use std::collections::BTreeSet;

use strawpot_git::{Change, EntryKind, LeftAlone, Oid, Repository, commit};

use crate::history::borrowed;
use crate::history::fork::{Fork, ForkKind};
use crate::model::{MergeStrategy, Notice, Reporter, Result, Warning};
use crate::store::{LockedSession, Record};

/// The diffstat shows the session's own changes, so say what became of the base's.
pub(super) fn announce_base(
    repository: &Repository,
    session: &LockedSession,
    fork: &Fork,
    tip: Oid,
    strategy: MergeStrategy,
) -> Result<()> {
    let record = &session.record;
    if fork.has_withdrawn && !record.has_dirty_base() {
        let mut commits = BTreeSet::new();
        for commit in borrowed::withdrawn(repository, record, tip, fork.commit)? {
            commits.extend(repository.commits_since(commit, &[tip])?);
        }
        if !commits.is_empty() {
            session.reporter.notice(Notice::BaseWithdrawn { commits: commits.len() });
        }
    } else if fork.kind == ForkKind::AheadOfTarget {
        session.reporter.notice(Notice::BaseAhead {
            base: record.start.base_name.clone().unwrap_or_default(),
            commits: repository.commits_since(fork.commit, &[tip])?.len(),
            landed: strategy == MergeStrategy::Merge,
        });
    }
    Ok(())
}

/// Says so if `commit`, which is to follow `tip`, is by a stand-in because git knows no name for the user.
pub(super) fn announce_missing_identity(
    repository: &Repository,
    session: &LockedSession,
    tip: Oid,
    commit: Oid,
) -> Result<()> {
    if commit != tip && commit::read(repository, commit)?.has_stand_in_author() {
        session.reporter.notice(Notice::NoIdentity);
    }
    Ok(())
}

/// An agent can amend or reset a commit that the target has too, and no merge takes that back.
pub(crate) fn announce_dropped_commits(repository: &Repository, session: &LockedSession) -> Result<()> {
    let record = &session.record;
    let Some((target, tip)) = record.target_and_tip(repository)?.filter(|_| !record.has_dirty_base()) else {
        return Ok(());
    };
    // We move such work ourselves, off the commits that the remote lacks.
    if record.landings.go_by_pull_request() {
        return Ok(());
    }
    let base = record.base()?;
    let work = record.work()?;
    if !repository.contains(work, base)? && repository.contains(tip, base)? {
        let commits = repository.commits_since(base, &[work])?.len();
        session.reporter.notice(Notice::DroppedCommits { commits, target });
    }
    Ok(())
}

/// As after `git pull`, a submodule's files stay where they were, and look like an edit that takes the move back.
pub(super) fn warn_of_moved_submodules(
    repository: &Repository,
    record: &mut Record,
    from: Oid,
    to: Oid,
) -> Result<()> {
    let changes = repository.diff_trees(repository.tree_of(from)?, repository.tree_of(to)?)?;
    let is_submodule = |change: &Change| change.after.is_some_and(|entry| entry.kind == EntryKind::Submodule);
    let moved = changes.into_iter().filter(is_submodule).map(|change| change.path);
    record.warn(Warning::SubmodulesMoved(moved.collect()));
    Ok(())
}

/// Names the files that a roll-back did not restore, because someone had edited them.
pub(crate) fn announce_left_alone(reporter: &Reporter, files: LeftAlone) {
    reporter.notices(files.into_iter().map(|(path, earlier)| Notice::LeftAlone { path, earlier }));
}
