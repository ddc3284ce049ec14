//! Runs agents on a git repository, each session in an environment of its own, and brings their work home.
//!
//! Build an [`Orchestrator`] with the [`IsolationStrategy`]s you want, and call [`Orchestrator::start`].
//! The library never prints or prompts: it tells a [`Frontend`] what happens, and asks it what to do.

mod agent;
mod config;
#[cfg(feature = "conformance")]
pub mod conformance;
mod context;
mod diagnosis;
mod error;
mod frontend;
mod home;
pub mod host;
mod interrupt;
mod landing;
mod lifecycle;
mod options;
mod orchestrator;
mod project;
mod session;
mod strategy;
mod suggest;

pub use config::{
    ConfigProblem, ConfigValue, MergeStrategy, Sensitivity, Setting, SettingKind, Source, TeamTask,
    read_json_settings,
};
pub use diagnosis::Diagnosis;
pub use error::{Error, ErrorKind, Result};
pub use frontend::{Choice, Event, Frontend, Notice, Review, Step, Stream};
pub use interrupt::Interrupt;
pub use lifecycle::exec::Executed;
pub use lifecycle::gc::{Collected, Freed, Spared};
pub use options::{AgentOptions, MergeOptions, RunOptions, StartOptions, Task};
pub use orchestrator::{Builder, Orchestrator};
pub use project::Project;
pub use session::{AgentRun, Forecast, Gap, Reason, Session, State};
pub use strategy::{
    Created, Environment, Exit, Export, GitDirectory, Io, IsolationStrategy, Process, ProcessId, ProcessSpec,
    Protection, Provisions, StrategyError, StrategyResult, Sweep, blocking,
};
pub use strawpot_git::{FileStat, Oid, Operation};
