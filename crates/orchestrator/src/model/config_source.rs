//! Where a setting came from, and what may be wrong with one.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    Default,
    File {
        path: PathBuf,
        line: Option<usize>,
    },
    Variable(String),
    Flag(&'static str),
    /// The frozen config of this session.
    Session(String),
}

impl Source {
    pub fn file(path: &Path, line: Option<usize>) -> Self {
        Self::File { path: path.to_owned(), line }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => formatter.write_str("default"),
            Self::File { path, line: Some(line) } => write!(formatter, "{}:{line}", path.display()),
            Self::File { path, line: None } => write!(formatter, "{}", path.display()),
            Self::Variable(name) => formatter.write_str(name),
            Self::Flag(flag) => formatter.write_str(flag),
            Self::Session(id) => write!(formatter, "session {id}"),
        }
    }
}

/// A setting with its value and origin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigValue {
    pub key: String,
    pub value: Value,
    pub source: Source,
}

/// A setting, or a file of them, that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {message}")]
#[non_exhaustive]
pub struct ConfigProblem {
    pub origin: Source,
    pub message: String,
    /// The valid name that is closest to what was written.
    pub nearest: Option<String>,
}

impl ConfigProblem {
    pub fn new(origin: Source, message: impl Into<String>) -> Self {
        Self { origin, message: message.into(), nearest: None }
    }

    pub(crate) fn suggesting(self, nearest: Option<String>) -> Self {
        Self { nearest, ..self }
    }
}
