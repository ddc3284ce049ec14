//! Single files in someone's checkout: telling versions apart, and swapping them without a gap.

use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use strawpot_fs::{Context, kill_point, lstat_within, rename};

use crate::{Entry, EntryKind, Error, Oid, Repository, Result};

/// A file's kind and the hash of its bytes as they are on disk, before any filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Version(pub(super) Entry);

/// The version of the file or link at `path` below `root`; `None` for a folder or nothing.
pub(super) fn version_of(repository: &Repository, root: &Path, path: &Path) -> Result<Option<Version>> {
    match read_version(repository, root, path) {
        Err(Error::File(error)) if error.is_absence() => Ok(None),
        read => read,
    }
}

/// Whether the file's bytes are those of `entry`, with no filter between.
pub(crate) fn holds_exactly(repository: &Repository, root: &Path, path: &Path, entry: Entry) -> Result<bool> {
    Ok(version_of(repository, root, path)?.is_some_and(|version| version.0.id == entry.id))
}

fn read_version(repository: &Repository, root: &Path, path: &Path) -> Result<Option<Version>> {
    let Some(found) = lstat_within(root, path)?.filter(|found| !found.is_dir()) else { return Ok(None) };
    let file = root.join(path);
    let blob_hasher = |size| {
        let mut hasher = gix::hash::hasher(repository.hash_kind());
        hasher.update(&gix::objs::encode::loose_header(gix::objs::Kind::Blob, size));
        hasher
    };
    let (kind, hasher) = if found.is_symlink() {
        let target = fs::read_link(&file).doing("read", &file)?;
        let mut hasher = blob_hasher(target.as_os_str().len() as u64);
        hasher.update(target.as_os_str().as_bytes());
        (EntryKind::Symlink, hasher)
    } else if found.is_file() {
        let mut hasher = blob_hasher(found.len());
        let mut source = fs::File::open(&file).doing("read", &file)?;
        let mut buffer = [0; 1 << 16];
        while let count @ 1.. = source.read(&mut buffer).doing("read", &file)? {
            hasher.update(&buffer[..count]);
        }
        let is_executable = found.permissions().mode() & 0o100 != 0;
        (if is_executable { EntryKind::Executable } else { EntryKind::File }, hasher)
    } else {
        return Err(Error::unreadable(file.display(), "it is not a regular file"));
    };
    let id = hasher.try_finalize().map_err(|error| Error::unreadable(file.display(), error))?;
    Ok(Some(Version(Entry { kind, id: Oid(id) })))
}

/// Moves `from` to `to` unless something is there. Returns whether it did.
pub(super) fn move_if_free(from: &Path, to: &Path) -> Result<bool> {
    kill_point("swap");
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(true),
        Err(Errno::EXIST) => Ok(false),
        Err(errno) if is_unsupported(errno) && strawpot_fs::lstat(to)?.is_some() => Ok(false),
        Err(errno) if is_unsupported(errno) => Ok(rename(from, to).map(|()| true)?),
        Err(errno) => Ok(Err(errno).doing("create", to)?),
    }
}

/// Puts `new` in the place of `current`. Returns true if the old file is now at `new`, where it can
/// be checked, and false if the filesystem cannot exchange files and the old one was overwritten.
pub(super) fn exchange(new: &Path, current: &Path) -> Result<bool> {
    kill_point("swap");
    match renameat_with(CWD, new, CWD, current, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(true),
        Err(errno) if is_unsupported(errno) => Ok(rename(new, current).map(|()| false)?),
        Err(errno) => Ok(Err(errno).doing("replace", current)?),
    }
}

fn is_unsupported(errno: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&errno)
}

/// Hard-links a file, or copies it where the filesystem has no hard links.
pub(super) fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    if fs::hard_link(from, to).is_err() {
        strawpot_fs::copy_file(from, to)?;
    }
    Ok(())
}

/// Gives `new` the permissions of `old`. With `follow_executable_bit`, `new` decides the executable bits.
pub(super) fn inherit_permissions(old: &Path, new: &Path, follow_executable_bit: bool) -> Result<()> {
    let mode = |path: &Path| {
        fs::symlink_metadata(path).map(|found| found.is_file().then(|| found.permissions().mode() & 0o777))
    };
    let Ok(Some(old_mode)) = mode(old) else { return Ok(()) };
    let Ok(Some(new_mode)) = mode(new) else { return Ok(()) };
    let mode = match (old_mode & 0o100 != 0, new_mode & 0o100 != 0) {
        (false, true) if follow_executable_bit => old_mode | (old_mode & 0o444) >> 2,
        (true, false) if follow_executable_bit => old_mode & !0o111,
        _ => old_mode,
    };
    Ok(fs::set_permissions(new, fs::Permissions::from_mode(mode)).doing("set the mode of", new)?)
}

/// Removes `folder` if it holds nothing but empty folders.
pub(super) fn remove_empty_tree(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_tree(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

/// Removes the parents of `path` that are now empty, as git would, but not the current directory.
pub(super) fn prune_parents(root: &Path, path: &Path) {
    let current = std::env::current_dir().unwrap_or_default();
    for folder in path.ancestors().skip(1).take_while(|folder| !folder.as_os_str().is_empty()) {
        let is_real = matches!(lstat_within(root, folder), Ok(Some(found)) if found.is_dir());
        if !is_real || root.join(folder) == current || fs::remove_dir(root.join(folder)).is_err() {
            break;
        }
    }
}
