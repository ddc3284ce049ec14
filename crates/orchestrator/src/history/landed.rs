//! Finding work that a branch has got without its commits, as by a squash on a forge or by hand.

use strawpot_git::{Change, Entry, Merged, Oid, Repository, merge};

use super::fork;
use crate::model::Result;
use crate::store::Record;
use crate::store::format::Since;

/// With more paths than this, git lists every commit for us rather than get them all as arguments.
const MOST_PATHS: usize = 200;
/// How many of the oldest commits that change all of the work's files are tried.
const MOST_TRIALS: usize = 100;

/// The changes from one tree to another.
pub(crate) struct Work<'a> {
    repository: &'a Repository,
    from: Oid,
    to: Oid,
    changes: Vec<Change>,
}

impl<'a> Work<'a> {
    pub(crate) fn new(repository: &'a Repository, from: Oid, to: Oid) -> Result<Self> {
        Ok(Self { repository, from, to, changes: repository.diff_trees(from, to)? })
    }

    /// The commits of `tip`, after `known`, that change any of the work's files.
    pub(crate) fn later_commits(&self, tip: Oid, known: Oid) -> Result<Vec<Oid>> {
        let mut paths: Vec<_> = self.changes.iter().map(|change| change.path.as_path()).collect();
        if paths.len() > MOST_PATHS {
            paths.clear();
        }
        Ok(self.repository.commits_changing(tip, known, &paths)?)
    }

    /// The first commit of `tip`, after `known`, that has all of the work, unless a later one has taken it all back.
    pub(crate) fn landed_in(&self, tip: Oid, known: Oid) -> Result<Option<Oid>> {
        if self.is_absent_from(self.repository.tree_of(tip)?)? {
            return Ok(None);
        }
        let mut suspects = Vec::new();
        for commit in self.later_commits(tip, known)? {
            let tree = self.repository.tree_of(commit)?;
            if self.is_absent_from(tree)? {
                suspects.clear();
            } else if suspects.len() < MOST_TRIALS && self.all_in(tree, |change, now| now != change.before)? {
                suspects.push((commit, tree));
            }
        }
        let trials: Vec<_> = suspects.iter().map(|(_, tree)| [self.from, *tree, self.to]).collect();
        let mut tried = suspects.into_iter().zip(merge::many(self.repository, &trials)?);
        Ok(tried.find(|((_, tree), merged)| *merged == Merged::Clean(*tree)).map(|((commit, _), _)| commit))
    }

    /// Whether `tree` has each of the work's files as it was before.
    pub(crate) fn is_absent_from(&self, tree: Oid) -> Result<bool> {
        self.all_in(tree, |change, now| now == change.before)
    }

    fn all_in(&self, tree: Oid, holds: impl Fn(&Change, Option<Entry>) -> bool) -> Result<bool> {
        if self.changes.len() > MOST_PATHS {
            // One comparison costs less than that many lookups.
            let differing = self.repository.diff_trees(self.from, tree)?;
            let now = |change: &Change| {
                let found = differing.binary_search_by(|other| other.path.cmp(&change.path));
                found.map_or(change.before, |at| differing[at].after)
            };
            return Ok(self.changes.iter().all(|change| holds(change, now(change))));
        }
        for change in &self.changes {
            if !holds(change, self.repository.entry_at(tree, &change.path)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The commit with which the session's target, now at `tip`, got the captured `work`, which conflicts with `tip`.
pub(crate) fn before_later_edits(record: &Record, work: &Work<'_>, tip: Oid) -> Result<Option<Oid>> {
    let repository = work.repository;
    // The session's own landing does not count once it has been undone.
    let known = match record.landings.since {
        Some(Since { until, .. }) if repository.still_contains(tip, until)? => until,
        _ => record.work()?,
    };
    work.landed_in(tip, known)
}

/// If someone has put the captured work on the target, the session counts from there on.
/// The record is changed but not saved.
pub(crate) fn note_if_squashed(repository: &Repository, record: &mut Record) -> Result<()> {
    let is_uncommitted =
        record.has_dirty_base() || record.landings.last().is_some_and(|last| last.commit.is_none());
    let (Some(commit), Some(tip), false) =
        (record.own_work(), record.target_tip(repository)?, is_uncommitted)
    else {
        return Ok(());
    };
    let landed = on_branch(repository, record, commit, tip)?;
    record.landings.since = landed.map(|until| Since { commit, until }).or(record.landings.since);
    Ok(())
}

/// The commit with which the branch at `tip` got the session's changes up to `commit`. Work that would still
/// change the branch, without a conflict, has not landed.
pub(crate) fn on_branch(
    repository: &Repository,
    record: &Record,
    commit: Oid,
    tip: Oid,
) -> Result<Option<Oid>> {
    let (from, tip_tree) = (fork::find(repository, record, commit)?.tree, repository.tree_of(tip)?);
    let work = Work::new(repository, from, repository.tree_of(commit)?)?;
    if work.is_absent_from(tip_tree)? {
        return Ok(None);
    }
    match merge::trees(repository, from, tip_tree, work.to)? {
        Merged::Clean(tree) => Ok((tree == tip_tree).then_some(tip)),
        Merged::Conflict(_) => before_later_edits(record, &work, tip),
    }
}
