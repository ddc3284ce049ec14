//! Where and how the repository keeps its refs: as files or in a reftable, in its git directory or elsewhere.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use strawpot_fs::{Context, changed_at, children, find_writer, remove_within, sync_all, sync_in_bulk};

use crate::command::to_path;
use crate::{Repository, Result, loose, permissions};

/// The refs' format, and their location if that is not the git directory.
fn format_and_location(repository: &Repository) -> (&[u8], Option<&[u8]>) {
    let value = repository.config("extensions.refstorage").unwrap_or(b"files");
    value.split_once_str("://").map_or((value, None), |(format, place)| (format, Some(place)))
}

/// Whether the refs are files in the git directory. gix opens any other kind without complaint, and
/// then finds no refs, so only git may be asked about those.
pub(crate) fn is_plain(repository: &Repository) -> bool {
    format_and_location(repository) == (b"files", None)
}

pub(crate) fn is_reftable(repository: &Repository) -> bool {
    format_and_location(repository).0 == b"reftable"
}

/// The folder with the refs that all worktrees share.
pub fn refs_dir(repository: &Repository) -> PathBuf {
    let common_dir = repository.common_dir();
    format_and_location(repository)
        .1
        .map_or_else(|| common_dir.to_owned(), |place| common_dir.join(to_path(place)))
}

/// The folder with the HEAD and the other refs that belong to `git_dir` alone.
pub(crate) fn refs_dir_of(repository: &Repository, git_dir: &Path) -> PathBuf {
    match (format_and_location(repository).1, git_dir.file_name()) {
        (Some(_), Some(name)) if git_dir != repository.common_dir() => {
            refs_dir(repository).join("worktrees").join(name)
        }
        (Some(_), _) => refs_dir(repository),
        (None, _) => git_dir.to_owned(),
    }
}

/// Removes the refs of a git directory of ours, where they do not lie in it.
pub(crate) fn remove_refs_of(repository: &Repository, git_dir: &Path) -> Result<()> {
    let folder = refs_dir_of(repository, git_dir);
    if folder != git_dir {
        remove_within(&refs_dir(repository), &folder)?;
        let _ = folder.parent().map(fs::remove_dir);
    }
    Ok(())
}

/// git syncs a reftable before it has written its end, without which no ref in it can be read.
pub(crate) fn sync_reftables(repository: &Repository, git_dirs: &[PathBuf]) -> Result<()> {
    let folders = git_dirs.iter().map(|git_dir| refs_dir_of(repository, git_dir).join("reftable"));
    let mut paths = Vec::new();
    for folder in folders.filter(|_| is_reftable(repository)) {
        paths.extend(children(&folder)?);
        paths.push(folder);
    }
    Ok(sync_in_bulk(&refs_dir(repository), &paths)?)
}

fn sync_all_reftables(repository: &Repository) -> Result<()> {
    let linked = children(&repository.common_dir().join("worktrees"))?;
    sync_reftables(repository, &[linked, vec![repository.common_dir().to_owned()]].concat())
}

/// Syncs the objects and reftables that someone else's git has written in a session.
pub fn sync_commits(repository: &Repository) -> Result<()> {
    loose::sync_objects(repository)?;
    sync_all_reftables(repository)
}

/// git syncs a ref's new value, but not the rename that puts it in force.
pub(crate) fn sync_refs<'a>(repository: &Repository, names: impl Iterator<Item = &'a str>) -> Result<()> {
    if is_reftable(repository) {
        return sync_all_reftables(repository);
    }
    let top = refs_dir(repository);
    let folder_of = |name: &str| top.join(name).parent().unwrap_or(&top).to_owned();
    let mut folders = Vec::from_iter(names.map(folder_of).collect::<BTreeSet<_>>());
    folders.retain(|folder| folder.is_dir());
    match sync_all(&folders) {
        // git removes a folder with its last ref.
        Err(error) if error.is_absence() => Ok(()),
        synced => Ok(synced?),
    }
}

/// Clears the locks that a killed git left on a ref, or below it. Only for refs that no one else writes.
pub fn clear_ref_locks(repository: &Repository, name: &str) -> Result<()> {
    let top = refs_dir(repository);
    let path = refs_dir(repository).join(name);
    // All refs share a reftable's lock. A live git has it open, which only Linux can tell.
    let shared = cfg!(target_os = "linux").then(|| top.join("reftable/tables.list.lock"));
    clear_stale_locks(
        &top,
        locks_in(&path)?.into_iter().chain([path.with_added_extension("lock")]).chain(shared),
    )
}

/// Clears the locks that cover all refs. Only for when the machine has stopped while we were at work.
pub fn clear_shared_locks(repository: &Repository) -> Result<()> {
    let top = refs_dir(repository);
    let packed = ["packed-refs.lock", "packed-refs.new"].map(|name| top.join(name));
    clear_stale_locks(&top, locks_in(&top.join("reftable"))?.into_iter().chain(packed))
}

/// The folder for a new git directory's own refs, made ready for git.
pub(crate) fn make_refs_dir(repository: &Repository, git_dir: &Path) -> Result<PathBuf> {
    let folder = refs_dir_of(repository, git_dir);
    let innermost = folder.join(if is_reftable(repository) { "reftable" } else { "" });
    fs::create_dir_all(&innermost).doing("create", &innermost)?;
    permissions::make_shared(repository, [folder.parent().unwrap_or(&folder), &folder, &innermost]);
    Ok(folder)
}

pub(crate) fn locks_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut locks = children(folder)?;
    locks.retain(|lock| lock.extension().is_some_and(|extension| extension == "lock"));
    Ok(locks)
}

/// Removes those of `locks`, all below `owner`, that no git is still using.
pub(crate) fn clear_stale_locks(owner: &Path, locks: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let stamp = |lock: &Path| lock.symlink_metadata().ok().map(|found| (found.ino(), changed_at(&found)));
    let locks = Vec::from_iter(locks.into_iter().filter_map(|lock| Some((stamp(&lock)?, lock))));
    let is_still_there = |(seen, lock): &(_, PathBuf)| stamp(lock) == Some(*seen);
    if wait_briefly_for(|| !locks.iter().any(is_still_there)) {
        return Ok(());
    }
    for entry @ (_, lock) in &locks {
        if find_writer([lock.as_path()]).is_none() && is_still_there(entry) {
            remove_within(owner, lock)?;
        }
    }
    Ok(())
}

/// Returns whether `has_happened` comes true within a second, which is long enough for a git that
/// outlived its parent to release its locks.
pub(crate) fn wait_briefly_for(has_happened: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(1);
    while !has_happened() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    has_happened()
}
