//! The stash, which all of a repository's worktrees share.

use std::time::SystemTime;

use bstr::ByteSlice;
use strawpot_fs::{changed_at, lstat};

use crate::{Change, Oid, Repository, Result};

const STASH: &str = "refs/stash";

/// One entry of the stash, present or past.
#[derive(Clone, Debug)]
pub struct Stashed {
    pub commit: Oid,
    /// The branch that it was made on.
    pub branch: String,
    /// Whether it is still in the stash.
    pub is_listed: bool,
}

#[doc(hidden)]
impl Repository {
    pub fn stash_list(&self) -> Result<Vec<Oid>> {
        self.former_values(STASH)
    }

    /// The entries that were `listed` at `time`, and all that were made since. Nothing, if nobody has used the stash.
    pub fn stashed_since(&self, time: SystemTime, listed: &[Oid]) -> Result<Vec<Stashed>> {
        // Its lock is a file directly in that folder.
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

    fn stashed_on(&self, id: Oid) -> Result<Option<String>> {
        let Some(index) =
            self.read_commit(id)?.parents.get(1).copied().filter(|index| self.has_object(*index))
        else {
            return Ok(None);
        };
        let message = self.read_commit(index)?.message;
        let branch = message.strip_prefix(b"index on ").and_then(|rest| rest.split_once_str(":"));
        Ok(branch.map(|(branch, _)| branch.to_str_lossy().into_owned()))
    }

    /// What an entry changes, its untracked files included.
    pub fn stashed_changes(&self, entry: Oid) -> Result<Vec<Change>> {
        let commit = self.read_commit(entry)?;
        let nothing = Oid(self.hash_kind().empty_tree());
        let mut changes = Vec::new();
        if let Some(base) = commit.parents.first() {
            changes.extend(self.diff_trees(self.tree_of(*base)?, commit.tree)?);
        }
        if let Some(untracked) = commit.parents.get(2) {
            changes.extend(self.diff_trees(nothing, self.tree_of(*untracked)?)?);
        }
        Ok(changes)
    }
}
