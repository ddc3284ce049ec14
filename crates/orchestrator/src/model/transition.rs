//! The ways in which a session's status may change. docs/architecture.md has the diagram.

use super::blocker::Blocker;
use super::status::{Awaiting, EnvironmentState, Outcome, Phase, RunStep, Status};

/// One change of a session's phase or of its environment's state.
#[derive(Clone, Debug)]
pub(crate) enum Transition {
    /// A new session, or one that is resumed, is left for another process to run.
    Enqueue,
    /// A session that ran without isolation is to get its environment again.
    Restart,
    /// A supervisor has the queued session, and is free to start it.
    Supervise,
    /// The session has to wait for others, as this sentence says.
    Wait(String),
    /// The same while its environment is being made, of which a part may exist.
    WaitForRoom(String),
    /// Back to an earlier status: after a wait, or after a run that could not begin.
    ReturnTo(Status),
    /// An agent is about to run again.
    Run,
    BeginSetup,
    EndSetup,
    LeaveOpen,
    Park(Blocker),
    Finish(Outcome),

    BeginCreating,
    EndCreating,
    /// Marks the environment as half made again, so that recovery too would throw it away.
    RollBack,
    /// Also for an environment that is gone, while a finished session's branch is still to be deleted.
    BeginRemoving,
    EndRemoving,
}

impl Transition {
    /// The status after this transition, or `None` if it cannot follow `before`.
    pub(crate) fn apply_to(self, before: &Status) -> Option<Status> {
        use EnvironmentState::{Creating, Gone, Ready, Removing};
        use Phase::{Finished, Open, Parked, Queued, Running};

        let with_phase = |phase| Status { phase, environment: before.environment };
        let with_environment = |environment| Status { phase: before.phase.clone(), environment };
        Some(match (self, &before.phase, before.environment) {
            (Self::Enqueue, Running(_), Creating) => {
                Status { phase: Queued(Awaiting::Supervisor), environment: Gone }
            }
            (Self::Enqueue, Running(_) | Open | Parked(_) | Finished(_), Ready) => {
                with_phase(Queued(Awaiting::Supervisor))
            }
            (Self::Restart, Finished(Outcome::Done { .. }), Gone) => {
                with_phase(Queued(Awaiting::Environment))
            }
            (Self::Supervise, Queued(_), _) => with_phase(Queued(Awaiting::Environment)),
            (Self::Wait(_), Queued(Awaiting::Supervisor), _) => return None,
            (Self::Wait(why), Queued(_) | Running(_) | Parked(_), environment) => Status {
                phase: Queued(Awaiting::Others(why)),
                // Nothing is made until the wait is over.
                environment: if environment == Creating { Gone } else { environment },
            },
            (Self::WaitForRoom(why), _, Creating) => with_phase(Queued(Awaiting::Others(why))),
            (Self::ReturnTo(earlier), _, now)
                if earlier.environment == now || (earlier.environment, now) == (Creating, Gone) =>
            {
                earlier
            }

            // Without isolation there is no work to come back to.
            (Self::Run | Self::Park(_), Finished(Outcome::Done { .. }), _) => return None,
            (Self::Run, Running(_) | Open | Parked(_) | Finished(_), Ready) => {
                with_phase(Running(RunStep::Work))
            }
            (Self::BeginSetup, Running(RunStep::Work), Ready) => with_phase(Running(RunStep::Setup)),
            (Self::EndSetup, Running(RunStep::Setup), _) => with_phase(Running(RunStep::Work)),
            (Self::LeaveOpen, Running(RunStep::Work), Ready) => with_phase(Open),
            (Self::Park(blocker), _, _) => with_phase(Parked(blocker)),
            (Self::Finish(outcome), phase, _) if can_end(phase, &outcome) => with_phase(Finished(outcome)),

            (Self::BeginCreating, Queued(Awaiting::Environment) | Parked(_), Gone) => {
                with_environment(Creating)
            }
            (Self::EndCreating, Queued(_), Creating) => {
                Status { phase: Running(RunStep::Work), environment: Ready }
            }
            (Self::EndCreating, _, Creating) => with_environment(Ready),
            (Self::RollBack, Queued(_) | Running(_), _) => with_environment(Creating),
            (Self::BeginRemoving, _, _) => with_environment(Removing),
            // Never straight from `Ready`: a crash would leave half-deleted files to be captured.
            (Self::EndRemoving, _, Creating | Removing | Gone) => with_environment(Gone),
            _ => return None,
        })
    }
}

fn can_end(phase: &Phase, outcome: &Outcome) -> bool {
    let ran_in_place = matches!(phase, Phase::Finished(Outcome::Done { .. }));
    match outcome {
        Outcome::Skipped { .. } => {
            matches!(phase, Phase::Queued(_) | Phase::Finished(Outcome::Skipped { .. }))
        }
        Outcome::Done { .. } => {
            ran_in_place || matches!(phase, Phase::Queued(_) | Phase::Running(_) | Phase::Open)
        }
        _ => !ran_in_place && !matches!(phase, Phase::Queued(_)),
    }
}

#[cfg(test)]
mod tests {
    use super::EnvironmentState::{Creating, Gone, Ready, Removing};
    use super::Phase::{Finished, Open, Parked, Queued, Running};
    use super::Transition::*;
    use super::*;

    const WORKING: Phase = Running(RunStep::Work);
    const LANDED: Phase = Finished(Outcome::Landed);
    const UNSUPERVISED: Phase = Queued(Awaiting::Supervisor);
    const STARTING: Phase = Queued(Awaiting::Environment);

    fn at(phase: Phase, environment: EnvironmentState) -> Status {
        Status { phase, environment }
    }

    fn parked() -> Phase {
        Parked(Blocker::requested())
    }

    fn waiting() -> Phase {
        Queued(Awaiting::Others("why".into()))
    }

    #[test]
    fn each_allowed_transition_leads_where_it_should() {
        let skipped = Outcome::Skipped { why: None };
        for (before, transition, after) in [
            (Status::NEW, Enqueue, at(UNSUPERVISED, Gone)),
            (at(parked(), Ready), Enqueue, at(UNSUPERVISED, Ready)),
            (at(Finished(Outcome::done(None)), Gone), Restart, at(STARTING, Gone)),
            (at(UNSUPERVISED, Gone), Supervise, at(STARTING, Gone)),
            (at(UNSUPERVISED, Gone), Finish(skipped.clone()), at(Finished(skipped), Gone)),
            (Status::NEW, Wait("why".into()), at(waiting(), Gone)),
            (at(WORKING, Ready), Wait("why".into()), at(waiting(), Ready)),
            (at(parked(), Ready), Wait("why".into()), at(waiting(), Ready)),
            (at(waiting(), Gone), ReturnTo(Status::NEW), Status::NEW),
            (at(WORKING, Ready), ReturnTo(at(parked(), Ready)), at(parked(), Ready)),
            (at(STARTING, Gone), BeginCreating, at(STARTING, Creating)),
            (at(STARTING, Creating), EndCreating, at(WORKING, Ready)),
            (at(parked(), Creating), EndCreating, at(parked(), Ready)),
            (at(WORKING, Ready), BeginSetup, at(Running(RunStep::Setup), Ready)),
            (at(Running(RunStep::Setup), Ready), EndSetup, at(WORKING, Ready)),
            (at(WORKING, Ready), LeaveOpen, at(Open, Ready)),
            (at(WORKING, Ready), Park(Blocker::requested()), at(parked(), Ready)),
            (at(parked(), Ready), Run, at(WORKING, Ready)),
            (at(parked(), Gone), Finish(Outcome::Landed), at(LANDED, Gone)),
            (at(LANDED, Gone), Park(Blocker::requested()), at(parked(), Gone)),
            (at(LANDED, Ready), BeginRemoving, at(LANDED, Removing)),
            (at(LANDED, Removing), EndRemoving, at(LANDED, Gone)),
            (at(WORKING, Ready), RollBack, Status::NEW),
        ] {
            assert_eq!(transition.clone().apply_to(&before), Some(after), "{transition:?} from {before:?}");
        }
    }

    #[test]
    fn what_would_lose_or_invent_work_is_refused() {
        let done = || Finished(Outcome::done(None));
        for (before, transition) in [
            (at(LANDED, Ready), EndRemoving),
            (at(parked(), Ready), RollBack),
            (at(Open, Ready), RollBack),
            (at(parked(), Ready), BeginCreating),
            (at(parked(), Removing), EndCreating),
            (at(parked(), Gone), Run),
            (at(waiting(), Ready), Run),
            (at(parked(), Gone), Enqueue),
            (at(LANDED, Gone), Restart),
            (at(UNSUPERVISED, Gone), BeginCreating),
            (at(UNSUPERVISED, Gone), Wait("why".into())),
            (at(UNSUPERVISED, Gone), Finish(Outcome::Landed)),
            (at(WORKING, Ready), Finish(Outcome::Skipped { why: None })),
            (at(parked(), Ready), Finish(Outcome::done(None))),
            (at(done(), Gone), Park(Blocker::requested())),
            (at(done(), Gone), Finish(Outcome::Landed)),
            (at(LANDED, Gone), ReturnTo(at(parked(), Ready))),
            (at(Running(RunStep::Setup), Ready), LeaveOpen),
        ] {
            assert_eq!(transition.clone().apply_to(&before), None, "{transition:?} from {before:?}");
        }
    }
}
