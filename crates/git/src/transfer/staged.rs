//! An index, told by how it differs from a commit. That is as long as the change, where the index is as long as the tree.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{remove_within, rename};

use super::depot::Depot;
use crate::command::{Git, records, to_path};
use crate::{Entry, EntryKind, Oid, Result};

/// What `git diff-index --cached --raw -z` says.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Staged {
    /// Each path that differs, with what the index has there.
    pub changes: Vec<(PathBuf, Option<Entry>)>,
    /// The paths with unresolved conflicts.
    conflicts: Vec<PathBuf>,
}

impl Staged {
    /// Passes over whatever it cannot read.
    pub fn parse(listing: &[u8]) -> Self {
        let mut staged = Self::default();
        let mut fields = records(listing);
        while let Some((facts, path)) = fields.next().zip(fields.next().map(to_path)) {
            let [_, mode, _, id, status] = facts.split_str(" ").collect::<Vec<_>>()[..] else { continue };
            let kinds = [EntryKind::File, EntryKind::Executable, EntryKind::Symlink, EntryKind::Submodule];
            let kind = kinds.into_iter().find(|kind| kind.mode().as_bytes() == mode);
            match status {
                b"U" => staged.conflicts.push(path),
                _ => staged
                    .changes
                    .push((path, kind.zip(Oid::parse(id).ok()).map(|(kind, id)| Entry { kind, id }))),
            }
        }
        staged
    }

    /// How the file `index` differs from `commit`.
    pub fn read(depot: &Depot, index: &Path, commit: Oid) -> Result<Self> {
        let git =
            on_index(depot, index, "diff-index --cached --raw -z --no-renames --ignore-submodules=none");
        Ok(Self::parse(&git.oid(commit).run()?))
    }

    /// Replaces the file `index` with one that differs so from `commit`, and that has no file for the `skipped` paths.
    pub fn write(&self, depot: &Depot, index: &Path, commit: Oid, skipped: &[PathBuf]) -> Result<()> {
        let folder = depot.repository().common_dir();
        let draft = folder.join("index");
        remove_within(folder, &draft.with_extension("lock"))?;
        let git = |subcommand| on_index(depot, &draft, subcommand);
        git("read-tree").oid(commit).run()?;

        let (null, empty) = (depot.repository().null_id(), Oid(depot.repository().hash_kind().empty_blob()));
        let removals = self.changes.iter().map(|(path, _)| path).chain(&self.conflicts);
        let removals = removals.map(|path| (format!("0 {null} 0"), path));
        let entries = self.changes.iter().filter_map(|(path, entry)| {
            entry.map(|entry| (format!("{} {} 0", entry.kind.mode(), entry.id), path))
        });
        // Capture only asks whether there are conflicts.
        let conflicts = self.conflicts.iter().map(|path| (format!("100644 {empty} 2"), path));
        let line = |(start, path): (String, &PathBuf)| {
            [start.as_bytes(), b"\t", path.as_os_str().as_encoded_bytes(), b"\0"].concat()
        };
        let script: Vec<_> = removals.chain(entries).chain(conflicts).flat_map(line).collect();
        if !script.is_empty() {
            git("update-index -z --index-info").input(script).run()?;
        }
        if !skipped.is_empty() {
            git("update-index --skip-worktree -z --stdin").input_paths(skipped).run()?;
        }
        Ok(rename(&draft, index)?)
    }
}

/// None of these commands looks at a file, but some insist on having a work tree.
fn on_index(depot: &Depot, index: &Path, subcommand: &str) -> Git {
    let repository = depot.repository();
    let git =
        repository.git(subcommand).env("GIT_INDEX_FILE", index).env("GIT_WORK_TREE", repository.common_dir());
    let settings =
        ["core.bare=false", "core.splitIndex=false", "core.sparseCheckout=false", "core.fsync=index"];
    settings.iter().fold(git, Git::config)
}
