//! Whether someone has written in an environment since its capture, found without running git.

use std::path::Path;
use std::time::{Duration, SystemTime};

use strawpot_fs::{changed_at, children, keeps_folder_times, lstat_within, walk};
use strawpot_git::{Observer, Repository};

use super::isolation::Isolation;
use super::saved_ignored::is_cache;
use crate::environment::GitDirectory;
use crate::model::Result;
use crate::store::Record;
use crate::store::format::Scan;

/// After this long we capture again outright: beside such a wait that costs little, and needs no clock.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// In doubt this says yes, which only costs another capture.
pub(crate) fn are_possible(repository: &Repository, isolation: &Isolation<'_>, record: &Record) -> bool {
    if !record.status.environment_is_ready() {
        return false;
    }
    let is_recent = |scan: &Scan| scan.began.elapsed().is_ok_and(|wait| wait < LONG_WAIT);
    match &record.captured.scan {
        // A file server's times are by its own clock, and cannot be compared with ours.
        Some(scan) if is_recent(scan) && keeps_folder_times(&record.folder) => {
            was_written_after(repository, isolation, record, scan).unwrap_or(true)
        }
        _ => true,
    }
}

fn was_written_after(
    repository: &Repository,
    isolation: &Isolation<'_>,
    record: &Record,
    scan: &Scan,
) -> Result<bool> {
    let Some(export) = isolation.export(record)? else { return Ok(true) };
    if export.elsewhere != scan.elsewhere || has_git_moved(&export.git, scan.began)? {
        return Ok(true);
    }
    // A folder with a cache's name only counts as one where it is ignored: `src/target` is code.
    let is_ignored_cache = |path: &Path| {
        is_cache(&export.files.join(path))
            && scan.ignored.iter().chain(&record.files.never_land).any(|start| path.starts_with(start))
    };
    let observer = Observer::new(repository, &record.environment.name);
    let touched = export.touched.clone().map_or_else(|| observer.touched(&export.files), Ok)?;
    for path in touched.iter().chain(&record.captured.files_changed) {
        if has_changed(&export.files, path, scan.began, is_ignored_cache)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A commit or a stash can leave the files as they were. Any that matters moves a ref or a reflog.
fn has_git_moved(git: &GitDirectory, since: SystemTime) -> Result<bool> {
    let Some(git_dir) = git.path() else { return Ok(false) };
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
