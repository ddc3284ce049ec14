//! Changing the times of checked-out files, without making git read them all again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gix::index::entry::{Flags, Mode, Stat};
use gix::index::fs::Metadata;
use strawpot_fs::{Context, in_parallel, set_modified};

use super::ScratchIndex;
use crate::command::to_path;
use crate::{Error, FileTimes, Result};

/// git reads every file that dates from its index's own second. Past this many, it is quicker to wait.
const MAX_REREAD: usize = 5000;

impl ScratchIndex {
    /// Sets the mtime of every file and folder, and records the new stat data.
    pub(crate) fn date_files(&self, times: &FileTimes, is_sparse: bool) -> Result<()> {
        let mut index = Arc::unwrap_or_clone(self.current()?);
        let work_tree = self.work_tree();
        let touch = |entry: &gix::index::Entry| {
            if entry.mode == Mode::COMMIT || entry.flags.contains(Flags::SKIP_WORKTREE) {
                return Ok(entry.stat);
            }
            let path = to_path(entry.path(&index.0));
            let file = work_tree.join(&path);
            set_modified(&file, times.of(&path))?;
            let found = Metadata::from_path_no_follow(&file).doing("inspect", &file)?;
            Stat::from_fs(&found).map_err(|error| Error::unreadable(file.display(), error))
        };
        let batches = Vec::from_iter(index.0.entries().chunks(256));
        let stats = in_parallel(&batches, |batch| batch.iter().map(touch).collect::<Result<Vec<_>>>());
        let stats = stats.into_iter().collect::<Result<Vec<_>>>()?.concat();
        for folder in index.folders(0..index.len()).into_iter().map(to_path) {
            // Outside a sparse cone it is missing. One that keeps the present time only costs a build.
            let _ = set_modified(&work_tree.join(&folder), times.of_folder(&folder));
        }
        if is_sparse {
            // Only git writes a sparse index.
            return self.git("update-index -q --ignore-submodules --refresh")?.output().map(drop);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        if stats.iter().filter(|stat| u64::from(stat.mtime.secs) >= now.as_secs()).count() > MAX_REREAD {
            std::thread::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into()));
        }
        for (entry, stat) in index.0.entries_mut().iter_mut().zip(stats) {
            entry.stat = stat;
        }
        index.0.set_timestamp(SystemTime::now().into());
        index.write(&self.flush_for_editing()?)
    }
}
