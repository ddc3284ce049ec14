//! Bringing a change into a checkout that someone is working in, whole or not at all.
//!
//! HEAD, the index and the files are merged separately ([`plan`]), the new files are staged beside a
//! [`journal`], and then swapped in one by one ([`apply`]). One ref update decides the outcome: if
//! the process dies before it, the next one rolls everything back.

mod apply;
mod change_detector;
mod disk;
mod filters;
mod journal;
mod new_index;
mod plan;
mod switch;

use std::path::PathBuf;

pub use self::apply::Reservation;
pub use self::switch::Switch;
use crate::{Checkout, Oid, Operation};

/// A change to bring into a checkout.
#[derive(Clone, Debug)]
pub struct CheckoutUpdate<'a> {
    /// `None` if the branch is checked out nowhere: then only the ref moves.
    pub checkout: Option<&'a Checkout>,
    /// The branch that the checkout must be on. An uncommitted change needs none.
    pub branch: Option<&'a str>,
    /// The commit that it must be at.
    pub tip: Oid,
    /// The change is the difference between these two commits.
    pub from: Oid,
    pub to: Oid,
    /// Whether the branch moves to `to`, unless it is there already. If not, the change arrives uncommitted.
    pub commit: bool,
    /// A new ref that is set to a commit whose only parent holds the state before, and which itself
    /// holds the state after.
    pub receipt: &'a str,
    /// For the reflog.
    pub reason: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpdateOutcome {
    Done,
    /// Something changed while we worked. Nothing was touched; try again.
    Raced,
    /// Nothing was touched.
    Blocked(Obstacle),
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// These paths have uncommitted edits that conflict.
    Edits(Vec<PathBuf>),
    /// These untracked or ignored files would be overwritten.
    InTheWay(Vec<PathBuf>),
    /// A submodule, or a deletion outside a sparse checkout, which files alone cannot express.
    NeedsCommit(PathBuf),
    Paused(Operation),
    /// The index has conflicts that are not resolved yet.
    Unresolved,
    /// What this process goes on to write would be lost with the file that is replaced.
    OpenForWriting(strawpot_fs::Writer),
    /// Someone else holds this lock.
    Locked(PathBuf),
}

/// What was done about an update whose process died.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovered {
    pub checkout: PathBuf,
    pub completed: bool,
    pub left_alone: LeftAlone,
}

/// Files that someone edited before a roll-back reached them, each with a copy of its earlier self.
pub type LeftAlone = Vec<(PathBuf, Option<PathBuf>)>;
