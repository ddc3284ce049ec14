//! Landing on a branch of this repository: by `merge`, `squash` or `rebase`, or uncommitted by `local`.

use derive_new::new;
use strawpot_git::Authorship;

use super::attempt::Order;
use super::candidate::{Candidate, Request};
use super::destination::{DETACHED, Destination, Locking};
use super::go_ahead::require_go_ahead;
use super::hooks::{self, Hooks};
use super::leftovers::Leftovers;
use super::line::{Line, Position};
use super::passage::Passage;
use super::pull_request::route;
use super::target::{TRIES, Targets, Update, UpdateKind, Updated, kept_moving};
use super::verify::{self, Verifier};
use super::{choice, warnings};
use crate::history::fork::{self, Fork, Purpose};
use crate::history::part::Part;
use crate::history::refs::{self, WorkRefs};
use crate::history::{drafts, uncommitted};
use crate::model::{Error, Event, LandingResult, MergeOptions, MergeStrategy, Notice, Result, Step};
use crate::project::Project;
use crate::store::format::Since;
use crate::store::{LockedSession, Queues, Record, Waiter, interruption_blocks};

/// Takes a session's work through the queue and `verify` to its target.
#[derive(new)]
pub(crate) struct Lander<'a> {
    project: &'a Project,
    work_refs: &'a WorkRefs<'a>,
    queues: &'a Queues<'a>,
    leftovers: &'a Leftovers<'a>,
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
        let checks = verify::commands_for(&session.record, options);
        let is_gated =
            !checks.is_empty() || (strategy.commits() && hooks::are_wanted(&session.record, options));
        let gate = is_gated.then(|| self.verifier.gate(session, checks, options)).transpose()?;
        let order = Order { repository, branch: &branch, strategy, message, part, is_gated };

        let jobs = gate.as_ref().map_or(1, |gate| gate.pace.verify_jobs);
        let place = self.queues.line_up_to_land(&session.record, &branch, jobs)?;
        session.reporter.event(&Event::InLine { target: &branch, jobs });
        let passage = Passage {
            project: self.project,
            verifier: self.verifier,
            waiter: self.waiter,
            order: &order,
            options,
            gate,
            line: Line::new(repository, self.leftovers, place, order.is_uncommitted(), is_gated),
            verdicts: Default::default(),
            setbacks: Default::default(),
        };
        self.go_through_queue(session, passage)
    }

    fn go_through_queue(&self, session: &mut LockedSession, mut passage: Passage<'_>) -> LandingResult<()> {
        let order @ Order { repository, branch, strategy, part, .. } = passage.order;
        let (mut earlier, mut races) = (None, 0);
        while races < TRIES {
            match passage.line.next_position(session).map_err(interruption_blocks)? {
                Position::Behind(base) => {
                    earlier = passage.speculate(session, base)?;
                    continue;
                }
                // What others have landed under `local` does not show in the tip.
                Position::Front { has_rejoined: true } => earlier = None,
                Position::Front { .. } => {}
            }
            let working = session.reporter.working(Step::Landing);
            // The user's checkout is never locked during verify, which can take long.
            let locking = if races > 0 && passage.is_idle() { Locking::Early } else { Locking::Late };
            let mut destination = self.targets.destination(&session.record, branch, *strategy, locking)?;
            let attempt = order.on_destination(session, &destination, earlier.take())?;
            let (tip, candidate) = (destination.tip, &attempt.candidate);
            if candidate.from == candidate.to {
                let since = part.map(|part| Since { commit: part.commit, until: tip });
                session.record.landings.since = since.or(session.record.landings.since);
                return Ok(());
            }
            drop(working);

            if let Some(to) = passage.clear(session, &attempt, &mut destination)? {
                require_go_ahead(self.waiter, session)?;
                let cleared = Candidate { to, ours: Vec::new(), ..*candidate };
                if passage.line.hold_firm()?
                    && self.apply(session, destination, &cleared, *strategy)? == Updated::Done
                {
                    self.verifier.note_delivery(attempt.tree);
                    if strategy.commits() {
                        warnings::announce_missing_identity(repository, session, tip, to)?;
                    }
                    return Ok(hooks::warn_if_skipped(self.project, &mut session.record, &candidate.ours)?);
                }
                races += 1;
            } else {
                earlier = Some(attempt);
            }
        }
        Err(kept_moving(branch).into())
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
        self.verifier.check(session, commit, &checks, &hooks, options)?;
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
