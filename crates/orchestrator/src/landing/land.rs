//! Landing on a branch of this repository: by `merge`, `squash` or `rebase`, or uncommitted by `local`.

use derive_new::new;
use strawpot_git::{Authorship, Merged, Oid, Repository, commit, merge, status};

use super::candidate::{Candidate, Request};
use super::destination::{DETACHED, Destination, Locking};
use super::go_ahead::require_go_ahead;
use super::hooks::{self, Hooks};
use super::pull_request::route;
use super::target::{TRIES, Targets, Update, UpdateKind, Updated, kept_moving};
use super::verify::{self, Verifier};
use super::{choice, warnings};
use crate::history::fork::{self, Fork, Purpose};
use crate::history::message::Messages;
use crate::history::part::Part;
use crate::history::refs::{self, WorkRefs};
use crate::history::{drafts, rewrite, uncommitted};
use crate::model::{Blocker, Error, LandingResult, MergeOptions, MergeStrategy, Notice, Result, Step};
use crate::project::Project;
use crate::store::format::Since;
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
    /// Lands the freshly captured work, or only a `part` of it.
    pub(crate) fn land(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
        part: Option<&Part>,
    ) -> LandingResult<()> {
        let repository = self.project.git()?;
        let message = options.message.as_deref();
        let branch = branch_to_change(&session.record, strategy)?;
        let strategy = if part.is_some() && strategy.commits() { MergeStrategy::Squash } else { strategy };
        if matches!(strategy, MergeStrategy::Merge | MergeStrategy::Rebase) {
            // Before the turn, since signing can prompt.
            drafts::finish(repository, self.work_refs, session, message)?;
        }
        let _turn = self.queues.turn_to_land(&session.record, &branch)?;

        let checks = verify::commands_for(&session.record, options);
        let mut is_gated = !checks.is_empty();
        let mut last_verified = None;
        for round in 0..TRIES {
            if is_gated && round == TRIES_WITH_VERIFY {
                break;
            }
            let working = session.reporter.working(Step::Landing);
            // The user's checkout is never locked during verify, which can take long.
            let locking = if round > 0 && !is_gated { Locking::Early } else { Locking::Late };
            let destination = self.targets.destination(&session.record, &branch, strategy, locking)?;
            let mut candidate = build_candidate(repository, session, &destination, strategy, message, part)?;
            if candidate.from == candidate.to {
                let since = part.map(|part| Since { commit: part.commit, until: destination.tip });
                session.record.landings.since = since.or(session.record.landings.since);
                return Ok(());
            }
            drop(working);

            let hooks = Hooks::for_commits(self.project, &session.record, &candidate.ours, options)?;
            is_gated |= !hooks.is_empty();
            if is_gated {
                let commit = match strategy {
                    MergeStrategy::Local => {
                        preview_of_checkout(repository, session, &destination, &candidate)?
                    }
                    _ => candidate.to,
                };
                let tree = repository.tree_of(commit)?;
                let checks = if last_verified.replace(tree) == Some(tree) { &[] } else { &checks[..] };
                let messages = self.verifier.check(session, commit, checks, &hooks)?;
                candidate.to =
                    rewrite::with_messages(repository, candidate.to, &[candidate.from], &messages)?;
            }
            require_go_ahead(self.waiter, session)?;
            if self.apply(session, destination, &candidate, strategy)? == Updated::Done {
                return Ok(hooks::warn_if_skipped(self.project, &mut session.record, &candidate.ours)?);
            }
        }
        Err(kept_moving(&branch).into())
    }

    /// Goes through a landing as far as its gate, without a turn and without changing the target.
    /// Returns whether there was anything to run.
    pub(crate) fn dry_run(&self, session: &mut LockedSession, options: &MergeOptions) -> LandingResult<bool> {
        let repository = self.project.git()?;
        let record = &session.record;
        let strategy = choice::expected(repository, record);
        let (mut commit, mut ours) = (record.work()?, Vec::new());
        let target = route::target_for(repository, record, strategy)?;
        if let Some((branch, tip)) = target.filter(|_| !record.has_dirty_base()) {
            let work = record.work()?;
            let fork = match strategy {
                // A forge merges all that its branch has.
                MergeStrategy::Pr if record.landings.published.is_some() => {
                    Fork::by_history(repository, record, tip)?
                }
                MergeStrategy::Pr => Fork::without(repository, record, None)?,
                _ => fork::find_for(repository, record, tip, work, Purpose::Commit)?,
            };
            let mut request = Request::new(repository, record, &branch, strategy, (fork, work), None)?;
            request.authorship = Authorship::Safekeeping;
            let candidate = request.candidate_on(repository, tip)?;
            commit = candidate.to;
            ours = match strategy {
                MergeStrategy::Local => Vec::new(),
                // A forge makes the commit that lands.
                MergeStrategy::Pr if drafts::in_work(repository, record)?.is_empty() => Vec::new(),
                _ => candidate.ours,
            };
        }
        let checks = verify::commands_for(record, options);
        let hooks = Hooks::for_commits(self.project, record, &ours, options)?;
        self.verifier.check(session, commit, &checks, &hooks)?;
        Ok(!checks.is_empty() || !hooks.is_empty())
    }

    /// For freshly captured work that the user takes as a branch: runs the commit hooks on its drafts.
    pub(crate) fn finish_branch(
        &self,
        session: &mut LockedSession,
        options: &MergeOptions,
    ) -> LandingResult<()> {
        let finished = self.verifier.check_branch(session, &[], options)?;
        if finished != session.record.work()? {
            self.work_refs.set_work(session, finished)?;
            // The drafts are the user's commits now, and must not get a trailer twice.
            session.record.captured.drafts.clear();
        }
        Ok(session.save()?)
    }

    fn apply(
        &self,
        session: &mut LockedSession,
        destination: Destination,
        candidate: &Candidate,
        strategy: MergeStrategy,
    ) -> LandingResult<Updated> {
        let repository = self.project.git()?;
        let Candidate { from, to, fork, work, .. } = *candidate;
        let is_part = work != session.record.work()?;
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
        if is_part {
            let name = format!("part-{}", work.short());
            refs::pin(repository, &session.record, &name, work, "strawpot: land")?;
        }
        let tip = destination.tip;
        let kind = if is_part || session.is_visit() { UpdateKind::Interim } else { UpdateKind::Landing };
        let update = Update { from, to, strategy, fork: fork.commit, work, kind };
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
    part: Option<&Part>,
) -> LandingResult<Candidate> {
    let record = &session.record;
    let tip = destination.tip;
    let (fork, work) = match part {
        Some(part) => (part.fork, part.commit),
        None => {
            (fork::find_for(repository, record, tip, record.work()?, Purpose::of(strategy))?, record.work()?)
        }
    };
    if strategy == MergeStrategy::Local {
        // Nothing is merged here: updating the checkout applies the session's changes to its files.
        return Ok(Candidate { from: fork.to_commit(repository)?, to: work, fork, work, ours: Vec::new() });
    }
    let mut message = message.map(str::to_owned);
    if let Some(part) = part {
        let commits = repository.commits_since(record.work()?, &[fork.commit, tip])?;
        message =
            Some(Messages::new(record, message.as_deref()).for_part(repository, &commits, &part.paths)?);
    }
    let request =
        Request::new(repository, record, &destination.branch, strategy, (fork, work), message.as_deref())?;
    let candidate = request.candidate_on(repository, tip)?;
    warnings::announce_missing_identity(repository, session, tip, candidate.to)?;
    Ok(candidate)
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
