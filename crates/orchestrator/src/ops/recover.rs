//! Cleaning up after a strawpot that died. Every operation does this first.

use super::steps::recovery::{self, Recovery};
use crate::model::Error;
use crate::project::{Home, Project};
use crate::store::{Locks, Store, names_in};
use crate::workspace::isolation::Isolation;
use crate::workspace::{boot, reboot};

/// A lock file that nobody holds marks a session that was left half done, so the cost follows the
/// number of sessions in use, not the number of records. Failures are reported, and stop nothing.
pub(crate) fn recover_project(
    project: &Project,
    home: &Home,
    store: &Store,
    locks: &Locks<'_>,
    isolation: &Isolation<'_>,
    recovery: &Recovery<'_>,
) {
    let reporter = &project.reporter;
    let has_restarted = match boot::mend_repository(project, home) {
        // A confined caller cannot write in the home.
        Err(Error::Home(_)) => false,
        mended => reporter.tolerate("check the repository after the machine's restart", mended) == Some(true),
    };
    reporter.tolerate("recover an interrupted landing", recovery::recover_checkouts(project, false));

    for key in locks.keys().unwrap_or_default() {
        let recovered = locks
            .try_open(&key)
            .and_then(|session| session.map(|session| recovery.recover(session)).transpose());
        match recovered {
            // Listing sessions reports these.
            Err(Error::DamagedRecord { .. } | Error::NewerFormat { .. } | Error::Home(_)) => {}
            result => drop(reporter.tolerate(format_args!("recover session {key}"), result)),
        }
    }
    if has_restarted {
        for key in names_in(&home.worktrees()).unwrap_or_default() {
            reboot::mend_if_idle(project, isolation, store, locks, &key);
        }
    }
}
