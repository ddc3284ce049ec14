//! Everything that strawpot knows about git. It knows nothing of sessions.
//!
//! Every function here blocks, so call it off the async threads. gix serves reads of refs, objects
//! and indexes; the git program does the rest.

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

pub use carry::{Carried, Carry, Obstacle, Recovered, Reservation};
pub use checkout::{Checkout, Operation};
pub use command::{REPOSITORY_VARIABLES, version};
pub use commit::{Authorship, Commit};
pub use cone::in_cone;
pub use error::{Error, Result};
pub use files::Files;
pub use history::FileStat;
pub use linked::{LinkedWorktree, WorkState};
pub use markers::Marked;
pub use merge::Merged;
pub use oid::Oid;
pub use private::{PrivateRepository, Sharing};
pub use refs::{Expect, RefUpdate, branch_ref, is_valid_branch_name};
pub use repository::Repository;
pub use reuse::Wear;
pub use snapshot::{Observer, Snapshot, SnapshotRequest};
pub use tree::{Change, Entry, EntryKind};
