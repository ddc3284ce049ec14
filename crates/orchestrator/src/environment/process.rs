//! The processes that a strategy runs in an environment.

use std::ffi::OsString;
use std::io::PipeWriter;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::uplink::Uplink;
use crate::model::{Exit, StrategyResult};

/// A process to run in an environment.
#[derive(Debug)]
#[non_exhaustive]
pub struct ProcessSpec {
    /// A path, or a name to look for on the environment's PATH.
    pub program: OsString,
    /// Passed as they are, with no shell in between.
    pub arguments: Vec<OsString>,
    /// Where it starts, relative to the top of the environment.
    pub subfolder: PathBuf,
    /// Environment variables to set.
    pub variables: Vec<(OsString, OsString)>,
    /// Variables of ours that the agent's config asks for, where they are not inherited anyway.
    pub passed: Vec<String>,
    /// Where its input and output go.
    pub io: Io,
    /// For an agent: the file on this host that `STRAWPOT_REPORT` names, to which it must be able to
    /// append. A strategy whose processes run elsewhere names a file there: see [`Process::fetch_report`].
    pub report: Option<PathBuf>,
    /// Variables that it must not get, whether it would inherit them or the settings name them.
    /// [`Self::variables`] may set them anew.
    pub withheld: Vec<OsString>,
    /// Set if the environment's network is closed.
    pub uplink: Option<Uplink>,
    /// A folder of strawpot's that it must see even if it is confined.
    pub(crate) tools_folder: Option<PathBuf>,
}

/// A process of a remote environment that an earlier strawpot started, and that is to be followed again.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rejoining {
    /// What [`Process::id`] said.
    pub id: ProcessId,
    /// Pipes get all that it has ever printed. If it has a terminal, only what nobody has had yet is passed on.
    pub io: Io,
    /// As [`ProcessSpec::report`]. It is empty, and gets all that was ever reported.
    pub report: PathBuf,
}

/// What a process's standard streams are connected to.
#[derive(Debug)]
#[non_exhaustive]
pub enum Io {
    /// The caller's terminal, as if the process had been run from the shell.
    Terminal,
    /// Output goes to the orchestrator, which logs it.
    Pipes {
        /// Whether the process reads the caller's input. Otherwise its input is empty.
        inherit_stdin: bool,
        /// For its standard output.
        stdout: PipeWriter,
        /// For its standard error.
        stderr: PipeWriter,
    },
}

/// A process that a strategy has started.
#[async_trait]
pub trait Process: Send {
    /// What to save, in order to ask later whether the process still runs.
    fn id(&self) -> ProcessId;

    /// Waits for the process to end. The future may be dropped and made anew.
    async fn wait(&mut self) -> StrategyResult<Exit>;

    /// Asks this process alone to end; with `force`, makes it.
    async fn terminate(&mut self, force: bool);

    /// For a process that runs elsewhere: adds to [`ProcessSpec::report`] what it has reported since the
    /// last call. It is called a few times a second, and once more after the process has ended.
    async fn fetch_report(&mut self) {}

    /// Once the process has ended: a cause that its exit does not tell, such as running out of memory.
    fn postmortem(&self) -> Option<String> {
        None
    }
}

/// Names a process to its strategy, from any other process and across reboots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ProcessId(pub String);

/// The variables that tell an agent about its session. A nested session must not inherit its parent's.
pub(crate) const SESSION_VARIABLES: &[&str] = &[
    "STRAWPOT_SESSION_ID",
    "STRAWPOT_WORKDIR",
    "STRAWPOT_PROJECT_DIR",
    "STRAWPOT_BRANCH",
    "STRAWPOT_BASE",
    "STRAWPOT_PORT",
    "STRAWPOT_TASK",
    "STRAWPOT_PROMPT",
    "STRAWPOT_FIX",
    "STRAWPOT_REPORT",
    "STRAWPOT_MCP",
];
