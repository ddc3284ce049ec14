//! The commits that a session got from other branches, and whether those branches still have them.
//!
//! git's history cannot tell a commit that the user has dropped from one that the agent made: the target
//! lacks both. So each commit that comes from a branch is noted, with that branch, as it comes in.

use std::collections::{BTreeMap, BTreeSet};

use strawpot_git::{Merged, Oid, Repository, branch_ref, commit, merge, reflog};

use super::base::Base;
use crate::model::Result;
use crate::store::format::{Borrowed, Start};
use crate::store::{Record, Store};

/// How far back the target's reflog is searched for what an agent has merged in.
const MOST_MOVES: usize = 200;

/// A commit from the target or from another session's branch, both of which are local.
pub(crate) fn from_branch(commit: Oid, branch: &str) -> Borrowed {
    Borrowed { commit, from: branch_ref(branch), outlives_branch: false }
}

/// Notes `commits` in the record, except those that the session's own landings made.
pub(crate) fn note(record: &mut Record, commits: impl IntoIterator<Item = Borrowed>) {
    for borrowed in commits {
        if !record.start.borrowed.contains(&borrowed) && !record.landings.made(borrowed.commit) {
            record.start.borrowed.push(borrowed);
        }
    }
}

/// Notes whose commits a new session starts with: its target's, and those of the branch that its `base` is the tip of.
pub(crate) fn note_at_start(
    repository: &Repository,
    store: &Store,
    record: &mut Record,
    base: &Base,
) -> Result<()> {
    if let Some((target, tip)) = record.target_and_tip(repository)? {
        record.start.target_moves = reflog::former_values(repository, &branch_ref(&target))?.len();
        note(record, repository.merge_base(tip, base.commit)?.map(|shared| from_branch(shared, &target)));
    }
    let target = record.target.as_deref().map(branch_ref);
    let Some(from) = base.branch.clone().filter(|branch| Some(branch) != target.as_ref()) else {
        return Ok(());
    };
    // The base may be another session's branch, which by default ends in that session's id.
    let namesake = from.rsplit('/').next().and_then(|id| store.load(id).ok().flatten());
    let lender = namesake.filter(|other| other.branch().is_ok_and(|branch| branch_ref(branch) == from));
    note(record, lender.iter().flat_map(all));
    note(record, [Borrowed { commit: base.commit, from, outlives_branch: lender.is_none() }]);
    Ok(())
}

/// Every borrowed commit. A record that notes none still tells of a base that was its target's tip.
pub(crate) fn all(record: &Record) -> Vec<Borrowed> {
    let Start { base, base_name, borrowed, .. } = &record.start;
    let mut all = Vec::new();
    if let (Some(base), Some(target)) = (*base, &record.target)
        && *base_name == record.target
        && !borrowed.iter().any(|noted| noted.commit == base)
    {
        all.push(from_branch(base, target));
    }
    all.extend_from_slice(borrowed);
    all
}

/// Whether the branch that lent `borrowed` still has `commit`, which is that commit or an ancestor.
fn is_still_lent(repository: &Repository, borrowed: &Borrowed, commit: Oid) -> Result<bool> {
    Ok(match repository.read_ref(&borrowed.from)? {
        Some(lender) => repository.contains(lender, commit)?,
        None => borrowed.outlives_branch || repository.is_published(commit)?,
    })
}

/// What `head` has got from other branches since the last capture.
pub(crate) fn newly_in(
    repository: &Repository,
    record: &Record,
    head: Oid,
    made_here: &BTreeSet<Oid>,
) -> Result<Vec<Borrowed>> {
    Ok([merged_in(repository, record, head, made_here)?, replayed_in(repository, record, head)?].concat())
}

/// The commits of the target's that have come into `head`, though it may have dropped them again by now.
fn merged_in(
    repository: &Repository,
    record: &Record,
    head: Oid,
    made_here: &BTreeSet<Oid>,
) -> Result<Vec<Borrowed>> {
    let Some(target) = &record.target else { return Ok(Vec::new()) };
    let previous = record.work()?;
    let is_made_here = |commit: &Oid| made_here.contains(commit) || record.captured.drafts.contains(commit);
    if has_only(repository, head, &[previous, record.base()?], is_made_here)? {
        return Ok(Vec::new());
    }
    // The target can have had the session's own commits too, if someone merged them by hand.
    let on_branch = reflog::made_on(repository, record.branch()?)?;
    let is_own =
        |commit: &Oid| is_made_here(commit) || on_branch.contains(commit) || record.landings.made(*commit);
    let moves = reflog::former_values(repository, &branch_ref(target))?;
    let first = record.start.target_moves.saturating_sub(1).max(moves.len().saturating_sub(MOST_MOVES));
    let mut found = Vec::new();
    // Newest first, so that a tip which a later one contains can be passed over.
    let mut covered = None;
    for tip in record.target_tip(repository)?.into_iter().chain(moves.into_iter().skip(first).rev()) {
        if !repository.has_object(tip)
            || covered.map_or(Ok(false), |later| repository.contains(later, tip))?
        {
            continue;
        }
        let shared = repository.merge_base(tip, head)?;
        if shared.as_ref().is_some_and(is_own) {
            continue;
        }
        covered = Some(tip);
        if let Some(commit) = shared
            && !repository.contains(previous, commit)?
        {
            found.push(from_branch(commit, target));
        }
    }
    found.reverse();
    Ok(found)
}

/// `git rebase` takes the commits that the target has dropped for the session's, and replays them first.
fn replayed_in(repository: &Repository, record: &Record, head: Oid) -> Result<Vec<Borrowed>> {
    let Some(tip) = record.target_tip(repository)? else { return Ok(Vec::new()) };
    let mut dropped = BTreeMap::new();
    for borrowed in all(record) {
        if repository.has_object(borrowed.commit)
            && !repository.contains(head, borrowed.commit)?
            && !repository.contains(tip, borrowed.commit)?
            && !is_still_lent(repository, &borrowed, borrowed.commit)?
        {
            for id in repository.commits_since(borrowed.commit, &[tip])? {
                dropped.insert(commit::read(repository, id)?.lineage(), borrowed.clone());
            }
        }
    }
    let mut found = Vec::new();
    if !dropped.is_empty() {
        for commit in repository.commits_since(head, &[tip])? {
            let Some(original) = dropped.remove(&commit::read(repository, commit)?.lineage()) else { break };
            found.push(Borrowed { commit, ..original });
        }
    }
    Ok(found)
}

/// Whether every commit between `known` and `head` is the session's own.
fn has_only(
    repository: &Repository,
    head: Oid,
    known: &[Oid],
    is_own: impl Fn(&Oid) -> bool,
) -> Result<bool> {
    let mut seen = BTreeSet::from_iter(known.iter().copied());
    let mut pending = vec![head];
    while let Some(commit) = pending.pop() {
        if !seen.insert(commit) {
            continue;
        }
        if !is_own(&commit) {
            return Ok(false);
        }
        pending.extend(commit::read(repository, commit)?.parents);
    }
    Ok(true)
}

/// The commits in `work` that neither the target's `tip` nor the branch that they came from has any more.
pub(crate) fn withdrawn(repository: &Repository, record: &Record, tip: Oid, work: Oid) -> Result<Vec<Oid>> {
    let mut found = Vec::new();
    for borrowed in all(record) {
        if !repository.has_object(borrowed.commit) || repository.contains(tip, borrowed.commit)? {
            continue;
        }
        let Some(commit) = repository.merge_base(borrowed.commit, work)? else { continue };
        if !repository.contains(tip, commit)? && !is_still_lent(repository, &borrowed, commit)? {
            found.push(commit);
        }
    }
    found.extend(landed_and_rewritten(repository, record, tip, work)?);
    Ok(found)
}

/// The work of the last landing, if the target has its changes but no longer its commit.
fn landed_and_rewritten(
    repository: &Repository,
    record: &Record,
    tip: Oid,
    work: Oid,
) -> Result<Option<Oid>> {
    let Some((landing, commit)) = record.landings.last().and_then(|last| Some((last, last.commit?))) else {
        return Ok(None);
    };
    if repository.still_contains(tip, commit)?
        || !repository.has_object(landing.fork)
        || !repository.still_contains(work, landing.work)?
    {
        return Ok(None);
    }
    let tip_tree = repository.tree_of(tip)?;
    let relanded = merge::trees(
        repository,
        repository.tree_of(landing.fork)?,
        tip_tree,
        repository.tree_of(landing.work)?,
    )?;
    let mut is_there = relanded == Merged::Clean(tip_tree);
    // Whoever amended the commit may have changed its files too.
    if !is_there && repository.has_object(commit) {
        let lineage = commit::read(repository, commit)?.lineage();
        for id in repository.commits_since(tip, &[commit])? {
            is_there |= commit::read(repository, id)?.lineage() == lineage;
        }
    }
    Ok(is_there.then_some(landing.work))
}
