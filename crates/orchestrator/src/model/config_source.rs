//! Where a setting came from, and what may be wrong with one.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Built into the library, or into the program that uses it.
    Default,
    /// A config, settings, role or task file.
    File {
        /// Where the file is.
        path: PathBuf,
        /// The line, counted from 1, if it is known.
        line: Option<usize>,
    },
    /// The environment variable of this name.
    Variable(String),
    /// One of the caller's options, by the name that it has on the command line.
    Flag(&'static str),
    /// The copy of the config that the session with this id was started with.
    Session(String),
}

impl Source {
    /// A [`Self::File`] for a borrowed path.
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
    /// The dotted key, such as `session.verify`.
    pub key: String,
    /// The value in its normal form, which may differ from how it was written.
    pub value: Value,
    /// The layer that set this value.
    pub source: Source,
}

/// A setting, or a file of them, that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {message}")]
#[non_exhaustive]
pub struct ConfigProblem {
    /// Where the user has to make the correction.
    pub origin: Source,
    /// What is wrong, worded to follow the origin and a colon.
    pub message: String,
    /// The valid name that is closest to what was written.
    pub nearest: Option<String>,
}

impl ConfigProblem {
    /// A problem with no suggestion. `message` starts in lower case, since it follows the origin.
    pub fn new(origin: Source, message: impl Into<String>) -> Self {
        Self { origin, message: message.into(), nearest: None }
    }

    pub(crate) fn suggesting(self, nearest: Option<String>) -> Self {
        Self { nearest, ..self }
    }
}
