//! Sessions that wait: for a supervisor, for their predecessors, or for a place under `max_parallel`.

use std::time::Duration;

use strawpot_git::{Authorship, Expect, Merged, RefUpdate, branch_ref};

use super::Hold;
use super::plan::{Plan, Worker};
use crate::context::Context;
use crate::frontend::{counted, some_of};
use crate::landing::queue::Ticket;
use crate::session::{Held, Record, Stage};
use crate::{Error, Event, Oid, Reason, Result, Session, StartOptions, State};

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

    /// Waits for the sessions that this one comes after, and moves its base to their work.
    /// Returns why it must be skipped, if it must.
    fn follow_predecessors(&mut self) -> Result<Option<String>> {
        let (context, after) = (self.context, self.record.after.clone());
        if after.is_empty() {
            return Ok(None);
        }
        self.wait_because(after.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(", "))?;
        let mut start: Option<Oid> = None;
        for (id, uid) in &after {
            let Some(ended) = context.wait_for_end(id, uid, || context.should_stop(&self.record))? else {
                return Ok(Some(STOPPED_EARLY.to_owned()));
            };
            if ended.state == State::Skipped || ended.reason.is_some_and(|reason| reason != Reason::Requested)
            {
                let how = ended.reason.map_or_else(|| ended.state.to_string(), |reason| reason.to_string());
                return Ok(Some(format!("It comes after {id}, which did not succeed ({how})")));
            }
            if ended.read_only {
                continue;
            }
            let work =
                ended.landings.last().and_then(|landing| landing.commit).map_or_else(|| ended.work(), Ok)?;
            start = Some(match self.joined(start.unwrap_or(work), work)? {
                Ok(commit) => commit,
                Err(paths) => {
                    return Ok(Some(format!(
                        "The work that it comes after conflicts in {}",
                        some_of(&paths)
                    )));
                }
            });
            // Work that holds the user's uncommitted edits must stay as uncommitted as they are.
            if ended.snapshot.is_some() && self.record.snapshot.is_none() {
                self.record.snapshot = ended.snapshot;
                self.record.config.session.merge_strategy = ended.config.session.merge_strategy;
            }
        }
        start.map_or(Ok(()), |start| self.start_from(start)).map(|()| None)
    }

    /// A commit with the changes of both, or the paths in which they conflict.
    fn joined(&self, one: Oid, other: Oid) -> Result<std::result::Result<Oid, Vec<std::path::PathBuf>>> {
        let repository = self.repository()?;
        Ok(Ok(match repository.merge_base(one, other)? {
            Some(base) if base == one => other,
            Some(base) if base == other => one,
            _ => match repository.merge_commits(one, other)? {
                Merged::Conflict(paths) => return Ok(Err(paths)),
                Merged::Clean(tree) => {
                    let message = format!("Join the work that session {} starts from", self.record.id);
                    repository.commit(tree, &[one, other], &message, Authorship::User)?
                }
            },
        }))
    }

    fn start_from(&mut self, start: Oid) -> Result<()> {
        let (repository, record) = (self.repository()?, &mut self.record);
        let updates = if record.snapshot.is_some() {
            vec![RefUpdate::set(record.ref_name("snapshot"), start, Expect::Anything)]
        } else {
            vec![
                RefUpdate::set(record.ref_name("base"), start, Expect::Anything),
                RefUpdate::set(branch_ref(record.branch()?), start, Expect::At(record.base()?)),
            ]
        };
        repository.update_refs(&updates, "strawpot: start")?;
        if record.snapshot.is_some() {
            record.snapshot = Some(start);
        } else {
            (record.base, record.environment.commit) = (Some(start), Some(start));
            record.base_name =
                Some(record.after.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(" + "));
        }
        Ok(())
    }
}

pub(super) const STOPPED_EARLY: &str = "It was stopped before it started";
