//! The branch that follows the most recently captured work.

use strawpot_fs::{FileLock, read_if_exists, write_synced};
use strawpot_git::{Oid, RefUpdate, Repository, branch_ref, ref_storage};

use crate::model::Result;
use crate::model::name::LATEST_BRANCH;
use crate::project::Home;

/// Moves the branch to `work`, unless it is checked out or is not where we last put it.
pub(super) fn move_to(repository: &Repository, home: &Home, work: Oid) -> Result<()> {
    // Of two captures at one time either may count as the last, so neither waits for the other.
    let Some(_moving) = FileLock::try_acquire(&home.project().join("latest.writer"))? else { return Ok(()) };
    let note = home.project().join("latest");
    let noted = String::from_utf8_lossy(&read_if_exists(&note)?.unwrap_or_default()).into_owned();
    let tip = repository.branch_tip(LATEST_BRANCH)?;
    let is_blocked =
        repository.branch_tip("strawpot")?.is_some() || !repository.checkouts_of(LATEST_BRANCH)?.is_empty();
    if is_blocked || tip.is_some_and(|tip| !noted.contains(&tip.to_string())) {
        return Ok(());
    }
    let name = branch_ref(LATEST_BRANCH);
    // Two commits in the note mean that we died while moving the branch, and that a lock on it is ours.
    if noted.contains(' ') {
        ref_storage::clear_ref_locks(repository, &name)?;
    }
    write_synced(&note, format!("{} {work}", tip.unwrap_or(work)).as_bytes())?;
    repository.update_refs(&[RefUpdate::set(name, work, tip.into())], "strawpot: latest")?;
    Ok(write_synced(&note, work.to_string().as_bytes())?)
}
