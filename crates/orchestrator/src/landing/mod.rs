//! Bringing captured work to its target: queue, merge, verify, carry.

mod catch_up;
mod caveats;
pub(crate) mod forecast;
mod fork;
mod latest;
mod message;
mod publish;
pub(crate) mod queue;
mod result;
pub(crate) mod rewrite;
mod undo;
mod unresolved;
mod verify;

use jiff::Timestamp;
use strawpot_fs::Writer;
use strawpot_git::{Authorship, Carried, Carry, Checkout, Obstacle, Reservation};

use crate::frontend::some_of;
use crate::lifecycle::Hold;
use crate::session::{Held, Landing, Pending, Record, Since, Stage};
use crate::{Error, MergeOptions, MergeStrategy, Notice, Oid, Reason, Result, State, Step};

/// How often a landing starts over because someone else moved the target. Each verify is costly.
const TRIES_WITH_VERIFY: u32 = 3;
const TRIES: u32 = 30;

/// What was achieved, or why the work is held back. Being held back is not an error.
pub(crate) type Attempt<T> = Result<std::result::Result<T, Hold>>;

/// Unwraps an [`Attempt`], returning early if it was held back.
macro_rules! unless_held {
    ($attempt:expr) => {
        match $attempt? {
            Ok(value) => value,
            Err(hold) => return Ok(Err(hold)),
        }
    };
}
use unless_held;

/// A branch as it is right now, and the checkout that has it.
struct Destination {
    branch: String,
    tip: Oid,
    checkout: Option<Checkout>,
    reserved: Option<Reservation>,
}

impl Record {
    /// What "merge it" means when no strategy says.
    pub(crate) fn usual_landing(&self) -> MergeStrategy {
        if self.snapshot.is_some() { MergeStrategy::Local } else { MergeStrategy::Merge }
    }

    /// What `merge` does unless it is told otherwise.
    pub(crate) fn landing_strategy(&self) -> MergeStrategy {
        match self.config.session.merge_strategy {
            MergeStrategy::Ask | MergeStrategy::Branch | MergeStrategy::Discard => self.usual_landing(),
            own => own,
        }
    }
}

impl Held<'_> {
    pub(crate) fn land(&mut self, strategy: MergeStrategy, options: &MergeOptions) -> Attempt<State> {
        let local = strategy == MergeStrategy::Local;
        let branch = if local { self.record.origin_branch.clone() } else { self.record.target.clone() };
        let branch = branch.ok_or_else(|| Error::NoTarget(self.record.id.clone()))?;
        if matches!(strategy, MergeStrategy::Merge | MergeStrategy::Rebase) {
            // Before the turn, since signing can prompt.
            self.finish_drafts(options.message.as_deref())?;
        }
        let Some(_turn) = self.take_turn(&branch, true)? else { return Ok(Err(interrupted())) };
        let gate = self.verify_commands(options);
        let mut verified = None;
        for attempt in 0..if gate.is_empty() { TRIES } else { TRIES_WITH_VERIFY } {
            let working = self.context.working(Step::Landing);
            // After losing one race, lock the checkout first. Never during verify, which can take long.
            let destination = unless_held!(self.destination(&branch, local, attempt > 0 && gate.is_empty()));
            let (work, tip) = (self.record.work()?, destination.tip);
            let fork = self.context.fork_point_at(&self.record, destination.tip, work, !local)?;
            let (from, to) = match local {
                true => (self.as_commit(&fork)?, work),
                false => {
                    (destination.tip, unless_held!(self.result_on(&destination, &fork, strategy, options)))
                }
            };
            if from == to {
                return Ok(Ok(State::Landed));
            }
            drop(working);
            if !gate.is_empty() {
                let candidate =
                    if local { unless_held!(self.local_preview(&destination, &fork)) } else { to };
                let tree = self.repository()?.tree_of(candidate)?;
                if verified.replace(tree) != Some(tree) {
                    unless_held!(self.verify(candidate, &gate));
                }
            }
            if self.context.should_stop(&self.record) {
                return Ok(Err(interrupted()));
            }
            if local {
                self.warn_of_undone_edits()?;
            }
            let landing = self.new_landing(strategy, &branch, (!local).then_some(to), fork.commit, work);
            if unless_held!(self.carry(destination, from, to, Pending { landing, undo: false })) {
                self.context
                    .tolerate(|| "describe the landing".to_owned(), self.announce_base(&fork, tip, strategy));
                return Ok(Ok(State::Landed));
            }
        }
        Ok(Err(kept_moving(&branch)))
    }

    /// Goes through a landing as far as `verify`, without a turn and without changing the target.
    pub(crate) fn try_landing(&mut self) -> Attempt<()> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let mut candidate = work;
        if let Some((branch, tip)) = self.target_tip()?.filter(|_| self.record.snapshot.is_none()) {
            let fork = self.context.fork_point_at(&self.record, tip, work, true)?;
            let merged = self.merged_with(tip, &fork, self.record.config.session.merge_strategy)?;
            let tree = unless_held!(result::clean(merged, &branch));
            candidate =
                repository.commit(tree, &[tip], "The work as it would land", Authorship::Safekeeping)?;
        }
        match self.verify_commands(&MergeOptions::default()) {
            gate if gate.is_empty() => Ok(Ok(())),
            gate => self.verify(candidate, &gate),
        }
    }

    fn target_tip(&self) -> Result<Option<(String, Oid)>> {
        Ok(self.record.target.clone().zip(self.record.target_tip(self.repository()?)?))
    }

    fn new_landing(
        &mut self,
        strategy: MergeStrategy,
        branch: &str,
        commit: Option<Oid>,
        fork: Oid,
        work: Oid,
    ) -> Landing {
        self.record.receipts += 1;
        let receipt = self.record.ref_name(format_args!("landing-{}", self.record.receipts));
        Landing { strategy, branch: branch.to_owned(), commit, receipt, fork, work, at: Timestamp::now() }
    }

    /// With `local`, it must be the checkout that the session was started from.
    fn destination(&self, branch: &str, local: bool, reserve: bool) -> Attempt<Destination> {
        let repository = self.repository()?;
        let gone = |what: String| {
            Ok(Err(Hold::new(Reason::LandFailed, format!("{what}; `--into` names another target"))))
        };
        if let Some(parent) = self.record.parent.as_ref().filter(|parent| parent.branch == branch)
            && self.context.load(&parent.id)?.is_none_or(|now| now.uid != parent.uid)
        {
            return gone(format!("Its parent, {}, has ended", parent.id));
        }
        let mut checkouts = repository.checkouts_of(branch)?;
        checkouts.retain(|checkout| !local || checkout.work_tree == self.record.origin);
        let busy = |detail: String| Ok(Err(Hold::new(Reason::TargetBusy, detail)));
        match checkouts.as_slice() {
            [] if local => return busy(format!("{} is no longer on {branch}", self.record.origin.display())),
            [_, _, ..] => return busy(format!("{branch} is checked out in several places")),
            [only] if !only.work_tree.join(".git").exists() => {
                return busy(format!(
                    "{branch} is checked out at {}, which is missing",
                    only.work_tree.display()
                ));
            }
            [only] => {
                if let Some(operation) = repository.paused_operation(&only.git_dir)? {
                    return Ok(Err(blocked(Obstacle::Paused(operation), only)));
                }
            }
            [] => {}
        }
        let checkout = checkouts.pop();
        let reserved =
            checkout.as_ref().filter(|_| reserve).map(|checkout| repository.reserve(checkout)).transpose()?;
        match repository.branch_tip(branch)? {
            Some(tip) => Ok(Ok(Destination { branch: branch.to_owned(), tip, checkout, reserved })),
            None => gone(format!("Its target, {branch}, no longer exists")),
        }
    }

    /// Returns false if the destination changed meanwhile, and nothing was done.
    fn carry(&mut self, destination: Destination, from: Oid, to: Oid, pending: Pending) -> Attempt<bool> {
        let _working = self.context.working(Step::Landing);
        let Destination { ref branch, tip, ref checkout, reserved } = destination;
        // A long verify gives the user time to switch branches.
        if checkout.is_none() && !self.repository()?.checkouts_of(branch)?.is_empty() {
            return Ok(Ok(false));
        }
        let reason = format!("strawpot: {} {}", if pending.undo { "undo" } else { "land" }, self.record.id);
        let (commit, receipt) = (pending.landing.commit.is_some(), pending.landing.receipt.clone());
        self.record.pending = Some(pending);
        if let Err(error) = self.save() {
            self.record.pending = None;
            return Err(error);
        }
        let carry = Carry {
            checkout: checkout.as_ref(),
            branch,
            tip,
            from,
            to,
            commit,
            receipt: &receipt,
            reason: &reason,
        };
        let carried = self.carry_aloud(&carry, reserved);
        if self.settle_pending()? {
            if checkout.is_none() {
                self.context
                    .tolerate(|| format!("look for a switch to {branch}"), self.follow_switch(&carry));
            }
            return Ok(Ok(true));
        }
        match (carried?, checkout) {
            (Carried::Blocked(obstacle), Some(checkout)) => Ok(Err(blocked(obstacle, checkout))),
            _ => Ok(Ok(false)),
        }
    }

    fn carry_aloud(&self, carry: &Carry<'_>, reserved: Option<Reservation>) -> Result<Carried> {
        let mut left_alone = Vec::new();
        let carried = self.repository()?.carry(carry, reserved, &mut left_alone);
        self.context.announce_left_alone(left_alone);
        Ok(carried?)
    }

    /// Brings a landing that only moved its branch into a checkout that was switching to it.
    fn follow_switch(&self, landed: &Carry<'_>) -> Result<()> {
        let arrived =
            self.repository()?.checkout_arriving_at(landed.branch, &self.context.home.worktrees())?;
        let Some(checkout) = arrived else { return Ok(()) };
        let receipt = &format!("{}-checkout", landed.receipt);
        let carry = Carry { checkout: Some(&checkout), tip: landed.to, receipt, ..*landed };
        if !matches!(self.carry_aloud(&carry, None), Ok(Carried::Done)) {
            let branch = landed.branch.to_owned();
            self.context.notice(Notice::SwitchedMeanwhile { checkout: checkout.work_tree, branch });
        }
        Ok(())
    }

    /// Asks the repository whether the pending landing or undo happened, and changes the record to match.
    pub(crate) fn settle_pending(&mut self) -> Result<bool> {
        let repository = self.repository()?;
        let Some(Pending { landing, undo }) = self.record.pending.clone() else { return Ok(false) };
        let happened = match (landing.commit, repository.branch_tip(&landing.branch)?) {
            (Some(commit), Some(tip)) => repository.still_contains(tip, commit)?,
            (Some(_), None) => false,
            (None, _) => repository.read_ref(&landing.receipt)?.is_some(),
        };
        if happened && undo {
            self.mark_undone(landing.commit.map(|until| Since { commit: landing.fork, until }))?;
        } else if happened {
            let record = &mut self.record;
            record.since = landing.commit.map(|until| Since { commit: landing.work, until }).or(record.since);
            if matches!(landing.strategy, MergeStrategy::Merge | MergeStrategy::Rebase) {
                record.captured.drafts.clear();
            }
            record.landings.push(landing);
            record.set_state(State::Landed, None);
            if record.stage == Stage::Gone {
                record.stage = Stage::Removing;
            }
        }
        self.record.pending = None;
        Ok(happened)
    }
}

fn interrupted() -> Hold {
    Hold::new(Reason::Interrupted, "It was interrupted before it could land")
}

fn kept_moving(branch: &str) -> Hold {
    Hold::new(Reason::TargetBusy, format!("{branch} or its files kept changing while it tried to land"))
}

fn blocked(obstacle: Obstacle, checkout: &Checkout) -> Hold {
    let place = checkout.work_tree.display();
    match obstacle {
        Obstacle::Edits(paths) => Hold { with_checkout: true, ..Hold::conflict("your checkout", paths) },
        Obstacle::InTheWay(paths) => {
            let detail = format!("It would overwrite your untracked or ignored {}", some_of(&paths));
            Hold { conflicts: paths, with_checkout: true, ..Hold::new(Reason::Conflict, detail) }
        }
        Obstacle::NeedsCommit(path) => Hold::new(
            Reason::LandFailed,
            format!(
                "Its change to {} cannot be left uncommitted; `merge` or `squash` would land it",
                path.display()
            ),
        ),
        Obstacle::Paused(operation) => {
            Hold::new(Reason::TargetBusy, format!("A {operation} is paused in {place}"))
        }
        Obstacle::OpenForWriting(Writer { file, process }) => {
            let who =
                process.map_or("Another process".to_owned(), |(name, id)| format!("`{name}` (pid {id})"));
            let detail = format!("{who} has {} open for writing in {place}", file.display());
            Hold::new(Reason::TargetBusy, detail)
        }
        Obstacle::Locked(lock) => {
            Hold::new(Reason::TargetBusy, format!("Another git process holds {}", lock.display()))
        }
        _ => Hold::new(Reason::TargetBusy, format!("{place} has conflicts that are not resolved")),
    }
}
