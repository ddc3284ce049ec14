//! The step of a landing or an undo that changes the target, and what the record says before and after.

use strawpot_fs::Writer;
use strawpot_git::{Checkout, CheckoutUpdate, Obstacle, Reservation, Switch, UpdateOutcome};

use super::{Attempt, DETACHED, Destination, TRIES};
use crate::frontend::some_of;
use crate::lifecycle::Hold;
use crate::session::{Held, Pending, Since, Stage};
use crate::{MergeStrategy, Notice, Oid, Reason, Result, State, Step};

impl Held<'_> {
    /// Returns false if the destination changed meanwhile, and nothing was done.
    pub(super) fn carry(
        &mut self,
        destination: Destination,
        from: Oid,
        to: Oid,
        pending: Pending,
    ) -> Attempt<bool> {
        let _working = self.context.working(Step::Landing);
        let Destination { ref branch, tip, ref checkout, reserved } = destination;
        if checkout.is_none() {
            let repository = self.repository()?;
            if let Some(Switch::Undecided(busy)) =
                repository.await_switch(branch, &self.context.home.worktrees())?
            {
                return Ok(Err(blocked(Obstacle::Locked(busy.git_dir.join("index.lock")), &busy)));
            }
            // A long verify, too, gives the user time to switch branches.
            if !repository.checkouts_of(branch)?.is_empty() {
                return Ok(Ok(false));
            }
        }
        let reason = format!("strawpot: {} {}", if pending.undo { "undo" } else { "land" }, self.record.id);
        let (commit, receipt) = (pending.landing.commit.is_some(), pending.landing.receipt.clone());
        self.record.pending = Some(pending);
        if let Err(error) = self.save() {
            self.record.pending = None;
            return Err(error);
        }
        let carry = CheckoutUpdate {
            checkout: checkout.as_ref(),
            branch: (branch != DETACHED).then_some(branch),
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
                self.context.tolerate(
                    || format!("look for a switch to {branch}"),
                    self.follow_switch(branch, &carry),
                );
            } else {
                self.context.tolerate(
                    || "look for moved submodules".to_owned(),
                    self.warn_of_moved_submodules(from, to),
                );
            }
            return Ok(Ok(true));
        }
        match (carried?, checkout) {
            (UpdateOutcome::Blocked(obstacle), Some(checkout)) => Ok(Err(blocked(obstacle, checkout))),
            _ => Ok(Ok(false)),
        }
    }

    fn carry_aloud(
        &self,
        carry: &CheckoutUpdate<'_>,
        reserved: Option<Reservation>,
    ) -> Result<UpdateOutcome> {
        let mut left_alone = Vec::new();
        let carried = self.repository()?.update_checkout(carry, reserved, &mut left_alone);
        self.context.announce_left_alone(left_alone);
        Ok(carried?)
    }

    /// Brings a landing that only moved its branch into a checkout that was switching to it.
    fn follow_switch(&self, branch: &str, landed: &CheckoutUpdate<'_>) -> Result<()> {
        let checkout = match self.repository()?.await_late_switch(branch, &self.context.home.worktrees())? {
            None => return Ok(()),
            Some(Switch::Undecided(checkout)) => checkout,
            Some(Switch::Arrived(checkout)) => {
                let receipt = &format!("{}-checkout", landed.receipt);
                let carry = CheckoutUpdate { checkout: Some(&checkout), tip: landed.to, receipt, ..*landed };
                let mut tries = (0..TRIES).map(|_| self.carry_aloud(&carry, None));
                if let Some(Ok(UpdateOutcome::Done)) =
                    tries.find(|tried| !matches!(tried, Ok(UpdateOutcome::Raced)))
                {
                    return Ok(());
                }
                checkout
            }
        };
        let branch = branch.to_owned();
        self.context.notice(Notice::SwitchedMeanwhile { checkout: checkout.work_tree, branch });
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

pub(super) fn blocked(obstacle: Obstacle, checkout: &Checkout) -> Hold {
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
