//! Runs agents on a git repository, each session in an environment of its own, and brings their work home.
//!
//! Build an [`Orchestrator`] with the [`IsolationStrategy`]s you want, and call [`Orchestrator::start`].
//! The library never prints or prompts: it tells a [`Frontend`] what happens, and asks it what to do.
//! [`Orchestrator::events`] follows all of a project's sessions, whichever process runs them.

#![warn(missing_docs)]

// Each module imports only from those before it. docs/architecture.md says what each is for.
mod model;

mod project;

mod config;

mod environment;

pub mod host;

mod strategy;

mod store;

mod history;

mod workspace;

mod agent;

mod landing;

mod ops;

mod api;

#[cfg(feature = "conformance")]
pub mod conformance;

pub use api::{Builder, Events, Orchestrator};
pub use config::{Sensitivity, Setting, SettingKind, TeamTask, read_json_settings};
pub use environment::{
    Created, Elsewhere, Environment, Export, GitDirectory, Io, Pause, Pipes, Process, ProcessId, ProcessSpec,
    Provisions, Rejoining, Room, Uplink, blocking, ignored_files,
};
pub use model::{
    Activity, AgentOptions, AgentRun, Attention, Check, Choice, Collected, Comment, ConfigProblem,
    ConfigValue, DiffOptions, Error, ErrorKind, Event, EventKind, Exit, Forecast, ForgeError, Freed,
    Frontend, Gap, Interrupt, MergeOptions, MergeStrategy, NetworkAccess, Notice, Protection, PullRequest,
    PullRequestState, PullRequestStatus, QueueStage, Reason, Report, Result, Review, RunOptions, Screen,
    Session, SessionEvent, SessionName, Source, Spared, StartOptions, State, Step, StepKind, StrategyError,
    StrategyResult, Stream, Task, Terminal, Thread, Usage, Verdict,
};
pub use ops::diagnose::Diagnosis;
pub use ops::exec::Executed;
pub use ops::pull_requests::OpenPullRequests;
pub use ops::send::{Dispatch, Sent};
pub use project::Project;
pub use strategy::{
    AgentDriver, AgentObserver, Enclosure, Forge, Invocation, IsolationStrategy, Proposal, ProxiedKey, Sweep,
};
pub use strawpot_git::{FileStat, Oid, Operation};
pub use strawpot_network::helper::run_if_asked as run_network_helper;
