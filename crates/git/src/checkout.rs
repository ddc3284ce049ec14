//! The repository's working trees, and what each is in the middle of.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{children, read_if_exists};

use crate::command::{Git, line_to_path};
use crate::{Error, Repository, Result, branch_ref, ref_storage};

/// A working tree and its git directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    /// The top folder of the files.
    pub work_tree: PathBuf,
    /// The folder with this checkout's HEAD and index: `.git`, or one below `.git/worktrees`.
    pub git_dir: PathBuf,
}

impl Checkout {
    pub(crate) fn git(&self, subcommand: &str) -> Git {
        Git::new(&self.work_tree, subcommand)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.work_tree)
    }
}

/// Something that git has paused, and a person must finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// A merge that is not committed yet.
    Merge,
    /// A rebase, or a `git am`, that has stopped part way.
    Rebase,
    /// A cherry-pick that has stopped, or any sequence of picks or reverts with steps left.
    CherryPick,
    /// A revert that is not committed yet.
    Revert,
    /// A bisection that has not been reset.
    Bisect,
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Bisect => "bisect",
        })
    }
}

/// The checkouts whose git directory is `wanted`. That is asked first, because finding a folder is slow.
pub(crate) fn all_where(
    repository: &Repository,
    wanted: impl Fn(&Path) -> Result<bool>,
) -> Result<Vec<Checkout>> {
    let mut checkouts = Vec::new();
    if let Some(main) = repository.main_checkout()
        && wanted(&main.git_dir)?
    {
        checkouts.push(main.clone());
    }
    let mut real_parents = BTreeSet::new();
    for git_dir in children(&repository.common_dir().join("worktrees"))? {
        if !wanted(&git_dir)? {
            continue;
        }
        let Some(link) = read_if_exists(&git_dir.join("gitdir"))? else { continue };
        if let Some(work_tree) = git_dir.join(line_to_path(&link)).parent() {
            checkouts.push(Checkout { work_tree: resolved(work_tree, &mut real_parents), git_dir });
        }
    }
    Ok(checkouts)
}

/// `folder` without links. Hundreds of worktrees can share a parent, so one that has none is noted.
fn resolved(folder: &Path, real_parents: &mut BTreeSet<PathBuf>) -> PathBuf {
    let has_real_parent = folder.file_name().and(folder.parent()).is_some_and(|it| real_parents.contains(it));
    if has_real_parent && !folder.is_symlink() {
        return folder.to_owned();
    }
    let Ok(real) = folder.canonicalize() else { return folder.to_owned() };
    real_parents.extend(real.parent().map(Path::to_owned));
    real
}

/// See [`Repository::checkouts_of`].
pub(crate) fn on_branch(repository: &Repository, branch: &str) -> Result<Vec<Checkout>> {
    let main_is_unknown = repository.main_checkout().is_none() && !repository.config_flag("core.bare");
    if main_is_unknown && repository.head_branch(repository.common_dir())?.as_deref() == Some(branch) {
        return Err(Error::unreadable(
            format!("the checkout of {branch}"),
            "git does not record where it is; run strawpot there",
        ));
    }
    let full_name = branch_ref(branch);
    // The files in which git notes the branch that it will return to.
    let return_notes = [
        ("rebase-merge/head-name", &*full_name),
        ("rebase-apply/head-name", &*full_name),
        ("BISECT_START", branch),
    ];
    all_where(repository, |git_dir| {
        let mut holds = repository.head_branch(git_dir)?.as_deref() == Some(branch);
        for (file, name) in return_notes {
            holds |=
                read_if_exists(&git_dir.join(file))?.is_some_and(|text| text.trim_ascii() == name.as_bytes());
        }
        Ok(holds)
    })
}

/// See [`Repository::paused_operation`].
pub(crate) fn paused_operation(repository: &Repository, git_dir: &Path) -> Result<Option<Operation>> {
    if let Some(operation) = paused_by_files(git_dir) {
        return Ok(Some(operation));
    }
    if !ref_storage::is_plain(repository) {
        for (name, operation) in
            [("CHERRY_PICK_HEAD", Operation::CherryPick), ("REVERT_HEAD", Operation::Revert)]
        {
            if repository.query_git_dir(git_dir, &format!("rev-parse --quiet --verify {name}"))?.is_some() {
                return Ok(Some(operation));
            }
        }
    }
    Ok(None)
}

/// The operation that files in `git_dir` show to be paused. In a reftable, some of them are refs instead.
pub(crate) fn paused_by_files(git_dir: &Path) -> Option<Operation> {
    let marks = [
        ("rebase-merge", Operation::Rebase),
        ("rebase-apply", Operation::Rebase),
        ("MERGE_HEAD", Operation::Merge),
        ("CHERRY_PICK_HEAD", Operation::CherryPick),
        ("REVERT_HEAD", Operation::Revert),
        ("sequencer/todo", Operation::CherryPick),
        ("BISECT_LOG", Operation::Bisect),
    ];
    marks.into_iter().find(|(mark, _)| git_dir.join(mark).exists()).map(|(_, operation)| operation)
}
