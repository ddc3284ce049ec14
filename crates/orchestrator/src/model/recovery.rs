//! Deciding what to do with a session whose strawpot died.

use super::status::{EnvironmentState, Outcome, Phase, Status};

/// What brings a session to rest. No step lands anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecoveryStep {
    /// Nothing has run in the session, so every trace of it goes.
    RollBack,
    /// It was queued, so someone may ask for it: it stays, marked as crashed.
    MarkNeverStarted,
    /// Its environment holds no work, and is half made or half removed.
    FinishRemoving,
    /// It ran without isolation, so there is nothing to capture.
    MarkDone,
    /// Its environment may hold work, which is captured and parked.
    CaptureAndPark,
    /// It has finished, but someone may have worked in its environment since.
    RemoveUnlessEdited,
    Nothing,
}

impl RecoveryStep {
    /// The step for a session in which no agent is alive.
    pub(crate) fn choose(status: &Status, is_isolated: bool, keep_environment: bool) -> Self {
        use EnvironmentState::{Creating, Gone, Ready, Removing};
        use Phase::{Finished, Queued, Running};

        match (status.phase(), status.environment()) {
            (Running(_), Creating) => Self::RollBack,
            (Queued(_), Creating | Gone) => Self::MarkNeverStarted,
            (_, Creating | Removing) => Self::FinishRemoving,
            (Queued(_) | Running(_) | Finished(Outcome::Done { .. }), Ready) if !is_isolated => {
                Self::MarkDone
            }
            (Running(_) | Queued(_), _) => Self::CaptureAndPark,
            (Finished(_), Ready) if !keep_environment => Self::RemoveUnlessEdited,
            _ => Self::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::EnvironmentState::{Creating, Gone, Ready, Removing};
    use super::RecoveryStep::*;
    use super::*;
    use crate::model::blocker::Blocker;
    use crate::model::status::{Awaiting, RunStep};

    /// The steps for an environment that is being created, ready, being removed and gone.
    fn steps(phase: Phase, is_isolated: bool, keep_environment: bool) -> [RecoveryStep; 4] {
        [Creating, Ready, Removing, Gone].map(|environment| {
            RecoveryStep::choose(
                &Status::from_parts(phase.clone(), environment),
                is_isolated,
                keep_environment,
            )
        })
    }

    #[test]
    fn every_phase_of_an_isolated_session_has_its_step() {
        for (phase, expected) in [
            (
                Phase::Queued(Awaiting::Environment),
                [MarkNeverStarted, CaptureAndPark, FinishRemoving, MarkNeverStarted],
            ),
            (Phase::Running(RunStep::Work), [RollBack, CaptureAndPark, FinishRemoving, CaptureAndPark]),
            (Phase::Running(RunStep::Setup), [RollBack, CaptureAndPark, FinishRemoving, CaptureAndPark]),
            (Phase::Open, [FinishRemoving, Nothing, FinishRemoving, Nothing]),
            (Phase::Parked(Blocker::requested()), [FinishRemoving, Nothing, FinishRemoving, Nothing]),
            (Phase::Finished(Outcome::Landed), [FinishRemoving, RemoveUnlessEdited, FinishRemoving, Nothing]),
        ] {
            assert_eq!(steps(phase.clone(), true, false), expected, "{phase:?}");
        }
    }

    #[test]
    fn an_environment_that_was_to_be_kept_stays() {
        assert_eq!(steps(Phase::Finished(Outcome::Landed), true, true)[1], Nothing);
    }

    #[test]
    fn a_session_without_isolation_is_never_captured() {
        assert_eq!(steps(Phase::Running(RunStep::Work), false, false)[1], MarkDone);
        assert_eq!(steps(Phase::Finished(Outcome::done(None)), false, false)[1], MarkDone);
    }
}
