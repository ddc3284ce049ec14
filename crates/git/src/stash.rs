//! The stash, which all of a repository's worktrees share.

use std::time::SystemTime;

use bstr::ByteSlice;
use strawpot_fs::{changed_at, lstat};

use crate::{Change, Oid, Repository, Result};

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

#[doc(hidden)]
impl Repository {
    /// The commits in the stash, oldest first.
    pub fn stash_list(&self) -> Result<Vec<Oid>> {
        self.former_values(STASH)
    }

    /// The entries that were `listed` at `time`, and all made since. Empty if the stash has not been used.
    pub fn stashed_since(&self, time: SystemTime, listed: &[Oid]) -> Result<Vec<Stashed>> {
        // Any use of the stash creates a lock file directly in `refs`, which moves that folder's ctime.
        let is_unused =
            lstat(&self.refs_dir().join("refs"))?.is_some_and(|folder| changed_at(&folder) < time);
        if is_unused && !self.uses_reftable() {
            return Ok(Vec::new());
        }
        // An entry that was popped is in no reflog, but its commit is still there.
        let gix = self.gix();
        let present = self.stash_list()?;
        let recent = self.loose_objects_since(time)?.into_iter().map(|(id, _)| id);
        let mut found = Vec::new();
        for id in std::collections::BTreeSet::from_iter(recent.chain(listed.iter().copied())) {
            if gix.find_header(id.0).is_ok_and(|header| header.kind().is_commit()) {
                let branch = self.stashed_on(id)?;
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
    fn stashed_on(&self, id: Oid) -> Result<Option<String>> {
        // A stash commit's second parent records the index, with the message "index on BRANCH: ...".
        let second_parent = self.read_commit(id)?.parents.get(1).copied();
        let Some(index) = second_parent.filter(|index| self.has_object(*index)) else { return Ok(None) };
        let message = self.read_commit(index)?.message;
        let branch = message.strip_prefix(b"index on ").and_then(|rest| rest.split_once_str(":"));
        Ok(branch.map(|(branch, _)| branch.to_str_lossy().into_owned()))
    }

    /// What a stash entry changes, its untracked files included.
    pub fn stashed_changes(&self, entry: Oid) -> Result<Vec<Change>> {
        let commit = self.read_commit(entry)?;
        let empty_tree = Oid(self.hash_kind().empty_tree());
        let mut changes = Vec::new();
        if let Some(base) = commit.parents.first() {
            changes.extend(self.diff_trees(self.tree_of(*base)?, commit.tree)?);
        }
        if let Some(untracked) = commit.parents.get(2) {
            changes.extend(self.diff_trees(empty_tree, self.tree_of(*untracked)?)?);
        }
        Ok(changes)
    }
}
