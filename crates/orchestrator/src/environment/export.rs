//! What a strategy tells the orchestrator about an environment's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use strawpot_git::SubmoduleState;

/// Whether an environment has a place to run in. See [`make_room`](crate::IsolationStrategy::make_room).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Room {
    /// It has.
    Ready,
    /// It has a new one, with its work but without its HOME and its caches.
    Renewed,
    /// Not yet. The words follow "It waits for", as in "room in the cluster".
    Awaited(String),
}

/// What a strategy can tell about an environment that it has just made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Created {
    /// A git directory whose index describes the new files. Capture borrows it, and then needs to
    /// read only the files that changed. A sparse environment must have one.
    pub git_dir: Option<PathBuf>,
    /// Those of [`Provisions::included`](super::Provisions::included) that the strategy has put there itself.
    pub provided: Vec<PathBuf>,
    /// The files are on another machine, where processes go on without us, and
    /// [`Environment::path`](super::Environment::path) holds only some of them. Every export must then have
    /// [`Export::elsewhere`].
    pub is_remote: bool,
    /// Its processes cannot follow a link to this host, so the folders of `symlink_directories` are copied.
    pub lacks_links: bool,
}

impl Created {
    /// For an environment whose files the index in `git_dir` describes.
    pub fn with_git_dir(git_dir: PathBuf) -> Self {
        Self { git_dir: Some(git_dir), ..Self::default() }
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
    /// For a [remote](Created::is_remote) environment. [`Self::files`] then needs to have only what is
    /// [`Self::touched`], and the files with git's rules: `.gitignore`, `.gitattributes` and `.gitmodules`.
    pub elsewhere: Option<Elsewhere>,
}

/// What a remote environment has that has not come home.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Elsewhere {
    /// The repositories among its files, and each submodule that is no longer an empty folder.
    pub repositories: BTreeMap<PathBuf, SubmoduleState>,
    /// What could not be read there, or what git refuses to record.
    pub unreadable: Vec<PathBuf>,
    /// The [caches](super::ignored_files) that have appeared since `setup`.
    pub caches: Vec<PathBuf>,
    /// Some of the new ignored files, if those are past the limits.
    pub too_much: Vec<PathBuf>,
}

impl Export {
    /// An export in which any path may have changed.
    pub fn new(files: PathBuf, git: GitDirectory) -> Self {
        Self { files, git, touched: None, elsewhere: None }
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
