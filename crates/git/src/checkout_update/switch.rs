//! A `git switch` that is under way while its branch moves.
//!
//! It checks out the commit that it read at its start, and then puts HEAD on the branch. The index
//! then seems to take the new commit back. No lock that we could hold covers all of that time, so
//! one is waited for before the branch moves, and looked for again afterwards.

use std::path::Path;
use std::time::{Duration, Instant};

use strawpot_fs::find_writer;

use crate::refs::LOCK_TIMEOUT;
use crate::{Checkout, Repository, Result};

/// From when git has read the branch until it has locked the index.
const BEFORE_THE_LOCK: Duration = Duration::from_millis(50);
/// An older lock that nobody is known to have open is a crashed git's.
const STALE_LOCK: Duration = Duration::from_secs(20);
/// From when it starts to write the index until it has moved HEAD.
const AFTER_THE_LOCK: Duration = Duration::from_millis(500);

pub enum Switch {
    /// This checkout is on the branch now.
    Arrived(Checkout),
    /// A git is still at work in this one, and may be switching.
    Undecided(Checkout),
}

/// A checkout that may be on its way to another branch.
struct Candidate {
    checkout: Checkout,
    /// `None` until its git has been seen to let go of the files.
    ruled_out_at: Option<Instant>,
}

impl Candidate {
    fn is_ruled_out(&mut self) -> bool {
        let [lock, index] = ["index.lock", "index"].map(|name| self.checkout.git_dir.join(name));
        let age = |file: &Path| Some(file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default());
        // A switch writes into its lock last. That of `commit -a` is full while its message is written.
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

#[doc(hidden)]
impl Repository {
    /// Waits for any switch to `branch` that is under way, except in the checkouts below `except`.
    pub fn await_switch(&self, branch: &str, except: &Path) -> Result<Option<Switch>> {
        let checkouts = self.checkouts()?.into_iter().filter(|found| !found.work_tree.starts_with(except));
        let mut candidates: Vec<_> =
            checkouts.map(|checkout| Candidate { checkout, ruled_out_at: None }).collect();
        let has_arrived = |candidate: &&Candidate| {
            self.head_branch(&candidate.checkout.git_dir).is_ok_and(|on| on.as_deref() == Some(branch))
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

    /// The same for one that has read `branch` in the instant before it moved.
    pub fn await_late_switch(&self, branch: &str, except: &Path) -> Result<Option<Switch>> {
        std::thread::sleep(BEFORE_THE_LOCK);
        self.await_switch(branch, except)
    }
}
