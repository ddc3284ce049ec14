//! A session's work on one base: the candidate that would land, and the commit that the gate is to see.

use strawpot_git::{Authorship, Merged, Oid, Repository, commit, merge, status};

use super::candidate::{Candidate, Request};
use super::destination::Destination;
use crate::history::fork::{self, Fork, Purpose};
use crate::history::message::Messages;
use crate::history::part::Part;
use crate::model::{Blocker, LandingResult, MergeStrategy, Result};
use crate::store::{Build, LockedSession, Record};

/// What a landing has been asked to do.
pub(super) struct Order<'a> {
    pub(super) repository: &'a Repository,
    pub(super) branch: &'a str,
    pub(super) strategy: MergeStrategy,
    pub(super) message: Option<&'a str>,
    pub(super) part: Option<&'a Part>,
    /// Whether the gate may have anything to run.
    pub(super) is_gated: bool,
}

pub(super) struct Attempt {
    pub(super) candidate: Candidate,
    /// What the gate is to see: the candidate or, under `local`, the checkout's files with its changes.
    pub(super) commit: Oid,
    pub(super) tree: Oid,
    pub(super) build: Build,
    /// The tip on which it can land as it is, if any.
    fits: Option<Oid>,
}

impl Order<'_> {
    pub(super) fn is_uncommitted(&self) -> bool {
        self.strategy == MergeStrategy::Local
    }

    /// On the target as it is. That is the `earlier` attempt, if nothing has changed for it.
    pub(super) fn on_destination(
        &self,
        session: &LockedSession,
        destination: &Destination,
        earlier: Option<Attempt>,
    ) -> LandingResult<Attempt> {
        let (repository, tip) = (self.repository, destination.tip);
        let changes = self.changes(&session.record, tip)?;
        let still_fits =
            |it: &Attempt| it.fits == Some(tip) && (it.candidate.fork, it.candidate.work) == changes;
        if let Some(attempt) = earlier.filter(still_fits) {
            return Ok(attempt);
        }
        if !self.is_uncommitted() {
            return self.committed(&session.record, tip, changes, Authorship::User);
        }
        let mut files = None;
        if self.is_gated {
            let committed = repository.tree_of(tip)?;
            files = Some(match &destination.checkout {
                Some(checkout) => {
                    status::working_tree(repository, checkout, committed, &|_| true, &session.scratch()?)?.0
                }
                None => committed,
            });
        }
        Ok(Attempt { fits: Some(tip), ..self.uncommitted(tip, files, changes)? })
    }

    /// On what those ahead in the queue are expected to make of the target.
    pub(super) fn on_expected(&self, record: &Record, base: Oid) -> LandingResult<Attempt> {
        if self.is_uncommitted() {
            let tip = self.repository.branch_tip(self.branch)?.map_or_else(|| record.base(), Ok)?;
            return self.uncommitted(tip, Some(base), self.changes(record, tip)?);
        }
        // Nobody is asked for a passphrase over a guess.
        let is_signed = commit::is_signing_on(self.repository);
        let authorship = if is_signed { Authorship::Safekeeping } else { Authorship::User };
        let attempt = self.committed(record, base, self.changes(record, base)?, authorship)?;
        Ok(Attempt { fits: attempt.fits.filter(|_| !is_signed), ..attempt })
    }

    /// Where the changes that are to land begin, and the commit that has them.
    fn changes(&self, record: &Record, tip: Oid) -> Result<(Fork, Oid)> {
        if let Some(part) = self.part {
            return Ok((part.fork, part.commit));
        }
        let work = record.work()?;
        Ok((fork::find_for(self.repository, record, tip, work, Purpose::of(self.strategy))?, work))
    }

    fn committed(
        &self,
        record: &Record,
        tip: Oid,
        (fork, work): (Fork, Oid),
        authorship: Authorship,
    ) -> LandingResult<Attempt> {
        let repository = self.repository;
        let mut message = self.message.map(str::to_owned);
        if let Some(part) = self.part {
            let commits = repository.commits_since(record.work()?, &[fork.commit, tip])?;
            message =
                Some(Messages::new(record, self.message).for_part(repository, &commits, &part.paths)?);
        }
        let mut request =
            Request::new(repository, record, self.branch, self.strategy, (fork, work), message.as_deref())?;
        request.authorship = authorship;
        let candidate = request.candidate_on(repository, tip)?;
        let (commit, tree) = (candidate.to, repository.tree_of(candidate.to)?);
        let build = Build { base: tip, result: commit, is_uncommitted: false };
        Ok(Attempt { candidate, commit, tree, build, fits: Some(tip) })
    }

    /// Updating the checkout applies the changes to its `files`. They are only merged here for the gate to see.
    fn uncommitted(&self, tip: Oid, files: Option<Oid>, (fork, work): (Fork, Oid)) -> LandingResult<Attempt> {
        let repository = self.repository;
        let candidate =
            Candidate { from: fork.to_commit(repository)?, to: work, fork, work, ours: Vec::new() };
        let (mut commit, mut tree) = (work, repository.tree_of(work)?);
        if let Some(files) = files {
            tree = match merge::around_edits(repository, fork.tree, files, tree)? {
                Merged::Conflict(paths) => return Err(Blocker::conflict_with_checkout(paths).into()),
                Merged::Clean(tree) => tree,
            };
            let message = "The checkout with the session's changes";
            commit = commit::create(repository, tree, &[tip], message, Authorship::Safekeeping)?;
        }
        let build = Build { base: files.unwrap_or(fork.tree), result: tree, is_uncommitted: true };
        Ok(Attempt { candidate, commit, tree, build, fits: None })
    }
}
