//! The commits that a session got from other branches, and whether those still stand by them.
//!
//! git's history cannot tell a commit that the user has dropped from one that the agent made: the target
//! lacks both. So each commit that comes from a branch is noted, with that branch, as it comes in.

use std::collections::BTreeSet;

use strawpot_git::{Merged, Repository, branch_ref};

use crate::session::{Borrowed, Record};
use crate::{Oid, Result};

/// How far back the target's reflog is searched for what an agent has merged in.
const MOST_MOVES: usize = 200;

impl Borrowed {
    pub(crate) fn new(commit: Oid, from: String) -> Self {
        Self { commit, from, is_a_sessions: false }
    }
}

impl Record {
    pub(crate) fn borrow(&mut self, commits: impl IntoIterator<Item = Borrowed>) {
        for borrowed in commits {
            if !self.borrowed.contains(&borrowed) {
                self.borrowed.push(borrowed);
            }
        }
    }

    /// A record from before they were noted still tells of a base that was its target's tip.
    pub(crate) fn all_borrowed(&self) -> Vec<Borrowed> {
        let target = self.target.as_deref().filter(|target| self.base_name.as_deref() == Some(target));
        let base = self.base.zip(target).map(|(commit, target)| Borrowed::new(commit, branch_ref(target)));
        let is_noted = |base: &Borrowed| self.borrowed.iter().any(|noted| noted.commit == base.commit);
        base.filter(|base| !is_noted(base)).into_iter().chain(self.borrowed.iter().cloned()).collect()
    }
}

/// The commits of the target's that have come into `head` since the last capture, though it may have
/// dropped them again by now.
pub(crate) fn merged_in(
    repository: &Repository,
    record: &Record,
    head: Oid,
    made_here: &BTreeSet<Oid>,
) -> Result<Vec<Borrowed>> {
    let (previous, Some(target)) = (record.work()?, &record.target) else { return Ok(Vec::new()) };
    let is_own = |commit: &Oid| made_here.contains(commit) || record.captured.drafts.contains(commit);
    if has_only(repository, head, &[previous, record.base()?], is_own)? {
        return Ok(Vec::new());
    }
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
        covered = Some(tip);
        if let Some(commit) = repository.merge_base(tip, head)?
            && !is_own(&commit)
            && !repository.contains(previous, commit)?
        {
            found.push(Borrowed::new(commit, from.clone()));
        }
    }
    found.reverse();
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
    for Borrowed { commit, from, is_a_sessions } in record.all_borrowed() {
        if !repository.has_object(commit) || repository.contains(tip, commit)? {
            continue;
        }
        let Some(commit) = repository.merge_base(commit, work)? else { continue };
        let stands = repository.contains(tip, commit)?
            || match repository.read_ref(&from)? {
                Some(lender) => repository.contains(lender, commit)?,
                None => !is_a_sessions || repository.is_published(commit)?,
            };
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
    let now = now?;
    Ok((repository.merge_trees(before?, now, after?)? == Merged::Clean(now)).then_some(landing.work))
}
