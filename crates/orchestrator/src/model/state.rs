//! A session's state, as callers see it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strawpot_git::Operation;

use super::text::some_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Waiting to start: for a place under `max_parallel`, or for the sessions that it comes after.
    Queued,
    Running,
    /// Made by `create`, and waiting to be worked in.
    Open,
    /// Its work is waiting; [`Reason`] says why.
    Kept,
    Landed,
    /// Pushed, for a pull request.
    Published,
    Unchanged,
    Discarded,
    /// It ran without isolation.
    Done,
    /// It was queued and never ran: it was stopped, or a session that it comes after failed.
    Skipped,
}

impl State {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Open | Self::Kept)
    }

    /// Whether it will go on to another state by itself.
    pub fn is_underway(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    Requested,
    SetupFailed,
    AgentFailed,
    Interrupted,
    Timeout,
    Crashed,
    Conflict,
    VerifyFailed,
    OutOfScope,
    TargetBusy,
    IncompleteCapture,
    LandFailed,
    Undone,
    /// A child session has yet to land on this one's branch.
    ChildOutstanding,
    /// It started from the user's uncommitted work, and has thrown that away.
    TakesBackEdits,
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Something in an environment that its captured commit does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Gap {
    #[error("a repository, worktree or submodule with work of its own: {}", some_of(.0))]
    NestedRepositories(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    #[error("files that git cannot read or record: {}", some_of(.0))]
    Unreadable(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    #[error("a {0} that is paused")]
    Paused(Operation),
    #[error("conflicts that are not resolved")]
    Unresolved,
    #[error("more ignored files than are saved ({limit}): {}", some_of(paths))]
    TooMuchIgnored {
        #[serde(with = "strawpot_fs::raw::list")]
        paths: Vec<PathBuf>,
        limit: String,
    },
    #[error("a failure while capturing: {0}")]
    Failed(String),
    #[error("data that a tool has stored in its git directory: {}", some_of(.0))]
    ToolData(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    #[error("files that a power cut may have damaged, each left out until you save, touch or delete it: {}", some_of(.0))]
    InDoubt(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
}

impl Gap {
    /// Whether the captured commit itself is unfit to land, rather than merely short of something.
    pub fn taints_work(&self) -> bool {
        matches!(self, Self::Paused(_) | Self::Unresolved | Self::Failed(_))
    }
}
