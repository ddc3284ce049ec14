//! Writing a commit's files into a folder that is no worktree of the repository.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, remove_within};

use crate::command::Git;
use crate::cone::{FULL, SPARSE, cone_patterns};
use crate::{Checkout, Oid, Repository, Result};

/// A folder of files, and a folder of ours with the `index` that describes them.
#[derive(Clone, Copy, Debug)]
pub struct Files<'a> {
    pub work_tree: &'a Path,
    pub index_dir: &'a Path,
    /// The folders of a sparse cone; empty for the whole tree.
    pub cone: &'a [PathBuf],
}

impl Repository {
    /// Makes the files those of `commit`, through the repository's own filters. Both folders must exist.
    ///
    /// If the index already describes an untouched checkout of `from`, only the difference is
    /// looked at. Without `from`, every file in the index is checked, and replaced if it differs.
    pub fn check_out(&self, files: Files<'_>, from: Option<Oid>, commit: Oid) -> Result<()> {
        self.with_files(files, |git| {
            let read = match from {
                Some(from) => git("read-tree -m -u --no-recurse-submodules").oid(from),
                None => git("read-tree --reset -u --no-recurse-submodules"),
            };
            self.in_parallel(read).oid(commit).run().map(drop)
        })
    }

    /// Lends `work` a way to run git on `files`, under the repository's config and no other.
    pub(crate) fn with_files<T>(
        &self,
        files: Files<'_>,
        work: impl FnOnce(&dyn Fn(&str) -> Git) -> Result<T>,
    ) -> Result<T> {
        let git_dir = files.index_dir.join("strawpot-checkout");
        let write = |file: PathBuf, content: &[u8]| {
            fs::create_dir_all(file.parent().unwrap_or(&file))
                .and_then(|()| fs::write(&file, content))
                .doing("write", &file)
        };
        write(git_dir.join("commondir"), &[self.common_dir().as_os_str().as_bytes(), b"\n"].concat())?;
        write(git_dir.join("HEAD"), b"ref: refs/heads/.invalid\n")?;
        if !files.cone.is_empty() {
            for folder in [&git_dir, files.index_dir] {
                write(folder.join("info/sparse-checkout"), &cone_patterns(files.cone))?;
            }
        }
        let checkout = Checkout { work_tree: files.work_tree.to_owned(), git_dir };
        let settings = if files.cone.is_empty() { FULL } else { SPARSE };
        let result = work(&|subcommand| {
            let git = checkout.git(subcommand).env("GIT_INDEX_FILE", files.index_dir.join("index"));
            crate::index::SCRATCH_SETTINGS.iter().chain(settings).fold(git, Git::config)
        });
        remove_within(files.index_dir, &checkout.git_dir)?;
        result
    }

    /// One checkout worker for each core, unless the user has chosen a number.
    pub(crate) fn in_parallel(&self, git: Git) -> Git {
        if self.config("checkout.workers").is_some() { git } else { git.config("checkout.workers=0") }
    }
}
