//! Everything that strawpot knows about git. It knows nothing of sessions.
//!
//! Every function here blocks, so call it off the async threads. gix serves reads of refs, objects
//! and indexes; the git program does the rest.
//!
//! What is documented here serves isolation strategies, and stays compatible. Hidden items are the
//! inner workings of `strawpot-orchestrator`, which asks for this crate's exact version.

mod attributes;
mod carry;
mod checkout;
mod command;
mod commit;
mod cone;
mod config;
mod error;
mod files;
mod history;
mod index;
mod linked;
mod markers;
mod merge;
mod oid;
mod private;
mod quarantine;
mod refs;
mod remote;
mod repository;
mod reuse;
mod snapshot;
mod status;
mod submodule;
mod tree;

pub use checkout::{Checkout, Operation};
pub use command::{REPOSITORY_VARIABLES, version};
pub use cone::in_cone;
pub use error::{Error, Result};
pub use files::Files;
pub use history::FileStat;
pub use linked::LinkedWorktree;
pub use oid::Oid;
pub use private::{PrivateRepository, Sharing};
pub use refs::{branch_ref, is_valid_branch_name};
pub use repository::Repository;
pub use reuse::Wear;
pub use tree::{Change, Entry, EntryKind};

#[doc(hidden)]
pub use self::{
    carry::{Carried, Carry, LeftAlone, Obstacle, Recovered, Reservation, Switch},
    commit::{Authorship, Commit},
    linked::WorkState,
    markers::Marked,
    merge::Merged,
    refs::{Expect, RefUpdate},
    snapshot::{Observer, Snapshot, SnapshotRequest},
};
