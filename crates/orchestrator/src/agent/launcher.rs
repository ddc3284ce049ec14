//! Launches in a session that exists, which go on with its agent's conversation where they can.

use std::ffi::OsString;
use std::path::Path;

use derive_new::new;

use super::keys;
use super::launch::{Continuation, Launch, room_for_task};
use super::network::{self, NetworkPolicy};
use super::template::Form;
use crate::config::{Config, ConfigSources, frozen};
use crate::model::{AgentOptions, Notice, Result, StartOptions, Task, abridged, quoted, without_controls};
use crate::project::Project;
use crate::store::Record;
use crate::store::agent_runs::{self, AgentEntry};
use crate::strategy::{AgentDriver, AgentObserver, Drivers, Enclosure, Invocation};
use crate::workspace::isolation::Isolation;

/// The most that a list of earlier tasks may take.
const RECAP_BYTES: usize = 60_000;
/// How many subjects show an agent the style of the log, and how much of each.
const STYLE_SUBJECTS: usize = 10;
const SUBJECT_BYTES: usize = 120;

/// Whether a run goes on with the conversation of the agent's last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Memory {
    Continue,
    Fresh,
}

/// What is really run, and what makes sense of that run.
pub(super) struct Prepared {
    pub(super) launch: Launch,
    pub(super) observer: Option<Box<dyn AgentObserver>>,
}

#[derive(new)]
pub(crate) struct Launcher<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    drivers: &'a Drivers,
    isolation: &'a Isolation<'a>,
    network: &'a NetworkPolicy<'a>,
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
        // The task is given on as text, since one from a pipe can be read only once.
        let options = &AgentOptions { task: anew.task.clone().map(Task::Text), ..options.clone() };
        let launch = match memory {
            Memory::Fresh => anew,
            Memory::Continue => self.continue_from(
                anew,
                &Ingredients { record, options, config: &config, presets: &presets, is_attended },
            )?,
        };
        Ok((launch, config))
    }

    /// For a later run of `launch` under `config`: fails if the agent cannot log in, and says what it will lack.
    pub(crate) fn check_network(&self, record: &Record, launch: &Launch, config: &Config) -> Result<()> {
        network::require_strict_enough(&record.environment, launch)?;
        let mut config = Config { isolation: record.config.isolation.clone(), ..config.clone() };
        config.network.access = record.environment.network;
        let shares_into_home = self.isolation.shares_into_home(&config);
        let lacking = keys::check(launch, &config, self.config_sources.catalog(), shares_into_home)?;
        let has_new_hosts = launch.network.allow != record.config.network.allow;
        let warning = network::warning(config.network.access, has_new_hosts);
        self.project.reporter.about(record).notices(lacking.into_iter().chain(warning));
        Ok(())
    }

    /// The launch that does what `anew` would, with as much of the earlier conversation as can be had.
    fn continue_from(&self, anew: Launch, from: &Ingredients<'_>) -> Result<Launch> {
        let runs = agent_runs::own(from.record);
        let Some(form) = anew.configured.as_ref().filter(|_| !runs.is_empty()).map(|it| it.form) else {
            return Ok(anew);
        };
        let driver = self.driver_of(&anew).map(|(driver, _)| driver);
        let is_preset = driver.is_some() || from.presets.contains(&anew.name);
        let conversation = agent_runs::conversations(&runs).find(|(name, _)| *name == anew.name);
        let Some(conversation) = conversation.map(|(_, id)| id.to_owned()) else {
            return if is_preset { from.retell(anew, None) } else { Ok(anew) };
        };

        let is_in_command = !form.of(from.config.find_agent(&anew.name)?.1, true).is_empty();
        if is_in_command || driver.is_some_and(AgentDriver::can_resume) {
            let resumed = from.launch(from.options, is_in_command.then_some(&conversation))?;
            // Only a driver's program is known to speak up as soon as it has found its conversation.
            let fallback = self.driver_of(&resumed).map(|_| from.retell(anew, Some(conversation.clone())));
            let fallback = fallback.transpose()?.map(Box::new);
            Ok(Launch {
                continuation: Continuation::Resumed { conversation, is_in_command, fallback },
                ..resumed
            })
        } else if is_preset {
            from.retell(anew, Some(conversation))
        } else {
            Ok(Launch {
                continuation: Continuation::Lost { conversation: Some(conversation), has_recap: false },
                ..anew
            })
        }
    }

    /// Lets the program's driver add to the command, and says what the user should know about this run.
    pub(super) fn prepare(
        &self,
        record: &Record,
        launch: &Launch,
        tool_server: Option<&Path>,
    ) -> Result<Prepared> {
        let reporter = self.project.reporter.about(record);
        if let Continuation::Lost { has_recap, .. } = launch.continuation {
            reporter.notice(Notice::ConversationLost { agent: launch.name.clone(), has_recap });
        }
        reporter.notices(launch.is_shell.then_some(Notice::ShellInstead));
        if launch.drops_prompt {
            reporter.notice(Notice::PromptNotPassed(launch.name.clone()));
        }
        let mut invocation = self.invocation(record, launch)?;
        invocation.tool_server = tool_server.map(Path::to_owned);
        let (driver, program_at) =
            self.driver_of(launch).map_or((None, 0), |(driver, at)| (Some(driver), at));
        let wrapper = take_wrapper(&mut invocation, program_at);
        let observer = driver.map(|driver| driver.prepare(&mut invocation));
        reporter.notices(invocation.notices.into_iter().map(Notice::Agent));
        reporter.notices(invocation.unplaced_task.map(|_| Notice::TaskNotPassed(launch.name.clone())));
        if driver.is_some() && invocation.tool_server.is_some() {
            reporter.notice(Notice::ToolsNotPassed(launch.name.clone()));
        }
        let command = [wrapper, invocation.command].concat();
        let users_url = invocation.proxied_key.and_then(|key| key.users_url);
        let mut launch = Launch { command, users_url, ..launch.clone() };
        launch.variables.extend(tool_server.map(|script| ("STRAWPOT_MCP".into(), script.into())));
        Ok(Prepared { launch, observer })
    }

    /// What made sense of `run` when it was started, as it was then.
    pub(super) fn observer_of(
        &self,
        record: &Record,
        run: &AgentEntry,
    ) -> Result<Option<Box<dyn AgentObserver>>> {
        if !run.has_driver {
            return Ok(None);
        }
        // Of the task, an observer needs only that there was one.
        let task = (!run.is_interactive).then(|| Task::Text("Go on.".to_owned()));
        let options = AgentOptions { task, interactive: run.is_interactive, ..record.runs.last.to_options() };
        let (launch, _) = self.launch(record, &options, run.is_interactive, Memory::Fresh)?;
        let Some((driver, program_at)) = self.driver_of(&launch) else { return Ok(None) };
        let mut invocation = self.invocation(record, &launch)?;
        take_wrapper(&mut invocation, program_at);
        let is_earlier = |other: &AgentEntry| {
            other.started_at < run.started_at
                && run.continued.is_some()
                && other.conversation() == run.continued.as_deref()
        };
        invocation.earlier_usage =
            agent_runs::total_usage(&Vec::from_iter(agent_runs::list(record).filter(is_earlier)));
        Ok(Some(driver.prepare(&mut invocation)))
    }

    fn invocation(&self, record: &Record, launch: &Launch) -> Result<Invocation> {
        let configured = launch.configured.as_ref();
        let lacks_place = configured
            .is_some_and(|it| (it.begins_at_terminal || launch.message.is_some()) && it.task_at.is_none());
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
            commit_style: self.commit_style(record, launch),
            proxied_key: self.network.proxied_key(record, launch)?,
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

    /// The log's latest subjects, if the agent works unattended on something that we may have to describe.
    fn commit_style(&self, record: &Record, launch: &Launch) -> Option<Vec<String>> {
        let needs_message = record.message.is_none() && !record.read_only && !record.has_dirty_base();
        let is_asked = !launch.is_interactive && !launch.is_guest && self.driver_of(launch).is_some();
        let base = record.start.base.filter(|_| needs_message && is_asked)?;
        let subjects = self.project.repository()?.recent_subjects(base, STYLE_SUBJECTS).ok()?;
        Some(subjects.iter().map(|subject| without_controls(&abridged(subject, SUBJECT_BYTES))).collect())
    }

    /// Also returns where in the command its program is.
    /// A command for the terminal that does not get one is neither of the things that a driver knows.
    fn driver_of(&self, launch: &Launch) -> Option<(&dyn AgentDriver, usize)> {
        let configured =
            launch.configured.as_ref().filter(|it| it.form == Form::Unattended || launch.is_interactive)?;
        self.drivers
            .find(&launch.name, launch.command.get(..configured.task_at.unwrap_or(launch.command.len()))?)
    }
}

/// Removes the words before the agent's program, of which its driver is to know nothing.
fn take_wrapper(invocation: &mut Invocation, program_at: usize) -> Vec<OsString> {
    invocation.task_at = invocation.task_at.and_then(|at| at.checked_sub(program_at));
    invocation.command.drain(..program_at).collect()
}

/// What a [`Launch`] is made from.
struct Ingredients<'a> {
    record: &'a Record,
    options: &'a AgentOptions,
    config: &'a Config,
    presets: &'a [String],
    is_attended: bool,
}

impl Ingredients<'_> {
    fn launch(&self, options: &AgentOptions, conversation: Option<&str>) -> Result<Launch> {
        Launch::continuing(conversation, options, self.config, self.presets, self.is_attended)
    }

    /// `anew`, with the earlier tasks in front of its own, since its `conversation` cannot go on.
    fn retell(&self, anew: Launch, conversation: Option<String>) -> Result<Launch> {
        let room = room_for_task(self.config, self.options.role.as_deref())?;
        let recap = with_recap(self.record, anew.task.as_deref(), room);
        let continuation = Continuation::Lost { conversation, has_recap: recap.is_some() };
        if recap.is_none() {
            return Ok(Launch { continuation, ..anew });
        }
        // An agent that had no task was to get the terminal, and still does.
        let options = AgentOptions {
            task: recap.map(Task::Text),
            interactive: anew.is_interactive,
            ..self.options.clone()
        };
        Ok(Launch { continuation, task: anew.task, ..self.launch(&options, None)? })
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
    let list: String = earlier.map(|task| format!("\n\n{}", quoted(task))).collect();
    let end = match task {
        Some(task) => format!("\n\nNow:\n\n{task}"),
        None => "\n\nDo nothing yet, and wait for the next message.".to_owned(),
    };
    let room = room.checked_sub(START.len() + end.len() + 100)?;
    (!list.is_empty()).then(|| [START, &abridged(&list, room.clamp(100, RECAP_BYTES)), &end].concat())
}
