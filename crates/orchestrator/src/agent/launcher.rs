//! Launches in a session that exists, which go on with its agent's conversation where they can.

use std::ffi::OsString;

use derive_new::new;

use super::launch::{Continuation, Launch, MAX_TASK};
use super::template::Form;
use crate::config::{Config, ConfigSources, frozen};
use crate::model::{AgentOptions, Notice, Result, StartOptions, Task, abridged};
use crate::project::Project;
use crate::store::Record;
use crate::store::agent_runs::{self, AgentEntry};
use crate::strategy::{AgentDriver, AgentObserver, Drivers, Enclosure, Invocation};
use crate::workspace::isolation::Isolation;

/// The most that a list of earlier tasks may take.
const RECAP_BYTES: usize = 60_000;

/// Whether a run goes on with the conversation of the agent's last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Memory {
    Continue,
    Fresh,
}

/// The command that is really run, and what makes sense of that run.
pub(super) struct Prepared {
    pub(super) command: Vec<OsString>,
    pub(super) observer: Option<Box<dyn AgentObserver>>,
}

#[derive(new)]
pub(crate) struct Launcher<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    drivers: &'a Drivers,
    isolation: &'a Isolation<'a>,
}

impl Launcher<'_> {
    /// An agent under a session's frozen config. Also returns the config that its role and name make of that.
    pub(crate) fn launch(
        &self,
        record: &Record,
        options: &AgentOptions,
        is_attended: bool,
        memory: Memory,
    ) -> Result<(Launch, Config)> {
        let flags = StartOptions { agent: options.clone(), ..StartOptions::default() };
        let saved = record.config_with_secrets(self.config_sources)?;
        let layers = frozen::layers(self.config_sources, &record.id, &saved, options.role.as_deref())?
            .with_flags(&flags)?;
        let (config, presets) = (layers.resolve()?, layers.presets());
        let anew = Launch::new(options, &config, &presets, is_attended)?;
        let entries: Vec<_> = agent_runs::list(record).filter(|entry| !entry.is_guest).collect();
        let form = anew.configured.as_ref().map(|configured| configured.form);
        let Some(form) = form.filter(|_| memory == Memory::Continue && !entries.is_empty()) else {
            return Ok((anew, config));
        };

        // The task is given as text, since one from a pipe can be read only once.
        let again = |task: Option<String>, conversation: Option<&str>| {
            let options = AgentOptions { task: task.map(Task::Text), ..options.clone() };
            Launch::continuing(conversation, &options, &config, &presets, is_attended)
        };
        let conversation = agent_runs::conversations(&entries).find(|(name, _)| *name == anew.name);
        let conversation = conversation.map(|(_, id)| id.to_owned());
        let driver = self.driver_of(&anew);
        let is_known = driver.is_some() || presets.contains(&anew.name);
        let prompt = config.role(options.role.as_deref())?.map_or(0, |role| role.prompt.len());
        let recap =
            with_recap(record, anew.task.as_deref(), MAX_TASK.saturating_sub(prompt)).filter(|_| is_known);
        let mut lost = anew.clone();
        if recap.is_some() {
            // With no task of its own, the agent was to get the terminal, and still does.
            let interactive = options.interactive || anew.is_interactive;
            let options =
                AgentOptions { task: recap.clone().map(Task::Text), interactive, ..options.clone() };
            lost =
                Launch { task: anew.task.clone(), ..Launch::new(&options, &config, &presets, is_attended)? };
        }
        lost.continuation =
            Continuation::Lost { conversation: conversation.clone(), has_recap: recap.is_some() };

        let is_in_command = !form.of(config.find_agent(&anew.name)?.1, true).is_empty();
        let launch = match conversation {
            Some(conversation) if is_in_command || driver.is_some_and(AgentDriver::can_resume) => {
                let resumed = again(anew.task.clone(), is_in_command.then_some(&conversation))?;
                // Only a driver's program is known to speak up as soon as it has found its conversation.
                let fallback = self.driver_of(&resumed).map(|_| Box::new(lost));
                Launch {
                    continuation: Continuation::Resumed { conversation, is_in_command, fallback },
                    ..resumed
                }
            }
            None if !is_known => anew,
            _ => lost,
        };
        Ok((launch, config))
    }

    /// Lets the program's driver add to the command, and says what the user should know about this run.
    pub(super) fn prepare(&self, record: &Record, launch: &Launch) -> Result<Prepared> {
        let reporter = self.project.reporter.about(record);
        if let Continuation::Lost { has_recap, .. } = launch.continuation {
            reporter.notice(Notice::ConversationLost { agent: launch.name.clone(), has_recap });
        }
        if launch.drops_prompt {
            reporter.notice(Notice::PromptNotPassed(launch.name.clone()));
        }
        let mut invocation = self.invocation(record, launch)?;
        let observer = self.driver_of(launch).map(|driver| driver.prepare(&mut invocation));
        reporter.notices(invocation.notices.into_iter().map(Notice::Agent));
        reporter.notices(invocation.unplaced_task.map(|_| Notice::TaskNotPassed(launch.name.clone())));
        Ok(Prepared { command: invocation.command, observer })
    }

    fn invocation(&self, record: &Record, launch: &Launch) -> Result<Invocation> {
        let configured = launch.configured.as_ref();
        let lacks_place = configured.is_some_and(|it| it.begins_at_terminal && it.task_at.is_none());
        let mut invocation = Invocation {
            command: launch.command.clone(),
            task_at: configured.and_then(|configured| configured.task_at),
            unplaced_task: launch.told().filter(|_| lacks_place),
            interactive: launch.is_interactive,
            enclosure: match self.isolation.runs_on_host(record)? {
                false => Enclosure::Container,
                true if record.environment.confine => Enclosure::Confined,
                true => Enclosure::Open,
            },
            workdir: record.environment.path.clone(),
            project: self.project.root().to_owned(),
            checkout: record.source_folder(self.project).to_owned(),
            subfolder: record.origin.subfolder.clone(),
            verify: record.config.session.verify.clone(),
            ..Invocation::default()
        };
        if let Continuation::Resumed { conversation, is_in_command, .. } = &launch.continuation {
            let is_earlier_run = |entry: &AgentEntry| entry.conversation() == Some(conversation);
            let earlier: Vec<_> = agent_runs::list(record).filter(is_earlier_run).collect();
            invocation.earlier_usage = agent_runs::total_usage(&earlier);
            invocation.resume = (!is_in_command).then(|| conversation.clone());
        }
        Ok(invocation)
    }

    /// A command for the terminal that does not get one is neither of the things that a driver knows.
    fn driver_of(&self, launch: &Launch) -> Option<&dyn AgentDriver> {
        launch.configured.as_ref().filter(|it| it.form == Form::Unattended || launch.is_interactive)?;
        self.drivers.of_program(launch.program()?)
    }
}

/// `task`, behind a list of the earlier ones, in `room` bytes. `None` if there are none, or they do not fit.
fn with_recap(record: &Record, task: Option<&str>, room: usize) -> Option<String> {
    const START: &str = "This goes on from an earlier conversation, which could not be restored. \
        The files have the work so far. You were asked, in this order:";
    let runs = &record.runs;
    // A repair quotes the first task itself.
    let is_earlier = |earlier: &&String| !task.is_some_and(|task| task.ends_with(earlier.as_str()));
    let earlier = runs.first_task.iter().chain(&runs.later_tasks).filter(is_earlier);
    let list: String = earlier.map(|task| format!("\n\n> {}", task.replace('\n', "\n> "))).collect();
    let end = match task {
        Some(task) => format!("\n\nNow:\n\n{task}"),
        None => "\n\nDo nothing yet, and wait for the next message.".to_owned(),
    };
    let room = room.checked_sub(START.len() + end.len() + 100)?;
    (!list.is_empty()).then(|| [START, &abridged(&list, room.clamp(100, RECAP_BYTES)), &end].concat())
}
