//! `resume`: running an agent again in a session that has come to rest, here or in the background.

use derive_new::new;

use super::steps::idle::IdleSessions;
use super::steps::reopen::Reopener;
use super::steps::repair;
use super::steps::run_session::SessionRunner;
use super::steps::turns::{Turns, note_request};
use crate::agent::launcher::{Launcher, Memory};
use crate::history::uncommitted;
use crate::model::{AgentOptions, Error, MergeStrategy, Result, RunOptions, Task, Transition, Warning};
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::format::{Launched, Opening, Resumption};
use crate::store::{LockedSession, Mailbox, Record};
use crate::workspace::isolation::Isolation;

/// Which process runs the resumed agent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Here,
    Background,
}

#[derive(new)]
pub(crate) struct Resumer<'a> {
    isolation: &'a Isolation<'a>,
    launcher: &'a Launcher<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    reopener: &'a Reopener<'a>,
    session_runner: &'a SessionRunner<'a>,
    turns: &'a Turns<'a>,
}

impl Resumer<'_> {
    pub(crate) fn resume(&self, name: &str, options: &RunOptions) -> Result<Record> {
        let mut session = self.idle_sessions.lock(name)?;
        let _span = session.record.enter_span();
        let resumption = self.prepare(&mut session, options, Place::Here)?;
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

    /// Makes every refusal, and then gives the session an environment. The record is changed but not saved.
    fn prepare(&self, session: &mut LockedSession, options: &RunOptions, place: Place) -> Result<Resumption> {
        let record = &session.record;
        let entries: Vec<_> = agent_runs::list(record).filter(|entry| !entry.is_guest).collect();
        let has_conversation = agent_runs::conversations(&entries).next().is_some();
        let message = Mailbox::of(record).oldest().filter(|_| opens_with_message(record, &entries, options));
        if !has_conversation && message.is_none() {
            record.require_isolated()?;
        }
        if options.fix {
            repair::repairable_blocker(record)?;
        }
        let strategy = merge_strategy_for(record, options);
        uncommitted::refuse_to_commit(record, strategy)?;

        let mut agent = repeat_unless_told(&options.agent, &record.runs.last);
        let is_attended = match place {
            Place::Here => session.reporter.frontend().is_attended(),
            Place::Background => {
                !options.fix && message.is_none() && needs_terminal(&agent, options, &entries)
            }
        };
        agent.interactive = is_attended && (agent.interactive || place == Place::Background);
        if agent.interactive && has_conversation && !options.fresh && options.agent.task.is_none() {
            // The user is there to say what comes next.
            agent.task = None;
        }
        let mut to_check = agent.clone();
        to_check.task = message.as_ref().map(|message| Task::Text(message.text.clone())).or(to_check.task);
        let (launch, config) = self.launcher.launch(record, &to_check, is_attended, Memory::Fresh)?;
        self.isolation.check(record, launch.program())?;

        session.take_over()?;
        let given = launch.task.clone().filter(|_| options.agent.task.is_some());
        let opening = match &message {
            _ if options.fix => {
                Opening::Repair { held: session.record.status.clone(), advice: given.clone() }
            }
            Some(_) => Opening::Message,
            None => Opening::Task,
        };
        if let Some(request) = given.as_ref().or(message.as_ref().map(|it| &it.text)).filter(|_| !options.fix)
        {
            note_request(&mut session.record, request);
        }
        self.reopener.reopen(session)?;
        // Neither a repair's advice nor a message is a task that a later resume should repeat.
        let task =
            if let Opening::Task = opening { launch.task } else { session.record.runs.last.task.take() };
        note_new_run(&mut session.record, options, Launched::new(&agent, task));
        session.record.config.agent = config.agent;
        session.record.repair.strategy = Some(strategy);
        Ok(Resumption { before: session.record.status.clone(), opening, is_fresh: options.fresh })
    }

    /// Runs a session that has been prepared, to its end.
    pub(crate) fn run(&self, session: &mut LockedSession, resumption: Resumption) -> Result<()> {
        let Resumption { before, opening, is_fresh } = resumption;
        session.open_reception()?;
        session.change(Transition::ReturnTo(before.clone()))?;
        let record = &session.record;
        let strategy = record.repair.strategy.unwrap_or(MergeStrategy::Ask);
        let memory = if is_fresh { Memory::Fresh } else { Memory::Continue };
        let launch = match &opening {
            Opening::Repair { .. } => None,
            Opening::Message => {
                let message = Mailbox::of(record).oldest().ok_or(Error::Interrupted)?;
                Some(self.turns.launch_for(record, &message, memory)?)
            }
            Opening::Task => {
                let is_attended = session.reporter.frontend().is_attended();
                Some(self.launcher.launch(record, &record.runs.last.to_options(), is_attended, memory)?.0)
            }
        };
        self.session_runner.run_again(session, before, |session| match opening {
            Opening::Repair { held, advice } => {
                let blocker = held.blocker().ok_or_else(|| Error::NothingToFix(session.record.id.clone()))?;
                self.session_runner.run_repair(session, blocker.clone(), advice.as_deref(), memory)
            }
            _ => self.session_runner.run_session(session, launch.as_ref(), strategy),
        })?;
        self.turns.finish(session, strategy)
    }
}

/// A message that waits takes the place of a task that would only be repeated, unless that has never been run.
fn opens_with_message(record: &Record, own_runs: &[AgentEntry], options: &RunOptions) -> bool {
    let given = &options.agent;
    let says_what_to_do =
        options.fix || given.interactive || given.task.is_some() || !given.command.is_empty();
    let Launched { task, command, .. } = &record.runs.last;
    let is_yet_to_run = own_runs.is_empty() && (task.is_some() || !command.is_empty());
    !says_what_to_do && !is_yet_to_run
}

/// In the background, an agent gets a terminal if it is asked to, had one, or has nothing else to go by.
fn needs_terminal(agent: &AgentOptions, options: &RunOptions, own_runs: &[AgentEntry]) -> bool {
    let is_repeated = options.agent.task.is_none() && options.agent.command.is_empty();
    let had_one = is_repeated && own_runs.last().is_some_and(|entry| entry.is_interactive);
    agent.interactive || had_one || (agent.task.is_none() && agent.command.is_empty() && agent.role.is_none())
}

/// The strategy that was asked for; else, for a repair, the one that was blocked; else the session's own.
fn merge_strategy_for(record: &Record, options: &RunOptions) -> MergeStrategy {
    let blocked = record.repair.strategy.filter(|_| options.fix);
    options.merge_strategy.unwrap_or(match blocked.unwrap_or(record.config.session.merge_strategy) {
        // Discarding again is not what anyone resumes a discarded session for.
        MergeStrategy::Discard => MergeStrategy::Ask,
        own => own,
    })
}

/// What is not given again is as it was for the last run.
fn repeat_unless_told(given: &AgentOptions, last: &Launched) -> AgentOptions {
    let mut agent = given.clone();
    if given.command.is_empty() {
        agent.interactive |= given.task.is_none() && last.interactive;
        agent.task = agent.task.or_else(|| last.task.clone().map(Task::Text));
        if given.agent.is_none() {
            agent.command = last.command.clone();
            agent.agent = last.agent.clone();
        }
    }
    agent.role = agent.role.or_else(|| last.role.clone());
    agent
}

fn note_new_run(record: &mut Record, options: &RunOptions, launched: Launched) {
    record.runs.last = launched;
    record.message = options.message.clone().or(record.message.take());
    record.keep_environment |= options.keep && record.is_isolated();
    record.warn(Warning::StoppedProcesses(Vec::new()));
    // An attempt that is told how to land no longer waits to be picked.
    if let Some(group) = record.group.as_mut().filter(|_| options.merge_strategy.is_some()) {
        group.are_attempts = false;
    }
}
