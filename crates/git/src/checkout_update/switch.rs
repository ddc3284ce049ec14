//! A `git switch` that is under way while its branch moves.
//!
//! git checks out the commit that it read at its start, and then puts HEAD on the branch. The index
//! then seems to revert the new commit. No lock that we could hold covers all of that time, so we
//! wait for any switch before the branch moves, and look for one again afterwards.

use std::path::Path;
use std::time::{Duration, Instant};

use strawpot_fs::find_writer;

use crate::refs::LOCK_TIMEOUT;
use crate::{Checkout, Repository, Result};

/// The time that git may take from reading the branch to locking the index.
const BEFORE_THE_LOCK: Duration = Duration::from_millis(50);
/// A lock older than this, which nobody is known to have open, was left by a crashed git.
const STALE_LOCK: Duration = Duration::from_secs(20);
/// The time that git may take from starting to write the index to moving HEAD.
const AFTER_THE_LOCK: Duration = Duration::from_millis(500);

/// What came of waiting for a `git switch` to a branch.
pub enum Switch {
    /// This checkout is on the branch now.
    Arrived(Checkout),
    /// git is still at work in this checkout, and may be switching.
    Undecided(Checkout),
}

/// A checkout that may be on its way to another branch.
struct Candidate {
    checkout: Checkout,
    /// When a switch would have moved HEAD at the latest. `None` while git is still writing files.
    ruled_out_at: Option<Instant>,
}

impl Candidate {
    fn is_ruled_out(&mut self) -> bool {
        let [lock, index] = ["index.lock", "index"].map(|name| self.checkout.git_dir.join(name));
        let age = |file: &Path| Some(file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default());
        // A switch's lock stays empty until its end. `commit -a` fills its lock before the editor opens.
        let is_writing_files = || {
            lock.metadata().is_ok_and(|found| found.len() == 0)
                && (age(&lock).is_some_and(|age| age < STALE_LOCK) || find_writer([&*lock]).is_some())
        };
        if self.ruled_out_at.is_none() && !is_writing_files() {
            let latest = age(&lock).into_iter().chain(age(&index)).min().unwrap_or(AFTER_THE_LOCK);
            self.ruled_out_at = Some(Instant::now() + AFTER_THE_LOCK.saturating_sub(latest));
        }
        self.ruled_out_at.is_some_and(|time| time <= Instant::now())
    }
}

/// Waits for any switch to `branch` that is under way, except in the checkouts below `except`.
pub fn await_switch(repository: &Repository, branch: &str, except: &Path) -> Result<Option<Switch>> {
    let checkouts = repository.checkouts()?.into_iter().filter(|found| !found.work_tree.starts_with(except));
    let mut candidates: Vec<_> =
        checkouts.map(|checkout| Candidate { checkout, ruled_out_at: None }).collect();
    let has_arrived = |candidate: &&Candidate| {
        repository.head_branch(&candidate.checkout.git_dir).is_ok_and(|on| on.as_deref() == Some(branch))
    };
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        if let Some(arrived) = candidates.iter().find(has_arrived) {
            return Ok(Some(Switch::Arrived(arrived.checkout.clone())));
        }
        candidates.retain_mut(|candidate| !candidate.is_ruled_out());
        match candidates.iter().find(|candidate| candidate.ruled_out_at.is_none()) {
            Some(busy) if Instant::now() > deadline => {
                return Ok(Some(Switch::Undecided(busy.checkout.clone())));
            }
            None if candidates.is_empty() => return Ok(None),
            _ => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// Like [`await_switch`], for a switch that read `branch` in the instant before it moved.
pub fn await_late_switch(repository: &Repository, branch: &str, except: &Path) -> Result<Option<Switch>> {
    std::thread::sleep(BEFORE_THE_LOCK);
    await_switch(repository, branch, except)
}
