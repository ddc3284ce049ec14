//! Three-way merges in the object database. No checkout is written.

use std::path::PathBuf;

use bstr::ByteSlice;

use crate::command::{Git, records, to_path};
use crate::{Oid, Repository, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merged {
    /// The merged tree.
    Clean(Oid),
    /// The paths that conflict.
    Conflict(Vec<PathBuf>),
}

const MERGE_TREE: &str = "merge-tree --write-tree -z --name-only --no-messages";

impl Repository {
    /// Merges two commits from their real merge base.
    pub fn merge_commits(&self, ours: Oid, theirs: Oid) -> Result<Merged> {
        match self.merge_base(ours, theirs)? {
            Some(base) if base == ours => Ok(Merged::Clean(self.tree_of(theirs)?)),
            Some(base) if base == theirs => Ok(Merged::Clean(self.tree_of(ours)?)),
            _ => run_merge(self.git_with_attributes(MERGE_TREE), ours, theirs),
        }
    }

    /// Merges two trees from a chosen base tree.
    pub fn merge_trees(&self, base: Oid, ours: Oid, theirs: Oid) -> Result<Merged> {
        self.merge_trees_with(self.git_with_attributes(MERGE_TREE), base, ours, theirs)
    }

    /// Like [`Self::merge_trees`], for a side that is someone's uncommitted work: a file that they
    /// have added stays where they put it, even if its folder has been renamed.
    pub fn merge_around_edits(&self, base: Oid, edited: Oid, theirs: Oid) -> Result<Merged> {
        let git = self.git_with_attributes(MERGE_TREE).config("merge.directoryRenames=false");
        self.merge_trees_with(git, base, edited, theirs)
    }

    fn merge_trees_with(&self, git: Git, base: Oid, ours: Oid, theirs: Oid) -> Result<Merged> {
        if ours == base || ours == theirs {
            return Ok(Merged::Clean(theirs));
        }
        if theirs == base {
            return Ok(Merged::Clean(ours));
        }
        // `--merge-base` needs git 2.40; two children of one root say the same to 2.38.
        let root = Some(self.scaffold(base, None)?);
        run_merge(git, self.scaffold(ours, root)?, self.scaffold(theirs, root)?)
    }
}

fn run_merge(git: Git, ours: Oid, theirs: Oid) -> Result<Merged> {
    let mut git = git.oid(ours).oid(theirs);
    let output = git.output()?;
    let mut records = records(&output.stdout);
    // Exit code 1 also means a bad revision, so only a tree id shows that a merge was made.
    match (output.status.code(), records.next().map(Oid::parse)) {
        (Some(0), Some(Ok(tree))) => Ok(Merged::Clean(tree)),
        (Some(1), Some(Ok(_))) => {
            // A file that meets a folder is reported as `name~<commit>`.
            let suffixes = [format!("~{ours}"), format!("~{theirs}")];
            let real_path = |path: &[u8]| {
                to_path(&suffixes.iter().fold(path.to_vec(), |path, suffix| path.replace(suffix, "")))
            };
            let mut paths: Vec<_> = records.map(real_path).collect();
            paths.sort();
            paths.dedup();
            Ok(Merged::Conflict(paths))
        }
        _ => Err(git.failure(&output)),
    }
}
