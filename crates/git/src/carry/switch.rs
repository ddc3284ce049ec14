//! A `git switch` that is under way while its branch moves.
//!
//! It checks out the commit that it read at its start, and then puts HEAD on the branch. The index
//! then seems to take the new commit back. No lock that we could hold covers all of that time.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Checkout, Repository, Result};

/// From when git has read the branch until it has locked the index.
const BEFORE_THE_LOCK: Duration = Duration::from_millis(50);
/// An older lock is a crashed git's, or that of a commit whose message is being written.
const LONGEST_SWITCH: Duration = Duration::from_secs(20);
/// From when it has written the index until it has moved HEAD.
const AFTER_THE_LOCK: Duration = Duration::from_millis(500);

#[doc(hidden)]
impl Repository {
    /// The checkout, if any, that comes to `branch` just after it has moved. Those below
    /// `except` are not waited for.
    pub fn checkout_arriving_at(&self, branch: &str, except: &Path) -> Result<Option<Checkout>> {
        std::thread::sleep(BEFORE_THE_LOCK);
        for checkout in self.checkouts()?.into_iter().filter(|found| !found.work_tree.starts_with(except)) {
            let has_arrived =
                || self.head_branch(&checkout.git_dir).is_ok_and(|on| on.as_deref() == Some(branch));
            let age_of = |name| {
                checkout
                    .git_dir
                    .join(name)
                    .metadata()
                    .ok()?
                    .modified()
                    .ok()
                    .map(|time| time.elapsed().unwrap_or_default())
            };
            let left = age_of("index.lock").and_then(|age| LONGEST_SWITCH.checked_sub(age));
            wait_until(left.unwrap_or_default(), || age_of("index.lock").is_none());
            let left = age_of("index").and_then(|age| AFTER_THE_LOCK.checked_sub(age));
            wait_until(left.unwrap_or_default(), has_arrived);
            if has_arrived() {
                return Ok(Some(checkout));
            }
        }
        Ok(None)
    }
}

fn wait_until(limit: Duration, is_over: impl Fn() -> bool) {
    let deadline = Instant::now() + limit;
    while !is_over() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
}
