//! From a session's place under `max_parallel` to its end.

use derive_new::new;

use super::delivery::Delivery;
use super::repair::Repairer;
use super::run_agent::{AgentSteps, Flow};
use super::view::Viewer;
use crate::agent::launch::Launch;
use crate::agent::launcher::Memory;
use crate::model::{Blocker, Error, Event, MergeStrategy, Result, Status, Transition, counted};
use crate::store::agent_runs::AgentEntry;
use crate::store::{LockedSession, Queues};

/// Takes a session through `setup`, its agent, its merge strategy and any repairs.
#[derive(new)]
pub(crate) struct SessionRunner<'a> {
    queues: &'a Queues<'a>,
    agent_steps: &'a AgentSteps<'a>,
    delivery: &'a Delivery<'a>,
    repairer: &'a Repairer<'a>,
    viewer: &'a Viewer<'a>,
}

impl SessionRunner<'_> {
    /// Waits until fewer than `max_parallel` sessions are ahead.
    /// Fails with [`Error::Interrupted`] if the session is stopped first, which leaves it queued.
    pub(crate) fn wait_for_slot(&self, session: &mut LockedSession) -> Result<()> {
        let limit = session.record.config.session.max_parallel;
        // A child works in its parent's slot: the parent may be waiting for it.
        let shares_slot = session.record.parent.is_some() && !session.record.is_delegate();
        if limit == 0 || shares_slot || session.slot.is_some() {
            return Ok(());
        }
        let mut place = self.queues.line_up_for_slot(&session.record, limit)?;
        let before = (!place.has_turn()?).then(|| session.record.status.clone());
        if before.is_some() {
            self.announce_wait(session, &format!("its turn: max_parallel is {}", counted(limit, "session")))?;
        }
        place.take_turn(&session.record)?;
        if let Some(before) = before {
            session.change_and_save(Transition::ReturnTo(before))?;
        }
        session.slot = Some(place);
        Ok(())
    }

    /// Saves the session as queued, and tells the frontend `what` it waits for.
    pub(crate) fn announce_wait(&self, session: &mut LockedSession, what: &str) -> Result<()> {
        session.change_and_save(Transition::Wait(format!("It waits for {what}")))?;
        session.reporter.event(&Event::Queued(&self.viewer.view(&session.record)));
        Ok(())
    }

    pub(crate) fn announce_start(&self, session: &LockedSession) {
        session.reporter.event(&Event::Started(&self.viewer.view(&session.record)));
    }

    /// Sets a session running that has been reopened, and calls `run` once it has its slot.
    /// If its agent never runs, the session goes back to the status from `before`.
    pub(crate) fn run_again(
        &self,
        session: &mut LockedSession,
        before: Status,
        run: impl FnOnce(&mut LockedSession) -> Result<()>,
    ) -> Result<()> {
        session.record.runs.exit = None;
        session.change_and_save(Transition::Run)?;
        let ran = self.wait_for_slot(session).and_then(|()| {
            session.allow_exec();
            self.announce_start(session);
            run(session)
        });
        if matches!(ran, Err(Error::Strategy(_) | Error::Interrupted)) && session.record.runs.exit.is_none() {
            session.change_and_save(Transition::ReturnTo(before))?;
        }
        ran
    }

    /// For a session whose environment is ready. Without an agent to `launch`, it is left open.
    pub(crate) fn run_session(
        &self,
        session: &mut LockedSession,
        launch: Option<&Launch>,
        strategy: MergeStrategy,
    ) -> Result<()> {
        if self.agent_steps.set_up_and_run(session, launch)? == Flow::Ended {
            return Ok(());
        }
        if launch.is_none() {
            return session.change_and_save(Transition::LeaveOpen);
        }
        self.deliver(session, strategy)
    }

    /// The same for a remote session whose agent, of the `run`, has gone on since its strawpot died.
    pub(crate) fn adopt(
        &self,
        session: &mut LockedSession,
        run: &AgentEntry,
        strategy: MergeStrategy,
    ) -> Result<()> {
        // The run is to count after another crash too.
        let counts_from = session.record.runs.counts_from;
        session.change(Transition::Run)?;
        session.record.runs.counts_from = counts_from;
        // Otherwise a visit might save at the same time.
        session.lock_out_exec()?;
        session.save()?;
        session.allow_exec();
        match self.agent_steps.adopt_agent(session, run)? {
            Flow::GoOn => self.deliver(session, strategy),
            Flow::Ended => Ok(()),
        }
    }

    fn deliver(&self, session: &mut LockedSession, strategy: MergeStrategy) -> Result<()> {
        self.delivery.after_run(session, strategy)?;
        let limit = session.record.config.session.fix_attempts;
        self.repair_while_needed(session, None, limit, None, Memory::Continue)
    }

    /// For a session whose environment is ready: hands `blocker` to the agent, with the user's `advice`.
    pub(crate) fn run_repair(
        &self,
        session: &mut LockedSession,
        blocker: Blocker,
        advice: Option<&str>,
        memory: Memory,
    ) -> Result<()> {
        if self.agent_steps.set_up(session, None)? == Flow::Ended {
            return Ok(());
        }
        // `resume` has set it running, and a repair starts from a parked session.
        session.change(Transition::Park(blocker.clone()))?;
        let limit = session.record.config.session.fix_attempts.max(1);
        self.repair_while_needed(session, Some(blocker), limit, advice, memory)
    }

    /// Gives the agent up to `limit` more runs, for as long as the work is parked for something it can mend.
    /// The `first` of those need not be why it is parked.
    fn repair_while_needed(
        &self,
        session: &mut LockedSession,
        mut first: Option<Blocker>,
        limit: u32,
        advice: Option<&str>,
        mut memory: Memory,
    ) -> Result<()> {
        for number in 1..=limit {
            let Some(blocker) = self.repairer.next_to_repair(&session.record, first.take()) else { break };
            // The session gave up its slot if the user was asked about its work.
            match self.wait_for_slot(session).and_then(|()| self.agent_steps.wake(session, &blocker)) {
                Err(Error::Interrupted) => return session.park(blocker),
                Err(error) => return Err(error),
                Ok(Flow::Ended) => break,
                Ok(Flow::GoOn) => {}
            }
            if self.repairer.repair(session, &blocker, advice, memory, number, limit)? == Flow::Ended {
                break;
            }
            memory = Memory::Continue;
        }
        Ok(())
    }
}
