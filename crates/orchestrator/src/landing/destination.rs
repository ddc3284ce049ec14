//! Finding the branch that a landing or an undo changes, and the checkout that has it.

use std::path::PathBuf;

use strawpot_fs::Writer;
use strawpot_git::{Checkout, Obstacle, Oid, Reservation, checkout_update};

use super::warnings;
use crate::model::{Blocker, LandingResult, MergeStrategy, Reason, some_of};
use crate::project::Project;
use crate::store::Record;

/// In the place of a branch's name, which it can never be: a `local` landing in a checkout that was on none.
pub(super) const DETACHED: &str = "HEAD";

/// A branch as it is right now, and the checkout that has it.
pub(super) struct Destination {
    pub(super) branch: String,
    pub(super) tip: Oid,
    pub(super) checkout: Option<Checkout>,
    /// The checkout's index lock, if it was taken before `tip` was read.
    pub(super) reservation: Option<Reservation>,
}

/// When the checkout's index is locked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Locking {
    /// Only while its files are changed.
    Late,
    /// At once, so that the user's next commit cannot win another race.
    Early,
}

impl Destination {
    /// Under `local`, the checkout must be the one that the session was started from.
    pub(super) fn find(
        project: &Project,
        record: &Record,
        branch: &str,
        strategy: MergeStrategy,
        locking: Locking,
    ) -> LandingResult<Self> {
        let repository = project.git()?;
        let checkout = checkout_of(project, record, branch, strategy == MergeStrategy::Local)?;
        let reservation = match &checkout {
            Some(checkout) if locking == Locking::Early => {
                let mut left_alone = Vec::new();
                let reserved = checkout_update::reserve(repository, checkout, &mut left_alone);
                warnings::announce_left_alone(&project.reporter.about(record), left_alone);
                Some(reserved?)
            }
            _ => None,
        };
        let tip = match &checkout {
            Some(checkout) if branch == DETACHED => repository.head_commit(&checkout.git_dir)?,
            _ => repository.branch_tip(branch)?,
        };
        let tip = tip.ok_or_else(|| target_is_gone(format!("Its target, {branch}, no longer exists")))?;
        Ok(Self { branch: branch.to_owned(), tip, checkout, reservation })
    }
}

fn checkout_of(
    project: &Project,
    record: &Record,
    branch: &str,
    is_local: bool,
) -> LandingResult<Option<Checkout>> {
    let repository = project.git()?;
    let origin = &record.origin.checkout;
    let mut checkouts = match branch {
        DETACHED => Vec::from_iter(project.checkout_at(origin)?),
        branch => repository.checkouts_of(branch)?,
    };
    checkouts.retain(|checkout| !is_local || checkout.work_tree == *origin);
    let busy = |detail: String| Err(Blocker::new(Reason::TargetBusy, detail).into());
    match checkouts.as_slice() {
        [] if branch == DETACHED => busy(format!("{} is missing", origin.display())),
        [] if is_local => busy(format!("{} is no longer on {branch}", origin.display())),
        [] => Ok(None),
        [only] if !only.work_tree.join(".git").exists() => {
            busy(format!("{branch} is checked out at {}, which is missing", only.work_tree.display()))
        }
        [only] => match repository.paused_operation(&only.git_dir)? {
            Some(operation) => Err(blocked_by(Obstacle::Paused(operation), only).into()),
            None => Ok(Some(only.clone())),
        },
        _ => busy(format!("{branch} is checked out in several places")),
    }
}

pub(super) fn target_is_gone(what: String) -> Blocker {
    Blocker::new(Reason::LandFailed, format!("{what}; it can land on another branch"))
}

/// Says why `checkout` cannot be updated.
pub(super) fn blocked_by(obstacle: Obstacle, checkout: &Checkout) -> Blocker {
    let place = checkout.work_tree.display();
    let busy = |detail: String| Blocker::new(Reason::TargetBusy, detail);
    match obstacle {
        Obstacle::Edits(paths) => Blocker::conflict_with_checkout(paths),
        Obstacle::InTheWay(paths) => in_the_way(paths),
        Obstacle::NeedsCommit(path) => Blocker::new(
            Reason::LandFailed,
            format!(
                "Its change to {} cannot be left uncommitted; `merge` or `squash` would land it",
                path.display()
            ),
        ),
        Obstacle::Paused(operation) => busy(format!("A {operation} is paused in {place}")),
        Obstacle::OpenForWriting(Writer { file, process }) => {
            let who =
                process.map_or("Another process".to_owned(), |(name, id)| format!("`{name}` (pid {id})"));
            busy(format!("{who} has {} open for writing in {place}", file.display()))
        }
        Obstacle::Locked(lock) => busy(format!("Another git process holds {}", lock.display())),
        _ => busy(format!("{place} has conflicts that are not resolved")),
    }
}

pub(super) fn in_the_way(paths: Vec<PathBuf>) -> Blocker {
    Blocker {
        detail: Some(format!("It would overwrite your untracked or ignored {}", some_of(&paths))),
        ..Blocker::conflict_with_checkout(paths)
    }
}
