//! What a resume is to do, from its options and the session's past. Nothing here changes anything.

use strawpot_git::Repository;

use crate::history::follow_up;
use crate::landing::choice;
use crate::model::{AgentOptions, MergeStrategy, Reason, Result, RunOptions, State, Task};
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::format::{Launched, Opening};
use crate::store::{Mailbox, Message, Record};

/// Where the resumed agent runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Here { is_attended: bool },
    Background,
}

pub(crate) struct ResumePlan {
    /// The agent, with what is not given again as it was. Its task is the one to repeat, even if it gets another.
    pub(crate) agent: AgentOptions,
    pub(crate) is_attended: bool,
    pub(crate) strategy: MergeStrategy,
    /// What a repair is about is yet to be filled in.
    pub(crate) opening: Opening,
    /// The message that waits, if the resume is for that.
    pub(crate) message: Option<Message>,
    pub(crate) has_conversation: bool,
}

impl ResumePlan {
    /// `repository` is `None` for a project that has none.
    pub(crate) fn new(
        repository: Option<&Repository>,
        record: &Record,
        options: &RunOptions,
        place: Place,
    ) -> Result<Self> {
        let runs = agent_runs::own(record);
        let has_conversation = agent_runs::conversations(&runs).next().is_some();
        let given = &options.agent;
        let says_what_to_do =
            options.fix || given.interactive || given.task.is_some() || !given.command.is_empty();
        let message = Mailbox::of(record).oldest().filter(|_| !says_what_to_do);
        let mut agent = repeat_unless_told(given, &record.runs.last);
        let continues = has_conversation && !options.fresh;

        let mut opening = match &message {
            _ if options.fix => Opening::Repair { held: record.status.clone(), advice: None },
            Some(_) if can_open_with_message(record, &runs) => Opening::Message,
            _ => Opening::Task,
        };
        let is_attended = match place {
            Place::Here { is_attended } => is_attended,
            Place::Background => matches!(opening, Opening::Task) && needs_terminal(&agent, given, &runs),
        };
        agent.interactive = is_attended && (agent.interactive || place == Place::Background);
        if agent.interactive && continues && given.task.is_none() {
            // The user is there to say what comes next.
            agent.task = None;
        }
        let would_repeat = matches!(opening, Opening::Task) && !says_what_to_do && agent.task.is_some();
        if would_repeat && continues && record.runs.has_later_message && agent.command.is_empty() {
            opening = Opening::GoOn;
        }
        if message.is_some() {
            // `send` has no way to give one.
            agent.timeout = agent.timeout.or(record.runs.last.timeout);
        }
        let strategy = merge_strategy(repository, record, options, message.is_some())?;
        Ok(Self { agent, is_attended, strategy, opening, message, has_conversation })
    }
}

/// A message does not take the place of a task that has never been run. And an agent that can only run
/// at a terminal is given one again, where the message is typed.
fn can_open_with_message(record: &Record, runs: &[AgentEntry]) -> bool {
    let Launched { task, command, .. } = &record.runs.last;
    let has_task_to_begin = runs.is_empty() && (task.is_some() || !command.is_empty());
    !has_task_to_begin && !agent_runs::only_runs_at_terminal(record, runs)
}

/// In the background, an agent gets a terminal if it is asked to, had one, or has nothing else to go by.
fn needs_terminal(agent: &AgentOptions, given: &AgentOptions, runs: &[AgentEntry]) -> bool {
    let is_repeated = given.task.is_none() && given.command.is_empty();
    let had_one = is_repeated && runs.last().is_some_and(|entry| entry.is_interactive);
    agent.interactive || had_one || (agent.task.is_none() && agent.command.is_empty() && agent.role.is_none())
}

/// The strategy that was asked for; else, for a repair, the one that was blocked; else the session's own.
fn merge_strategy(
    repository: Option<&Repository>,
    record: &Record,
    options: &RunOptions,
    is_for_message: bool,
) -> Result<MergeStrategy> {
    use MergeStrategy::{Ask, Branch, Discard, Pr};

    let strategy = match record.repair.strategy {
        Some(blocked) if options.fix => blocked,
        // A question must not land what the user has turned down, or has chosen to keep off the target.
        _ if is_for_message && was_rejected(repository, record)? => Ask,
        Some(last @ (Ask | Branch | Pr)) if is_for_message => last,
        _ => choice::own(record),
    };
    // Discarding again is not what anyone resumes a discarded session for.
    Ok(options.merge_strategy.unwrap_or(if strategy == Discard { Ask } else { strategy }))
}

fn was_rejected(repository: Option<&Repository>, record: &Record) -> Result<bool> {
    match (record.state(), repository) {
        (State::Discarded, _) => Ok(true),
        (State::Landed, Some(repository)) => follow_up::was_reset(repository, record),
        _ => Ok(record.status.reason() == Some(Reason::Undone)),
    }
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
