//! Bringing to rest a session whose strawpot died. It never lands anything.

use std::time::Duration;

use derive_new::new;
use jiff::Timestamp;
use strawpot_fs::write_synced;
use strawpot_git::{branch_ref, checkout_update, ref_storage};

use super::finish::Finisher;
use super::notify::Notifier;
use crate::agent::follower;
use crate::agent::rejoiner::Rejoiner;
use crate::agent::runner::{Ended, Ending, blocker_for};
use crate::landing::catch_up::CatchUp;
use crate::landing::leftovers::Leftovers;
use crate::landing::{target, warnings};
use crate::model::{Blocker, Notice, Outcome, Phase, Reason, RecoveryStep, Result, RunStep, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Record, agent_runs};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;
use crate::workspace::{reboot, setup_output};

/// How long a queued session waits for the process that is to run it.
pub(crate) const HANDOVER: Duration = Duration::from_secs(60);

/// Whether the session is on its way from the process that queued it to the one that will run it.
pub(crate) fn awaits_supervisor(record: &Record) -> bool {
    record.status.needs_supervisor()
        && Timestamp::now().duration_since(record.updated_at).unsigned_abs() < HANDOVER
}

/// Finishes or rolls back every update of a checkout that was cut short.
/// With `wait`, it waits for one that another process is dealing with.
pub(crate) fn recover_checkouts(project: &Project, wait: bool) -> Result<()> {
    let Some(repository) = project.repository() else { return Ok(()) };
    for recovered in checkout_update::recover_all(repository, wait)? {
        project.reporter.notice(Notice::LandingRecovered {
            checkout: recovered.checkout,
            completed: recovered.completed,
        });
        warnings::announce_left_alone(&project.reporter, recovered.left_alone);
    }
    Ok(())
}

/// Carries out the [`RecoveryStep`] for a session.
#[derive(new)]
pub(crate) struct Recovery<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    provider: &'a Provider<'a>,
    rejoiner: &'a Rejoiner<'a>,
    leftovers: &'a Leftovers<'a>,
    capturer: &'a Capturer<'a>,
    catch_up: &'a CatchUp<'a>,
    finisher: &'a Finisher<'a>,
    notifier: &'a Notifier<'a>,
}

impl Recovery<'_> {
    /// Brings the session to rest, unless its agent lives on. `None` if nothing of it was worth keeping.
    pub(crate) fn recover(&self, mut session: LockedSession) -> Result<Option<LockedSession>> {
        let record = &session.record;
        let remote_run =
            agent_runs::adoptable(record).filter(|_| record.runs.awaits_delivery_since.is_none());
        let mut remote_end = None;
        if let Some(run) = remote_run {
            let Some(ended) = self.rejoiner.catch_up(record, &run) else { return Ok(Some(session)) };
            remote_end = Some((ended, run.is_interactive));
        }
        if awaits_supervisor(record) || self.isolation.has_live_agent(record) {
            return Ok(Some(session));
        }
        let _span = session.record.enter_span();
        self.clear_leftovers(&mut session)?;
        let was_underway = session.record.state().is_underway();
        if was_underway {
            session.record.runs.resumption = None;
            session
                .reporter
                .tolerate("read the agent's reports", follower::gather_orphaned_reports(&session.record));
        }
        let record = &session.record;
        match RecoveryStep::choose(&record.status, record.is_isolated(), record.keep_environment) {
            RecoveryStep::RollBack => return self.provider.roll_back(session).map(|()| None),
            RecoveryStep::MarkNeverStarted => self.mark_never_started(&mut session)?,
            RecoveryStep::FinishRemoving => self.provider.finish_removing(&mut session)?,
            RecoveryStep::MarkDone => self.finisher.finish_in_place(&mut session, Some(Reason::Crashed))?,
            RecoveryStep::CaptureAndPark => match remote_end {
                Some((ended, is_interactive)) => {
                    self.park_as_it_ended(&mut session, ended, is_interactive)?
                }
                None => self.capture_and_park(&mut session)?,
            },
            RecoveryStep::RemoveUnlessEdited => self.finisher.remove_unless_edited(&mut session)?,
            RecoveryStep::Nothing => {}
        }
        if was_underway {
            self.notifier.notify(&session.record);
        }
        Ok(Some(session))
    }

    /// Deals with what a crash can leave in any phase: processes, git's locks, a `verify` and a landing.
    fn clear_leftovers(&self, session: &mut LockedSession) -> Result<()> {
        if !session.record.is_isolated() {
            return Ok(());
        }
        let repository = self.project.git()?;
        ref_storage::clear_ref_locks(repository, &session.record.ref_folder())?;
        if !session.record.is_at_rest() {
            self.capturer.stop_processes(session)?;
            ref_storage::clear_ref_locks(repository, &branch_ref(session.record.branch()?))?;
        }
        self.settle_cut_short(session)
    }

    /// Deals with a `verify`, a merge into the session and a landing that were cut short.
    pub(crate) fn settle_cut_short(&self, session: &mut LockedSession) -> Result<()> {
        self.leftovers.clear(session)?;
        self.catch_up.finish_arrival(session)?;
        if session.record.landings.pending.is_some() {
            recover_checkouts(self.project, true)?;
            target::settle_pending(self.project.git()?, session)?;
            session.save()?;
        }
        Ok(())
    }

    fn mark_never_started(&self, session: &mut LockedSession) -> Result<()> {
        let blocker = Blocker::new(Reason::Crashed, "strawpot ended before the session could start");
        session.change(if session.record.is_isolated() {
            Transition::Park(blocker)
        } else {
            Transition::Finish(Outcome::Done { failure: Some(blocker.reason), detail: blocker.detail })
        })?;
        self.provider.finish_removing(session)
    }

    fn capture_and_park(&self, session: &mut LockedSession) -> Result<()> {
        if *session.record.status.phase() == Phase::Running(RunStep::Setup) {
            session.change(Transition::EndSetup)?;
            let noted = reboot::mend(self.project, self.isolation, session)
                .and_then(|()| setup_output::note(self.project.git()?, self.isolation, session));
            session.reporter.tolerate("list the files that setup wrote", noted);
        }
        self.capturer.put_to_rest(session)?;
        session.park(Blocker::new(Reason::Crashed, "strawpot ended before the session did"))?;
        session.reporter.notice(Notice::Crashed(session.record.id.clone()));
        Ok(())
    }

    /// For a remote agent, whose exit is known. If it succeeded, a new supervisor may apply the merge strategy.
    fn park_as_it_ended(
        &self,
        session: &mut LockedSession,
        ended: Ended,
        is_interactive: bool,
    ) -> Result<()> {
        session.record.runs.exit = ended.exit.as_ref().ok().copied();
        let Ended { exit, postmortem, report, .. } = ended;
        let blocker = blocker_for(exit.map(Ending::Exited), postmortem, report, is_interactive);
        self.capturer.put_to_rest(session)?;
        let has_succeeded = blocker.is_none();
        let detail = "Its agent has succeeded while strawpot was away. Waiting for the session ends it by its merge strategy";
        session
            .change(Transition::Park(blocker.unwrap_or_else(|| Blocker::new(Reason::Requested, detail))))?;
        session.record.runs.awaits_delivery_since = has_succeeded.then(jiff::Timestamp::now);
        write_synced(&session.record.unseen_file(), b"")?;
        session.save()?;
        Ok(())
    }
}
