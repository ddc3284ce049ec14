//! Why a session's work does not land.

use std::path::PathBuf;

use super::error::Error;
use super::state::Reason;
use super::text::some_of;

/// Why work is parked rather than landed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Blocker {
    pub(crate) reason: Reason,
    /// More about the reason, for people.
    pub(crate) detail: Option<String>,
    pub(crate) conflicts: Vec<PathBuf>,
    /// Whether those conflicts are with the user's uncommitted files, rather than with commits.
    pub(crate) is_with_checkout: bool,
}

impl Blocker {
    pub(crate) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..Self::from(reason) }
    }

    /// Nothing is wrong: the work waits because the user or the merge strategy says so.
    pub(crate) fn requested() -> Self {
        Self::from(Reason::Requested)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Reason::Interrupted, "It was interrupted before it could land")
    }

    /// The agent gets another turn first.
    pub(crate) fn unread_message() -> Self {
        Self::new(Reason::Interrupted, "A message came for its agent before it could land")
    }

    /// A conflict with commits, which `with` describes.
    pub(crate) fn conflict(with: &str, paths: Vec<PathBuf>) -> Self {
        let place = if paths.is_empty() { String::new() } else { format!(" in {}", some_of(&paths)) };
        Self::new(Reason::Conflict, format!("It conflicts with {with}{place}")).in_paths(paths)
    }

    /// A conflict with the user's uncommitted files.
    pub(crate) fn conflict_with_checkout(paths: Vec<PathBuf>) -> Self {
        Self { is_with_checkout: true, ..Self::conflict("your checkout", paths) }
    }

    pub(crate) fn in_paths(self, conflicts: Vec<PathBuf>) -> Self {
        Self { conflicts, ..self }
    }
}

impl From<Reason> for Blocker {
    fn from(reason: Reason) -> Self {
        Self { reason, detail: None, conflicts: Vec::new(), is_with_checkout: false }
    }
}

/// The result of a step of a landing, which can be blocked as well as fail.
pub(crate) type LandingResult<T> = std::result::Result<T, Halt>;

/// Why a landing went no further.
#[derive(Debug)]
pub(crate) enum Halt {
    Blocked(Blocker),
    Failed(Error),
}

impl Halt {
    /// A failure parks the work too, so that it can be landed later.
    pub(crate) fn into_blocker(self) -> Blocker {
        match self {
            Self::Blocked(blocker) => blocker,
            Self::Failed(error) => Blocker::new(Reason::LandFailed, error.to_string()),
        }
    }

    /// For an operation that does not park the session `id`.
    pub(crate) fn into_error(self, id: &str) -> Error {
        match self {
            Self::Blocked(Blocker { reason, detail, .. }) => {
                Error::Blocked { id: id.to_owned(), reason, why: detail.unwrap_or_default() }
            }
            Self::Failed(error) => error,
        }
    }
}

impl From<Blocker> for Halt {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(blocker)
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
