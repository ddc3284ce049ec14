//! Providing an environment, and capturing it. Only this folder reads or writes a session's files.

pub(crate) mod bay;
pub(crate) mod boot;
pub(crate) mod capture;
pub(crate) mod changes;
mod conversations;
mod dependency_links;
pub(crate) mod files;
mod gaps;
pub(crate) mod gate_provider;
mod hidden;
mod included;
pub(crate) mod isolation;
pub(crate) mod known_files;
pub(crate) mod later_edits;
mod left_out;
mod observe;
mod packages;
pub(crate) mod provider;
mod provision;
pub(crate) mod reboot;
pub(crate) mod room;
mod saved_ignored;
pub(crate) mod setup_output;
pub(crate) mod shared_git;
pub(crate) mod variables;
mod warmth;
pub(crate) mod write_merge;
