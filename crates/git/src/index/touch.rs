//! Making used files look freshly checked out, without making git read them all again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gix::index::entry::{Mode, Stat};
use gix::index::fs::Metadata;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use strawpot_fs::{Context, in_parallel};

use super::ScratchIndex;
use crate::command::to_path;
use crate::{Error, Result};

/// git reads every file that dates from its index's own second. Past this many, it is quicker to wait.
const MAX_REREAD: usize = 5000;

impl ScratchIndex {
    /// Sets every file's mtime to now, and records the new stat data.
    pub(crate) fn touch_files(&self) -> Result<()> {
        let mut index = Arc::unwrap_or_clone(self.current()?);
        let work_tree = self.work_tree();
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let touch = |entry: &gix::index::Entry| {
            if entry.mode == Mode::COMMIT {
                return Ok(entry.stat);
            }
            let file = work_tree.join(to_path(entry.path(&index.0)));
            let times = Timestamps { last_access: now, last_modification: now };
            utimensat(CWD, &file, &times, AtFlags::SYMLINK_NOFOLLOW).doing("touch", &file)?;
            let found = Metadata::from_path_no_follow(&file).doing("inspect", &file)?;
            Stat::from_fs(&found).map_err(|error| Error::unreadable(file.display(), error))
        };
        let batches = Vec::from_iter(index.0.entries().chunks(256));
        let stats = in_parallel(&batches, |batch| batch.iter().map(touch).collect::<Result<Vec<_>>>());
        let stats = stats.into_iter().collect::<Result<Vec<_>>>()?.concat();
        for (entry, stat) in index.0.entries_mut().iter_mut().zip(stats) {
            entry.stat = stat;
        }
        if index.len() > MAX_REREAD {
            let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let into_second = Duration::from_nanos(since_1970.subsec_nanos().into());
            std::thread::sleep(Duration::from_secs(1) - into_second);
        }
        index.0.set_timestamp(SystemTime::now().into());
        index.write(&self.flush_for_editing()?)
    }
}
