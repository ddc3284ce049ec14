//! For an environment whose files are on another machine: the objects that travel, and the little that is kept here.

mod depot;
mod shallow;
mod staged;

use std::path::{Path, PathBuf};

pub use self::depot::Depot;
pub use self::shallow::cut_history;
pub use self::staged::Staged;
pub use crate::cone::cone_patterns;
use crate::{Checkout, Entry, Files, Oid, Repository, Result, attributes, private};

/// Every file, link and submodule of `commit`, sorted.
pub fn list_files(repository: &Repository, commit: Oid) -> Result<Vec<(PathBuf, Entry)>> {
    let all = repository.diff_trees(empty_tree(repository), repository.tree_of(commit)?)?;
    Ok(all.into_iter().filter_map(|change| Some((change.path, change.after?))).collect())
}

/// The tree with nothing in it.
pub fn empty_tree(repository: &Repository) -> Oid {
    Oid(repository.hash_kind().empty_tree())
}

/// What `git init --object-format` calls the repository's kind of ids.
pub fn object_format(repository: &Repository) -> String {
    repository.hash_kind().to_string()
}

/// Writes `files` below `top` as a checkout would, through the repository's filters. None may exist yet.
pub fn check_out(
    repository: &Repository,
    top: &Path,
    files: &[(PathBuf, Entry)],
    scratch: &Path,
) -> Result<()> {
    repository.with_files(Files { work_tree: top, index_dir: scratch, cone: &[] }, |index| {
        index.set(files.iter().map(|(path, entry)| (path.as_path(), Some(*entry))))?;
        let paths = Vec::from_iter(files.iter().map(|(path, _)| path.clone()));
        index.edit_listed("checkout-index", &paths).map(drop)
    })
}

/// For each of `paths`, whether the attributes files below `top` send it through one of the repository's filters.
pub fn are_filtered(repository: &Repository, top: &Path, paths: &[&Path]) -> Result<Vec<bool>> {
    let checkout = Checkout { work_tree: top.to_owned(), git_dir: repository.common_dir().to_owned() };
    attributes::are_filtered(&checkout, paths, &Vec::from_iter(attributes::clean_filters(repository)))
}

/// Has a partial clone fetch those of `blobs` that it lacks, all in one go.
pub fn fetch_missing(repository: &Repository, blobs: &[(PathBuf, Entry)]) -> Result<()> {
    if !private::is_partial(repository) {
        return Ok(());
    }
    let missing = blobs.iter().filter(|(_, entry)| !repository.has_object(entry.id));
    let empty = empty_tree(repository);
    let tree = repository.tree_with(empty, missing.map(|(path, entry)| (path.as_path(), Some(*entry))))?;
    // To count their lines git needs them all, and asks for them at once.
    repository.git("diff-tree -r --shortstat").oid(empty).oid(tree).without_permit().run().map(drop)
}
