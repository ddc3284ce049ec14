use std::ffi::OsString;
use std::fmt;
use std::io::PipeWriter;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::StrategyResult;

/// A process to run in an environment.
#[derive(Debug)]
#[non_exhaustive]
pub struct ProcessSpec {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Where it starts, relative to the top of the environment.
    pub subfolder: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
    /// Variables of ours that the agent's config asks for, where they are not inherited anyway.
    pub passed: Vec<String>,
    pub io: Io,
}

#[derive(Debug)]
#[non_exhaustive]
pub enum Io {
    /// The caller's terminal, as if the process had been run from the shell.
    Terminal,
    /// Output goes to these pipes. Input is the caller's, or else empty.
    Pipes { inherit_stdin: bool, stdout: PipeWriter, stderr: PipeWriter },
}

#[async_trait]
pub trait Process: Send {
    fn id(&self) -> ProcessId;

    /// Waits for it to end. The future may be dropped and made anew.
    async fn wait(&mut self) -> StrategyResult<Exit>;

    /// Asks this process alone to end; with `force`, makes it.
    async fn terminate(&mut self, force: bool);

    /// Once it has ended: a cause that its exit does not tell, such as running out of memory.
    fn postmortem(&self) -> Option<String> {
        None
    }
}

/// Names a process to its strategy, from any other process and across reboots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ProcessId(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }

    pub fn code(self) -> Option<i32> {
        if let Self::Code(code) = self { Some(code) } else { None }
    }

    pub fn signal(self) -> Option<i32> {
        if let Self::Signal(signal) = self { Some(signal) } else { None }
    }
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        use std::os::unix::process::ExitStatusExt;
        status.signal().map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was ended by signal {signal}"),
        }
    }
}
