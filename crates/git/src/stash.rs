//! The stash, which all of a repository's worktrees share.

use std::time::SystemTime;

use bstr::ByteSlice;
use strawpot_fs::{changed_at, lstat};

use crate::{Change, Oid, Repository, Result, commit, loose, ref_storage, reflog};

const STASH: &str = "refs/stash";

/// One entry of the stash, present or past.
#[derive(Clone, Debug)]
pub struct Stashed {
    /// The entry's commit, which outlives its place in the stash.
    pub commit: Oid,
    /// The branch that the entry was made on.
    pub branch: String,
    /// Whether the entry is still in the stash.
    pub is_listed: bool,
}

/// The commits in the stash, oldest first.
pub fn list(repository: &Repository) -> Result<Vec<Oid>> {
    reflog::former_values(repository, STASH)
}

/// The entries that were `listed` at `time`, and all made since. Empty if the stash has not been used.
pub fn since(repository: &Repository, time: SystemTime, listed: &[Oid]) -> Result<Vec<Stashed>> {
    // Any use of the stash creates a lock file directly in `refs`, which moves that folder's ctime.
    let is_unused = lstat(&ref_storage::refs_dir(repository).join("refs"))?
        .is_some_and(|folder| changed_at(&folder) < time);
    if is_unused && !ref_storage::is_reftable(repository) {
        return Ok(Vec::new());
    }
    // An entry that was popped is in no reflog, but its commit is still there.
    let gix = repository.gix();
    let present = list(repository)?;
    let recent = loose::objects_since(repository, time)?.into_iter().map(|(id, _)| id);
    let mut found = Vec::new();
    for id in std::collections::BTreeSet::from_iter(recent.chain(listed.iter().copied())) {
        if gix.find_header(id.0).is_ok_and(|header| header.kind().is_commit()) {
            let branch = branch_of(repository, id)?;
            found.extend(branch.map(|branch| Stashed {
                commit: id,
                branch,
                is_listed: present.contains(&id),
            }));
        }
    }
    Ok(found)
}

/// The branch that a stash commit was made on; `None` if `id` is not a stash commit.
fn branch_of(repository: &Repository, id: Oid) -> Result<Option<String>> {
    // A stash commit's second parent records the index, with the message "index on BRANCH: ...".
    let second_parent = commit::read(repository, id)?.parents.get(1).copied();
    let Some(index) = second_parent.filter(|index| repository.has_object(*index)) else { return Ok(None) };
    let message = commit::read(repository, index)?.message;
    let branch = message.strip_prefix(b"index on ").and_then(|rest| rest.split_once_str(":"));
    Ok(branch.map(|(branch, _)| branch.to_str_lossy().into_owned()))
}

/// What a stash entry changes, its untracked files included.
pub fn changes(repository: &Repository, entry: Oid) -> Result<Vec<Change>> {
    let commit = commit::read(repository, entry)?;
    let empty_tree = Oid(repository.hash_kind().empty_tree());
    let mut changes = Vec::new();
    if let Some(base) = commit.parents.first() {
        changes.extend(repository.diff_trees(repository.tree_of(*base)?, commit.tree)?);
    }
    if let Some(untracked) = commit.parents.get(2) {
        changes.extend(repository.diff_trees(empty_tree, repository.tree_of(*untracked)?)?);
    }
    Ok(changes)
}
