//! The branch that follows the most recently captured work.

use strawpot_fs::{FileLock, read_if_exists, write_synced};
use strawpot_git::{RefUpdate, branch_ref};

use crate::context::Context;
use crate::session::name::LATEST_BRANCH;
use crate::{Oid, Result};

impl Context {
    /// Leaves the branch alone if it is checked out, or is not where we last put it.
    pub(crate) fn move_latest(&self, work: Oid) -> Result<()> {
        let (repository, folder) = (self.project.git()?, self.home.project());
        let _moving = FileLock::acquire(&folder.join("latest.writer"))?;
        let (name, tip) = (branch_ref(LATEST_BRANCH), repository.branch_tip(LATEST_BRANCH)?);
        let ours = String::from_utf8_lossy(&read_if_exists(&folder.join("latest"))?.unwrap_or_default())
            .into_owned();
        let blocked = repository.branch_tip("strawpot")?.is_some()
            || !repository.checkouts_of(LATEST_BRANCH)?.is_empty();
        if blocked || tip.is_some_and(|tip| !ours.contains(&tip.to_string())) {
            return Ok(());
        }
        // Two values mean that we died while moving it, and that a lock on it is ours.
        if ours.contains(' ') {
            repository.clear_ref_locks(&name)?;
        }
        write_synced(&folder.join("latest"), format!("{} {work}", tip.unwrap_or(work)).as_bytes())?;
        repository.update_refs(&[RefUpdate::set(name, work, tip.into())], "strawpot: latest")?;
        Ok(write_synced(&folder.join("latest"), work.to_string().as_bytes())?)
    }
}
