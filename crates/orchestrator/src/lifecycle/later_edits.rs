//! Whether someone has written in an environment since its capture, found without running git.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{changed_at, children, keeps_folder_times, lstat_within, walk};
use strawpot_git::Observer;

use super::ignored::is_cache;
use crate::session::{Held, Stage};
use crate::{GitDirectory, Result};

/// Beside a wait this long, a whole capture costs nothing, and it relies on no clock.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// What this process knows of its last capture.
pub(crate) struct LastLook {
    pub(super) began: SystemTime,
    pub(super) ignored: Vec<PathBuf>,
}

impl Held<'_> {
    /// In doubt it says yes, which only costs another capture.
    pub(super) fn may_have_been_edited(&self) -> bool {
        let is_recent = |look: &&LastLook| look.began.elapsed().is_ok_and(|wait| wait < LONG_WAIT);
        // A file server's times are by its own clock.
        let look = self.last_look.as_ref().filter(is_recent).filter(|_| keeps_folder_times(&self.folder()));
        self.record.stage == Stage::Ready
            && look.is_none_or(|look| self.was_written_after(look).unwrap_or(true))
    }

    fn was_written_after(&self, look: &LastLook) -> Result<bool> {
        let (context, environment) = (self.context, &self.record.environment);
        let export = context.block_on(self.strategy()?.export(&context.project, environment))?;
        let Some(export) = export else { return Ok(true) };
        if has_git_moved(&export.git, look.began)? {
            return Ok(true);
        }
        // Only where it is ignored: `src/target` is code.
        let is_unsaved = |path: &Path| {
            is_cache(&export.files.join(path))
                && look.ignored.iter().chain(&self.record.manifest).any(|start| path.starts_with(start))
        };
        let observer = Observer::new(self.repository()?, &environment.name);
        let touched = export.touched.clone().map_or_else(|| observer.touched(&export.files), Ok)?;
        for path in touched.iter().chain(&self.record.captured.files_changed) {
            if has_changed(&export.files, path, look.began, is_unsaved)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A commit or a stash can leave the files as they were. Any that matters moves a ref or a reflog.
fn has_git_moved(git: &GitDirectory, since: SystemTime) -> Result<bool> {
    let (GitDirectory::Linked(git_dir) | GitDirectory::Private(git_dir)) = git else { return Ok(false) };
    for child in children(git_dir)? {
        let name = child.strip_prefix(git_dir).unwrap_or(&child);
        // Capture itself writes the index, and so does an editor's `git status`.
        let is_data = |path: &Path| path.ends_with("objects");
        if name != Path::new("index") && has_changed(git_dir, name, since, is_data)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Looks at and below `path`, but not into the folders that it `skips`.
fn has_changed(root: &Path, path: &Path, since: SystemTime, skips: impl Fn(&Path) -> bool) -> Result<bool> {
    if lstat_within(root, path)?.is_none() {
        // A deletion shows in the nearest folder that is left.
        let above = path.ancestors().skip(1).find_map(|folder| lstat_within(root, folder).ok()?);
        return Ok(above.is_none_or(|folder| changed_at(&folder) > since));
    }
    let mut changed = false;
    walk(&root.join(path), |file, found| {
        let counts = !(found.is_dir() && skips(file.strip_prefix(root).unwrap_or(file)));
        changed |= counts && changed_at(found) > since;
        Ok(counts && !changed)
    })?;
    Ok(changed)
}
