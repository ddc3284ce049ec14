//! The checkout's index as it is after an update.

use std::fs;

use strawpot_fs::{Context, rename};

use super::disk::link_or_copy;
use super::journal::Updater;
use super::plan::{FileChange, Plan};
use crate::command::Git;
use crate::index::ScratchIndex;
use crate::{Change, Result};

/// Past this many paths, refreshing the whole index is quicker than naming them.
const FEW_PATHS: usize = 64;

impl Updater {
    /// The quick way, for when the new files are exactly what is to be staged: one rewrite of the index
    /// takes both their ids and their stat data from the disk. `None` if that does not apply.
    fn index_from_files(&self, plan: &Plan) -> Result<Option<ScratchIndex>> {
        let is_plain_edit = |(staged, file): (&Change, &FileChange)| {
            staged.before.is_some() && staged.after.is_some() && *staged == file.change
        };
        let has_flags = !plan.skipped.is_empty() || !plan.assumed_unchanged.is_empty();
        if has_flags
            || plan.index.len() != plan.files.len()
            || !plan.index.iter().zip(&plan.files).all(is_plain_edit)
        {
            return Ok(None);
        }
        let index = ScratchIndex::replacement(&self.repository, &self.checkout, &self.folder)?;
        index.add(&plan.index.iter().map(|change| change.path.clone()).collect::<Vec<_>>())?;
        let now = index.current()?;
        Ok(plan.index.iter().all(|change| now.get(&change.path) == change.after).then_some(index))
    }

    /// The general way: sets the planned entries, and then their flags and stat data.
    fn index_from_entries(&self, plan: &Plan) -> Result<ScratchIndex> {
        let index = ScratchIndex::replacement(&self.repository, &self.checkout, &self.folder)?;
        index.set(plan.index.iter().map(|change| (change.path.as_path(), change.after)))?;
        index.mark("--skip-worktree", &plan.skipped)?;
        // Fresh stat data spares the user's next command from reading these files. It is only a cache.
        let written: Vec<_> =
            plan.index.iter().filter(|change| change.after.is_some()).map(|change| &change.path).collect();
        if written.len() > FEW_PATHS || !plan.skipped.is_empty() {
            index.git("update-index -q --ignore-submodules --refresh")?.output()?;
        } else if !written.is_empty() {
            let refresh = |git: Git| git.env("GIT_LITERAL_PATHSPECS", "1").args(&written).output();
            index.edit("add --refresh --", written.iter().map(|path| path.as_path()), refresh)?;
        }
        index.mark("--assume-unchanged", &plan.assumed_unchanged)?;
        Ok(index)
    }

    /// Swaps the new index in, and keeps both versions for a roll-back.
    pub(super) fn replace_index(&self, plan: &Plan) -> Result<()> {
        if plan.index.is_empty() {
            return Ok(());
        }
        let index = match self.index_from_files(plan)? {
            Some(index) => index,
            None => self.index_from_entries(plan)?,
        };
        let file = self.checkout.git_dir.join("index");
        if fs::exists(&file).doing("inspect", &file)? {
            link_or_copy(&file, &self.folder.join("index-before"))?;
        }
        let new = index.flush()?;
        link_or_copy(&new, &self.folder.join("index-after"))?;
        strawpot_fs::sync(&new)?;
        rename(&new, &file)?;
        Ok(strawpot_fs::sync(&self.checkout.git_dir)?)
    }
}
