//! Loose objects, which git does not sync unless it is told to.
//!
//! Whoever wrote an object, no ref of ours may name it before it is on the disk. And an object that a
//! power cut has emptied must be removed, because git never rewrites one whose file exists.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{Context, changed_at, children, looks_cut_short, lstat, remove_within, sync_in_bulk, walk};

use crate::{Oid, Repository, Result};

/// By then the system has written a file out by itself, even on a laptop that saves power.
const WRITTEN_BACK_AFTER: Duration = Duration::from_secs(600);
/// A file's time can lag the clock by this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// The folders in the git directory where Git LFS and git-annex keep content.
const STORES: [&str; 2] = ["lfs", "annex"];

fn has_changed(path: &Path, since: SystemTime) -> bool {
    matches!(lstat(path), Ok(Some(found)) if changed_at(&found) >= since)
}

/// The time up to which all objects are known to be on the disk.
fn synced_until(repository: &Repository) -> Option<SystemTime> {
    let nanoseconds = fs::read_to_string(repository.sync_note().get()?).ok()?.parse().ok()?;
    SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_nanos(nanoseconds))
        .filter(|time| *time <= SystemTime::now())
}

/// Overwrites the note in place and at a fixed length, since many processes do this at once. A lost
/// note only makes more work.
fn note_synced_until(repository: &Repository, time: SystemTime) {
    let Some(note) = repository.sync_note().get() else { return };
    // In a crowd, a slow process would set the note back, and all would sync the same objects again.
    if synced_until(repository).is_some_and(|noted| noted >= time) {
        return;
    }
    let nanoseconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
    let file = File::options().write(true).create(true).truncate(false).open(note);
    let _ = file.and_then(|file| file.write_all_at(format!("{nanoseconds:020}").as_bytes(), 0));
}

/// The loose objects and packs that have appeared since `time`.
fn object_files_since(repository: &Repository, time: SystemTime) -> Result<Vec<PathBuf>> {
    let is_new = |path: &PathBuf| has_changed(path, time);
    let holds_objects =
        |folder: &PathBuf| folder.file_name().is_some_and(|name| name.len() == 2 || name == "pack");
    let mut files = Vec::new();
    for folder in
        children(&repository.common_dir().join("objects"))?.into_iter().filter(holds_objects).filter(is_new)
    {
        let is_draft = |file: &PathBuf| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_"))
        };
        files.extend(children(&folder)?.into_iter().filter(|file| !is_draft(file) && is_new(file)));
    }
    Ok(files)
}

/// The content that Git LFS and git-annex have stored since `time`, with its folders.
fn stored_files_since(repository: &Repository, time: SystemTime) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for store in STORES.map(|name| repository.common_dir().join(name)) {
        // All that is stored passes through a folder at the top, so a large store is seldom walked.
        if children(&store)?.iter().any(|child| has_changed(child, time)) {
            walk(&store.join("objects"), |path, found| {
                files.extend((changed_at(found) >= time).then(|| path.to_owned()));
                Ok(true)
            })?;
        }
    }
    Ok(files)
}

pub(crate) fn objects_since(repository: &Repository, time: SystemTime) -> Result<Vec<(Oid, PathBuf)>> {
    let identify = |file: PathBuf| {
        let hex = [file.parent()?.file_name()?, file.file_name()?].map(|name| name.as_encoded_bytes());
        Some((Oid::parse(&hex.concat()).ok()?, file))
    };
    Ok(object_files_since(repository, time - CLOCK_TICK)?.into_iter().filter_map(identify).collect())
}

/// Syncs every object that may not be on the disk yet, whoever wrote it.
pub(crate) fn sync_objects(repository: &Repository) -> Result<()> {
    let now = SystemTime::now();
    let written_back = now - WRITTEN_BACK_AFTER;
    let since = synced_until(repository).map_or(written_back, |synced| synced.max(written_back));
    let files = [object_files_since(repository, since)?, stored_files_since(repository, since)?].concat();
    sync_in_bulk(&repository.common_dir().join("objects"), &files)?;
    note_synced_until(repository, now - CLOCK_TICK);
    Ok(())
}

/// After the machine has stopped: removes the objects that cannot be read. Returns how many.
pub fn remove_damaged_objects(repository: &Repository) -> Result<usize> {
    let since = synced_until(repository).unwrap_or(SystemTime::UNIX_EPOCH);
    let store = gix::odb::loose::Store::at(repository.common_dir().join("objects"), repository.hash_kind());
    let mut removed = 0;
    for (id, file) in objects_since(repository, since)? {
        let Some(found) = lstat(&file)?.filter(|found| looks_cut_short(&file, found)) else { continue };
        // A file that cannot be read at all is an error, and must not be removed as damaged.
        fs::read(&file).doing("read", &file)?;
        if found.len() == 0 || store.try_find(&id.0, &mut Vec::new()).is_err() {
            remove_within(repository.common_dir(), &file)?;
            removed += 1;
        }
    }
    // Git LFS never stores an empty file, and would not store this one's content again.
    for file in stored_files_since(repository, since)? {
        let is_empty = lstat(&file)?.is_some_and(|found| found.is_file() && found.len() == 0);
        if is_empty && file.starts_with(repository.common_dir().join("lfs")) {
            remove_within(repository.common_dir(), &file)?;
            removed += 1;
        }
    }
    Ok(removed)
}
