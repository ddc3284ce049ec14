//! Reading the process table.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod platform;

use nix::unistd::Pid;

pub(super) use self::platform::{birth, file_offset, is_stopped, list, name, parent, with_lock_limit};

/// A live process.
pub(super) struct Entry {
    pub(super) pid: Pid,
    pub(super) parent: Pid,
    pub(super) group: Pid,
    /// What tells this process from a later process with its id.
    pub(super) birth: String,
    /// Whether the system shows, among its variables, the one that [`list`] was asked about.
    pub(super) has_variable: bool,
}
