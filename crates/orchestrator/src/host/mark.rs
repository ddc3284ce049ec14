//! Telling a session's processes from all others, without a daemon or privileges.
//!
//! On Linux the mark is a value of `RLIMIT_LOCKS`, a limit that the kernel no longer enforces. It
//! is inherited through `fork`, `exec`, `setsid` and `env -i`, and outlives the supervisor.
//!
//! Elsewhere, and where that limit is capped, no single sign lasts as well. A process is then found
//! by a variable, by a [descriptor], by the [`Roster`], or by its [`Lineage`] from one of those.

use std::collections::BTreeSet;
use std::process::Command;

use nix::unistd::Pid;
use sha2::{Digest, Sha256};

use super::descriptor;
use super::lineage::{Lineage, Shows};
use super::roster::Roster;
use super::table::{self, Entry};
use crate::environment::Environment;

const VARIABLE: &str = "STRAWPOT_ENVIRONMENT";

/// What the processes of one environment carry, and pass on to their children.
#[derive(Clone)]
pub(super) struct Mark {
    name: String,
    number: u64,
    roster: Roster,
}

impl Mark {
    pub(super) fn of(environment: &Environment) -> Self {
        let digest = Sha256::digest(&environment.name);
        let number = digest.iter().take(7).fold(1, |number, byte| number << 8 | u64::from(*byte));
        Self { name: environment.name.clone(), number, roster: Roster::of(environment) }
    }

    pub(super) fn apply(&self, command: &mut Command) {
        command.env(VARIABLE, &self.name);
        if limit_is_free() {
            set_limit(command, Some(self.number));
        } else {
            descriptor::give(command, descriptor::mark(self.number));
        }
    }

    /// Keeps whatever mark we carry from being inherited.
    pub(super) fn withhold(command: &mut Command) {
        command.env_remove(VARIABLE);
        if limit_is_free() {
            set_limit(command, None);
        } else {
            // With no mark at all, it would be taken for part of its parent's session.
            descriptor::give(command, descriptor::mark(0));
        }
    }

    pub(super) fn is_on_this_process(&self) -> bool {
        if limit_is_free() {
            table::with_lock_limit(self.number).contains(&Pid::this())
        } else {
            std::env::var_os(VARIABLE).is_some_and(|name| name == *self.name)
        }
    }

    pub(super) fn needs_roster() -> bool {
        !limit_is_free()
    }

    /// Records the members of a `group` that we started, and whose leader runs or has just been reaped.
    /// Later, nothing would show that its id had not gone to someone else's group.
    pub(super) fn record_group(&self, group: Pid) {
        let members = table::list("").into_iter().filter(|entry| entry.group == group);
        self.roster.add(members.map(|entry| (entry.pid, entry.birth)));
    }

    pub(super) fn search(&self) -> Search<'_> {
        // A roster means that the limit was capped for whoever started a process, if not for us.
        let known = self.roster.read();
        let is_needed = !limit_is_free() || !known.is_empty();
        Search { mark: self, lineage: is_needed.then(|| Lineage { known, ..Lineage::default() }) }
    }

    /// Removes the roster, once no process is left.
    pub(super) fn forget(&self) {
        self.roster.clear();
    }

    fn shown_by(&self, entry: &Entry) -> Shows {
        match descriptor::read(entry.pid) {
            Some(mark) if mark == descriptor::mark(self.number) => Shows::Ours,
            _ if entry.has_variable => Shows::Ours,
            Some(_) => Shows::Another,
            None => Shows::Nothing,
        }
    }
}

/// Repeated looks for a mark's processes. One that was found stays found when its parent ends.
pub(super) struct Search<'a> {
    mark: &'a Mark,
    lineage: Option<Lineage>,
}

impl Search<'_> {
    /// The marked processes that are alive, other than this one.
    pub(super) fn look(&mut self) -> BTreeSet<Pid> {
        let mut found = BTreeSet::from_iter(table::with_lock_limit(self.mark.number));
        if let Some(lineage) = &mut self.lineage {
            let table = table::list(&format!("{VARIABLE}={}", self.mark.name));
            found.extend(
                lineage.members(&table, |entry| self.mark.shown_by(entry)).iter().map(|entry| entry.pid),
            );
        }
        found.remove(&Pid::this());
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

/// Whether `RLIMIT_LOCKS` can be set to any value, and so serve as the mark.
#[cfg(target_os = "linux")]
fn limit_is_free() -> bool {
    rustix::process::getrlimit(rustix::process::Resource::Locks).maximum.is_none()
}

#[cfg(not(target_os = "linux"))]
fn limit_is_free() -> bool {
    false
}
