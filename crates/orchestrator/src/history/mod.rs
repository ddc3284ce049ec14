//! A session's commits: where they start, which are its own, and remaking them before they land.
//!
//! All of this works on refs and git's object database, and never on an environment.

pub(crate) mod base;
pub(crate) mod borrowed;
pub(crate) mod drafts;
pub(crate) mod follow_up;
pub(crate) mod fork;
pub(crate) mod landed;
mod latest;
pub(crate) mod message;
pub(crate) mod part;
pub(crate) mod refs;
pub(crate) mod rewrite;
pub(crate) mod uncommitted;
