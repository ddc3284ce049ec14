//! Looking at files without following symbolic links.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::optional;
use crate::{Context, Result};

/// The metadata of `path` itself, even if it is a symbolic link; `None` if nothing is there.
pub fn lstat(path: &Path) -> Result<Option<Metadata>> {
    optional(fs::symlink_metadata(path)).doing("inspect", path)
}

/// Like [`lstat`], but a path that is only reached through a link below `root` does not exist.
pub fn lstat_within(root: &Path, relative: &Path) -> Result<Option<Metadata>> {
    let mut path = root.to_owned();
    for folder in relative.parent().into_iter().flat_map(Path::components) {
        path.push(folder);
        if !lstat(&path)?.is_some_and(|found| found.is_dir()) {
            return Ok(None);
        }
    }
    lstat(&root.join(relative))
}

/// The latest time at which the file can have last changed: some filesystems count in steps of two seconds.
pub fn changed_at(found: &Metadata) -> SystemTime {
    let since_1970 = match (found.ctime().try_into().unwrap_or(0_u32), found.ctime_nsec() as u32) {
        (seconds, 0) => Duration::from_secs(u64::from(seconds) + 2),
        (seconds, nanoseconds) => Duration::new(seconds.into(), nanoseconds),
    };
    SystemTime::UNIX_EPOCH + since_1970
}

/// What a folder holds, sorted; nothing if it does not exist.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = optional(fs::read_dir(folder)).doing("list", folder)?;
    let paths = entries.into_iter().flatten().map(|entry| Ok(entry.doing("list", folder)?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    // As bytes, which for siblings is the same order, and far quicker.
    paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    Ok(paths)
}

/// Visits `start` and all below it, parents first. A folder is entered if `visit` returns true.
pub fn walk(start: &Path, mut visit: impl FnMut(&Path, &Metadata) -> Result<bool>) -> Result<()> {
    let mut pending = vec![start.to_owned()];
    while let Some(path) = pending.pop() {
        if let Some(metadata) = lstat(&path)?
            && visit(&path, &metadata)?
            && metadata.is_dir()
        {
            pending.extend(children(&path)?.into_iter().rev());
        }
    }
    Ok(())
}

/// The bytes that `path` and all below it take on disk, as far as they can be read.
pub fn disk_usage(path: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(path, |_, metadata| {
        bytes += metadata.blocks() * 512;
        Ok(true)
    });
    bytes
}

/// Creates the folders above `path`. Returns false if it exists, or a file or link is in the way.
pub fn make_room(root: &Path, path: &Path) -> Result<bool> {
    let mut folder = root.to_owned();
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        match lstat(&folder)? {
            None => fs::create_dir(&folder).doing("create", &folder)?,
            Some(found) if found.is_dir() => {}
            Some(_) => return Ok(false),
        }
    }
    Ok(lstat(&root.join(path))?.is_none())
}
