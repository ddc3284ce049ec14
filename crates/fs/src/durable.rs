//! Writes that are on disk, whole, when they return.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::optional;
use crate::{Context, Result, kill_point};

/// Creates `path` and its missing parents, readable by their owner alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

pub fn read_if_exists(path: &Path) -> Result<Option<Vec<u8>>> {
    optional(fs::read(path)).doing("read", path)
}

/// Replaces `path` with `content`: synced, then renamed. The caller must be its only writer.
pub fn write_synced(path: &Path, content: &[u8]) -> Result<()> {
    kill_point("write");
    let draft = path.with_added_extension("new");
    let written = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)
        .and_then(|mut file| file.write_all(content).and_then(|()| file.sync_data()));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.doing("write", path)?;
    rename(&draft, path)?;
    path.parent().map_or(Ok(()), sync)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    kill_point("rename");
    fs::rename(from, to).doing("move a file to", to)
}

/// Flushes a file, or a folder's list of names.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).doing("sync", path)
}

/// Flushes many paths at once, which lets the filesystem share one journal commit among them.
pub fn sync_all(paths: &[PathBuf]) -> Result<()> {
    const THREADS: usize = 8;
    const MANY: usize = 64;
    if paths.len() > MANY {
        // Not a large one, whose pages would leave the cache.
        let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|found| found.len() < 1 << 20);
        paths.iter().filter(is_small).for_each(|path| crate::system::start_writing_back(path));
    }
    crate::parallel::on_threads(THREADS, paths, |path| sync(path)).into_iter().collect()
}
