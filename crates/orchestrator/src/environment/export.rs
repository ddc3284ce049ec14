//! What a strategy tells the orchestrator about an environment's files.

use std::path::{Path, PathBuf};

/// What a strategy can tell about an environment that it has just made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Created {
    /// A git directory whose index describes the new files. Capture borrows it, and then needs to
    /// read only the files that changed. A sparse environment must have one.
    pub git_dir: Option<PathBuf>,
    /// Those of [`Provisions::included`](super::Provisions::included) that the strategy has put there itself.
    pub provided: Vec<PathBuf>,
}

impl Created {
    /// For an environment whose files the index in `git_dir` describes.
    pub fn with_git_dir(git_dir: PathBuf) -> Self {
        Self { git_dir: Some(git_dir), provided: Vec::new() }
    }
}

/// Where the orchestrator can read an environment's work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// A folder on this host that has the files as they are now.
    pub files: PathBuf,
    /// Where the agent's commits and refs are.
    pub git: GitDirectory,
    /// If the strategy knows: since `create`, nothing has changed but at and below these paths.
    /// Capture then reads no others.
    pub touched: Option<Vec<PathBuf>>,
}

impl Export {
    /// An export in which any path may have changed.
    pub fn new(files: PathBuf, git: GitDirectory) -> Self {
        Self { files, git, touched: None }
    }
}

/// The git directory that an environment's processes commit to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GitDirectory {
    /// The environment has files only.
    None,
    /// A linked worktree's, inside the project's git directory.
    Linked(PathBuf),
    /// A [`PrivateRepository`](strawpot_git::PrivateRepository)'s, which is only ever read as data.
    Private(PathBuf),
}

impl GitDirectory {
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Linked(git_dir) | Self::Private(git_dir) => Some(git_dir),
            Self::None => None,
        }
    }
}
