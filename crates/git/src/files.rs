//! Writing a commit's files into a folder that is no worktree of the repository.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, lstat_within, remove_within, rename};

use crate::command::Git;
use crate::cone::{FULL_CHECKOUT, SPARSE_CHECKOUT, cone_patterns};
use crate::index::{FolderMarks, Index, ScratchIndex};
use crate::{Checkout, FileTimes, Oid, Repository, Result, reuse, tool_data};

/// A folder of files, and a folder of ours with the `index` that describes them.
#[derive(Clone, Copy, Debug)]
pub struct Files<'a> {
    /// The folder that holds the files.
    pub work_tree: &'a Path,
    /// The folder that holds their `index`, and temporary files.
    pub index_dir: &'a Path,
    /// The folders of a sparse cone; empty for the whole tree.
    pub cone: &'a [PathBuf],
}

/// What a used checkout has that a fresh one would not, and the other way round.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Wear {
    /// Files and folders to delete: those that are not tracked, and those that were touched in any way.
    pub foreign: Vec<PathBuf>,
    /// The tracked files that are then missing.
    pub(crate) missing: Vec<PathBuf>,
}

impl Repository {
    /// Makes the files those of `commit`, through the repository's own filters. Both folders must exist.
    ///
    /// If the index already describes an untouched checkout of `from`, only the difference is
    /// looked at. Without `from`, every file in the index is checked, and replaced if it differs.
    pub fn check_out(&self, files: Files<'_>, from: Option<Oid>, commit: Oid) -> Result<()> {
        if let Some(from) = from.filter(|_| files.cone.is_empty()) {
            return self.refresh(files, Wear::default(), from, commit);
        }
        self.with_files(files, |index| {
            let read = match from {
                Some(from) => index.git("read-tree -m -u --no-recurse-submodules")?.oid(from),
                None => index.git("read-tree --reset -u --no-recurse-submodules")?,
            };
            self.with_checkout_workers(read).oid(commit).run().map(drop)
        })
    }

    /// Turns a checkout of `from`, whose [`Wear::foreign`] files are gone, into one of `to`.
    /// Each is a commit or a tree.
    pub fn refresh(&self, files: Files<'_>, wear: Wear, from: Oid, to: Oid) -> Result<()> {
        let changes = self.diff_trees(self.as_tree(from)?, self.as_tree(to)?)?;
        let mut to_write: HashSet<_> = wear.missing.into_iter().collect();
        for change in &changes {
            if change.after.is_none() {
                to_write.remove(&change.path);
            } else {
                to_write.insert(change.path.clone());
            }
            if change.before.is_some() && lstat_within(files.work_tree, &change.path)?.is_some() {
                remove_within(files.work_tree, &files.work_tree.join(&change.path))?;
            }
        }
        for change in changes.iter().filter(|change| change.after.is_none()) {
            for folder in change.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
                let _ = fs::remove_dir(files.work_tree.join(folder));
            }
        }
        let mut to_write = Vec::from_iter(to_write);
        to_write.sort();
        self.with_files(files, |index| {
            index.set(changes.iter().map(|change| (change.path.as_path(), change.after)))?;
            index.edit_listed("checkout-index --index", &to_write).map(drop)
        })
    }

    /// Gives each file its time. They must be as their index says.
    pub fn date_files(&self, files: Files<'_>, times: &FileTimes) -> Result<()> {
        self.with_files(files, |index| index.date_files(times, !files.cone.is_empty()))
    }

    /// A fingerprint of everything but the commit that decides a file's bytes and mode at checkout.
    /// Files that were checked out under another fingerprint may differ from a fresh checkout's.
    pub fn checkout_settings(&self) -> Result<Vec<u8>> {
        reuse::checkout_settings(self)
    }

    /// Compares the files with their index. `thorough` also checks every tracked file to the
    /// nanosecond, where git would look at seconds and at one bit of the mode.
    pub fn wear(&self, files: Files<'_>, thorough: bool) -> Result<Wear> {
        reuse::wear(self, files, thorough)
    }

    /// Records the state of each folder in a checkout that nobody has touched yet. [`Self::wear`] and
    /// snapshots need not list a folder that then stays unchanged.
    pub fn mark_folders(&self, files: Files<'_>) -> Result<()> {
        FolderMarks::write(
            &Index::read(self, &files.index_dir.join("index"))?,
            files.work_tree,
            files.index_dir,
        )
    }

    /// Whether a checkout of `from` can become one of `to` by changing only the files that differ.
    pub fn can_advance(&self, from: Oid, to: Oid) -> Result<bool> {
        let changes = self.diff_trees(self.tree_of(from)?, self.tree_of(to)?)?;
        Ok(!changes.iter().any(|change| change.path.ends_with(".gitattributes")))
    }

    /// Lets `work` edit the index of `files`, under the repository's config and no other.
    pub(crate) fn with_files(
        &self,
        files: Files<'_>,
        work: impl FnOnce(&ScratchIndex) -> Result<()>,
    ) -> Result<()> {
        let git_dir = files.index_dir.join("strawpot-checkout");
        self.make_headless_git_dir(&git_dir)?;
        if !files.cone.is_empty() {
            for folder in [&git_dir, files.index_dir] {
                write(folder.join("info/sparse-checkout"), &cone_patterns(files.cone))?;
            }
        }
        let checkout = Checkout { work_tree: files.work_tree.to_owned(), git_dir };
        let settings = if files.cone.is_empty() { FULL_CHECKOUT } else { SPARSE_CHECKOUT };
        let file = files.index_dir.join("index");
        let result = ScratchIndex::copy_of(&file, self, &checkout, &checkout.git_dir).and_then(|index| {
            let index = index.with_settings(settings);
            work(&index)?;
            Ok(rename(&index.flush()?, &file)?)
        });
        remove_within(files.index_dir, &checkout.git_dir)?;
        result
    }

    /// A git directory with the repository's objects and config, and no commit checked out.
    pub(crate) fn make_headless_git_dir(&self, git_dir: &Path) -> Result<()> {
        write(git_dir.join("commondir"), &[self.common_dir().as_os_str().as_bytes(), b"\n"].concat())?;
        write(git_dir.join("HEAD"), b"ref: refs/heads/.invalid\n")?;
        tool_data::link_filter_folders(self, git_dir, self.common_dir())
    }

    /// One checkout worker for each core, unless the user has chosen a number.
    pub(crate) fn with_checkout_workers(&self, git: Git) -> Git {
        if self.config("checkout.workers").is_some() { git } else { git.config("checkout.workers=0") }
    }
}

fn write(file: PathBuf, content: &[u8]) -> Result<()> {
    let folder = file.parent().unwrap_or(&file);
    Ok(fs::create_dir_all(folder).and_then(|()| fs::write(&file, content)).doing("write", &file)?)
}
