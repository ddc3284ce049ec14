//! How far a session has come in a landing queue.

use serde::{Deserialize, Serialize};

/// What a session in a landing queue is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QueueStage {
    /// It waits for those ahead.
    #[default]
    Waiting,
    /// Its gate is running.
    Verifying,
    /// Its gate has passed, and it lands once those ahead have.
    Passed,
    /// Its gate has failed, which may be the fault of another session or of another run.
    Failed,
    /// It conflicts with the target as those ahead would leave it.
    Conflicting,
    /// Its run has become pointless, and is being stopped.
    Restarting,
    /// Its gate has failed beside other runs, and is run again with none.
    VerifyingAlone,
    /// It is changing the target.
    Landing,
    /// Its process is suspended, as by Ctrl-Z.
    Suspended,
}

impl QueueStage {
    /// Whether the processes of its gate may be running.
    pub(crate) fn runs_gate(self) -> bool {
        matches!(self, Self::Verifying | Self::Restarting | Self::VerifyingAlone)
    }
}
