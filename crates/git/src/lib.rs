//! Everything that strawpot knows about git. It knows nothing of sessions.
//!
//! Every function here blocks, so call it off the async threads. gix serves reads of refs, objects
//! and indexes; the git program does the rest.
//!
//! [`Repository`] has methods for reading it, moving refs and checking files out. Each other job is a
//! module of functions.
//!
//! What is documented here serves isolation strategies, and stays compatible. Hidden items are the
//! inner workings of `strawpot-orchestrator`, which asks for this crate's exact version.

#![warn(missing_docs)]

mod agent_config;
#[doc(hidden)]
pub mod attributes;
#[doc(hidden)]
pub mod case;
mod checkout;
#[doc(hidden)]
pub mod checkout_update;
mod command;
#[doc(hidden)]
pub mod commit;
mod cone;
mod config;
mod error;
mod file_times;
mod files;
mod history;
#[doc(hidden)]
pub mod hooks;
mod hunks;
mod index;
#[doc(hidden)]
pub mod linked;
#[doc(hidden)]
pub mod loose;
#[doc(hidden)]
pub mod markers;
#[doc(hidden)]
pub mod merge;
mod no_hooks;
mod objects;
mod observer;
mod oid;
mod permissions;
#[doc(hidden)]
pub mod power_cut;
#[doc(hidden)]
pub mod private;
#[doc(hidden)]
pub mod programs;
mod quarantine;
#[doc(hidden)]
pub mod ref_storage;
#[doc(hidden)]
pub mod reflog;
mod refs;
#[doc(hidden)]
pub mod remote;
mod remote_branch;
mod repository;
mod reuse;
mod semaphore;
mod snapshot;
#[doc(hidden)]
pub mod stash;
#[doc(hidden)]
pub mod status;
#[doc(hidden)]
pub mod submodule;
mod tool_data;
#[doc(hidden)]
pub mod transfer;
mod tree;
mod worktree_config;

pub use checkout::{Checkout, Operation};
pub use command::{REPOSITORY_VARIABLES, version};
pub use cone::in_cone;
pub use error::{Error, Result};
pub use file_times::FileTimes;
pub use files::{Files, Wear};
pub use history::FileStat;
pub use linked::LinkedWorktree;
pub use oid::Oid;
pub use private::{PrivateRepository, Sharing};
pub use refs::{branch_ref, is_valid_branch_name};
pub use repository::Repository;
pub use submodule::SubmoduleState;
pub use tree::{Change, Entry, EntryKind};

#[doc(hidden)]
pub use self::{
    checkout_update::{CheckoutUpdate, LeftAlone, Obstacle, Recovered, Reservation, Switch, UpdateOutcome},
    commit::{Authorship, Commit},
    hunks::Hunks,
    linked::WorkState,
    merge::{Marked, Merged},
    observer::Observer,
    power_cut::LastKnown,
    refs::{Expect, RefUpdate},
    remote_branch::{Prompting, Pushed, RemoteBranch},
    snapshot::{Snapshot, SnapshotRequest},
};
