use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("Cannot run git: {0}")]
    NotInstalled(std::io::Error),
    #[error("git {found} is too old: strawpot needs 2.38 or newer")]
    TooOld { found: String },
    #[error("`git {command}` failed: {message}")]
    Failed { command: String, message: String },
    #[error("Cannot read {what}: {message}")]
    Unreadable { what: String, message: String },
    #[error("{name} was moved by someone else")]
    RefMoved { name: String },
    #[error("{} is held by another git process", path.display())]
    Locked { path: PathBuf },
    #[error("The path {} cannot be part of a checkout", path.display())]
    UnsafePath { path: PathBuf },
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
}

impl Error {
    pub(crate) fn unreadable(what: impl ToString, message: impl ToString) -> Self {
        Self::Unreadable { what: what.to_string(), message: message.to_string() }
    }
}
