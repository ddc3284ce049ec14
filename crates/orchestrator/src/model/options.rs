//! What a caller can ask for. Start from `default()` and set the fields you need.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::merge_strategy::MergeStrategy;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Task {
    Text(String),
    File(PathBuf),
}

/// Which agent to run, and what to tell it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AgentOptions {
    /// A program and its arguments, run instead of a configured agent.
    pub command: Vec<OsString>,
    pub agent: Option<String>,
    pub role: Option<String>,
    pub task: Option<Task>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StartOptions {
    pub agent: AgentOptions,
    pub isolation: Option<String>,
    pub merge_strategy: Option<MergeStrategy>,
    /// `head`, `fresh`, `dirty` or a revision.
    pub base: Option<String>,
    pub into: Option<String>,
    pub name: Option<String>,
    pub message: Option<String>,
    /// Keep the environment, whatever becomes of the work.
    pub keep: bool,
    pub sparse: Vec<String>,
    pub confine: bool,
    pub verify: Vec<String>,
    /// Accept the repository's settings for this run.
    pub trust: bool,
}

/// For running an agent in a session that exists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    pub agent: AgentOptions,
    /// For `resume`: how to land afterwards, instead of the session's own way.
    pub merge_strategy: Option<MergeStrategy>,
    pub message: Option<String>,
    pub keep: bool,
    /// Hand the conflict or the failed verify to the agent. A task that is given is added to that.
    pub fix: bool,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    pub merge_strategy: Option<MergeStrategy>,
    pub into: Option<String>,
    pub message: Option<String>,
    /// Commands to run instead of the session's own `verify`.
    pub verify: Vec<String>,
    pub allow_out_of_scope: bool,
    /// Land what was captured although something was not. The environment then stays.
    pub allow_incomplete: bool,
    pub keep: bool,
}
