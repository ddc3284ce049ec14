//! Whether someone has written in an environment since its capture, found without running git.

use std::path::Path;
use std::time::SystemTime;

use strawpot_fs::{changed_at, lstat_within, walk};
use strawpot_git::Observer;

use super::ignored::is_cache;
use crate::Result;
use crate::session::{Held, Stage};

impl Held<'_> {
    /// In doubt it says yes, which only costs another capture.
    pub(super) fn may_have_been_edited(&self) -> bool {
        self.record.stage == Stage::Ready
            && self.captured_at.is_none_or(|since| self.was_written_after(since).unwrap_or(true))
    }

    fn was_written_after(&self, since: SystemTime) -> Result<bool> {
        let (context, environment) = (self.context, &self.record.environment);
        let export = context.block_on(self.strategy()?.export(&context.project, environment))?;
        let Some(export) = export else { return Ok(true) };
        let observer = Observer::new(self.repository()?, &environment.name);
        let touched = export.touched.map_or_else(|| observer.touched(&export.files), Ok)?;
        for path in touched.iter().chain(&self.record.captured.files_changed) {
            if has_changed(&export.files, path, since)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_changed(root: &Path, path: &Path, since: SystemTime) -> Result<bool> {
    if lstat_within(root, path)?.is_none() {
        // A deletion shows in the nearest folder that is left.
        let above = path.ancestors().skip(1).find_map(|folder| lstat_within(root, folder).ok()?);
        return Ok(above.is_none_or(|folder| changed_at(&folder) > since));
    }
    let mut changed = false;
    walk(&root.join(path), |file, found| {
        let counts = !(found.is_dir() && is_cache(file));
        changed |= counts && changed_at(found) > since;
        Ok(counts && !changed)
    })?;
    Ok(changed)
}
