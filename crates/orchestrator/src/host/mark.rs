//! Telling a session's processes from all others, without a daemon or privileges.
//!
//! On Linux the mark is a value of `RLIMIT_LOCKS`, a limit that the kernel no longer enforces. It
//! is inherited through `fork`, `exec`, `setsid` and `env -i`, and outlives the supervisor.
//! Elsewhere, and where that limit is capped, the mark is an environment variable.

use std::process::Command;

use nix::unistd::Pid;
use sha2::{Digest, Sha256};

use super::table;
use crate::Environment;

const VARIABLE: &str = "STRAWPOT_ENVIRONMENT";

pub(super) struct Mark {
    name: String,
    limit: Option<u64>,
}

impl Mark {
    pub(super) fn of(environment: &Environment) -> Self {
        let digest = Sha256::digest(&environment.name);
        let number = digest.iter().take(7).fold(1, |number, byte| number << 8 | u64::from(*byte));
        Self { name: environment.name.clone(), limit: limit_is_free().then_some(number) }
    }

    pub(super) fn apply(&self, command: &mut tokio::process::Command) {
        command.env(VARIABLE, &self.name);
        if self.limit.is_some() {
            set_limit(command.as_std_mut(), self.limit);
        }
    }

    /// Keeps whatever mark we carry from being inherited.
    pub(super) fn withhold(command: &mut Command) {
        command.env_remove(VARIABLE);
        if limit_is_free() {
            set_limit(command, None);
        }
    }

    /// Whether this process carries it.
    pub(super) fn is_ours(&self) -> bool {
        match self.limit {
            Some(limit) => table::with_lock_limit(limit).contains(&Pid::this()),
            None => std::env::var_os(VARIABLE).is_some_and(|name| name == *self.name),
        }
    }

    /// The live processes that have this mark, other than our own.
    pub(super) fn carriers(&self) -> Vec<Pid> {
        let mut found = match self.limit {
            Some(limit) => table::with_lock_limit(limit),
            None => table::with_variable(&format!("{VARIABLE}={}", self.name)),
        };
        found.retain(|pid| *pid != Pid::this() && table::birth(*pid).is_some());
        found
    }
}

#[cfg(target_os = "linux")]
fn set_limit(command: &mut Command, limit: Option<u64>) {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let set = move || Ok(setrlimit(Resource::Locks, Rlimit { current: limit, maximum: None })?);
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, set);
    }
}

#[cfg(not(target_os = "linux"))]
fn set_limit(_command: &mut Command, _limit: Option<u64>) {}

#[cfg(target_os = "linux")]
fn limit_is_free() -> bool {
    rustix::process::getrlimit(rustix::process::Resource::Locks).maximum.is_none()
}

#[cfg(not(target_os = "linux"))]
fn limit_is_free() -> bool {
    false
}
