//! Landing on a branch of this repository: by `merge`, `squash` or `rebase`, or uncommitted by `local`.

use derive_new::new;
use strawpot_git::{Authorship, Merged, Oid, Repository, commit, merge, status};

use super::candidate::{Candidate, Request};
use super::destination::{DETACHED, Destination, Locking};
use super::go_ahead::require_go_ahead;
use super::target::{TRIES, Targets, Update, Updated, kept_moving};
use super::verify::{self, Verifier};
use super::warnings;
use crate::history::fork::{self, Purpose};
use crate::history::refs::{self, WorkRefs};
use crate::history::{drafts, uncommitted};
use crate::model::{Blocker, Error, LandingResult, MergeOptions, MergeStrategy, Notice, Result, Step};
use crate::project::Project;
use crate::store::{LockedSession, Queues, Record, Waiter};

/// How often a landing with `verify` starts over because someone else moved the target. Each run is costly.
const TRIES_WITH_VERIFY: u32 = 3;

/// Takes a session's work through the queue and `verify` to its target.
#[derive(new)]
pub(crate) struct Lander<'a> {
    project: &'a Project,
    work_refs: &'a WorkRefs<'a>,
    queues: &'a Queues<'a>,
    verifier: &'a Verifier<'a>,
    targets: &'a Targets<'a>,
    waiter: &'a Waiter,
}

impl Lander<'_> {
    /// The work must have just been captured.
    pub(crate) fn land(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
    ) -> LandingResult<()> {
        let repository = self.project.git()?;
        let message = options.message.as_deref();
        let branch = branch_to_change(&session.record, strategy)?;
        if matches!(strategy, MergeStrategy::Merge | MergeStrategy::Rebase) {
            // Before the turn, since signing can prompt.
            drafts::finish(repository, self.work_refs, session, message)?;
        }
        let _turn = self.queues.turn_to_land(&session.record, &branch)?;

        let checks = verify::commands_for(&session.record, options);
        let tries = if checks.is_empty() { TRIES } else { TRIES_WITH_VERIFY };
        let mut last_verified = None;
        for round in 0..tries {
            let working = session.reporter.working(Step::Landing);
            // The user's checkout is never locked during verify, which can take long.
            let locking = if round > 0 && checks.is_empty() { Locking::Early } else { Locking::Late };
            let destination = self.targets.destination(&session.record, &branch, strategy, locking)?;
            let candidate = build_candidate(repository, session, &destination, strategy, message)?;
            if candidate.from == candidate.to {
                return Ok(());
            }
            drop(working);

            if !checks.is_empty() {
                let commit = match strategy {
                    MergeStrategy::Local => {
                        preview_of_checkout(repository, session, &destination, &candidate)?
                    }
                    _ => candidate.to,
                };
                let tree = repository.tree_of(commit)?;
                if last_verified != Some(tree) {
                    self.verifier.check(session, commit, &checks)?;
                    last_verified = Some(tree);
                }
            }
            require_go_ahead(self.waiter, session)?;
            if self.apply(session, destination, &candidate, strategy)? == Updated::Done {
                return Ok(());
            }
        }
        Err(kept_moving(&branch).into())
    }

    /// Goes through a landing as far as `verify`, without a turn and without changing the target.
    pub(crate) fn dry_run(&self, session: &mut LockedSession) -> LandingResult<()> {
        let repository = self.project.git()?;
        let record = &session.record;
        let mut commit = record.work()?;
        if let Some((branch, tip)) = record.target_and_tip(repository)?.filter(|_| !record.has_dirty_base()) {
            let request =
                Request::new(repository, record, (&branch, tip), record.config.session.merge_strategy, None)?;
            let tree = request.merged_tree(repository, tip)?;
            commit = commit::create(
                repository,
                tree,
                &[tip],
                "The work as it would land",
                Authorship::Safekeeping,
            )?;
        }
        let checks = record.config.session.verify.clone();
        self.verifier.check(session, commit, &checks)
    }

    fn apply(
        &self,
        session: &mut LockedSession,
        destination: Destination,
        candidate: &Candidate,
        strategy: MergeStrategy,
    ) -> LandingResult<Updated> {
        let repository = self.project.git()?;
        let Candidate { from, to, fork } = *candidate;
        if strategy == MergeStrategy::Local {
            let undone = uncommitted::taken_back(repository, &session.record)?;
            if !undone.is_empty() {
                session.reporter.notice(Notice::UndoesUserEdits(undone));
            }
        }
        if fork.has_withdrawn {
            // The fork may be a commit that we have just made, and an undo will count from it.
            let name = format!("fork-{}", fork.commit.short());
            refs::pin(repository, &session.record, &name, fork.commit, "strawpot: land")?;
        }
        let tip = destination.tip;
        let update =
            Update { from, to, strategy, fork: fork.commit, work: session.record.work()?, is_undo: false };
        let updated = self.targets.update(session, destination, update)?;
        if updated == Updated::Done {
            let announced = warnings::announce_base(repository, session, &fork, tip, strategy);
            session.reporter.tolerate("describe the landing", announced);
        }
        Ok(updated)
    }
}

fn branch_to_change(record: &Record, strategy: MergeStrategy) -> Result<String> {
    if strategy == MergeStrategy::Local {
        return Ok(record.origin.branch.as_deref().unwrap_or(DETACHED).to_owned());
    }
    record.target.clone().ok_or_else(|| Error::NoTarget(record.id.clone()))
}

fn build_candidate(
    repository: &Repository,
    session: &LockedSession,
    destination: &Destination,
    strategy: MergeStrategy,
    message: Option<&str>,
) -> LandingResult<Candidate> {
    let record = &session.record;
    let tip = destination.tip;
    if strategy == MergeStrategy::Local {
        // Nothing is merged here: updating the checkout applies the session's changes to its files.
        let work = record.work()?;
        let fork = fork::find_for(repository, record, tip, work, Purpose::ChangeFiles)?;
        return Ok(Candidate { from: fork.to_commit(repository)?, to: work, fork });
    }
    let request = Request::new(repository, record, (&destination.branch, tip), strategy, message)?;
    let to = request.build_on(repository, tip)?;
    warnings::announce_missing_identity(repository, session, tip, to)?;
    Ok(Candidate { from: tip, to, fork: request.fork })
}

/// The checkout's files as a `local` landing would leave them, as a commit to verify.
fn preview_of_checkout(
    repository: &Repository,
    session: &LockedSession,
    destination: &Destination,
    candidate: &Candidate,
) -> LandingResult<Oid> {
    let committed = repository.tree_of(destination.tip)?;
    let files = match &destination.checkout {
        Some(checkout) => {
            status::working_tree(repository, checkout, committed, &|_| true, &session.scratch()?)?.0
        }
        None => committed,
    };
    match merge::around_edits(repository, candidate.fork.tree, files, repository.tree_of(candidate.to)?)? {
        Merged::Conflict(paths) => Err(Blocker::conflict_with_checkout(paths).into()),
        Merged::Clean(tree) => {
            let message = "The checkout with the session's changes";
            Ok(commit::create(repository, tree, &[destination.tip], message, Authorship::Safekeeping)?)
        }
    }
}
