//! `resume`: running an agent again in a session that has come to rest.

use derive_new::new;

use super::steps::idle::IdleSessions;
use super::steps::reopen::Reopener;
use super::steps::repair;
use super::steps::run_session::SessionRunner;
use super::steps::view::Viewer;
use crate::agent::launch::Launch;
use crate::config::ConfigSources;
use crate::history::uncommitted;
use crate::model::{
    AgentOptions, Error, MergeStrategy, Result, RunOptions, Session, State, Task, Transition, Warning,
};
use crate::store::Record;
use crate::store::format::Launched;
use crate::workspace::isolation::Isolation;

#[derive(new)]
pub(crate) struct Resumer<'a> {
    config_sources: ConfigSources<'a>,
    isolation: &'a Isolation<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    reopener: &'a Reopener<'a>,
    session_runner: &'a SessionRunner<'a>,
    viewer: &'a Viewer<'a>,
}

impl Resumer<'_> {
    pub(crate) fn resume(&self, name: &str, options: &RunOptions) -> Result<Session> {
        let mut session = self.idle_sessions.lock(name)?;
        let _span = session.record.enter_span();
        let record = &session.record;
        record.require_isolated()?;
        if record.state() == State::Landed && record.status.environment_is_gone() {
            return Err(record.wrong_state("resumed"));
        }
        let to_repair = if options.fix { Some(repair::repairable_blocker(record)?.clone()) } else { None };
        let strategy = merge_strategy_for(record, options);
        uncommitted::refuse_to_commit(record, strategy)?;
        let agent = repeat_unless_told(&options.agent, &record.runs.last);
        let is_attended = session.reporter.frontend().is_attended();
        let (launch, config) = Launch::in_session(self.config_sources, record, &agent, is_attended)?;
        self.isolation.check(record, launch.program())?;

        session.clear_stop_request()?;
        self.reopener.reopen(&mut session)?;
        let before = session.record.status.clone();
        note_new_run(&mut session.record, options, &agent, launch.task.clone());
        session.record.config.agent = config.agent;
        session.record.repair.strategy = Some(strategy);
        session.change_and_save(Transition::Run)?;

        let ran = self.session_runner.wait_for_slot(&mut session).and_then(|()| {
            session.allow_exec();
            self.session_runner.announce_start(&session);
            match to_repair {
                Some(blocker) => {
                    let advice = launch.task.as_deref().filter(|_| options.agent.task.is_some());
                    self.session_runner.run_repair(&mut session, blocker, advice)
                }
                None => self.session_runner.run_session(&mut session, Some(&launch), strategy),
            }
        });
        // If the agent never ran, the session is as it was.
        if matches!(ran, Err(Error::Strategy(_) | Error::Interrupted)) && session.record.runs.exit.is_none() {
            session.change_and_save(Transition::ReturnTo(before))?;
        }
        ran.map(|()| self.viewer.view(&session.record))
    }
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
        agent.task = agent.task.or_else(|| last.task.clone().map(Task::Text));
        if given.agent.is_none() {
            agent.command = last.command.clone();
            agent.agent = last.agent.clone();
        }
    }
    agent.role = agent.role.or_else(|| last.role.clone());
    agent
}

fn note_new_run(record: &mut Record, options: &RunOptions, agent: &AgentOptions, task: Option<String>) {
    let runs = &mut record.runs;
    // A repair's task is only advice, and does not describe the work.
    let task = if options.fix { runs.last.task.take() } else { task };
    runs.first_task = runs.first_task.take().or_else(|| task.clone());
    runs.last = Launched::new(agent, task);
    runs.exit = None;
    record.message = options.message.clone().or(record.message.take());
    record.keep_environment |= options.keep;
    record.warn(Warning::StoppedProcesses(Vec::new()));
    // An attempt that is told how to land no longer waits to be picked.
    if let Some(group) = record.group.as_mut().filter(|_| options.merge_strategy.is_some()) {
        group.are_attempts = false;
    }
}
