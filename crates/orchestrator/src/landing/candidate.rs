//! What the target would become under each merge strategy. Only the object database is written.

use strawpot_git::{Authorship, Merged, Oid, Repository, commit, markers, merge};

use crate::history::fork::{self, Fork, ForkKind, Purpose};
use crate::history::message::Messages;
use crate::model::{Blocker, Halt, LandingResult, MergeStrategy, Reason, Result};
use crate::store::Record;

/// What a landing would change: from one commit to another.
pub(super) struct Candidate {
    pub(super) from: Oid,
    pub(super) to: Oid,
    pub(super) fork: Fork,
}

/// All that a candidate is built from. It names commits and no session, so it can be built on any tip.
pub(crate) struct Request {
    /// The branch that the work is to land on, for messages.
    branch: String,
    strategy: MergeStrategy,
    work: Oid,
    pub(super) fork: Fork,
    messages: Messages,
    /// Whether the work holds the resolution of a conflict, which a rebase can take its answers from.
    has_resolution: bool,
}

impl Request {
    /// A request to commit the session's work on `branch`, which is at `tip` now.
    pub(super) fn new(
        repository: &Repository,
        record: &Record,
        (branch, tip): (&str, Oid),
        strategy: MergeStrategy,
        message: Option<&str>,
    ) -> Result<Self> {
        let work = record.work()?;
        Ok(Self {
            branch: branch.to_owned(),
            strategy,
            work,
            fork: fork::find_for(repository, record, tip, work, Purpose::Commit)?,
            messages: Messages::new(record, message),
            has_resolution: record.repair.resolved,
        })
    }

    /// The files that `tip` would have with the work.
    pub(super) fn merged_tree(&self, repository: &Repository, tip: Oid) -> LandingResult<Oid> {
        let merged = if self.fork.merges_by_history(self.strategy) {
            merge::commits(repository, tip, self.work)?
        } else {
            merge::trees(
                repository,
                self.fork.tree,
                repository.tree_of(tip)?,
                repository.tree_of(self.work)?,
            )?
        };
        require_clean(merged, &self.branch)
    }

    /// The commit that would follow `tip`. That is `tip` itself if it already has the work.
    pub(super) fn build_on(&self, repository: &Repository, tip: Oid) -> LandingResult<Oid> {
        let by_history = self.fork.merges_by_history(self.strategy);
        if by_history && repository.merge_base(tip, self.work)?.is_none() {
            let detail = format!(
                "It shares no history with {}; the merge strategy `squash` would land its files",
                self.branch
            );
            return Err(Blocker::new(Reason::LandFailed, detail).into());
        }
        let tree = self.merged_tree(repository, tip)?;
        match self.strategy {
            MergeStrategy::Rebase => self.replay(repository, tip, tree),
            // As a parent, the work would bring the withdrawn commits back.
            MergeStrategy::Merge if self.fork.has_withdrawn => match self.replay(repository, tip, tree) {
                Err(Halt::Blocked(_)) => self.squash(repository, tip, tree),
                replayed => replayed,
            },
            MergeStrategy::Merge if by_history && repository.contains(self.work, tip)? => Ok(self.work),
            // The work is only a parent if the result has all that the work's history promises.
            MergeStrategy::Merge
                if !repository.contains(tip, self.work)?
                    && (by_history || repository.contains(tip, self.fork.commit)?) =>
            {
                Ok(commit::create(
                    repository,
                    tree,
                    &[tip, self.work],
                    &self.messages.for_merge(),
                    Authorship::User,
                )?)
            }
            _ => self.squash(repository, tip, tree),
        }
    }

    fn squash(&self, repository: &Repository, tip: Oid, tree: Oid) -> LandingResult<Oid> {
        if tree == repository.tree_of(tip)? {
            return Ok(tip);
        }
        let message = self.messages.for_squash(repository, &self.own_commits(repository, tip)?)?;
        Ok(commit::create(repository, tree, &[tip], &message, Authorship::User)?)
    }

    /// Replays the session's commits on `tip`, so that they end in the tree `merged`.
    fn replay(&self, repository: &Repository, tip: Oid, merged: Oid) -> LandingResult<Oid> {
        let mut head = tip;
        for id in self.own_commits(repository, tip)? {
            let commit = commit::read(repository, id)?;
            let [parent] = commit.parents[..] else { continue };
            if parent == head {
                head = id;
                continue;
            }
            let before = repository.tree_of(parent)?;
            let onto = repository.tree_of(head)?;
            let tree = if self.has_resolution {
                // The agent has given its answer for these files, once, for all of its commits.
                markers::resolved_as(
                    repository,
                    &markers::merge(repository, Some(before), onto, commit.tree)?,
                    merged,
                )?
            } else {
                let with = format!(
                    "{}, when its commit {} is replayed (`merge` or `squash` would land it),",
                    self.branch,
                    id.short()
                );
                require_clean(merge::trees(repository, before, onto, commit.tree)?, &with)?
            };
            // As in git: a commit that the target already has goes, and one that was always empty stays.
            if tree != onto || commit.tree == before {
                head = commit::recreate(repository, &commit, tree, &[head], Authorship::User)?;
            }
        }
        // A merge commit can have changes of its own, and replaying drops it.
        if repository.tree_of(head)? != merged {
            head = commit::create(repository, merged, &[head], &self.messages.for_draft(), Authorship::User)?;
        }
        Ok(head)
    }

    /// The session's commits, parents first.
    fn own_commits(&self, repository: &Repository, tip: Oid) -> Result<Vec<Oid>> {
        let mut known = vec![self.fork.commit];
        // After an undo the target has the commits, but not their changes.
        if self.fork.kind != ForkKind::Recorded {
            known.push(tip);
        }
        Ok(repository.commits_since(self.work, &known)?)
    }
}

/// The merged tree, or the blocker that the work conflicts with what `with` describes.
pub(super) fn require_clean(merged: Merged, with: &str) -> LandingResult<Oid> {
    match merged {
        Merged::Clean(tree) => Ok(tree),
        Merged::Conflict(paths) => Err(Blocker::conflict(with, paths).into()),
    }
}
