//! What tools other than git keep in a git directory.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use strawpot_fs::{Context, changed_at, children, lstat, lstat_within, walk};

use crate::{Repository, Result};

/// The names that git itself uses. Snapshots and imports read all the work that these hold.
const KNOWN: &str = "branches commondir config config.worktree description gitdir hooks index info lfs locked logs \
    lost-found modules objects packed-refs rebase-apply rebase-merge refs reftable remotes rr-cache sequencer \
    shallow worktrees";
/// The names under which some tools keep nothing but caches.
const CACHES: &str = "cursor filter-repo gitk.cache gk opencode subtree-cache";
const KNOWN_PREFIXES: &[&str] =
    &[".", "fsmonitor", "gc.", "index.", "next-index-", "sharedindex.", "strawpot"];
const KNOWN_SUFFIXES: &[&str] = &[".lock", ".new", ".pid", ".diff", "~"];

fn is_known(name: &[u8]) -> bool {
    // Such as HEAD, MERGE_MSG and BISECT_LOG.
    let is_state = name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    is_state
        || KNOWN.split(' ').chain(CACHES.split(' ')).any(|known| known.as_bytes() == name)
        || KNOWN_PREFIXES.iter().any(|start| name.starts_with_str(start))
        || KNOWN_SUFFIXES.iter().any(|end| name.ends_with_str(end))
}

fn unknown_names(git_dir: &Path) -> Result<Vec<PathBuf>> {
    let names = children(git_dir)?.into_iter().filter_map(|path| path.file_name().map(PathBuf::from));
    Ok(names.filter(|name| !is_known(name.as_os_str().as_encoded_bytes())).collect())
}

/// The paths in a session's git directory that hold data which no commit does, each with its last change.
pub(crate) fn unknown_data(git_dir: &Path) -> Result<Vec<(PathBuf, SystemTime)>> {
    let mut found = Vec::new();
    for name in unknown_names(git_dir)? {
        // git-annex also keeps caches there, from its first hook on.
        let data = if name == Path::new("annex") { name.join("objects") } else { name.clone() };
        let mut latest = None;
        if lstat_within(git_dir, &data)?.is_some() {
            walk(&git_dir.join(&data), |_, metadata| {
                latest = latest.max(metadata.is_file().then(|| changed_at(metadata)));
                Ok(true)
            })?;
        }
        found.extend(latest.map(|latest| (Path::new(".git").join(name), latest)));
    }
    Ok(found)
}

/// The names of the folders in the project's git directory that a filter needs, such as git-crypt's keys.
pub(crate) fn filter_folders(repository: &Repository) -> Result<Vec<PathBuf>> {
    // git-annex's folder is tied to the repository's own branches, and cannot serve another.
    let keys = repository
        .config_keys()
        .filter(|key| key.starts_with("filter.") && !key.starts_with("filter.annex."));
    let settings: Vec<_> =
        keys.flat_map(|key| [key.as_bytes(), repository.config(key).unwrap_or_default()]).collect();
    if settings.is_empty() {
        return Ok(Vec::new());
    }
    let mut names = unknown_names(repository.common_dir())?;
    names.retain(|name| {
        settings.iter().any(|text| text.contains_str(name.as_os_str().as_encoded_bytes()))
            && repository.common_dir().join(name).is_dir()
    });
    Ok(names)
}

/// Links [`filter_folders`] into `git_dir`, since a filter looks in whichever git directory it
/// runs under. `common_dir` is the path from `git_dir` to the project's git directory.
pub(crate) fn link_filter_folders(repository: &Repository, git_dir: &Path, common_dir: &Path) -> Result<()> {
    for name in filter_folders(repository)? {
        let link = git_dir.join(&name);
        if lstat(&link)?.is_some_and(|found| found.is_symlink()) {
            strawpot_fs::remove_within(git_dir, &link)?;
        }
        std::os::unix::fs::symlink(common_dir.join(name), &link).doing("create", &link)?;
    }
    Ok(())
}
