//! Running `setup`, and one run of the session's main agent.

use std::time::{Duration, Instant};

use derive_new::new;

use super::finish::Finisher;
use super::notify::Notifier;
use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::launch::Launch;
use crate::agent::output::Show;
use crate::agent::runner::{Ended, Ending, Runner, Streams};
use crate::model::{Blocker, Exit, Reason, Report, Result, Transition};
use crate::project::Project;
use crate::store::{LockedSession, deadline_in};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::{known_files, setup_output, shared_git};

const SIGINT: i32 = nix::sys::signal::Signal::SIGINT as i32;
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
    commands: &'a Commands<'a>,
    capturer: &'a Capturer<'a>,
    finisher: &'a Finisher<'a>,
    notifier: &'a Notifier<'a>,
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
        Ok(Flow::GoOn)
    }

    fn run_setup(
        &self,
        session: &mut LockedSession,
        deadline: Option<Instant>,
    ) -> Result<Option<FailedCommand>> {
        session.change_and_save(Transition::BeginSetup)?;
        let ran = self.commands.run_setup(session, &session.record.environment, deadline, Show::AsStatus);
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
        let record = &session.record;
        let began = Instant::now();
        // A review stands in for `exec`, whose command can be piped into.
        let inherit_stdin = record.review_of.is_some() && !record.runs.last.command.is_empty();
        let streams = Streams::for_agent(launch, inherit_stdin);
        let mut running = self.runner.spawn_agent(record, launch, &record.origin.subfolder, streams)?;
        let ending =
            self.runner.wait_for_end(record, &mut running, deadline, || self.notifier.notify(record));
        session.record.runs.total_time += began.elapsed();
        let stopped = self.capturer.stop_processes(session);
        let ended = self.runner.end(&session.record, running);
        session.record.runs.exit = ended.exit.as_ref().ok().copied();

        if let Some(fallback) = launch.fallback()
            && stopped.is_ok()
            && has_lost_its_conversation(&ending, &ended.report, launch, began)
        {
            session.allow_exec();
            return self.run_agent(session, fallback, deadline);
        }
        let blocker = blocker_for(ending, launch, ended).or_else(|| {
            // Without isolation nothing lands, and the session is only restarted for the message.
            (session.record.is_isolated() && session.owes_a_turn()).then(Blocker::unread_message)
        });
        if !session.record.is_isolated() {
            self.finisher.finish_in_place(session, blocker.map(|blocker| blocker.reason))?;
            return Ok(Flow::Ended);
        }
        self.capturer.capture_after(session, stopped)?;
        match blocker {
            Some(blocker) => session.park(blocker).map(|()| Flow::Ended),
            None => Ok(Flow::GoOn),
        }
    }
}

/// Whether a resumed agent has failed before it named its conversation or did anything in it.
fn has_lost_its_conversation(
    ending: &Result<Ending>,
    report: &Report,
    launch: &Launch,
    began: Instant,
) -> bool {
    let has_failed = match ending {
        Ok(Ending::Exited(Exit::Code(code))) => *code != 0 || report.error.is_some(),
        _ => false,
    };
    let has_spoken =
        report.conversation.is_some() || report.activity.is_some() || report.last_message.is_some();
    has_failed && !has_spoken && (!launch.is_interactive || began.elapsed() < TIME_TO_LOAD)
}

/// Why the work of an agent that ended like this must not land; `None` if the agent succeeded.
fn blocker_for(ending: Result<Ending>, launch: &Launch, ended: Ended) -> Option<Blocker> {
    Some(match ending {
        Ok(ending) if ending.is_success() => {
            Blocker::new(Reason::AgentFailed, format!("The agent reported an error: {}", ended.report.error?))
        }
        // Ctrl-C went to the agent alone, since it had the terminal.
        Ok(Ending::Exited(Exit::Signal(SIGINT))) if launch.is_interactive => {
            Blocker::new(Reason::Interrupted, "The agent was interrupted")
        }
        Ok(ending) => {
            let cause =
                ended.postmortem.or(ended.report.error).map(|cause| format!(": {cause}")).unwrap_or_default();
            Blocker::new(ending.reason(Reason::AgentFailed), format!("The agent {ending}{cause}"))
        }
        Err(error) => Blocker::new(Reason::Crashed, format!("The agent was lost. {error}")),
    })
}
