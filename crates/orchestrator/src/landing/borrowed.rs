//! The commits that a session got from other branches, and whether those still stand by them.
//!
//! git's history cannot tell a commit that the user has dropped from one that the agent made: the target
//! lacks both. So each commit that comes from a branch is noted, with that branch, as it comes in.

use std::collections::{BTreeMap, BTreeSet};

use strawpot_git::{Merged, Repository, branch_ref};

use crate::session::{Borrowed, Record};
use crate::{Oid, Result};

/// How far back the target's reflog is searched for what an agent has merged in.
const MOST_MOVES: usize = 200;

impl Borrowed {
    pub(crate) fn new(commit: Oid, from: String) -> Self {
        Self { commit, from, outlives_branch: false }
    }

    /// Whether the branch that lent it still stands by `commit`, which is this one or an ancestor.
    fn stands(&self, repository: &Repository, commit: Oid) -> Result<bool> {
        Ok(match repository.read_ref(&self.from)? {
            Some(lender) => repository.contains(lender, commit)?,
            None => self.outlives_branch || repository.is_published(commit)?,
        })
    }
}

impl Record {
    pub(crate) fn borrow(&mut self, commits: impl IntoIterator<Item = Borrowed>) {
        for borrowed in commits {
            if !self.borrowed.contains(&borrowed) && !self.has_landed_as(borrowed.commit) {
                self.borrowed.push(borrowed);
            }
        }
    }

    fn has_landed_as(&self, commit: Oid) -> bool {
        self.landings.iter().any(|landing| landing.commit == Some(commit))
    }

    /// A record from before they were noted still tells of a base that was its target's tip.
    pub(crate) fn all_borrowed(&self) -> Vec<Borrowed> {
        let target = self.target.as_deref().filter(|target| self.base_name.as_deref() == Some(target));
        let base = self.base.zip(target).map(|(commit, target)| Borrowed::new(commit, branch_ref(target)));
        let is_noted = |base: &Borrowed| self.borrowed.iter().any(|noted| noted.commit == base.commit);
        base.filter(|base| !is_noted(base)).into_iter().chain(self.borrowed.iter().cloned()).collect()
    }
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
    let (previous, Some(target)) = (record.work()?, &record.target) else { return Ok(Vec::new()) };
    let is_made_here = |commit: &Oid| made_here.contains(commit) || record.captured.drafts.contains(commit);
    if has_only(repository, head, &[previous, record.base()?], is_made_here)? {
        return Ok(Vec::new());
    }
    // The target can have had the session's own commits too, if someone merged them by hand.
    let on_branch = repository.made_on(record.branch()?)?;
    let is_own =
        |commit: &Oid| is_made_here(commit) || on_branch.contains(commit) || record.has_landed_as(*commit);
    let from = branch_ref(target);
    let moves = repository.former_values(&from)?;
    let first = record.target_moves.saturating_sub(1).max(moves.len().saturating_sub(MOST_MOVES));
    let (mut found, mut covered) = (Vec::new(), None);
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
            found.push(Borrowed::new(commit, from.clone()));
        }
    }
    found.reverse();
    Ok(found)
}

/// `git rebase` takes the commits that the target has dropped for the session's, and replays them first.
fn replayed_in(repository: &Repository, record: &Record, head: Oid) -> Result<Vec<Borrowed>> {
    let (mut found, Some(tip)) = (Vec::new(), record.target_tip(repository)?) else { return Ok(Vec::new()) };
    let mut dropped = BTreeMap::new();
    for borrowed in record.all_borrowed() {
        if repository.has_object(borrowed.commit)
            && !repository.contains(head, borrowed.commit)?
            && !repository.contains(tip, borrowed.commit)?
            && !borrowed.stands(repository, borrowed.commit)?
        {
            for id in repository.commits_since(borrowed.commit, &[tip])? {
                dropped.insert(repository.read_commit(id)?.lineage(), borrowed.clone());
            }
        }
    }
    if !dropped.is_empty() {
        for commit in repository.commits_since(head, &[tip])? {
            let Some(original) = dropped.remove(&repository.read_commit(commit)?.lineage()) else { break };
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
    let (mut seen, mut pending) = (BTreeSet::from_iter(known.iter().copied()), vec![head]);
    while let Some(commit) = pending.pop() {
        if !seen.insert(commit) {
            continue;
        }
        if !is_own(&commit) {
            return Ok(false);
        }
        pending.extend(repository.read_commit(commit)?.parents);
    }
    Ok(true)
}

/// The commits in `work` that neither the target's `tip` nor the branch that they came from has any more.
pub(super) fn withdrawn(repository: &Repository, record: &Record, tip: Oid, work: Oid) -> Result<Vec<Oid>> {
    let mut found = Vec::new();
    for borrowed in record.all_borrowed() {
        if !repository.has_object(borrowed.commit) || repository.contains(tip, borrowed.commit)? {
            continue;
        }
        let Some(commit) = repository.merge_base(borrowed.commit, work)? else { continue };
        let stands = repository.contains(tip, commit)? || borrowed.stands(repository, commit)?;
        found.extend((!stands).then_some(commit));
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
    let [before, now, after] = [landing.fork, tip, landing.work].map(|commit| repository.tree_of(commit));
    let (before, now, after) = (before?, now?, after?);
    let mut is_there = repository.merge_trees(before, now, after)? == Merged::Clean(now);
    // Whoever amended it may have changed it too.
    if !is_there && repository.has_object(commit) {
        let lineage = repository.read_commit(commit)?.lineage();
        for id in repository.commits_since(tip, &[commit])? {
            is_there |= repository.read_commit(id)?.lineage() == lineage;
        }
    }
    Ok(is_there.then_some(landing.work))
}
