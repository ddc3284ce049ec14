//! I/O errors that name their action and path.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a file operation, whose error names the path.
pub type Result<T> = std::result::Result<T, Error>;

/// An I/O error that knows what was being done, and to which path.
#[derive(Debug, thiserror::Error)]
#[error("Cannot {action} {}: {cause}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// What was attempted, worded to follow "Cannot", such as "create a folder in".
    pub action: &'static str,
    /// The file or folder that the action was applied to.
    pub path: PathBuf,
    /// The error that the system reported.
    pub cause: io::Error,
}

impl Error {
    /// Whether the path was not there, as when someone has just moved or deleted it.
    pub fn is_absence(&self) -> bool {
        is_absence(&self.cause)
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Turns a bare I/O error into an [`Error`].
pub trait Context<T> {
    /// Records that the error came from doing `action`, a verb such as "read", to `path`.
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error { action, path: path.to_owned(), cause: cause.into() })
    }
}

/// Turns "there is no such path" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if is_absence(&error) => Ok(None),
        Err(error) => Err(error),
    }
}
