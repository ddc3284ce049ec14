//! Running `setup`, and one run of the session's main agent.

use std::time::{Duration, Instant};

use derive_new::new;
use jiff::Timestamp;

use super::finish::Finisher;
use super::leads::Leads;
use super::notify::Notifier;
use super::recovery::Recovery;
use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::launch::Launch;
use crate::agent::output::Show;
use crate::agent::rejoiner::Rejoiner;
use crate::agent::runner::{Ended, Ending, Runner, Running, Streams, blocker_for};
use crate::model::{Blocker, Exit, Reason, Result, Transition};
use crate::project::Project;
use crate::store::agent_runs::AgentEntry;
use crate::store::{LockedSession, deadline_in};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::{known_files, room, setup_output, shared_git};

/// An agent at a terminal that fails later than this has found its conversation, whether or not it said so.
const TIME_TO_LOAD: Duration = Duration::from_secs(10);

/// Whether a session goes on after a step.
#[derive(PartialEq, Eq)]
#[must_use]
pub(crate) enum Flow {
    GoOn,
    /// The step has parked or finished the session.
    Ended,
}

/// Runs `setup` or the agent in a locked session, and captures what they leave.
#[derive(new)]
pub(crate) struct AgentSteps<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    runner: &'a Runner<'a>,
    rejoiner: &'a Rejoiner<'a>,
    commands: &'a Commands<'a>,
    capturer: &'a Capturer<'a>,
    finisher: &'a Finisher<'a>,
    notifier: &'a Notifier<'a>,
    recovery: &'a Recovery<'a>,
    leads: &'a Leads<'a>,
}

impl AgentSteps<'_> {
    /// Runs `setup` unless it has run, and then the agent, within one time limit.
    /// Without an agent to `launch`, it stops after `setup`.
    pub(crate) fn set_up_and_run(
        &self,
        session: &mut LockedSession,
        launch: Option<&Launch>,
    ) -> Result<Flow> {
        let record = &session.record;
        let deadline = deadline_in(record.runs.last.timeout);
        if launch.is_some() || !record.config.session.setup.is_empty() {
            self.runner.announce_variables(record, &record.environment);
        }
        match (self.set_up(session, deadline)?, launch) {
            (Flow::GoOn, Some(launch)) => self.run_agent(session, launch, deadline),
            (flow, _) => Ok(flow),
        }
    }

    /// Runs `setup` unless it has run. A failure parks the session.
    pub(crate) fn set_up(&self, session: &mut LockedSession, deadline: Option<Instant>) -> Result<Flow> {
        if !session.record.is_isolated() || session.record.setup.has_succeeded {
            return Ok(Flow::GoOn);
        }
        if self.commands.has_setup(&session.record)?
            && let Some(FailedCommand { command, ending, .. }) = self.run_setup(session, deadline)?
        {
            self.capturer.stop_and_capture(session)?;
            let detail = format!("The setup command `{command}` {ending}");
            session.park(Blocker::new(ending.reason(Reason::SetupFailed), detail))?;
            return Ok(Flow::Ended);
        }
        session.record.setup.has_succeeded = true;
        if session.record.files.are_remote {
            // Another strawpot may see this run through.
            session.save()?;
        }
        Ok(Flow::GoOn)
    }

    fn run_setup(
        &self,
        session: &mut LockedSession,
        deadline: Option<Instant>,
    ) -> Result<Option<FailedCommand>> {
        session.change_and_save(Transition::BeginSetup)?;
        let ran =
            self.commands.run_setup(session, &session.record.environment, deadline.into(), Show::AsStatus);
        session.change(Transition::EndSetup)?;
        let failure = ran?;
        let noted = setup_output::note(self.project.git()?, self.isolation, session);
        session.reporter.tolerate("list the files that setup wrote", noted);
        known_files::sync_commits(self.project, &session.reporter);
        shared_git::warn_of_changes(self.project, self.isolation, session);
        Ok(failure)
    }

    /// Runs the agent and captures its work. The session only goes on if the agent has succeeded.
    pub(crate) fn run_agent(
        &self,
        session: &mut LockedSession,
        launch: &Launch,
        deadline: Option<Instant>,
    ) -> Result<Flow> {
        session.has_notified = false;
        session.record.runs.has_later_message |= launch.message.is_some();
        let mut run = self.run_once(session, launch, deadline)?;
        if let Some(fallback) = launch.fallback().filter(|_| run.has_failed_to_begin(launch)) {
            session.allow_exec();
            run = self.run_once(session, fallback, deadline)?;
            if let Some(message) = launch.message.as_ref().filter(|_| run.has_failed_to_begin(fallback)) {
                session.reporter.tolerate("keep the message", message.put_back(&message.text));
            }
        }
        self.capture_run(session, run, launch.is_interactive)
    }

    /// As [`Self::run_agent`], for a remote one that an earlier strawpot has started.
    pub(crate) fn adopt_agent(&self, session: &mut LockedSession, entry: &AgentEntry) -> Result<Flow> {
        let age = Timestamp::now().duration_since(entry.started_at).unsigned_abs();
        let run = match (Ended::earlier(entry), entry.exit) {
            (Some(ended), Some(exit)) => {
                session.record.runs.exit = Some(exit);
                let stopped = self.capturer.stop_processes(session);
                Run { ending: Ok(Ending::Exited(exit)), took: age, stopped, ended }
            }
            _ => {
                let running = self.rejoiner.rejoin(&session.record, entry)?;
                let deadline =
                    deadline_in(session.record.runs.last.timeout.map(|limit| limit.saturating_sub(age)));
                self.follow(session, running, age, deadline)
            }
        };
        self.capture_run(session, run, entry.is_interactive)
    }

    /// For a parked session that is about to be repaired: runs `setup` again, if what that made has been lost.
    pub(crate) fn wake(&self, session: &mut LockedSession, blocker: &Blocker) -> Result<Flow> {
        let had_setup = session.record.setup.has_succeeded;
        room::wake(self.isolation, session)?;
        if had_setup && !session.record.setup.has_succeeded {
            session.change(Transition::Run)?;
            if self.set_up(session, None)? == Flow::Ended {
                return Ok(Flow::Ended);
            }
            session.park(blocker.clone())?;
        }
        Ok(Flow::GoOn)
    }

    fn capture_run(&self, session: &mut LockedSession, run: Run, is_interactive: bool) -> Result<Flow> {
        let Run { ending, ended, stopped, .. } = run;
        let blocker = blocker_for(ending, ended.postmortem, ended.report, is_interactive);
        if !session.record.is_isolated() {
            self.finisher.finish_in_place(session, blocker.map(|blocker| blocker.reason))?;
            return Ok(Flow::Ended);
        }
        if blocker.as_ref().is_some_and(|it| matches!(it.reason, Reason::Interrupted | Reason::Timeout)) {
            session
                .reporter
                .tolerate("stop its delegates", self.leads.ask_delegates_to_stop(&session.record));
        }
        // Someone may have died while they landed its work so far.
        self.recovery.settle_cut_short(session)?;
        self.capturer.capture_after(session, stopped)?;
        room::let_rest(self.isolation, session);
        match blocker.or_else(|| session.owes_a_turn().then(Blocker::unread_message)) {
            Some(blocker) => session.park(blocker).map(|()| Flow::Ended),
            None => Ok(Flow::GoOn),
        }
    }

    fn run_once(
        &self,
        session: &mut LockedSession,
        launch: &Launch,
        deadline: Option<Instant>,
    ) -> Result<Run> {
        let record = &session.record;
        let began = Instant::now();
        // A review stands in for `exec`, whose command can be piped into.
        let inherit_stdin = record.review_of.is_some() && !record.runs.last.command.is_empty();
        let streams = Streams::for_agent(launch, inherit_stdin);
        let running = self.runner.spawn_agent(record, launch, &record.origin.subfolder, streams)?;
        Ok(self.follow(session, running, began.elapsed(), deadline))
    }

    /// Waits for an agent that has run for `age` so far, and then ends all of the session's processes.
    fn follow(
        &self,
        session: &mut LockedSession,
        mut running: Running,
        age: Duration,
        deadline: Option<Instant>,
    ) -> Run {
        let (record, began) = (&session.record, Instant::now());
        let ending =
            self.runner.wait_for_end(record, &mut running, deadline.into(), || self.notifier.notify(record));
        let took = age + began.elapsed();
        session.record.runs.total_time += took;
        if !matches!(ending, Ok(Ending::Exited(_))) {
            let noted = session.disown_agent();
            session.reporter.tolerate("note that the agent is cut short", noted);
        }
        let stopped = self.capturer.stop_processes(session);
        let ended = self.runner.end(&session.record, running);
        session.record.runs.exit = ended.exit.as_ref().ok().copied();
        Run { ending, took, stopped, ended }
    }
}

/// One process of the agent, once it is over.
struct Run {
    ending: Result<Ending>,
    took: Duration,
    /// Whether the session's other processes could be stopped.
    stopped: Result<()>,
    ended: Ended,
}

impl Run {
    /// Whether it failed before it named a conversation or did anything, as when that conversation is gone.
    fn has_failed_to_begin(&self, launch: &Launch) -> bool {
        let report = &self.ended.report;
        let has_failed = matches!(self.ending, Ok(Ending::Exited(Exit::Code(code))) if code != 0 || report.error.is_some());
        let has_begun = report.conversation.is_some()
            || report.activity.is_some()
            || (report.last_message.is_some() && report.error.is_none())
            || (launch.is_interactive && self.took > TIME_TO_LOAD);
        has_failed && !has_begun && self.stopped.is_ok()
    }
}
