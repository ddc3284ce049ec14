//! `resume`: running an agent again in a session that has come to rest, here or in the background.

use derive_new::new;

use super::steps::idle::IdleSessions;
use super::steps::plan_resume::{Place, ResumePlan};
use super::steps::reopen::Reopener;
use super::steps::repair;
use super::steps::run_session::SessionRunner;
use super::steps::turns::{Turns, note_request};
use crate::agent::launch::Launch;
use crate::agent::launcher::{Launcher, Memory};
use crate::config::Config;
use crate::history::uncommitted;
use crate::landing::pull_request::ask::Asker;
use crate::landing::pull_request::feedback::{self, Feedback};
use crate::landing::pull_request::route;
use crate::model::{
    Blocker, Error, MergeStrategy, Phase, Reason, Result, RunOptions, Status, Task, Transition, Warning,
};
use crate::project::Project;
use crate::store::format::{Launched, Opening, Resumption};
use crate::store::{LockedSession, Mailbox, Record};
use crate::workspace::isolation::Isolation;

/// Describes the commit that answers a review, unless the agent proposes something better.
const ANSWER_TO_REVIEW: &str = "Address the feedback on the pull request";
const GO_ON: &str = "Go on from where you left off.";

#[derive(new)]
pub(crate) struct Resumer<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    launcher: &'a Launcher<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    asker: &'a Asker<'a>,
    reopener: &'a Reopener<'a>,
    session_runner: &'a SessionRunner<'a>,
    turns: &'a Turns<'a>,
}

impl Resumer<'_> {
    pub(crate) fn resume(&self, name: &str, options: &RunOptions) -> Result<Record> {
        let mut session = self.idle_sessions.lock(name)?;
        let _span = session.record.enter_span();
        let place = Place::Here { is_attended: session.reporter.frontend().is_attended() };
        let resumption = self.prepare(&mut session, options, place)?;
        self.run(&mut session, resumption)?;
        Ok(session.record.clone())
    }

    /// Makes the session ready, and leaves it queued for a supervisor.
    pub(crate) fn enqueue(&self, mut session: LockedSession, options: &RunOptions) -> Result<Record> {
        let _span = session.record.enter_span();
        session.record.runs.resumption = Some(self.prepare(&mut session, options, Place::Background)?);
        session.change_and_save(Transition::Enqueue)?;
        Ok(session.record.clone())
    }

    /// Makes every refusal, and then gives the session an environment. What it notes of the run is not saved.
    fn prepare(&self, session: &mut LockedSession, options: &RunOptions, place: Place) -> Result<Resumption> {
        let plan = ResumePlan::new(self.project.repository(), &session.record, options, place)?;
        let (launch, config) = self.check(&session.record, &plan, place)?;
        let to_mend = options.fix.then(|| self.to_mend(session)).transpose()?;
        if plan.strategy == MergeStrategy::Pr && session.record.target.is_some() && !session.record.read_only
        {
            // If the remote cannot be reached, reopening says so.
            route::require_pushable(self.project.git()?, &session.reporter, &session.record, false)?;
        }
        session.take_over()?;

        let ResumePlan { agent, strategy, mut opening, message, .. } = plan;
        let given = launch.task.clone().filter(|_| options.agent.task.is_some());
        if let Some(Feedback { blocker, text }) = to_mend {
            let parts: Vec<_> = [text].into_iter().chain(given).filter(|part| !part.is_empty()).collect();
            let held = Status::from_parts(Phase::Parked(blocker), session.record.status.environment());
            opening = Opening::Repair { held, advice: (!parts.is_empty()).then(|| parts.join("\n\n")) };
        } else if let Some(request) = given.or(message.map(|message| message.text)) {
            note_request(&mut session.record, &request);
        }
        self.reopener.reopen(session)?;

        let record = &mut session.record;
        // Neither a repair's advice nor a message is a task that a later resume should repeat.
        let task = if let Opening::Task = opening { launch.task } else { record.runs.last.task.take() };
        note_new_run(record, options, Launched::new(&agent, task));
        record.config.agent = config.agent;
        for host in &options.agent.allow_hosts {
            let allowed = &mut record.config.network.allow;
            allowed.extend((!allowed.contains(host)).then(|| host.clone()));
        }
        record.repair.strategy = Some(strategy);
        Ok(Resumption { at_rest: record.status.clone(), opening, is_fresh: options.fresh })
    }

    /// What `--fix` hands to the agent: what holds the session, else a failed `verify`, else its pull request's
    /// feedback. The last is noted as handed over, without saving.
    fn to_mend(&self, session: &mut LockedSession) -> Result<Feedback> {
        let record = &session.record;
        let blocker = match repair::repairable_blocker(record) {
            Err(Error::NothingToFix(_)) if record.is_isolated() => {
                let failure = record.verify_failure(self.project.git()?);
                failure.map(|detail| Blocker::new(Reason::VerifyFailed, detail))
            }
            found => Some(found?.clone()),
        };
        if let Some(blocker) = blocker {
            return Ok(Feedback { blocker, text: String::new() });
        }
        let (feedback, as_of) = feedback::gather(self.asker, &session.reporter, record)?;
        session.record.landings.publication_mut().offered_at = Some(as_of);
        session.record.runs.follow_up = Some(ANSWER_TO_REVIEW.to_owned());
        Ok(feedback)
    }

    /// Fails if the plan cannot be carried out. Returns the agent that it would launch, with its task read.
    fn check(&self, record: &Record, plan: &ResumePlan, place: Place) -> Result<(Launch, Config)> {
        if !plan.has_conversation && plan.message.is_none() {
            record.require_isolated()?;
        }
        if !record.read_only {
            uncommitted::refuse_to_commit(record, plan.strategy)?;
        }
        if place == Place::Background {
            self.reopener.require_no_wait(record)?;
        }
        let mut agent = plan.agent.clone();
        if let (Opening::Message, Some(message)) = (&plan.opening, &plan.message) {
            agent.task = Some(Task::Text(message.text.clone()));
        }
        let (launch, config) = self.launcher.launch(record, &agent, plan.is_attended, Memory::Fresh)?;
        self.launcher.check_network(record, &launch, &config)?;
        self.isolation.check(record, launch.program())?;
        Ok((launch, config))
    }

    /// Runs a session that has been prepared, to its end.
    pub(crate) fn run(&self, session: &mut LockedSession, resumption: Resumption) -> Result<()> {
        let Resumption { at_rest, opening, is_fresh } = resumption;
        session.open_reception()?;
        // If it was queued, that is over: a failure from here on leaves it at rest.
        session.change(Transition::ReturnTo(at_rest.clone()))?;
        let strategy = session.record.repair.strategy.unwrap_or(MergeStrategy::Ask);
        let memory = if is_fresh { Memory::Fresh } else { Memory::Continue };
        let launch = self.first_launch(session, &opening, memory)?;
        self.session_runner.run_again(session, at_rest, |session| match opening {
            Opening::Repair { held, advice } => {
                let blocker = held.blocker().ok_or_else(|| Error::NothingToFix(session.record.id.clone()))?;
                self.session_runner.run_repair(session, blocker.clone(), advice.as_deref(), memory)
            }
            _ => self.session_runner.run_session(session, launch.as_ref(), strategy),
        })?;
        if launch.and_then(|launch| launch.message).is_some_and(|message| message.is_pending()) {
            // The agent could not start on it, and would only fail again.
            self.turns.end(session);
            return Ok(());
        }
        self.turns.finish(session, strategy)
    }

    /// `None` for a repair, whose task is only known once the target has been merged in.
    fn first_launch(
        &self,
        session: &LockedSession,
        opening: &Opening,
        memory: Memory,
    ) -> Result<Option<Launch>> {
        let record = &session.record;
        let mut agent = record.runs.last.to_options();
        match opening {
            Opening::Repair { .. } => return Ok(None),
            Opening::Message => {
                let message = Mailbox::of(record).oldest().ok_or(Error::Interrupted)?;
                return self.turns.launch_for(record, &message, memory).map(Some);
            }
            Opening::GoOn => agent.task = Some(Task::Text(GO_ON.to_owned())),
            Opening::Task => {}
        }
        let is_attended = session.reporter.frontend().is_attended();
        Ok(Some(self.launcher.launch(record, &agent, is_attended, memory)?.0))
    }
}

fn note_new_run(record: &mut Record, options: &RunOptions, launched: Launched) {
    record.runs.last = launched;
    record.runs.has_later_message &= options.agent.task.is_none() && options.agent.command.is_empty();
    record.message = options.message.clone().or(record.message.take());
    record.keep_environment |= options.keep && record.is_isolated();
    record.warn(Warning::StoppedProcesses(Vec::new()));
    // An attempt that is told how to land no longer waits to be picked.
    if let Some(group) = record.group.as_mut().filter(|_| options.merge_strategy.is_some()) {
        group.are_attempts = false;
    }
}
