//! Saving the ignored files that a session wrote with its record, since no commit holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{
    copy_file, create_private_dir, lstat_within, make_room, read_if_exists, remove_within, rename, sync_all,
    walk, write_synced,
};
use strawpot_git::{Repository, Snapshot};

use crate::environment::Export;
use crate::environment::ignored_files::{CACHE_FOLDERS, CACHE_MARKS, MAX_BYTES, MAX_FILES};
use crate::model::name::short_hash;
use crate::model::{Error, Gap, Result};
use crate::store::{LockedSession, Record};

pub(super) fn is_cache(folder: &Path) -> bool {
    CACHE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || CACHE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// Tells a file from any later version of it, and from another that is moved into its place.
fn identity(path: &Path, file: &Metadata) -> String {
    let facts = format!(
        "{path:?} {:?}",
        (file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
    );
    short_hash(facts.as_bytes())
}

/// What lies at and below some ignored paths.
#[derive(Default)]
struct Found {
    files: BTreeMap<PathBuf, Metadata>,
    caches: BTreeMap<PathBuf, Metadata>,
    unreadable: Vec<PathBuf>,
}

/// Where the copies of the ignored files are.
pub(super) fn saved_folder(record: &Record) -> PathBuf {
    record.folder.join("ignored")
}

/// Lists the [`identity`] of each ignored file that strawpot or `setup` provided, and that needs no saving.
fn inventory_file(record: &Record) -> PathBuf {
    record.folder.join("provided")
}

/// Looks through `ignored` and what strawpot placed for what is `wanted`, up to one file past `limit`.
fn find_ignored(
    record: &Record,
    root: &Path,
    ignored: &[PathBuf],
    limit: usize,
    wanted: impl Fn(&Path, &Metadata) -> bool,
) -> Found {
    let mut found = Found::default();
    for start in ignored
        .iter()
        .chain(&record.files.never_land)
        .filter(|start| matches!(lstat_within(root, start), Ok(Some(_))))
    {
        // Under a rule such as `*.pyc` git lists the files. Other names can be code: `src/target`.
        let start = start.parent().filter(|folder| folder.ends_with("__pycache__")).unwrap_or(start);
        let walked = walk(&root.join(start), |file, metadata| {
            let path = file.strip_prefix(root).unwrap_or(file);
            let is_cache = metadata.is_dir() && is_cache(file);
            if (is_cache || metadata.is_file() || metadata.is_symlink()) && wanted(path, metadata) {
                let list = if is_cache { &mut found.caches } else { &mut found.files };
                list.insert(path.to_owned(), metadata.clone());
            }
            Ok(!is_cache && found.files.len() <= limit)
        });
        found.unreadable.extend(
            walked.err().map(|error| error.path.strip_prefix(root).unwrap_or(&error.path).to_owned()),
        );
    }
    found
}

/// Notes what strawpot placed, and the files among `ignored`, as provided rather than written by the session.
pub(super) fn take_inventory(record: &Record, root: &Path, ignored: &[PathBuf]) -> Result<()> {
    let found = find_ignored(record, root, ignored, usize::MAX, |_, _| true);
    let lines: String =
        found.files.iter().chain(&found.caches).map(|(path, file)| identity(path, file) + "\n").collect();
    let inventory = inventory_file(record);
    if !lines.is_empty() || inventory.exists() {
        write_synced(&inventory, lines.as_bytes())?;
    }
    Ok(())
}

/// Notes `paths` as provided too.
pub(super) fn add_to_inventory(record: &Record, root: &Path, paths: &[PathBuf]) -> Result<()> {
    let inventory = inventory_file(record);
    let mut lines = read_if_exists(&inventory)?.unwrap_or_default();
    for path in paths {
        lines.extend(
            lstat_within(root, path)?.iter().flat_map(|file| (identity(path, file) + "\n").into_bytes()),
        );
    }
    if paths.is_empty() { Ok(()) } else { Ok(write_synced(&inventory, &lines)?) }
}

/// Copies the ignored files that the session wrote, and what it wrote among the files that strawpot placed.
/// Returns a gap if there are too many, or if some cannot be read.
pub(super) fn save(
    repository: &Repository,
    session: &mut LockedSession,
    export: &Export,
    snapshot: &Snapshot,
) -> Result<Option<Gap>> {
    let (root, elsewhere) = (&export.files, export.elsewhere.clone().unwrap_or_default());
    let inventory = read_if_exists(&inventory_file(&session.record))?.unwrap_or_default();
    let provided: BTreeSet<_> = inventory.split(|byte| *byte == b'\n').collect();
    let is_new = |path: &Path, file: &Metadata| !provided.contains(identity(path, file).as_bytes());
    let Found { files, caches, mut unreadable } =
        find_ignored(&session.record, root, &snapshot.ignored, MAX_FILES, is_new);
    session.record.captured.ignored_caches =
        if export.elsewhere.is_some() { elsewhere.caches } else { caches.into_keys().collect() };
    let too_much =
        |paths| Gap::TooMuchIgnored { paths, limit: format!("{} MiB or {MAX_FILES} files", MAX_BYTES >> 20) };
    if !elsewhere.too_much.is_empty() {
        return Ok(Some(too_much(elsewhere.too_much)));
    }
    if files.values().map(Metadata::len).sum::<u64>() > MAX_BYTES || files.len() > MAX_FILES {
        let with_new_files =
            snapshot.ignored.iter().filter(|start| files.keys().any(|file| file.starts_with(start)));
        return Ok(Some(too_much(with_new_files.take(100).cloned().collect())));
    }

    let record = &session.record;
    let mut to_sync = BTreeSet::new();
    let mut saved: BTreeSet<_> = record.captured.ignored_saved.iter().cloned().collect();
    for path in files.into_keys() {
        // A power cut empties files, and the earlier copy is then the only one.
        let is_empty_in =
            |root: &Path| lstat_within(root, &path).map(|found| found.map(|file| file.len() == 0));
        let would_erase =
            is_empty_in(root)? == Some(true) && is_empty_in(&saved_folder(record))? == Some(false);
        if would_erase || repository.entry_at(snapshot.tree, &path)?.is_some() {
            continue;
        }
        match save_copy(session, &root.join(&path), &path) {
            Ok(copy) => {
                let with_folders = copy.ancestors().take_while(|part| part.starts_with(&record.folder));
                to_sync.extend(with_folders.filter(|part| !part.is_symlink()).map(Path::to_owned));
                saved.insert(path);
            }
            Err(Error::File(error)) if error.cause.kind() == io::ErrorKind::PermissionDenied => {
                unreadable.push(path)
            }
            Err(error) => return Err(error),
        }
    }
    sync_all(&Vec::from_iter(to_sync))?;
    session.record.captured.ignored_saved = saved.into_iter().collect();
    Ok((!unreadable.is_empty()).then_some(Gap::Unreadable(unreadable)))
}

/// Replaces any earlier copy, or whatever has taken the place of a folder on the way to it.
fn save_copy(session: &LockedSession, file: &Path, path: &Path) -> Result<PathBuf> {
    let folder = saved_folder(&session.record);
    let unfinished = session.scratch()?.join("ignored");
    create_private_dir(&folder)?;
    remove_within(&session.record.folder, &unfinished)?;
    copy_file(file, &unfinished)?;
    for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
        let must_be_folder = part != path;
        if lstat_within(&folder, part)?.is_some_and(|found| found.is_dir() != must_be_folder) {
            remove_within(&folder, &folder.join(part))?;
        }
    }
    make_room(&folder, path)?;
    rename(&unfinished, &folder.join(path))?;
    Ok(folder.join(path))
}

/// Puts the saved files back into a rebuilt environment: over our own copies, but over nothing else.
pub(super) fn restore(record: &Record) -> Result<()> {
    for path in &record.captured.ignored_saved {
        if lstat_within(&saved_folder(record), path)?.is_none_or(|found| found.is_dir()) {
            continue;
        }
        let is_our_copy = record.files.never_land.iter().any(|placed| path.starts_with(placed));
        if is_our_copy && lstat_within(&record.environment.path, path)?.is_some_and(|found| found.is_file()) {
            remove_within(&record.environment.path, &record.environment.path.join(path))?;
        }
        if make_room(&record.environment.path, path)? {
            copy_file(&saved_folder(record).join(path), &record.environment.path.join(path))?;
        }
    }
    Ok(())
}
