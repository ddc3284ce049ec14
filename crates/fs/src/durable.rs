//! Writes that are on disk, whole, when they return.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::optional;
use crate::parallel::on_threads;
use crate::system::{WriteBack, has_one_journal, write_back};
use crate::{Context, Result, kill_point, walk};

/// How many threads sync at once. They mostly wait for the disk, so the number of cores does not matter.
const THREADS: usize = 8;

/// Creates `path` and its missing parents, readable by their owner alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

/// A file's content; `None` if the file, or a folder above it, is missing.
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

/// Moves a file or folder, replacing any file at `to`. Nothing is synced.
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
    const MANY: usize = 64;
    if paths.len() > MANY {
        // Only a head start: the syncs below report what is wrong.
        let _ = each_that_is_left(paths, |file| write_back(file, WriteBack::Start));
    }
    on_threads(THREADS, paths, |path| sync(path)).into_iter().collect()
}

/// Flushes any number of files and folders at or below `folder`, and nothing else on its filesystem.
/// Those that have gone meanwhile are passed over. What is on the disk already costs next to nothing.
pub fn sync_in_bulk(folder: &Path, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    if !has_one_journal(folder) {
        return each_that_is_left(paths, File::sync_all).and_then(|()| sync(folder));
    }
    for how_far in [WriteBack::Start, WriteBack::Finish] {
        each_that_is_left(paths, |file| write_back(file, how_far))?;
    }
    // Only the sync of something new is sure to commit the journal.
    tempfile::tempfile_in(folder).and_then(|new| new.sync_all()).doing("sync", folder)
}

/// Like [`sync_in_bulk`], for everything at and below `paths`.
pub fn sync_trees(folder: &Path, paths: &[PathBuf]) -> Result<()> {
    let mut found = Vec::new();
    for path in paths {
        walk(path, |path, metadata| {
            found.extend((metadata.is_dir() || metadata.is_file()).then(|| path.to_owned()));
            Ok(true)
        })?;
    }
    sync_in_bulk(folder, &found)
}

fn each_that_is_left(paths: &[PathBuf], work: impl Fn(&File) -> io::Result<()> + Sync) -> Result<()> {
    // A path may have become a pipe by now, and opening a pipe would block.
    let open = |path| OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    let threads = THREADS.min(paths.len().div_ceil(THREADS));
    let results = on_threads(threads, paths, |path| {
        optional(open(path.clone()).and_then(|file| work(&file))).map(drop).doing("sync", path)
    });
    results.into_iter().collect()
}
