//! The step of a landing or an undo that changes the target, and what the record says before and after.

use derive_new::new;
use jiff::Timestamp;
use strawpot_git::{
    CheckoutUpdate, Obstacle, Oid, Repository, Reservation, Switch, UpdateOutcome, checkout_update,
};

use super::destination::{DETACHED, Destination, Locking, blocked_by, target_is_gone};
use super::{onto_lead, warnings};
use crate::history::follow_up;
use crate::history::refs;
use crate::model::{
    Blocker, LandingResult, MergeStrategy, Notice, Outcome, Reason, Reporter, Result, Step, Transition,
};
use crate::project::{Home, Project};
use crate::store::format::{Landing, Pending, Since};
use crate::store::{LockedSession, Record, Store, delegates};
use crate::workspace::bay;
use crate::workspace::isolation::Isolation;

/// How often an update starts over because someone else has changed the target.
pub(super) const TRIES: u32 = 30;

/// What a landing or an undo does to its destination.
pub(super) struct Update {
    /// The change is the difference between these two commits. Unless it is `local`, the branch moves to `to`.
    pub(super) from: Oid,
    pub(super) to: Oid,
    pub(super) strategy: MergeStrategy,
    /// The session's commits after `fork`, up to `work`, are the ones that land or are undone.
    pub(super) fork: Oid,
    pub(super) work: Oid,
    pub(super) kind: UpdateKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UpdateKind {
    /// A landing that ends the session.
    Landing,
    /// A landing after which the session goes on.
    Interim,
    Undo,
}

#[derive(PartialEq, Eq)]
pub(super) enum Updated {
    Done,
    /// The destination changed meanwhile, and nothing was done.
    Raced,
}

/// Changes target branches, and the checkouts that have them.
#[derive(new)]
pub(crate) struct Targets<'a> {
    project: &'a Project,
    home: &'a Home,
    store: &'a Store,
    isolation: &'a Isolation<'a>,
}

impl Targets<'_> {
    /// Where `branch` is now, if the session can change it.
    pub(super) fn destination(
        &self,
        record: &Record,
        branch: &str,
        strategy: MergeStrategy,
        locking: Locking,
    ) -> LandingResult<Destination> {
        if let Some(parent) = record.parent.as_ref().filter(|parent| parent.branch == branch)
            && self.store.load(&parent.id)?.is_none_or(|now| now.uid != parent.uid)
        {
            return Err(target_is_gone(format!("Its parent, {}, has ended", parent.id)).into());
        }
        Destination::find(self.project, record, branch, strategy, locking)
    }

    /// Saves the update as pending, makes it, and changes the record to match. That last change is not saved.
    pub(super) fn update(
        &self,
        session: &mut LockedSession,
        destination: Destination,
        update: Update,
    ) -> LandingResult<Updated> {
        let repository = self.project.git()?;
        let _working = session.reporter.working(Step::Landing);
        let Destination { branch, tip, mut checkout, mut reservation } = destination;
        let lead = delegates::lead_of(self.store, &session.record)
            .filter(|lead| lead.branch().is_ok_and(|own| own == branch));
        if let Some(lead) = &lead {
            if checkout.is_some_and(|checkout| checkout.work_tree != lead.environment.path) {
                let detail = format!("{branch} is checked out outside its session");
                return Err(Blocker::new(Reason::TargetBusy, detail).into());
            }
            (checkout, reservation) = (None, None);
            if repository.branch_tip(&branch)? != Some(tip) {
                return Ok(Updated::Raced);
            }
            onto_lead::write(repository, self.isolation, lead, &session.scratch()?, (tip, update.to))?;
        } else if checkout.is_none() && self.is_checked_out_by_now(&branch)? {
            return Ok(Updated::Raced);
        }
        let receipt = save_as_pending(session, &branch, &update)?;
        let request = CheckoutUpdate {
            checkout: checkout.as_ref(),
            branch: (branch != DETACHED).then_some(&branch),
            tip,
            from: update.from,
            to: update.to,
            commit: update.strategy != MergeStrategy::Local,
            receipt: &receipt,
            reason: &format!(
                "strawpot: {} {}",
                if update.kind == UpdateKind::Undo { "undo" } else { "land" },
                session.record.id
            ),
        };
        let outcome = update_checkout(repository, &session.reporter, &request, reservation);

        // Whatever git reported, only the repository can tell whether the update happened.
        if settle_pending(repository, session)? {
            if update.kind == UpdateKind::Undo {
                session.reporter.tolerate("drop what verify built of the work", bay::distrust_all(self.home));
            }
            if checkout.is_some() {
                let warned = warnings::warn_of_moved_submodules(
                    repository,
                    &mut session.record,
                    update.from,
                    update.to,
                );
                session.reporter.tolerate("look for moved submodules", warned);
            } else if lead.is_none() {
                let followed = self.follow_switch(&session.reporter, &branch, &request);
                session.reporter.tolerate(format_args!("look for a switch to {branch}"), followed);
            }
            return Ok(Updated::Done);
        }
        match (outcome?, &checkout) {
            (UpdateOutcome::Blocked(obstacle), Some(checkout)) => Err(blocked_by(obstacle, checkout).into()),
            _ => Ok(Updated::Raced),
        }
    }

    /// For a branch that no checkout had. A long verify gives the user time to switch to it.
    fn is_checked_out_by_now(&self, branch: &str) -> LandingResult<bool> {
        let repository = self.project.git()?;
        if let Some(Switch::Undecided(busy)) =
            checkout_update::await_switch(repository, branch, &self.home.worktrees())?
        {
            return Err(blocked_by(Obstacle::Locked(busy.git_dir.join("index.lock")), &busy).into());
        }
        Ok(!repository.checkouts_of(branch)?.is_empty())
    }

    /// Brings a landing that only moved its branch into a checkout that was switching to that branch.
    fn follow_switch(&self, reporter: &Reporter, branch: &str, landed: &CheckoutUpdate<'_>) -> Result<()> {
        let repository = self.project.git()?;
        let checkout = match checkout_update::await_late_switch(repository, branch, &self.home.worktrees())? {
            None => return Ok(()),
            Some(Switch::Undecided(checkout)) => checkout,
            Some(Switch::Arrived(checkout)) => {
                let receipt = &format!("{}-checkout", landed.receipt);
                let request =
                    CheckoutUpdate { checkout: Some(&checkout), tip: landed.to, receipt, ..*landed };
                let mut tries = (0..TRIES).map(|_| update_checkout(repository, reporter, &request, None));
                if let Some(Ok(UpdateOutcome::Done)) =
                    tries.find(|tried| !matches!(tried, Ok(UpdateOutcome::Raced)))
                {
                    return Ok(());
                }
                checkout
            }
        };
        reporter
            .notice(Notice::SwitchedMeanwhile { checkout: checkout.work_tree, branch: branch.to_owned() });
        Ok(())
    }
}

pub(super) fn kept_moving(branch: &str) -> Blocker {
    Blocker::new(Reason::TargetBusy, format!("{branch} or its files kept changing while it tried to land"))
}

/// Returns the name of the update's receipt.
fn save_as_pending(session: &mut LockedSession, branch: &str, update: &Update) -> Result<String> {
    let record = &mut session.record;
    record.landings.receipts += 1;
    let receipt = record.ref_name(format_args!("landing-{}", record.landings.receipts));
    let landing = Landing {
        strategy: update.strategy,
        branch: branch.to_owned(),
        commit: (update.strategy != MergeStrategy::Local).then_some(update.to),
        receipt: receipt.clone(),
        fork: update.fork,
        work: update.work,
        at: Timestamp::now(),
        is_interim: update.kind == UpdateKind::Interim,
    };
    record.landings.pending = Some(Pending { landing, is_undo: update.kind == UpdateKind::Undo });
    if let Err(error) = session.save() {
        session.record.landings.pending = None;
        return Err(error);
    }
    Ok(receipt)
}

fn update_checkout(
    repository: &Repository,
    reporter: &Reporter,
    request: &CheckoutUpdate<'_>,
    reservation: Option<Reservation>,
) -> Result<UpdateOutcome> {
    let mut left_alone = Vec::new();
    let outcome = checkout_update::apply(repository, request, reservation, &mut left_alone);
    warnings::announce_left_alone(reporter, left_alone);
    Ok(outcome?)
}

/// Asks the repository whether the pending landing or undo happened, and changes the record to match.
pub(crate) fn settle_pending(repository: &Repository, session: &mut LockedSession) -> Result<bool> {
    let Some(Pending { landing, is_undo }) = session.record.landings.pending.clone() else {
        return Ok(false);
    };
    let has_happened = match (landing.commit, repository.branch_tip(&landing.branch)?) {
        (Some(commit), Some(tip)) => repository.still_contains(tip, commit)?,
        (Some(_), None) => false,
        (None, _) => repository.read_ref(&landing.receipt)?.is_some(),
    };
    if has_happened && is_undo {
        mark_undone(repository, session, landing.commit.map(|until| Since { commit: landing.fork, until }))?;
    } else if has_happened {
        mark_landed(repository, session, landing)?;
    }
    session.record.landings.pending = None;
    Ok(has_happened)
}

fn mark_landed(repository: &Repository, session: &mut LockedSession, landing: Landing) -> Result<()> {
    let record = &mut session.record;
    if let Some(until) = landing.commit {
        record.landings.since = Some(Since { commit: landing.work, until });
    }
    if matches!(landing.strategy, MergeStrategy::Merge | MergeStrategy::Rebase) {
        record.captured.drafts.clear();
    }
    let is_interim = landing.is_interim;
    record.landings.done.push(landing);
    if is_interim {
        return refs::recount(repository, record);
    }
    // The user has chosen this over a pull request.
    (record.landings.publication, record.landings.published) = (None, None);
    session.change(Transition::Finish(Outcome::Landed))?;
    if session.record.status.environment_is_gone() {
        // Until the branch is gone too, recovery has work to do.
        session.change(Transition::BeginRemoving)?;
    }
    Ok(())
}

/// Drops the last landing from the record. `since` says where the work counts from afterwards.
pub(super) fn mark_undone(
    repository: &Repository,
    session: &mut LockedSession,
    since: Option<Since>,
) -> Result<()> {
    let record = &mut session.record;
    if let Some(landing) = record.landings.last().cloned().filter(|_| record.status.environment_is_gone()) {
        follow_up::move_back_to(repository, record, &landing)?;
    }
    if record.status.is_closed() {
        refs::restore_branch(repository, record)?;
    }
    let was_interim = record.landings.done.pop().is_some_and(|landing| landing.is_interim);
    record.landings.since = since.or(record.landings.since);
    let mut blocker = Blocker::from(Reason::Undone);
    if was_interim {
        refs::recount(repository, record)?;
        blocker.detail =
            Some("Its last landing is reverted. These are the changes that it has now".to_owned());
    }
    session.change(Transition::Park(blocker))
}
