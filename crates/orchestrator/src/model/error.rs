//! What can go wrong, and the stable name and kind of each error.

use std::path::PathBuf;

use strawpot_git::Operation;

use super::config_source::{ConfigProblem, ConfigValue};
use super::merge_strategy::MergeStrategy;
use super::pull_request::ForgeError;
use super::state::{Gap, Reason, State};
use super::strategy_error::StrategyError;

/// The result of an operation of the orchestrator.
pub type Result<T> = std::result::Result<T, Error>;

/// The broad class of an [`Error`], which tells whether to change the request or to mend something else.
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

/// Why an operation was refused or failed. A message states the fact, and leaves the way out to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operation needs git, and the project is this plain folder.
    #[error("{} is not in a git repository", .0.display())]
    NotARepository(PathBuf),
    /// The path that was to be opened as a project is missing, or is a file.
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    /// The repository needs a first commit before an isolated session can start.
    #[error("There is no commit to start from yet")]
    NoCommits,
    /// git cannot resolve this base to a commit.
    #[error("There is no revision named {0:?}")]
    UnknownRevision(String),
    /// The branch that was named as the target does not exist.
    #[error("There is no local branch named {name:?}")]
    UnknownBranch {
        /// The name as it was given.
        name: String,
        /// The most similar branch, if any is similar.
        nearest: Option<String>,
    },
    /// The base `fresh` was asked for, and there is nowhere to fetch it from.
    #[error("The base `fresh` needs a remote with a default branch, and there is none")]
    NoRemoteDefault,
    /// The work is to become a pull request, and there is nowhere to push it to.
    #[error("The merge strategy `pr` needs a remote, and there is none")]
    NoRemote,
    /// A `dirty` base was asked for in the middle of this git operation. Finish or abort that first.
    #[error("The checkout has unresolved conflicts or a paused {0}, which a session cannot start from")]
    CheckoutPaused(Operation),
    /// The session, or its parent, starts from uncommitted work. [`MergeStrategy::Local`] lands without
    /// committing.
    #[error(
        "The merge strategy `{0}` would commit your own uncommitted work, which this session starts from"
    )]
    WouldCommitUserWork(MergeStrategy),
    /// [`MergeStrategy::Local`] was combined with this target, which is not the checkout's own branch.
    #[error("`local` changes the checkout that the session starts from, and that is not on {0}")]
    LocalElsewhere(String),
    /// A folder of the sparse cone is not in the commit that the session starts from.
    #[error("{} is not a folder of the base commit", path.display())]
    BadSparsePath {
        /// The folder, relative to the top of the repository.
        path: PathBuf,
        /// The most similar folder, if any is similar.
        nearest: Option<String>,
    },
    /// Something was asked for that a session in the project itself cannot do.
    #[error("{option} has no meaning with isolation `{isolation}`")]
    NeedsIsolation {
        /// What was asked for, as the message words it.
        option: &'static str,
        /// The name of the strategy that isolates nothing.
        isolation: String,
    },
    /// No registered strategy has the name that the config or a session's record gives.
    #[error("There is no isolation strategy named {name:?}")]
    UnknownStrategy {
        /// The name that was looked for.
        name: String,
        /// The names of the registered strategies.
        known: Vec<String>,
    },
    /// The agent is neither a preset nor in the config.
    #[error("There is no agent named {name:?}")]
    UnknownAgent {
        /// The name as it was given.
        name: String,
        /// The most similar of `known`, if any is similar.
        nearest: Option<String>,
        /// The names of the presets and the configured agents.
        known: Vec<String>,
    },
    /// The role is neither in the config nor in a role file.
    #[error("There is no role named {name:?}")]
    UnknownRole {
        /// The name as it was given.
        name: String,
        /// The most similar of `known`, if any is similar.
        nearest: Option<String>,
        /// The names of the roles that exist.
        known: Vec<String>,
    },
    /// No agent or command was named, and none of these presets is installed.
    #[error("No agent is installed: none of {} is on PATH", .0.join(", "))]
    NoAgent(Vec<String>),
    /// This agent has an empty `command`, so it can only be run with a task.
    #[error("The agent {0:?} has no command to run without a task")]
    TaskNeeded(String),
    /// The task and the role's prompt do not fit in a program's arguments.
    #[error("The task is {size} bytes long, and a program can be given {limit} at most")]
    TaskTooLong {
        /// Their combined length, in bytes.
        size: usize,
        /// The most that is allowed, in bytes.
        limit: usize,
    },
    /// A name has 1 to 64 of `a-z`, `0-9`, `-` and `_`, starts with a letter or digit, and is not `latest`.
    #[error("{0:?} cannot be a session's name")]
    InvalidName(String),
    /// Another session has this name. The name is free again once that session has finished.
    #[error("There is already a session named {0}")]
    NameInUse(String),
    /// The branch template, once filled in, gives this name, which cannot be used.
    #[error("{0:?}, from session.branch_template, cannot be a branch's name")]
    InvalidBranch(String),
    /// The session's branch cannot be created, because another branch is in the way.
    #[error("There is already a branch {existing}{}", if wanted == existing { String::new() } else { format!(", so there cannot be one named {wanted}") })]
    BranchInUse {
        /// The branch that the session would get.
        wanted: String,
        /// The same name, or a prefix of it: git cannot have both `a` and `a/b`.
        existing: String,
    },
    /// The environment cannot be rebuilt while another checkout is on the session's branch.
    #[error("The session's branch {branch} is checked out at {}", path.display())]
    BranchCheckedOut {
        /// The session's branch.
        branch: String,
        /// The top of the checkout that has to switch away.
        path: PathBuf,
    },
    /// Something is already where the environment would go. strawpot leaves it untouched.
    #[error("{} already exists, and is not this session's", .0.display())]
    PathInUse(PathBuf),
    /// The name matches no session's id or uid.
    #[error("There is no session {name:?} in this project")]
    UnknownSession {
        /// The name as it was given.
        name: String,
        /// The most similar id, if any is similar.
        nearest: Option<String>,
    },
    /// An abbreviated name matches several sessions.
    #[error("{name:?} could be any of {}", matches.join(", "))]
    AmbiguousSession {
        /// The name as it was given.
        name: String,
        /// The sessions that it could mean.
        matches: Vec<String>,
    },
    /// The config has no `[teams.NAME]` table of this name.
    #[error("There is no team named {name:?}")]
    UnknownTeam {
        /// The name as it was given.
        name: String,
        /// The most similar of `known`, if any is similar.
        nearest: Option<String>,
        /// The names of the configured teams.
        known: Vec<String>,
    },
    /// No session has this name as its [`group`](crate::Session::group).
    #[error("No attempts or team were started under the name {name:?}")]
    UnknownGroup {
        /// The name as it was given.
        name: String,
        /// The most similar group, if any is similar.
        nearest: Option<String>,
    },
    /// Only an attempt can be picked. Merge this session instead.
    #[error("Session {0} is not one of several attempts")]
    NotAnAttempt(String),
    /// An attempt was picked after another attempt at the same task had landed.
    #[error("Another attempt, {landed}, has already landed")]
    RivalLanded {
        /// The attempt that was picked.
        id: String,
        /// The attempt that has landed.
        landed: String,
    },
    /// A repair was asked for, and this session has nothing that an agent could be told to repair.
    #[error("Session {0} is not held by a conflict or a failed verify")]
    NothingToFix(String),
    /// A repair was asked for that would put the user's uncommitted work into this session's commits.
    #[error("Session {0} conflicts with your uncommitted work, which its agent must not commit")]
    ConflictsWithEdits(String),
    /// The project's sessions cannot follow it to its new path until a running one has ended.
    #[error("This project was moved from {} while session {id} is running", from.display())]
    MovedWhileRunning {
        /// The session that is still in use.
        id: String,
        /// Where the project was before.
        from: PathBuf,
    },
    /// This session's landing has been taken back already.
    #[error("Session {0} is already undone")]
    AlreadyUndone(String),
    /// The id that was to be undone now names a later session. Undo `uid` instead.
    #[error("The session that is now named {id} has not landed, but an earlier one of that name has")]
    NamesakeLanded {
        /// The id that both sessions have had.
        id: String,
        /// The uid of the earlier session, which landed.
        uid: String,
    },
    /// No session was named, the caller is not in one, and there is not exactly one with an environment.
    #[error("It is not clear which session is meant")]
    SessionNeeded,
    /// This session is queued, an agent runs in it, or another operation has it locked. Wait for it, or stop
    /// it.
    #[error("Session {0} is in use")]
    Busy(String),
    /// A session cannot start from the work of those that it comes after.
    #[error("Session {id} cannot start. {why}")]
    CannotFollow {
        /// The session that was waiting.
        id: String,
        /// A sentence: one of them did not succeed, their work conflicts, or the wait was stopped.
        why: String,
    },
    /// The operation does not apply to a session in its present state.
    #[error("Session {id} is {state}, so it cannot be {action}")]
    WrongState {
        /// The session that was named.
        id: String,
        /// The state that the session is in.
        state: State,
        /// What was asked for, as a past participle such as `undone`.
        action: &'static str,
    },
    /// The operation needs captured work, and this session ran without isolation.
    #[error("Session {0} ran in the project itself, so there is nothing to show, land or delete")]
    NotIsolated(String),
    /// This session's environment has been removed or lost. Resuming the session builds a new one.
    #[error("Session {0} has no environment at present")]
    NoEnvironment(String),
    /// There is no branch for this session to land on. Name one in
    /// [`MergeOptions::into`](crate::MergeOptions::into).
    #[error("Session {0} has no target branch")]
    NoTarget(String),
    /// A merge was asked of this session, whose role forbids landing.
    #[error("Session {0} has a read-only role, so its work never lands")]
    ReadOnly(String),
    /// The caller is inside this session, whose isolation or confinement allows no child session.
    #[error("Session {0} cannot hold another session")]
    CannotNest(String),
    /// No landing is on record that could be taken back.
    #[error("There is no landing to undo")]
    NothingToUndo,
    /// Something is in the way of taking a landing back, such as later changes to the same lines.
    #[error("The landing of {id} cannot be undone now: {why}")]
    UndoBlocked {
        /// The session whose landing was to be undone.
        id: String,
        /// A sentence that says what is in the way.
        why: String,
        /// The conflicting paths; empty if the cause is not a conflict.
        paths: Vec<PathBuf>,
    },
    /// A discard could not be taken back in full. Forcing it accepts the loss.
    #[error("Discarding {id} would destroy what no commit can hold")]
    WouldLoseWork {
        /// The session that was to be discarded.
        id: String,
        /// What would be lost.
        gaps: Vec<Gap>,
    },
    /// A session cannot be discarded until its child sessions have landed or been discarded.
    #[error("Session {id} is the target of {}, whose work has not landed", children.join(", "))]
    HasChildren {
        /// The parent session.
        id: String,
        /// The child sessions that are outstanding.
        children: Vec<String>,
    },
    /// A setting, a file of settings or a task cannot be used.
    #[error(transparent)]
    Config(Box<ConfigProblem>),
    /// These settings came with the repository, and the user has not consented to them. See
    /// [`Orchestrator::set_trust`](crate::Orchestrator::set_trust).
    #[error("This repository's settings need your trust")]
    Untrusted(Vec<ConfigValue>),
    /// There is nowhere to keep strawpot's state. [`Builder::home`](crate::Builder::home) can name a place.
    #[error("Neither STRAWPOT_HOME nor HOME is set")]
    NoHome,
    /// Something in the folder that holds strawpot's state cannot be created or read.
    #[error("strawpot's home is not usable. {0}")]
    Home(strawpot_fs::Error),
    /// One of strawpot's own files cannot be parsed.
    #[error("{} is damaged: {cause}", path.display())]
    DamagedRecord {
        /// The damaged file.
        path: PathBuf,
        /// What is wrong with its contents.
        cause: String,
    },
    /// One of strawpot's own files was written by a later version.
    #[error("{} has format {format}, which only a newer strawpot can read", path.display())]
    NewerFormat {
        /// The file that was refused.
        path: PathBuf,
        /// The format number that the file states.
        format: u64,
    },
    /// Not returned at present: a session starts without ports instead, and reports
    /// [`Notice::NoPorts`](crate::Notice::NoPorts).
    #[error("No ten ports in a row are free")]
    NoPorts,
    /// The operation was cancelled, as by an [`Interrupt`](crate::Interrupt), before it had a result.
    #[error("Interrupted")]
    Interrupted,
    /// The isolation strategy failed, or cannot be used on this host.
    #[error(transparent)]
    Strategy(#[from] StrategyError),
    /// A git command failed, or the repository cannot be read.
    #[error(transparent)]
    Git(#[from] strawpot_git::Error),
    /// A file or folder cannot be read or changed.
    #[error(transparent)]
    File(#[from] strawpot_fs::Error),
    /// Something failed that never should. It is a bug in strawpot.
    #[error("Internal error: {0}")]
    Internal(String),
    /// The process that was to run a queued session in the background did not take it over.
    #[error("Cannot start a process to run session {id}: {cause}")]
    CannotDetach {
        /// The queued session.
        id: String,
        /// Why the process did not start, or how it ended.
        cause: String,
    },
    /// A message was refused, and nothing of it was kept.
    #[error("The message was not sent: {0}")]
    BadMessage(String),
    /// An agent runs in this session that nobody can pass a message to: it came from `exec`, or its
    /// strawpot has died. The message was not kept.
    #[error("The message was not sent: the agent in session {0} cannot be reached")]
    Unreachable(String),
    /// A part of the work was asked for, and it changes nothing at this path.
    #[error("Session {id} has no changes in {}", path.display())]
    NoSuchChange {
        /// The session that was named.
        id: String,
        /// The path as it was given.
        path: PathBuf,
    },
    /// A part of the work was asked for, and this merge strategy takes all of it or none.
    #[error("The merge strategy `{0}` cannot land a part of the work")]
    CannotLandPart(MergeStrategy),
    /// Something is in the way of an operation that leaves the session's state as it is.
    #[error("Session {id} is as it was. {why}")]
    Blocked {
        /// The session that was named.
        id: String,
        /// What kind of thing is in the way.
        reason: Reason,
        /// A sentence about it.
        why: String,
    },
    /// The session's work could not become a pull request, so no agent was run. The sentence says why.
    #[error("The work could not be pushed afterwards. {0}")]
    CannotPush(String),
    /// The pull request that was named cannot be worked on. The sentence says why.
    #[error("{0}")]
    BadPullRequest(String),
    /// This session's pull request has nothing that an agent could be told to repair.
    #[error("The pull request of {0} has no failed check, conflict or open comment")]
    NoFeedback(String),
    /// The operation cannot do without the forge.
    #[error("Cannot ask about the pull request: {0}")]
    Forge(#[from] ForgeError),
    /// An agent has asked for more than it may have, such as one delegate too many. The sentence says what.
    #[error("{0}")]
    NotAllowed(String),
}

impl From<ConfigProblem> for Error {
    fn from(problem: ConfigProblem) -> Self {
        Self::Config(Box::new(problem))
    }
}

impl Error {
    /// Whether this is a failure, a wrong request, or a refusal that protects work.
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
            Self::BadMessage(_) => (Usage, "bad_message"),
            Self::InvalidName(_) | Self::InvalidBranch(_) => (Usage, "invalid_name"),
            Self::NameInUse(_) | Self::BranchInUse { .. } => (Usage, "name_in_use"),
            Self::UnknownSession { .. } => (Usage, "unknown_session"),
            Self::AmbiguousSession { .. } | Self::SessionNeeded => (Usage, "ambiguous_session"),
            Self::Busy(_)
            | Self::Unreachable(_)
            | Self::MovedWhileRunning { .. }
            | Self::BranchCheckedOut { .. } => (Usage, "session_busy"),
            Self::UnknownTeam { .. } => (Usage, "unknown_team"),
            Self::UnknownGroup { .. } | Self::NotAnAttempt(_) => (Usage, "unknown_group"),
            Self::RivalLanded { .. } => (Usage, "rival_landed"),
            Self::CannotFollow { .. } => (HeldBack, "predecessor_failed"),
            Self::ConflictsWithEdits(_) => (HeldBack, "conflict"),
            Self::WrongState { .. }
            | Self::NothingToUndo
            | Self::NothingToFix(_)
            | Self::NoFeedback(_)
            | Self::AlreadyUndone(_)
            | Self::NamesakeLanded { .. } => (Usage, "wrong_state"),
            Self::NoSuchChange { .. } | Self::CannotLandPart(_) => (Usage, "bad_part"),
            Self::CannotPush(_) => (Usage, "cannot_push"),
            Self::BadPullRequest(_) => (Usage, "bad_pull_request"),
            Self::Blocked { .. } => (HeldBack, "held"),
            Self::Forge(_) => (Failure, "forge"),
            Self::NoEnvironment(_) => (Usage, "no_environment"),
            Self::NoTarget(_) => (Usage, "no_target"),
            Self::ReadOnly(_) => (Usage, "read_only"),
            Self::CannotNest(_) => (Usage, "cannot_nest"),
            Self::NotAllowed(_) => (Usage, "not_allowed"),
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
