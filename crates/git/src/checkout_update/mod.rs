//! Bringing a change into a checkout that someone is working in, whole or not at all.
//!
//! HEAD, the index and the files are merged separately (`plan`). The new files are written beside a
//! `journal`, and then swapped in one by one (`apply`). One ref update decides the outcome: if
//! the process dies before that, the next process rolls everything back.

mod apply;
mod change_detector;
mod disk;
mod filters;
mod journal;
mod new_index;
mod plan;
mod switch;

use std::path::PathBuf;

pub use self::apply::{Reservation, apply, reserve};
pub(crate) use self::disk::holds_exactly;
pub use self::journal::recover_all;
pub use self::switch::{Switch, await_late_switch, await_switch};
use crate::{Checkout, Oid, Operation};

/// A change to bring into a checkout.
#[derive(Clone, Debug)]
pub struct CheckoutUpdate<'a> {
    /// `None` if the branch is checked out nowhere: then only the ref moves.
    pub checkout: Option<&'a Checkout>,
    /// The branch that the checkout must be on. An uncommitted change needs none.
    pub branch: Option<&'a str>,
    /// The commit that the branch or checkout must be at.
    pub tip: Oid,
    /// The change is the difference from this commit to `to`.
    pub from: Oid,
    /// The commit that has the change.
    pub to: Oid,
    /// Whether the branch moves to `to`, unless it is there already. If not, the change arrives uncommitted.
    pub commit: bool,
    /// The name of a new ref. It gets a commit whose diff from its only parent is exactly what changed.
    pub receipt: &'a str,
    /// The message for the reflog and the receipt.
    pub reason: &'a str,
}

/// How an attempt at a [`CheckoutUpdate`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpdateOutcome {
    /// The whole change has arrived.
    Done,
    /// Something changed while we worked. Nothing was touched; try again.
    Raced,
    /// Nothing was touched, and trying again is no use until the obstacle is gone.
    Blocked(Obstacle),
}

/// What keeps a change out of a checkout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// These paths have uncommitted edits that conflict.
    Edits(Vec<PathBuf>),
    /// These untracked or ignored files would be overwritten.
    InTheWay(Vec<PathBuf>),
    /// A submodule, or a deletion outside a sparse checkout, which files alone cannot express.
    NeedsCommit(PathBuf),
    /// The user has a merge, rebase or the like to finish first.
    Paused(Operation),
    /// The index has conflicts that are not resolved yet.
    Unresolved,
    /// A file to be replaced is open for writing, and whatever is written to it next would be lost.
    OpenForWriting(strawpot_fs::Writer),
    /// Someone else holds this lock.
    Locked(PathBuf),
}

/// What was done about an update whose process died.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovered {
    /// The top folder of the checkout that was being updated.
    pub checkout: PathBuf,
    /// True if the update was finished, and false if it was rolled back.
    pub completed: bool,
    /// The files that the roll-back did not restore.
    pub left_alone: LeftAlone,
}

/// Files that someone edited before a roll-back reached them, each with the path of a copy from before.
pub type LeftAlone = Vec<(PathBuf, Option<PathBuf>)>;
