//! The entries of a project's event log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::exit::Exit;
use super::frontend::{Event, Step};
use super::state::{Attention, Reason, State};
use super::status::Status;

/// Something that happened to a session. [`Orchestrator::events`](crate::Orchestrator::events) follows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionEvent {
    /// When it happened.
    pub at: Timestamp,
    /// The session's id.
    pub session: String,
    /// The session's uid, which no other session ever has.
    pub uid: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What a [`SessionEvent`] tells. In JSON, the key `event` holds the variant's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The session is new, or one of these fields of its [`Session`](crate::Session) has changed.
    #[non_exhaustive]
    Changed {
        /// The state that it is in now.
        state: State,
        /// Why it is in that state.
        reason: Option<Reason>,
        /// More about the reason, for people.
        detail: Option<String>,
        /// Whether it has an environment, whole or in part.
        has_environment: bool,
    },
    /// The environment is there, and `setup` or the agent is about to run.
    Started,
    /// Something that may take a while has begun.
    #[non_exhaustive]
    Working {
        /// What has begun.
        step: StepKind,
    },
    /// An agent's process has started.
    #[non_exhaustive]
    AgentStarted {
        /// The configured agent's name, or the program's.
        agent: String,
    },
    /// An agent's process has ended.
    #[non_exhaustive]
    AgentEnded {
        /// The configured agent's name, or the program's.
        agent: String,
        /// How it ended.
        exit: Exit,
    },
    /// A conflict or a failed verify goes back to the agent.
    #[non_exhaustive]
    Repairing {
        /// Which attempt this is, from 1.
        attempt: u32,
        /// How many attempts there may be.
        of: u32,
    },
    /// Other sessions are ahead in the landing queue.
    #[non_exhaustive]
    WaitingToLand {
        /// The branch that the queue is for.
        target: String,
        /// The id of the session whose turn it is.
        behind: String,
        /// How many sessions are ahead.
        ahead: usize,
    },
    /// A [`Notice`](crate::Notice) about the session.
    #[non_exhaustive]
    Notice {
        /// The notice as a sentence.
        message: String,
    },
    /// The session's record has been deleted: it could not start, or `gc` has freed it.
    Forgotten,
    /// The session has come to need its user.
    #[non_exhaustive]
    NeedsUser {
        /// Why it does.
        attention: Attention,
    },
}

/// A [`Step`] without its command, which may hold a secret and so is never logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// Fetching from the remote.
    Fetch,
    /// Making an environment.
    Create,
    /// Filling in submodules, links and included files.
    Provision,
    /// Running a `setup` command.
    Setup,
    /// Ending the session's processes.
    Stop,
    /// Committing what is in the environment.
    Capture,
    /// Merging, updating the target or opening a pull request.
    Land,
    /// Running a `verify` command or a git hook.
    Verify,
    /// Running a `teardown` command.
    Teardown,
    /// Removing an environment.
    Destroy,
}

impl From<Step<'_>> for StepKind {
    fn from(step: Step<'_>) -> Self {
        match step {
            Step::Fetching => Self::Fetch,
            Step::CheckingOut => Self::Create,
            Step::Copying => Self::Provision,
            Step::Setup(_) => Self::Setup,
            Step::Stopping => Self::Stop,
            Step::Capturing => Self::Capture,
            Step::Landing => Self::Land,
            Step::Verifying(_) | Step::Hook(_) => Self::Verify,
            Step::Teardown(_) => Self::Teardown,
            Step::Removing => Self::Destroy,
        }
    }
}

impl std::fmt::Display for StepKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl EventKind {
    /// What the log keeps of an event for the frontend, if anything.
    pub(super) fn of(event: &Event<'_>) -> Option<Self> {
        Some(match *event {
            Event::Started(_) => Self::Started,
            Event::Repairing { attempt, of, .. } => Self::Repairing { attempt, of },
            Event::Working(step) => Self::Working { step: step.into() },
            Event::Waiting { target, holder, ahead } => {
                Self::WaitingToLand { target: target.to_owned(), behind: holder.to_owned(), ahead }
            }
            Event::Notice(notice) => Self::Notice { message: notice.to_string() },
            // Being queued is logged as a change of state, a wait in line when it begins, and the others only move a spinner.
            Event::Queued(_) | Event::InLine { .. } | Event::Progress(_) | Event::Idle => return None,
        })
    }

    pub(crate) fn changed_to(status: &Status) -> Self {
        Self::Changed {
            state: status.state(),
            reason: status.reason(),
            detail: status.detail().map(str::to_owned),
            has_environment: !status.environment_is_gone(),
        }
    }
}
