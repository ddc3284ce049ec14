//! Where a session stands: its phase, and the state of its environment.

use serde::{Deserialize, Serialize};

use super::blocker::Blocker;
use super::state::{Reason, State};

/// Where a session stands. Only a [`Transition`](super::Transition) changes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(super) phase: Phase,
    pub(super) environment: EnvironmentState,
}

/// What a session is doing. Callers see it flattened, as a [`State`] and a [`Reason`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Queued(Awaiting),
    Running(RunStep),
    /// Made by `create`, and waiting to be worked in.
    Open,
    /// The work is captured, and waits for someone to deal with the blocker.
    Parked(Blocker),
    Finished(Outcome),
}

/// What a queued session waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Awaiting {
    /// A process that takes the session over from the one that queued it.
    Supervisor,
    /// Other sessions, as this sentence says.
    Others(String),
    /// Only its environment, which its supervisor is making.
    Environment,
}

/// What a running session is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunStep {
    /// `setup` is running, so after a crash all changes are known to be its own.
    Setup,
    /// The agent, or the steps before and after it.
    Work,
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Landed,
    Published,
    Unchanged,
    Discarded,
    /// It ran without isolation, so there was nothing to land.
    Done {
        failure: Option<Reason>,
        detail: Option<String>,
    },
    /// It was queued and never ran.
    Skipped {
        why: Option<String>,
    },
}

impl Outcome {
    /// The end of a session without isolation.
    pub(crate) fn done(failure: Option<Reason>) -> Self {
        Self::Done { failure, detail: None }
    }
}

/// How far the environment has come. It is saved before the step that it describes begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EnvironmentState {
    /// It may be half made, and holds no work.
    Creating,
    Ready,
    /// Its work is safe, and whatever is in it now must not be captured.
    Removing,
    Gone,
}

impl Status {
    /// The status of a session that has just been planned.
    pub(crate) const NEW: Self =
        Self { phase: Phase::Running(RunStep::Work), environment: EnvironmentState::Creating };

    /// For reading a record, and for noting a blocker in one.
    pub(crate) fn from_parts(phase: Phase, environment: EnvironmentState) -> Self {
        Self { phase, environment }
    }

    pub(crate) fn phase(&self) -> &Phase {
        &self.phase
    }

    pub(crate) fn environment(&self) -> EnvironmentState {
        self.environment
    }

    /// Whether the environment is there to be worked in and captured.
    pub(crate) fn environment_is_ready(&self) -> bool {
        self.environment == EnvironmentState::Ready
    }

    pub(crate) fn environment_is_gone(&self) -> bool {
        self.environment == EnvironmentState::Gone
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished(_))
    }

    /// Whether the session has finished and been cleaned up, its branch included.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_finished() && self.environment_is_gone()
    }

    pub(crate) fn needs_supervisor(&self) -> bool {
        self.phase == Phase::Queued(Awaiting::Supervisor)
    }

    pub(crate) fn blocker(&self) -> Option<&Blocker> {
        if let Phase::Parked(blocker) = &self.phase { Some(blocker) } else { None }
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        if let Phase::Finished(outcome) = &self.phase { Some(outcome) } else { None }
    }

    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Queued(_) => State::Queued,
            Phase::Running(_) => State::Running,
            Phase::Open => State::Open,
            Phase::Parked(_) => State::Kept,
            Phase::Finished(Outcome::Landed) => State::Landed,
            Phase::Finished(Outcome::Published) => State::Published,
            Phase::Finished(Outcome::Unchanged) => State::Unchanged,
            Phase::Finished(Outcome::Discarded) => State::Discarded,
            Phase::Finished(Outcome::Done { .. }) => State::Done,
            Phase::Finished(Outcome::Skipped { .. }) => State::Skipped,
        }
    }

    pub(crate) fn reason(&self) -> Option<Reason> {
        match &self.phase {
            Phase::Parked(blocker) => Some(blocker.reason),
            Phase::Finished(Outcome::Done { failure, .. }) => *failure,
            _ => None,
        }
    }

    /// A sentence about the phase, for people.
    pub(crate) fn detail(&self) -> Option<&str> {
        match &self.phase {
            Phase::Queued(Awaiting::Others(sentence)) => Some(sentence),
            Phase::Parked(Blocker { detail, .. })
            | Phase::Finished(Outcome::Done { detail, .. } | Outcome::Skipped { why: detail }) => {
                detail.as_deref()
            }
            _ => None,
        }
    }
}
