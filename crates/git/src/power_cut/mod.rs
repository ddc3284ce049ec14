//! An environment after the machine has stopped: telling what a power cut did from what people did.
//!
//! A checkout is never synced as a whole, which would cost as much as making it. So its files can come
//! back empty, short, or not at all. Their ctime, which no process can set, tells whether anyone has
//! written to them since we last knew them.

mod files;
mod git_dir;

pub use self::files::LastKnown;
pub use self::git_dir::{clear_locks_of, mend_linked};
