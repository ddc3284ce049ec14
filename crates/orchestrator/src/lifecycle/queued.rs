//! Sessions that wait: for a supervisor, for their predecessors, or for a place under `max_parallel`.

use std::time::Duration;

use super::Hold;
use super::plan::{Plan, Worker};
use crate::context::Context;
use crate::frontend::counted;
use crate::landing::queue::Ticket;
use crate::session::{Held, Record, Stage};
use crate::{Error, Event, Reason, Result, Session, StartOptions, State};

/// How long a queued session waits for the process that is to run it.
const HANDOVER: Duration = Duration::from_secs(60);

impl Record {
    /// Whether it is on its way from the process that queued it to the one that will run it.
    pub(crate) fn awaits_supervisor(&self) -> bool {
        let waited = jiff::Timestamp::now().duration_since(self.updated_at).unsigned_abs();
        self.state == State::Queued && !self.supervised && waited < HANDOVER
    }
}

impl Context {
    pub(super) fn plan_queued(&self, options: &StartOptions, sibling: Option<&Plan>) -> Result<Plan> {
        // With no task, whoever runs it will have to give it a terminal.
        self.plan(options, Worker::Agent { attended: options.agent.task.is_none() }, sibling)
    }

    /// Queues all of `plans`, or none.
    pub(super) fn enqueue_all(&self, plans: Vec<Plan>) -> Result<Vec<Session>> {
        let mut admitted = Vec::new();
        let queued = plans
            .iter()
            .try_for_each(|plan| self.admit(plan).map(|held| admitted.push(held)))
            .and_then(|()| {
                if let Some((held, plan)) = admitted.first().zip(plans.first()) {
                    self.unseen_by(&held.record, plan).into_iter().for_each(|notice| self.notice(notice));
                }
                if self.interrupt.is_raised() {
                    return Err(Error::Interrupted);
                }
                admitted.iter_mut().try_for_each(|held| {
                    (held.record.state, held.record.stage, held.record.supervised) =
                        (State::Queued, Stage::Gone, false);
                    held.save()
                })
            });
        if let Err(error) = queued {
            return Err(admitted.into_iter().fold(error, |error, held| held.abandon(error)));
        }
        let mut said = std::collections::BTreeSet::new();
        let notices = plans.into_iter().flat_map(|plan| plan.notices);
        notices.filter(|notice| said.insert(notice.to_string())).for_each(|notice| self.notice(notice));
        Ok(admitted.iter().map(Held::view).collect())
    }

    pub(crate) fn enqueue(&self, options: &StartOptions) -> Result<Session> {
        let queued = self.enqueue_all(vec![self.plan_queued(options, None)?])?.pop();
        queued.ok_or(Error::SessionNeeded)
    }

    /// Nobody may be there to see an error, so one that comes before the agent keeps the session.
    pub(crate) fn run_queued(&self, name: &str) -> Result<Session> {
        let found = self.find(name)?;
        let busy = || Error::Busy(found.id.clone());
        // Not cut short by an interrupt: the session must still be brought to rest.
        let calm = Self { interrupt: Default::default(), ..self.clone() };
        let lock = calm.wait_for_lock(&found.key, HANDOVER, |record| record.supervised)?.ok_or_else(busy)?;
        let mut held = Held::resume(self, &found.key, lock)?.ok_or_else(busy)?;
        if held.record.state == State::Queued && !std::mem::replace(&mut held.record.supervised, true) {
            match held.run_in_turn() {
                Err(error) if held.record.state == State::Queued || held.never_ran() => {
                    held.record.set_state(State::Kept, Some(Reason::SetupFailed));
                    held.finish_removal()?;
                    held.keep(Hold::new(Reason::SetupFailed, format!("It could not start. {error}")))?;
                }
                result => result?,
            }
        }
        Ok(held.view())
    }
}

impl Held<'_> {
    fn run_in_turn(&mut self) -> Result<()> {
        let context = self.context;
        self.save()?;
        if !self.record.after.is_empty() {
            self.wait_because(
                self.record.after.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(", "),
            )?;
        }
        if let Some(why) = self.follow_predecessors()? {
            return self.skip(why);
        }
        if !self.take_slot()? || context.should_stop(&self.record) {
            return self.skip(STOPPED_EARLY.to_owned());
        }
        let (launch, _) = context.launch_in(&self.record, &self.record.launched.options())?;
        (self.record.stage, self.record.detail) = (Stage::Creating, None);
        self.save()?;
        self.create_environment()?;
        context.frontend.event(&Event::Started(&self.view()));
        self.run_to_end(Some(&launch), self.record.config.session.merge_strategy)
    }

    /// Ends a session that never got an environment.
    pub(super) fn skip(&mut self, why: String) -> Result<()> {
        self.record.set_state(State::Skipped, None);
        (self.record.detail, self.record.stage) = (Some(why), Stage::Removing);
        self.save()?;
        self.finish_removal()
    }

    fn wait_because(&mut self, what: String) -> Result<()> {
        self.record.detail = Some(format!("It waits for {what}"));
        self.save()?;
        self.context.frontend.event(&Event::Queued(&self.view()));
        Ok(())
    }

    /// Waits until fewer than `max_parallel` sessions are ahead. Returns false if it was stopped first.
    pub(super) fn take_slot(&mut self) -> Result<bool> {
        let limit = self.record.config.session.max_parallel;
        // A child works in its parent's slot: the parent may be waiting for it.
        if limit == 0 || self.record.parent.is_some() {
            return Ok(true);
        }
        let ticket = Ticket::draw(self.context, Ticket::SLOTS, &self.record.id)?;
        if ticket.live_ahead()? >= limit {
            let before = (self.record.state, self.record.stage);
            self.record.state = State::Queued;
            if before.1 == Stage::Creating {
                self.record.stage = Stage::Gone;
            }
            self.wait_because(format!("its turn: max_parallel is {}", counted(limit, "session")))?;
            while ticket.live_ahead()? >= limit {
                if self.context.should_stop(&self.record) {
                    return Ok(false);
                }
                std::thread::sleep(Duration::from_millis(50));
            }
            (self.record.state, self.record.stage, self.record.detail) = (before.0, before.1, None);
            self.save()?;
        }
        self.slot = Some(ticket);
        Ok(true)
    }
}

pub(super) const STOPPED_EARLY: &str = "It was stopped before it started";
