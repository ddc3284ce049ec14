//! Commits that are to come into a session, and the commit that has both them and the work.

use strawpot_git::{Commit, Marked, Merged, Oid, Repository, commit, markers, merge};

use super::candidate::Request;
use crate::history::drafts;
use crate::history::fork::{Fork, ForkKind};
use crate::history::message::Messages;
use crate::model::{LandingResult, MergeStrategy, Result};
use crate::store::Record;

/// What to do if the two sides conflict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    /// Change nothing.
    Block,
    /// Write markers into the files, for an agent that is about to run.
    Mark,
}

/// A line of history that the work is to be joined with.
pub(super) struct Incoming {
    /// What to call it.
    pub(super) name: String,
    pub(super) tip: Oid,
    /// Where the two part. If that has withdrawn commits, the work is moved onto `tip` and not merged with it.
    pub(super) fork: Fork,
    /// The tip of the local branch `name`, if the commits come from there.
    pub(super) local_tip: Option<Oid>,
    /// For a merge commit.
    pub(super) message: String,
}

impl Incoming {
    /// Commits from a remote.
    pub(super) fn new(record: &Record, name: String, tip: Oid, fork: Fork) -> Result<Self> {
        let message = format!("Merge {name} into {}", record.branch()?);
        Ok(Self { name, tip, fork, local_tip: None, message })
    }

    /// The files with both sides' changes.
    pub(super) fn merge(&self, repository: &Repository, work: Oid) -> Result<Marked> {
        if self.fork.kind != ForkKind::Recorded {
            return Ok(markers::merge(repository, None, work, self.tip)?);
        }
        let (ours, theirs) = (repository.tree_of(work)?, repository.tree_of(self.tip)?);
        Ok(markers::merge(repository, Some(self.fork.tree), ours, theirs)?)
    }

    /// The commit for the `merged` files, which has the work's own side of each conflict. Any commit
    /// that it takes is noted among the record's drafts. `draft` is the work, if that may be replaced.
    pub(super) fn commit(
        &self,
        repository: &Repository,
        record: &mut Record,
        merged: &Marked,
        draft: Option<Commit>,
    ) -> LandingResult<Oid> {
        let (work, is_clean) = (record.work()?, merged.paths.is_empty());
        if is_clean && self.fork.has_withdrawn {
            let changes = (self.fork, work);
            let request = Request::new(repository, record, &self.name, MergeStrategy::Merge, changes, None)?;
            let moved = request.candidate_on(repository, self.tip)?;
            if moved.ours == [moved.to] && commit::read(repository, moved.to)?.parents == [self.tip] {
                self.fold(repository, record)?;
            }
            record.captured.drafts.extend(moved.ours);
            return Ok(moved.to);
        }
        if self.fork.kind != ForkKind::Recorded && repository.contains(self.tip, work)? {
            return Ok(self.tip);
        }
        // What was uncommitted stays on top, where its next version can still take its place.
        if let Some(draft) = draft.filter(|_| is_clean)
            && let Some(below) = self.joined_with(repository, record, draft.parents[0])?
        {
            if repository.tree_of(below)? == merged.tree {
                return Ok(below);
            }
            let message = String::from_utf8_lossy(&draft.message);
            return Ok(drafts::create(repository, record, merged.tree, &[below], &message)?);
        }
        // With the work as a parent, withdrawn commits would stay in its history.
        let (parents, message) = if self.fork.has_withdrawn {
            (vec![self.tip], self.fold(repository, record)?)
        } else {
            (vec![self.tip, work], self.message.clone())
        };
        let tree = markers::resolved_as(repository, merged, repository.tree_of(work)?)?;
        Ok(drafts::create(repository, record, tree, &parents, &message)?)
    }

    /// A commit that has both these commits and the session's `own`; `None` unless git merges them cleanly.
    fn joined_with(&self, repository: &Repository, record: &mut Record, own: Oid) -> Result<Option<Oid>> {
        if repository.contains(self.tip, own)? {
            return Ok(Some(self.tip));
        } else if self.fork.kind == ForkKind::Recorded {
            return Ok(None);
        }
        let Merged::Clean(tree) = merge::commits(repository, own, self.tip)? else { return Ok(None) };
        drafts::create(repository, record, tree, &[self.tip, own], &self.message).map(Some)
    }

    /// Notes that one commit takes the place of the session's own, and returns its message.
    fn fold(&self, repository: &Repository, record: &mut Record) -> Result<String> {
        let commits = repository.commits_since(record.work()?, &[self.fork.commit])?;
        let messages = Messages::new(record, None);
        record.captured.folded = messages.agents_commits(repository, &commits)?;
        messages.for_squash(repository, &commits)
    }
}
