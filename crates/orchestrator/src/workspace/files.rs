//! The few questions about a session's files that other folders have.

use std::path::Path;

use strawpot_fs::{Context as _, disk_usage, lstat_within, remove_within};

use super::isolation::Isolation;
use crate::model::{Error, Result};
use crate::store::Record;

/// Whether the working directory is there. Someone may have deleted it by hand.
pub(crate) fn exist(record: &Record) -> bool {
    record.environment.path.is_dir()
}

pub(crate) fn has_folder(record: &Record, subfolder: &Path) -> bool {
    record.environment.path.join(subfolder).is_dir()
}

/// `subfolder`, or the nearest folder above it that the environment has. No link is followed.
pub(crate) fn nearest_folder<'a>(record: &Record, subfolder: &'a Path) -> &'a Path {
    let exists = |folder: &&Path| matches!(lstat_within(&record.environment.path, folder), Ok(Some(found)) if found.is_dir());
    subfolder.ancestors().find(exists).unwrap_or(Path::new(""))
}

/// Brings the files back if they are only out of sight, as after a reboot has taken a mount away.
pub(crate) fn require(isolation: &Isolation<'_>, record: &Record) -> Result<()> {
    isolation.export(record)?;
    if exist(record) { Ok(()) } else { Err(Error::NoEnvironment(record.id.clone())) }
}

/// How many bytes the working directory takes.
pub(crate) fn size(record: &Record) -> u64 {
    disk_usage(&record.environment.path)
}

/// Mends an environment whose project has been moved: the strategy's part, and our links into the project.
pub(crate) fn relocate(isolation: &Isolation<'_>, record: &Record) -> Result<()> {
    isolation.relocate(record)?;
    let top = &record.environment.path;
    let links = record.config.worktree.symlink_directories.iter();
    for link in links.filter(|link| record.files.never_land.contains(link)) {
        if lstat_within(top, link)?.is_some_and(|found| found.is_symlink()) {
            let path = top.join(link);
            remove_within(top, &path)?;
            std::os::unix::fs::symlink(record.origin.checkout.join(link), &path).doing("create", &path)?;
        }
    }
    Ok(())
}
