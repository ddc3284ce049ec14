//! Copies that keep modes and times, so that build caches and git's index stay valid.

use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use crate::{Context, Result, walk};

/// Copies a file or a symbolic link to a new path, by reflink where the filesystem can.
pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let metadata = fs::symlink_metadata(from).doing("read", from)?;
    if metadata.is_symlink() {
        symlink(fs::read_link(from).doing("read", from)?, to).doing("create", to)?;
    } else {
        // Not `reflink_or_copy`, which reports a file that has just gone as invalid input.
        if reflink_copy::reflink(from, to).is_err() {
            fs::copy(from, to).doing("copy", from)?;
        }
        fs::set_permissions(to, metadata.permissions()).doing("set the mode of", to)?;
    }
    copy_times(&metadata, to)
}

/// Copies a file or a whole folder. Sockets, pipes and devices hold no data and are passed over,
/// as is what a build there deletes meanwhile.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let mut folders = Vec::new();
    walk(from, |source, metadata| {
        let mut destination = to.to_owned();
        destination.extend(source.strip_prefix(from).unwrap_or(Path::new("")));
        if metadata.is_dir() {
            fs::create_dir_all(&destination).doing("create", &destination)?;
            folders.push((destination, metadata.clone()));
        } else if metadata.is_file() || metadata.is_symlink() {
            match copy_file(source, &destination) {
                Err(error) if error.is_absence() && error.path == source => {}
                copied => copied?,
            }
        }
        Ok(true)
    })?;
    folders.iter().rev().try_for_each(|(folder, metadata)| {
        fs::set_permissions(folder, metadata.permissions()).doing("set the mode of", folder)?;
        copy_times(metadata, folder)
    })
}

pub(crate) fn copy_times(source: &Metadata, to: &Path) -> Result<()> {
    set_times(to, Timespec { tv_sec: source.mtime(), tv_nsec: source.mtime_nsec() as _ })
}

/// Sets the time of a file, or of a symbolic link itself.
pub fn set_modified(path: &Path, time: SystemTime) -> Result<()> {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    set_times(path, Timespec { tv_sec: since_1970.as_secs() as _, tv_nsec: since_1970.subsec_nanos() as _ })
}

fn set_times(path: &Path, time: Timespec) -> Result<()> {
    let times = Timestamps { last_access: time, last_modification: time };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).doing("set the time of", path)
}
