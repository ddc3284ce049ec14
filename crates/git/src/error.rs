//! What can go wrong in this crate.

use std::path::PathBuf;

/// The result of anything that reads or writes a repository.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation on a repository failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The git program could not be started or waited for, most often because it is not on PATH.
    #[error("Cannot run git: {0}")]
    NotInstalled(std::io::Error),
    /// The git on PATH lacks commands that strawpot needs.
    #[error("git {found} is too old: strawpot needs 2.38 or newer")]
    TooOld {
        /// The version that git reports.
        found: String,
    },
    /// git ran and reported a failure, or did not answer in time.
    #[error("`git {command}` failed: {message}")]
    Failed {
        /// The subcommand, without its arguments.
        command: String,
        /// What git said, with credentials removed from URLs, or else how it ended.
        message: String,
    },
    /// A file, an object or an answer from git is missing, damaged or not as expected.
    #[error("Cannot read {what}: {message}")]
    Unreadable {
        /// A path, or a description such as "the landing journal".
        what: String,
        /// What is wrong with it.
        message: String,
    },
    /// A ref did not have the value that an update expected, so no ref was changed.
    #[error("{name} was moved by someone else")]
    RefMoved {
        /// The ref's full name.
        name: String,
    },
    /// One of git's locks was not released in time.
    #[error("{} is held by another git process", path.display())]
    Locked {
        /// The lock file.
        path: PathBuf,
    },
    /// A path could lead out of its checkout or into `.git`, or git refuses it for another reason.
    #[error("The path {} cannot be part of a checkout", path.display())]
    UnsafePath {
        /// The path, or the part of it that was refused.
        path: PathBuf,
    },
    /// A file operation of our own failed, outside git.
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
}

impl Error {
    pub(crate) fn unreadable(what: impl ToString, message: impl ToString) -> Self {
        Self::Unreadable { what: what.to_string(), message: message.to_string() }
    }
}
