//! What a session's summary must say, beside how it ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strawpot_fs::raw;

use super::text::some_of;

/// Files past this size get a warning: forges refuse files not much larger, and history never shrinks.
pub(crate) const LARGE_FILE: u64 = 50 << 20;

/// A lasting remark about a session, which is stored in its record.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Warning {
    #[error("Changed only by `setup`, and left out of the work: {}", some_of(.0))]
    LeftToSetup(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("Changed by `setup` too, whose changes there are part of the work: {}", some_of(.0))]
    AlsoBySetup(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("Larger than {} MiB, in the work or its commits: {}", LARGE_FILE >> 20, some_of(.0))]
    LargeFiles(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("Still running, and stopped: {}", some_of(.0))]
    StoppedProcesses(Vec<String>),
    #[error("The project's own git hooks or config changed during the session: {}", some_of(.0))]
    SharedGitChanged(Vec<String>),
    #[error("These of the project's hooks or config name the session's folder, and will fail without it: {}", some_of(.0))]
    SharedGitLeadsHere(Vec<String>),
    #[error("It left work in the stash, which all worktrees share, and that is not part of its own: {}", some_of(.0))]
    LeftInStash(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("It has changes that someone else put in the stash, which all worktrees share: {}", some_of(.0))]
    TakenFromStash(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("Run `git submodule update --init` before you commit, or that may take back the change to {}", some_of(.0))]
    SubmodulesMoved(#[serde(with = "raw::list")] Vec<PathBuf>),
    #[error("The project's git hooks did not run on strawpot's commits: {}. `session.commit_hooks = true` runs them", some_of(.0))]
    HooksSkipped(Vec<String>),
}

impl Warning {
    /// Whether the warning names nothing.
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::StoppedProcesses(names)
            | Self::HooksSkipped(names)
            | Self::SharedGitChanged(names)
            | Self::SharedGitLeadsHere(names) => names.is_empty(),
            Self::LeftToSetup(paths)
            | Self::AlsoBySetup(paths)
            | Self::LargeFiles(paths)
            | Self::LeftInStash(paths)
            | Self::TakenFromStash(paths)
            | Self::SubmodulesMoved(paths) => paths.is_empty(),
        }
    }
}
