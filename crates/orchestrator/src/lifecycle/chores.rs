//! Work that nobody should wait for: deleting large folders, and sweeping many records.

use std::path::PathBuf;
use std::time::SystemTime;

use strawpot_fs::{FileLock, children, read_if_exists, remove_within, write_synced};

use super::gc::DAY;
use crate::Result;
use crate::context::Context;

/// With more records than this, the sweep is a chore and no part of a session's start.
const SWEPT_AT_ONCE: usize = 20;

impl Context {
    /// Holds the retention period of a sweep that has been put off.
    fn sweep_order(&self) -> PathBuf {
        self.home.project().join("sweep-due")
    }

    /// At most once a day, so that a start costs the same however many records there are.
    pub(super) fn sweep(&self, days: u64) -> Result<()> {
        let stamp = self.home.project().join("swept");
        let last =
            std::fs::metadata(&stamp).and_then(|stamp| stamp.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        if days > 0 && last.elapsed().is_ok_and(|since| since < DAY) {
            return Ok(());
        }
        let Some(_alone) = FileLock::try_acquire(&stamp.with_extension("writer"))? else { return Ok(()) };
        if std::fs::read_dir(self.home.sessions())
            .is_ok_and(|mut records| records.nth(SWEPT_AT_ONCE).is_some())
        {
            write_synced(&self.sweep_order(), days.to_string().as_bytes())?;
        } else {
            self.collect(days, false)?;
        }
        Ok(write_synced(&stamp, b"")?)
    }

    pub(crate) fn has_chores(&self) -> bool {
        self.sweep_order().exists() || children(&self.home.trash()).is_ok_and(|found| !found.is_empty())
    }

    pub(crate) fn do_chores(&self) -> Result<()> {
        let Some(_alone) = FileLock::try_acquire(&self.home.project().join("chores"))? else { return Ok(()) };
        if let Some(order) = read_if_exists(&self.sweep_order())? {
            remove_within(&self.home.project(), &self.sweep_order())?;
            if let Ok(days) = String::from_utf8_lossy(&order).parse() {
                self.collect(days, false)?;
            }
        }
        self.empty_trash()
    }

    /// Goes on until there is nothing new. One folder that cannot be deleted stops no other.
    pub(super) fn empty_trash(&self) -> Result<()> {
        let trash = self.home.trash();
        loop {
            let removals: Vec<_> =
                children(&trash)?.iter().map(|folder| remove_within(&trash, folder)).collect();
            if removals.into_iter().collect::<strawpot_fs::Result<Vec<()>>>()?.is_empty() {
                return Ok(());
            }
        }
    }
}
