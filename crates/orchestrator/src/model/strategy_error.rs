//! What can go wrong in a strategy.

use std::ffi::OsString;

use super::config_source::ConfigProblem;

/// The result of a method of an [`IsolationStrategy`](crate::IsolationStrategy).
pub type StrategyResult<T> = Result<T, StrategyError>;

/// Why a strategy could not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StrategyError {
    /// The host lacks something. The isolation `auto` takes this as the sign to try the next strategy.
    #[error("{problem}")]
    Unavailable {
        /// What is missing, as a sentence without its full stop.
        problem: String,
        /// How to get it or do without it, in full sentences.
        remedy: String,
    },
    /// The strategy's settings, or a file that they name, cannot be used.
    #[error(transparent)]
    Config(Box<ConfigProblem>),
    /// The program that was to run does not exist in the environment.
    #[error("There is no program named {0:?}")]
    NoSuchProgram(OsString),
    /// A process could not be started, for another reason than a missing program.
    #[error("Cannot run {program:?}: {cause}")]
    Spawn {
        /// The program that was to run.
        program: OsString,
        /// The system's error.
        cause: std::io::Error,
    },
    /// The processes with these ids still run after being killed.
    #[error("The processes {0:?} cannot be stopped")]
    Unstoppable(Vec<i32>),
    /// A git command failed, or the repository cannot be read.
    #[error(transparent)]
    Git(#[from] strawpot_git::Error),
    /// A file or folder cannot be read or changed.
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
    /// Any other failure. See [`Self::other`].
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl From<ConfigProblem> for StrategyError {
    fn from(problem: ConfigProblem) -> Self {
        Self::Config(Box::new(problem))
    }
}

impl StrategyError {
    /// Wraps an error or a message, which users then see as it is.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }
}
