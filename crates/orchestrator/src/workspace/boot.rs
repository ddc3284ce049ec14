//! Noticing that the machine has restarted, and mending what a power cut may have left in the repository.

use std::path::PathBuf;

use strawpot_fs::{FileLock, read_if_exists, write_synced};
use strawpot_git::{loose, ref_storage};

use super::known_files;
use crate::model::{Error, Notice, Result};
use crate::project::{Home, Project};
use crate::store::names_in;

/// Holds the boot in which the project was last used.
fn boot_note(home: &Home) -> PathBuf {
    home.project().join("boot")
}

/// For a project's first session, after which a restart can be noticed.
pub(crate) fn note_first(project: &Project, home: &Home) -> Result<()> {
    if boot_note(home).exists() { Ok(()) } else { mend_repository(project, home).map(drop) }
}

/// Returns whether this is the project's first command since the machine started. Any other does nothing.
pub(crate) fn mend_repository(project: &Project, home: &Home) -> Result<bool> {
    let note = boot_note(home);
    let boot = known_files::this_boot();
    let is_noted = || read_if_exists(&note).is_ok_and(|noted| noted.as_deref() == Some(boot.as_bytes()));
    let Some(repository) = project.repository().filter(|_| home.project().is_dir() && !is_noted()) else {
        return Ok(false);
    };
    let _alone = FileLock::acquire(&note.with_extension("writer")).map_err(Error::Home)?;
    if is_noted() {
        return Ok(false);
    }
    // Without sessions, nothing of ours has written to the repository.
    if !names_in(&home.worktrees())?.is_empty() || note.exists() {
        if let removed @ 1.. = loose::remove_damaged_objects(repository)? {
            project.reporter.notice(Notice::DamagedObjects(removed));
        }
        if note.exists() && !names_in(&home.locks())?.is_empty() {
            ref_storage::clear_shared_locks(repository)?;
        }
    }
    write_synced(&note, boot.as_bytes())?;
    Ok(true)
}
