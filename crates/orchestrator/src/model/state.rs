//! A session's state, as callers see it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strawpot_git::Operation;

use super::text::some_of;

/// Where a session stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Waiting to start: for a place under `max_parallel`, or for the sessions that it comes after.
    Queued,
    /// Being set up, worked in by an agent, or captured and landed.
    Running,
    /// Made by `create`, and waiting to be worked in.
    Open,
    /// Its work is waiting; [`Reason`] says why.
    Kept,
    /// Its work has reached the target branch, or the user's checkout.
    Landed,
    /// Pushed, for a pull request.
    Published,
    /// It ended with nothing to land.
    Unchanged,
    /// Its work was dropped. Merging or resuming brings that back, until the session is cleaned up.
    Discarded,
    /// It ran without isolation.
    Done,
    /// It was queued and never ran: it was stopped, or a session that it comes after failed.
    Skipped,
}

impl State {
    /// Whether the session has ended, and has no work waiting for a decision.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Open | Self::Kept)
    }

    /// Whether it will go on to another state by itself.
    pub fn is_underway(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

/// Why a session's work is kept rather than landed, or why a session without isolation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Nothing is wrong: the user or the merge strategy chose to keep it.
    Requested,
    /// A `setup` command failed.
    SetupFailed,
    /// The agent did not exit with code 0.
    AgentFailed,
    /// The session was stopped or interrupted before it could land.
    Interrupted,
    /// The run's time limit passed.
    Timeout,
    /// The process that ran the session died, and recovery found the session afterwards.
    Crashed,
    /// The work conflicts with the target or the user's files. See
    /// [`Session::conflicts`](crate::Session::conflicts).
    Conflict,
    /// The merged result did not pass `verify`, or a git hook refused it.
    VerifyFailed,
    /// The work changes files outside the sparse cone.
    OutOfScope,
    /// The target kept moving, or its checkout is in use. Merging again later may succeed.
    TargetBusy,
    /// The environment has something that the captured commit lacks. See [`Gap`].
    IncompleteCapture,
    /// Landing failed for another reason, such as signing, a push, or a target that is gone.
    LandFailed,
    /// The work had landed, and that was taken back.
    Undone,
    /// A child session has yet to land on this one's branch.
    ChildOutstanding,
    /// It started from the user's uncommitted work, and has thrown that away.
    TakesBackEdits,
}

/// Why a session needs its user. The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attention {
    /// Its agent is at a prompt, or has ended its turn at a terminal.
    Waiting,
    /// Its agent has failed, or something keeps its work from landing or its pull request from being merged.
    Held,
    /// Its work waits to be reviewed, or its approved pull request to be merged.
    Ready,
    /// It has finished in the background, and nobody has acted on that yet.
    Finished,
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
    /// Repositories inside the environment, whose files and commits the project cannot hold.
    #[error("a repository, worktree or submodule with work of its own: {}", some_of(.0))]
    NestedRepositories(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    /// Files that could not be added to the commit.
    #[error("files that git cannot read or record: {}", some_of(.0))]
    Unreadable(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    /// The agent left this git operation unfinished.
    #[error("a {0} that is paused")]
    Paused(Operation),
    /// The environment still has conflicts.
    #[error("conflicts that are not resolved")]
    Unresolved,
    /// The session wrote too many ignored files, or too large ones, for all to be saved.
    #[error("more ignored files than are saved ({limit}): {}", some_of(paths))]
    TooMuchIgnored {
        /// The ignored files and folders in question.
        #[serde(with = "strawpot_fs::raw::list")]
        paths: Vec<PathBuf>,
        /// The limit that was passed, in words.
        limit: String,
    },
    /// Capture itself failed, with this message.
    #[error("a failure while capturing: {0}")]
    Failed(String),
    /// Data in the environment's git directory that would be deleted with it.
    #[error("data that a tool has stored in its git directory: {}", some_of(.0))]
    ToolData(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
    /// Files whose contents may not have reached the disk before a power cut.
    #[error("files that a power cut may have damaged, each left out until you save, touch or delete it: {}", some_of(.0))]
    InDoubt(#[serde(with = "strawpot_fs::raw::list")] Vec<PathBuf>),
}

impl Gap {
    /// Whether the captured commit itself is unfit to land, rather than merely short of something.
    pub fn taints_work(&self) -> bool {
        matches!(self, Self::Paused(_) | Self::Unresolved | Self::Failed(_))
    }
}
