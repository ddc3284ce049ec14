use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Oid, StrategyResult};

/// The handle of an environment: plain data, saved before anything is created.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Environment {
    /// Letters, digits and dashes; never used for another session's environment.
    pub name: String,
    /// The working directory, as this host sees it.
    #[serde(with = "strawpot_fs::raw")]
    pub path: PathBuf,
    /// The commit to check out; `None` under [`Protection::Nothing`](crate::Protection::Nothing).
    pub commit: Option<Oid>,
    /// The project's branch for this session, already at `commit`; `None` for a detached HEAD.
    pub branch: Option<String>,
    /// The folders of a sparse cone; empty for the whole tree.
    #[serde(with = "strawpot_fs::raw::list")]
    pub sparse: Vec<PathBuf>,
    /// The strategy's config table.
    pub settings: serde_json::Value,
    /// The folder that strawpot made to hold the project's environments.
    #[serde(with = "strawpot_fs::raw")]
    pub(crate) owned: PathBuf,
}

impl Environment {
    /// Deletes the working directory. It refuses any that strawpot did not make, follows no link
    /// and crosses no mount. This blocks.
    pub fn remove_files(&self) -> StrategyResult<()> {
        Ok(strawpot_fs::remove_within(&self.owned, &self.path)?)
    }

    /// Whether `path` is among the files that the sparse cone checks out.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        strawpot_git::in_cone(&self.sparse, path)
    }
}

/// What a strategy can tell about an environment that it has just made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Created {
    /// A git directory whose index describes the new files. Capture borrows it, and then needs to
    /// read only the files that changed. A sparse environment must have one.
    pub git_dir: Option<PathBuf>,
}

impl Created {
    pub fn with_git_dir(git_dir: PathBuf) -> Self {
        Self { git_dir: Some(git_dir) }
    }
}

/// Where the orchestrator can read an environment's work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    pub files: PathBuf,
    pub git: GitDirectory,
}

impl Export {
    pub fn new(files: PathBuf, git: GitDirectory) -> Self {
        Self { files, git }
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GitDirectory {
    /// The environment has files only.
    None,
    /// A linked worktree's, inside the project's git directory.
    Linked(PathBuf),
}
