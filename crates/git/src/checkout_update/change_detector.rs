//! Detecting that a file changed while it was being read more than once.
//!
//! Comparing content before and after is not enough: an editor that saves the same text again
//! shows whoever reads in between half a file.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{changed_at, lstat_within};

use crate::Result;

/// Two writes that are closer than this may get the same ctime.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

/// Remembers each watched file's inode, size and ctime.
pub(super) struct ChangeDetector<'a> {
    root: &'a Path,
    stamps: BTreeMap<PathBuf, Option<Stamp>>,
}

impl<'a> ChangeDetector<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, stamps: BTreeMap::new() }
    }

    fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        let file = lstat_within(self.root, path)?.filter(|found| !found.is_dir());
        Ok(file.map(|found| Stamp { inode: found.ino(), size: found.len(), changed: changed_at(&found) }))
    }

    /// Starts watching `path`. Call this before the file is first read.
    pub(super) fn watch(&mut self, path: &Path) -> Result<()> {
        self.stamps.insert(path.to_owned(), self.stamp(path)?);
        Ok(())
    }

    /// Waits until any further write to `paths` is sure to change their ctime.
    pub(super) fn wait_for_clock_tick(&self, paths: &[PathBuf]) {
        let latest = paths.iter().filter_map(|path| Some((*self.stamps.get(path)?)?.changed)).max();
        let remaining =
            latest.and_then(|latest| (latest + CLOCK_TICK).duration_since(SystemTime::now()).ok());
        // The limit is for a file server whose clock is ahead.
        std::thread::sleep(remaining.unwrap_or_default().min(Duration::from_secs(2)));
    }

    pub(super) fn saw_a_change(&self) -> bool {
        self.stamps.iter().any(|(path, stamp)| self.stamp(path).ok() != Some(*stamp))
    }
}
