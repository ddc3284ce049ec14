//! Everything that strawpot knows about git. It knows nothing of sessions.
//!
//! Every function here blocks, so call it off the async threads. gix serves reads of refs, objects
//! and indexes; the git program does the rest.
//!
//! What is documented here serves isolation strategies, and stays compatible. Hidden items are the
//! inner workings of `strawpot-orchestrator`, which asks for this crate's exact version.

#![warn(missing_docs)]

mod agent_config;
mod attributes;
mod case;
mod checkout;
mod checkout_update;
mod command;
mod commit;
mod cone;
mod config;
mod error;
mod files;
mod history;
mod hooks;
mod index;
mod linked;
mod loose;
mod markers;
mod merge;
mod no_hooks;
mod objects;
mod observer;
mod oid;
mod permissions;
mod power_cut;
mod private;
mod quarantine;
mod ref_storage;
mod reflog;
mod refs;
mod remote;
mod repository;
mod reuse;
mod semaphore;
mod snapshot;
mod stash;
mod status;
mod submodule;
mod tool_data;
mod tree;
mod worktree_config;

pub use checkout::{Checkout, Operation};
pub use command::{REPOSITORY_VARIABLES, version};
pub use cone::in_cone;
pub use error::{Error, Result};
pub use files::{Files, Wear};
pub use history::FileStat;
pub use linked::LinkedWorktree;
pub use oid::Oid;
pub use private::{PrivateRepository, Sharing};
pub use refs::{branch_ref, is_valid_branch_name};
pub use repository::Repository;
pub use tree::{Change, Entry, EntryKind};

#[doc(hidden)]
pub use self::{
    checkout_update::{CheckoutUpdate, LeftAlone, Obstacle, Recovered, Reservation, Switch, UpdateOutcome},
    commit::{Authorship, Commit},
    linked::WorkState,
    merge::{Marked, Merged},
    observer::Observer,
    power_cut::LastKnown,
    refs::{Expect, RefUpdate},
    snapshot::{Snapshot, SnapshotRequest},
    stash::Stashed,
};
