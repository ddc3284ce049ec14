//! What can go wrong, and the stable name and kind of each error.

use std::path::PathBuf;

use strawpot_git::Operation;

use super::config_source::{ConfigProblem, ConfigValue};
use super::merge_strategy::MergeStrategy;
use super::state::{Gap, State};
use super::strategy_error::StrategyError;

pub type Result<T> = std::result::Result<T, Error>;

/// Whose move it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// strawpot, git or the machine failed.
    Failure,
    /// The request or the config is wrong, or trust is missing.
    Usage,
    /// Going on would have harmed someone's work.
    HeldBack,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{} is not in a git repository", .0.display())]
    NotARepository(PathBuf),
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    #[error("There is no commit to start from yet")]
    NoCommits,
    #[error("There is no revision named {0:?}")]
    UnknownRevision(String),
    #[error("There is no local branch named {name:?}")]
    UnknownBranch { name: String, nearest: Option<String> },
    #[error("The base `fresh` needs a remote with a default branch, and there is none")]
    NoRemoteDefault,
    #[error("The merge strategy `pr` needs a remote, and there is none")]
    NoRemote,
    #[error("The checkout has unresolved conflicts or a paused {0}, which a session cannot start from")]
    CheckoutPaused(Operation),
    #[error(
        "The merge strategy `{0}` would commit your own uncommitted work, which this session starts from"
    )]
    WouldCommitUserWork(MergeStrategy),
    #[error("`local` changes the checkout that the session starts from, and that is not on {0}")]
    LocalElsewhere(String),
    #[error("{} is not a folder of the base commit", path.display())]
    BadSparsePath { path: PathBuf, nearest: Option<String> },
    #[error("{option} has no meaning with isolation `{isolation}`")]
    NeedsIsolation { option: &'static str, isolation: String },
    #[error("There is no isolation strategy named {name:?}")]
    UnknownStrategy { name: String, known: Vec<String> },
    #[error("There is no agent named {name:?}")]
    UnknownAgent { name: String, nearest: Option<String>, known: Vec<String> },
    #[error("There is no role named {name:?}")]
    UnknownRole { name: String, nearest: Option<String>, known: Vec<String> },
    #[error("No agent is installed: none of {} is on PATH", .0.join(", "))]
    NoAgent(Vec<String>),
    #[error("The agent {0:?} has no command to run without a task")]
    TaskNeeded(String),
    #[error("The task is {size} bytes long, and a program can be given {limit} at most")]
    TaskTooLong { size: usize, limit: usize },
    #[error("{0:?} cannot be a session's name")]
    InvalidName(String),
    #[error("There is already a session named {0}")]
    NameInUse(String),
    #[error("{0:?}, from session.branch_template, cannot be a branch's name")]
    InvalidBranch(String),
    #[error("There is already a branch {existing}{}", if wanted == existing { String::new() } else { format!(", so there cannot be one named {wanted}") })]
    BranchInUse { wanted: String, existing: String },
    #[error("The session's branch {branch} is checked out at {}", path.display())]
    BranchCheckedOut { branch: String, path: PathBuf },
    #[error("{} already exists, and is not this session's", .0.display())]
    PathInUse(PathBuf),
    #[error("There is no session {name:?} in this project")]
    UnknownSession { name: String, nearest: Option<String> },
    #[error("{name:?} could be any of {}", matches.join(", "))]
    AmbiguousSession { name: String, matches: Vec<String> },
    #[error("There is no team named {name:?}")]
    UnknownTeam { name: String, nearest: Option<String>, known: Vec<String> },
    #[error("No attempts or team were started under the name {name:?}")]
    UnknownGroup { name: String, nearest: Option<String> },
    #[error("Session {0} is not one of several attempts")]
    NotAnAttempt(String),
    #[error("Another attempt, {landed}, has already landed")]
    RivalLanded { id: String, landed: String },
    #[error("Session {0} is not held by a conflict or a failed verify")]
    NothingToFix(String),
    #[error("Session {0} conflicts with your uncommitted work, which its agent must not commit")]
    ConflictsWithEdits(String),
    #[error("This project was moved from {} while session {id} is running", from.display())]
    MovedWhileRunning { id: String, from: PathBuf },
    #[error("Session {0} is already undone")]
    AlreadyUndone(String),
    #[error("The session that is now named {id} has not landed, but an earlier one of that name has")]
    NamesakeLanded { id: String, uid: String },
    #[error("It is not clear which session is meant")]
    SessionNeeded,
    #[error("Session {0} is in use")]
    Busy(String),
    #[error("Session {id} cannot start. {why}")]
    CannotFollow { id: String, why: String },
    #[error("Session {id} is {state}, so it cannot be {action}")]
    WrongState { id: String, state: State, action: &'static str },
    #[error("Session {0} ran in the project itself, so there is nothing to show, land or delete")]
    NotIsolated(String),
    #[error("Session {0} has no environment at present")]
    NoEnvironment(String),
    #[error("Session {0} has no target branch")]
    NoTarget(String),
    #[error("Session {0} has a read-only role, so its work never lands")]
    ReadOnly(String),
    #[error("Session {0} cannot hold another session")]
    CannotNest(String),
    #[error("There is no landing to undo")]
    NothingToUndo,
    #[error("The landing of {id} cannot be undone now: {why}")]
    UndoBlocked { id: String, why: String, paths: Vec<PathBuf> },
    #[error("Discarding {id} would destroy what no commit can hold")]
    WouldLoseWork { id: String, gaps: Vec<Gap> },
    #[error("Session {id} is the target of {}, whose work has not landed", children.join(", "))]
    HasChildren { id: String, children: Vec<String> },
    #[error(transparent)]
    Config(Box<ConfigProblem>),
    #[error("This repository's settings need your trust")]
    Untrusted(Vec<ConfigValue>),
    #[error("Neither STRAWPOT_HOME nor HOME is set")]
    NoHome,
    #[error("strawpot's home is not usable. {0}")]
    Home(strawpot_fs::Error),
    #[error("{} is damaged: {cause}", path.display())]
    DamagedRecord { path: PathBuf, cause: String },
    #[error("{} has format {format}, which only a newer strawpot can read", path.display())]
    NewerFormat { path: PathBuf, format: u64 },
    #[error("No ten ports in a row are free")]
    NoPorts,
    #[error("Interrupted")]
    Interrupted,
    #[error(transparent)]
    Strategy(#[from] StrategyError),
    #[error(transparent)]
    Git(#[from] strawpot_git::Error),
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
    #[error("Internal error: {0}")]
    Internal(String),
    #[error("Cannot start a process to run session {id}: {cause}")]
    CannotDetach { id: String, cause: String },
}

impl From<ConfigProblem> for Error {
    fn from(problem: ConfigProblem) -> Self {
        Self::Config(Box::new(problem))
    }
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.classify().0
    }

    /// A stable name for scripts.
    pub fn code(&self) -> &'static str {
        self.classify().1
    }

    fn classify(&self) -> (ErrorKind, &'static str) {
        use ErrorKind::{Failure, HeldBack, Usage};
        match self {
            Self::NotARepository(_) => (Usage, "not_a_repository"),
            Self::NotAFolder(_) => (Usage, "not_a_folder"),
            Self::NoCommits => (Usage, "no_commits"),
            Self::UnknownRevision(_) => (Usage, "unknown_revision"),
            Self::UnknownBranch { .. } => (Usage, "unknown_branch"),
            Self::NoRemoteDefault | Self::NoRemote => (Usage, "no_remote"),
            Self::CheckoutPaused(_) => (Usage, "checkout_paused"),
            Self::WouldCommitUserWork(_) => (Usage, "dirty_base"),
            Self::LocalElsewhere(_) => (Usage, "local_elsewhere"),
            Self::BadSparsePath { .. } => (Usage, "bad_sparse_path"),
            Self::NeedsIsolation { .. } | Self::NotIsolated(_) => (Usage, "not_isolated"),
            Self::UnknownStrategy { .. } => (Usage, "unknown_isolation"),
            Self::UnknownAgent { .. } => (Usage, "unknown_agent"),
            Self::UnknownRole { .. } => (Usage, "unknown_role"),
            Self::NoAgent(_) => (Usage, "no_agent"),
            Self::TaskNeeded(_) | Self::TaskTooLong { .. } => (Usage, "bad_task"),
            Self::InvalidName(_) | Self::InvalidBranch(_) => (Usage, "invalid_name"),
            Self::NameInUse(_) | Self::BranchInUse { .. } => (Usage, "name_in_use"),
            Self::UnknownSession { .. } => (Usage, "unknown_session"),
            Self::AmbiguousSession { .. } | Self::SessionNeeded => (Usage, "ambiguous_session"),
            Self::Busy(_) | Self::MovedWhileRunning { .. } | Self::BranchCheckedOut { .. } => {
                (Usage, "session_busy")
            }
            Self::UnknownTeam { .. } => (Usage, "unknown_team"),
            Self::UnknownGroup { .. } | Self::NotAnAttempt(_) => (Usage, "unknown_group"),
            Self::RivalLanded { .. } => (Usage, "rival_landed"),
            Self::CannotFollow { .. } => (HeldBack, "predecessor_failed"),
            Self::ConflictsWithEdits(_) => (HeldBack, "conflict"),
            Self::WrongState { .. }
            | Self::NothingToUndo
            | Self::NothingToFix(_)
            | Self::AlreadyUndone(_)
            | Self::NamesakeLanded { .. } => (Usage, "wrong_state"),
            Self::NoEnvironment(_) => (Usage, "no_environment"),
            Self::NoTarget(_) => (Usage, "no_target"),
            Self::ReadOnly(_) => (Usage, "read_only"),
            Self::CannotNest(_) => (Usage, "cannot_nest"),
            Self::Config(_) | Self::Strategy(StrategyError::Config(_)) => (Usage, "config"),
            Self::Untrusted(_) => (Usage, "untrusted"),
            Self::Strategy(StrategyError::NoSuchProgram(_)) => (Usage, "no_such_program"),
            Self::UndoBlocked { .. } => (HeldBack, "undo_blocked"),
            Self::WouldLoseWork { .. } => (HeldBack, "incomplete_capture"),
            Self::HasChildren { .. } => (HeldBack, "child_outstanding"),
            Self::PathInUse(_) => (Failure, "path_in_use"),
            Self::NoHome | Self::Home(_) => (Failure, "home"),
            Self::DamagedRecord { .. } => (Failure, "damaged_record"),
            Self::NewerFormat { .. } => (Failure, "newer_format"),
            Self::NoPorts => (Failure, "no_ports"),
            Self::Interrupted => (Failure, "interrupted"),
            Self::Strategy(_) => (Failure, "isolation"),
            Self::Git(_) => (Failure, "git"),
            Self::File(_) | Self::CannotDetach { .. } => (Failure, "io"),
            Self::Internal(_) => (Failure, "internal"),
        }
    }
}
