//! What can go wrong in a strategy.

use std::ffi::OsString;

use super::config_source::ConfigProblem;

pub type StrategyResult<T> = Result<T, StrategyError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StrategyError {
    /// The host lacks something; `remedy` says how to get it.
    #[error("{problem}")]
    Unavailable { problem: String, remedy: String },
    /// The strategy's settings, or a file that they name, cannot be used.
    #[error(transparent)]
    Config(Box<ConfigProblem>),
    #[error("There is no program named {0:?}")]
    NoSuchProgram(OsString),
    #[error("Cannot run {program:?}: {cause}")]
    Spawn { program: OsString, cause: std::io::Error },
    #[error("The processes {0:?} cannot be stopped")]
    Unstoppable(Vec<i32>),
    #[error(transparent)]
    Git(#[from] strawpot_git::Error),
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl From<ConfigProblem> for StrategyError {
    fn from(problem: ConfigProblem) -> Self {
        Self::Config(Box::new(problem))
    }
}

impl StrategyError {
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }
}
