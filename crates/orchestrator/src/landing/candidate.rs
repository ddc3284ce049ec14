//! What the target would become under each merge strategy. Only the object database is written.

use std::cell::RefCell;

use strawpot_git::{Authorship, Merged, Oid, Repository, commit, merge};

use super::replay::Replay;
use super::undo;
use crate::history::drafts;
use crate::history::fork::{Fork, ForkKind};
use crate::history::message::Messages;
use crate::model::{Blocker, Halt, LandingResult, MergeStrategy, Reason, Result};
use crate::store::Record;

/// What a landing would change: from one commit to another.
pub(super) struct Candidate {
    pub(super) from: Oid,
    pub(super) to: Oid,
    pub(super) fork: Fork,
    /// The session's commit whose changes these are.
    pub(super) work: Oid,
    /// The commits after `from` that are strawpot's and not the agent's, parents first.
    pub(super) ours: Vec<Oid>,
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
    /// Whether only the end of the work's commits is right. See [`repeats_landings`].
    must_squash: bool,
    pub(super) authorship: Authorship,
    /// The work's drafts, and the commits that have been made from them or for the landing.
    ours: RefCell<Vec<Oid>>,
}

impl Request {
    /// A request to commit the session's changes from `fork` to `work` on `branch`.
    pub(super) fn new(
        repository: &Repository,
        record: &Record,
        branch: &str,
        strategy: MergeStrategy,
        (fork, work): (Fork, Oid),
        message: Option<&str>,
    ) -> Result<Self> {
        Ok(Self {
            branch: branch.to_owned(),
            strategy,
            work,
            fork,
            messages: Messages::new(record, message),
            has_resolution: record.repair.resolved,
            must_squash: repeats_landings(repository, record, fork, work)?,
            authorship: Authorship::User,
            ours: RefCell::new(drafts::in_work(repository, record)?),
        })
    }

    /// What would follow `tip`.
    pub(super) fn candidate_on(&self, repository: &Repository, tip: Oid) -> LandingResult<Candidate> {
        let to = self.build_on(repository, tip)?;
        let mut ours = Vec::new();
        for commit in self.ours.borrow().iter().filter(|commit| repository.has_object(**commit)) {
            // A squash can be the very commit that capture made.
            if !ours.contains(commit)
                && repository.contains(to, *commit)?
                && !repository.contains(tip, *commit)?
            {
                ours.push(*commit);
            }
        }
        Ok(Candidate { from: tip, to, fork: self.fork, work: self.work, ours })
    }

    /// The files that `tip` would have with the work.
    fn merged_tree(&self, repository: &Repository, tip: Oid) -> LandingResult<Oid> {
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
    fn build_on(&self, repository: &Repository, tip: Oid) -> LandingResult<Oid> {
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
            _ if self.must_squash => self.squash(repository, tip, tree),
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
                self.commit(repository, tree, &[tip, self.work], &self.messages.for_merge())
            }
            _ => self.squash(repository, tip, tree),
        }
    }

    fn squash(&self, repository: &Repository, tip: Oid, tree: Oid) -> LandingResult<Oid> {
        if tree == repository.tree_of(tip)? {
            return Ok(tip);
        }
        let message = self.messages.for_squash(repository, &self.own_commits(repository, tip)?)?;
        self.commit(repository, tree, &[tip], &message)
    }

    fn commit(
        &self,
        repository: &Repository,
        tree: Oid,
        parents: &[Oid],
        message: &str,
    ) -> LandingResult<Oid> {
        let commit = commit::create(repository, tree, parents, message, self.authorship)?;
        self.ours.borrow_mut().push(commit);
        Ok(commit)
    }

    /// Replays the session's commits on `tip`, so that they end in the tree `merged`.
    fn replay(&self, repository: &Repository, tip: Oid, merged: Oid) -> LandingResult<Oid> {
        let replay = Replay {
            branch: &self.branch,
            answers: self.has_resolution.then_some(merged),
            authorship: self.authorship,
        };
        let (mut head, copies) = replay.onto(repository, tip, &self.own_commits(repository, tip)?)?;
        let copies_of_ours =
            Vec::from_iter(self.ours.borrow().iter().filter_map(|id| copies.get(id).copied()));
        self.ours.borrow_mut().extend(copies_of_ours);
        // A merge commit can have changes of its own, and replaying drops it.
        if repository.tree_of(head)? != merged {
            head = self.commit(repository, merged, &[head], &self.messages.for_draft())?;
        }
        Ok(head)
    }

    /// The session's commits, parents first.
    fn own_commits(&self, repository: &Repository, tip: Oid) -> Result<Vec<Oid>> {
        let mut known = vec![self.fork.commit];
        // After an undo the target has the commits, but not their changes.
        if self.fork.kind != ForkKind::Recorded || self.must_squash {
            known.push(tip);
        }
        Ok(repository.commits_since(self.work, &known)?)
    }
}

/// Whether the commits after `fork` have a part that has landed by itself, or a landing and its undo.
fn repeats_landings(repository: &Repository, record: &Record, fork: Fork, work: Oid) -> Result<bool> {
    let landings = &record.landings;
    let has_landed_part =
        landings.done.iter().any(|landing| landing.is_interim && landing.work == fork.commit);
    if has_landed_part && !repository.contains(work, fork.commit)? {
        return Ok(true);
    }
    if landings.undone().is_some() {
        let subject = undo::subject(&record.id);
        for id in repository.commits_since(work, &[fork.commit])? {
            if commit::message(repository, id)?.lines().next() == Some(&subject) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The merged tree, or the blocker that the work conflicts with what `with` describes.
pub(super) fn require_clean(merged: Merged, with: &str) -> LandingResult<Oid> {
    match merged {
        Merged::Clean(tree) => Ok(tree),
        Merged::Conflict(paths) => Err(Blocker::conflict(with, paths).into()),
    }
}
