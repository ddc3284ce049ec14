//! Bringing captured work to its target: queue, merge, verify, carry.

pub(crate) mod borrowed;
mod carry;
mod catch_up;
mod caveats;
mod drafts;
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
use strawpot_git::{Authorship, Checkout, Expect, Obstacle, RefUpdate, Reservation};

use self::carry::blocked;
use crate::lifecycle::Hold;
use crate::session::{Held, Landing, Pending, Record};
use crate::{Error, MergeOptions, MergeStrategy, Oid, Reason, Result, State, Step};

/// How often a landing starts over because someone else moved the target. Each verify is costly.
const TRIES_WITH_VERIFY: u32 = 3;
const TRIES: u32 = 30;
/// In the place of a branch's name, which it can never be: a `local` landing in a checkout that was on none.
const DETACHED: &str = "HEAD";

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

    /// `local` needs only the checkout, and so no branch.
    pub(crate) fn can_land_by(&self, strategy: MergeStrategy) -> bool {
        let strategy = if strategy == MergeStrategy::Ask { self.usual_landing() } else { strategy };
        self.target.is_some() || strategy == MergeStrategy::Local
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
        let branch = match local {
            true => self.record.origin_branch.clone().or(Some(DETACHED.to_owned())),
            false => self.record.target.clone(),
        };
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
                true => (fork.to_commit(self.repository()?)?, work),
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
            if fork.has_withdrawn {
                // It may be a commit of ours, which an undo will count from.
                let pin = self.record.ref_name(format_args!("fork-{}", fork.commit.short()));
                self.repository()?
                    .update_refs(&[RefUpdate::set(pin, fork.commit, Expect::Anything)], "strawpot: land")?;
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
        let mut checkouts = match branch {
            DETACHED => Vec::from_iter(self.origin_checkout()?),
            branch => repository.checkouts_of(branch)?,
        };
        checkouts.retain(|checkout| !local || checkout.work_tree == self.record.origin);
        let busy = |detail: String| Ok(Err(Hold::new(Reason::TargetBusy, detail)));
        match checkouts.as_slice() {
            [] if branch == DETACHED => return busy(format!("{} is missing", self.record.origin.display())),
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
        let tip = match &checkout {
            Some(checkout) if branch == DETACHED => repository.head_commit(&checkout.git_dir)?,
            _ => repository.branch_tip(branch)?,
        };
        match tip {
            Some(tip) => Ok(Ok(Destination { branch: branch.to_owned(), tip, checkout, reserved })),
            None => gone(format!("Its target, {branch}, no longer exists")),
        }
    }
}

fn interrupted() -> Hold {
    Hold::new(Reason::Interrupted, "It was interrupted before it could land")
}

fn kept_moving(branch: &str) -> Hold {
    Hold::new(Reason::TargetBusy, format!("{branch} or its files kept changing while it tried to land"))
}
