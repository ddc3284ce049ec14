//! Work that nobody should wait for: deleting large folders, and sweeping many records.

use std::path::PathBuf;
use std::time::SystemTime;

use derive_new::new;
use strawpot_fs::{FileLock, children, read_if_exists, remove_within, write_synced};

use super::expiry::{DAY, Expiry};
use crate::model::Result;
use crate::project::Home;

/// With more records than this, the sweep is put off and is no part of a session's start.
const SWEPT_AT_ONCE: usize = 20;

/// The daily sweep of old sessions, and what gets put off.
#[derive(new)]
pub(crate) struct Maintenance<'a> {
    home: &'a Home,
    expiry: &'a Expiry<'a>,
}

impl Maintenance<'_> {
    /// Frees sessions older than `days`. At most once a day, so that a start costs the same however many there are.
    pub(crate) fn sweep_daily(&self, days: u64) -> Result<()> {
        let stamp = self.home.project().join("swept");
        let last =
            std::fs::metadata(&stamp).and_then(|stamp| stamp.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        if days > 0 && last.elapsed().is_ok_and(|since| since < DAY) {
            return Ok(());
        }
        let Some(_alone) = FileLock::try_acquire(&stamp.with_extension("writer"))? else { return Ok(()) };
        let has_many = std::fs::read_dir(self.home.sessions())
            .is_ok_and(|mut records| records.nth(SWEPT_AT_ONCE).is_some());
        if has_many {
            write_synced(&postponed_sweep(self.home), days.to_string().as_bytes())?;
        } else {
            self.expiry.collect(days, false)?;
        }
        Ok(write_synced(&stamp, b"")?)
    }

    /// Does all that has been put off, unless another process is at it.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let Some(_alone) = FileLock::try_acquire(&self.home.project().join("chores"))? else { return Ok(()) };
        if let Some(days) = read_if_exists(&postponed_sweep(self.home))? {
            remove_within(&self.home.project(), &postponed_sweep(self.home))?;
            if let Ok(days) = String::from_utf8_lossy(&days).parse() {
                self.expiry.collect(days, false)?;
            }
        }
        empty_trash(self.home)
    }
}

/// Whether anything has been put off.
pub(crate) fn is_due(home: &Home) -> bool {
    postponed_sweep(home).exists() || children(&home.trash()).is_ok_and(|found| !found.is_empty())
}

/// Holds the retention period, in days, of a sweep that has been put off.
fn postponed_sweep(home: &Home) -> PathBuf {
    home.project().join("sweep-due")
}

/// Goes on until there is nothing new. One folder that cannot be deleted stops no other.
pub(crate) fn empty_trash(home: &Home) -> Result<()> {
    let trash = home.trash();
    loop {
        let removals: Vec<_> = children(&trash)?.iter().map(|folder| remove_within(&trash, folder)).collect();
        if removals.is_empty() {
            return Ok(());
        }
        removals.into_iter().collect::<strawpot_fs::Result<()>>()?;
    }
}
