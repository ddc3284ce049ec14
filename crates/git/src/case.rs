//! Renames that change only the case of a name, on a disk that takes both names for one file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::{Change, Repository};

fn folded(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().to_lowercase()
}

/// Asks the disk, since a session inherits the project's `core.ignorecase` even on another filesystem.
pub(crate) fn is_case_sensitive(work_tree: &Path) -> bool {
    work_tree.join(".git").exists() && !work_tree.join(".GIT").exists()
}

/// Those of `paths` that a case-insensitive disk takes for one of `others`, mapped to that one.
pub(crate) fn same_on_disk(
    repository: &Repository,
    paths: impl Iterator<Item = PathBuf>,
    others: impl Iterator<Item = PathBuf>,
) -> BTreeMap<PathBuf, PathBuf> {
    if !repository.config_flag("core.ignorecase") {
        return BTreeMap::new();
    }
    let others: BTreeMap<_, _> = others.map(|path| (folded(&path), path)).collect();
    paths.filter_map(|path| others.get(&folded(&path)).map(|other| (path, other.clone()))).collect()
}

/// The added paths that differ only in case from a deleted one, each with that one.
pub fn respelled(repository: &Repository, changes: &[Change]) -> BTreeMap<PathBuf, PathBuf> {
    let added = changes.iter().filter(|change| change.before.is_none()).map(|change| change.path.clone());
    let deleted = changes.iter().filter(|change| change.after.is_none()).map(|change| change.path.clone());
    same_on_disk(repository, added, deleted)
}

/// Gives the folders above the `respelled` files their new spelling. git and the disk accept either
/// spelling, so a failure does not matter.
pub(crate) fn respell_folders(root: &Path, respelled: &BTreeMap<PathBuf, PathBuf>) {
    let pairs = respelled.iter().flat_map(|(new, old)| new.ancestors().zip(old.ancestors()).skip(1));
    let renamed: BTreeMap<_, _> = pairs.filter(|(new, old)| new.file_name() != old.file_name()).collect();
    for (new, old) in renamed {
        let _ = std::fs::rename(root.join(old), root.join(new));
    }
}
