//! The few questions about a session's files that other folders have.

use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, disk_usage, lstat_within, remove_within};
use strawpot_git::EntryKind;

use super::isolation::Isolation;
use crate::model::{Error, Result};
use crate::project::Project;
use crate::store::Record;

/// Whether the working directory is there. Someone may have deleted it by hand, which costs a remote one nothing.
pub(crate) fn exist(record: &Record) -> bool {
    record.files.are_remote || record.environment.path.is_dir()
}

pub(crate) fn has_folder(project: &Project, record: &Record, subfolder: &Path) -> bool {
    record.environment.path.join(subfolder).is_dir() || is_remote_folder(project, record, subfolder)
}

/// `subfolder`, or the nearest folder above it that the environment has. No link is followed.
pub(crate) fn nearest_folder<'a>(project: &Project, record: &Record, subfolder: &'a Path) -> &'a Path {
    let is_here = |folder: &Path| matches!(lstat_within(&record.environment.path, folder), Ok(Some(found)) if found.is_dir());
    let exists = |folder: &&Path| is_here(folder) || is_remote_folder(project, record, folder);
    subfolder.ancestors().find(exists).unwrap_or(Path::new(""))
}

/// Whether a remote environment had `folder` when it was last captured.
fn is_remote_folder(project: &Project, record: &Record, folder: &Path) -> bool {
    let look_up = || {
        let repository = project.repository()?;
        repository.entry_at(repository.tree_of(record.work().ok()?).ok()?, folder).ok()?
    };
    record.files.are_remote
        && record.environment.covers(&folder.join("file"))
        && look_up().is_some_and(|entry| entry.kind == EntryKind::Folder)
}

/// For someone who is about to look into the working directory: if it is a mirror, adds the files that it lacks.
pub(crate) fn fill_in(isolation: &Isolation<'_>, record: &Record) -> Result<()> {
    if record.files.are_remote && record.status.environment_is_ready() {
        isolation.fill_in(record, &record.environment, &[PathBuf::new()])?;
    }
    Ok(())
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
