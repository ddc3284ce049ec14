//! Turning an agent's name, a task and a role's prompt into a command line.

use std::ffi::OsString;
use std::path::Path;

use super::template::{self, Form, Texts};
use crate::config::{AgentConfig, Argument, Config, ConfigSources, frozen, text};
use crate::model::{AgentOptions, ConfigProblem, Error, Result, Source, StartOptions, Task};
use crate::store::Record;

/// Linux takes 128 KiB in one argument; the rest leaves room for a flag in front of the task.
const MAX_TASK: usize = 130_000;

/// An agent that is ready to run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    /// The configured agent's name, or the program's. Empty for a command that is no agent.
    pub(crate) name: String,
    pub(crate) role: Option<String>,
    pub(crate) command: Vec<OsString>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// The names of variables of ours that the agent's config asks for.
    pub(crate) passed: Vec<String>,
    /// Whether the agent has no way to be given the role's prompt.
    pub(crate) drops_prompt: bool,
    /// Whether the agent takes over the terminal.
    pub(crate) is_interactive: bool,
    pub(crate) task: Option<String>,
}

impl Launch {
    /// `presets` are tried in order if no agent is named. `is_attended` says that there is a terminal.
    pub(crate) fn new(
        options: &AgentOptions,
        config: &Config,
        presets: &[String],
        is_attended: bool,
    ) -> Result<Self> {
        let task = options.task.as_ref().map(read_task).transpose()?;
        let role = config.role(options.role.as_deref())?;
        let prompt = role.map(|role| role.prompt.as_str()).filter(|prompt| !prompt.is_empty());
        let texts = Texts { task: task.as_deref(), prompt };
        let size = texts.task.into_iter().chain(prompt).map(str::len).sum();
        if size > MAX_TASK {
            return Err(Error::TaskTooLong { size, limit: MAX_TASK });
        }

        let agent = if options.command.is_empty() {
            choose(config, presets)?
        } else {
            options.agent.as_ref().map(|name| config.find_agent(name)).transpose()?
        };
        let mut launch = match (options.command.first(), agent) {
            (Some(program), _) => Self {
                name: program.to_string_lossy().into_owned(),
                command: template::fill_given_command(&options.command, texts),
                is_interactive: is_attended,
                ..Self::default()
            },
            (None, Some((name, agent))) => Self::of_configured(name, agent, texts, is_attended)?,
            (None, None) if is_attended && task.is_none() => Self::of_users_shell(texts),
            (None, None) => return Err(Error::NoAgent(presets.to_vec())),
        };

        for (name, text) in [("STRAWPOT_TASK", texts.task), ("STRAWPOT_PROMPT", prompt)] {
            launch.variables.extend(text.map(|text| (name.into(), text.into())));
        }
        for entry in agent.iter().flat_map(|(_, agent)| &agent.env) {
            match entry.split_once('=') {
                Some((name, value)) => launch.variables.push((name.into(), value.into())),
                None => launch.passed.push(entry.clone()),
            }
        }
        Ok(Self { role: options.role.clone(), task, ..launch })
    }

    /// An agent under a session's frozen config. Also returns the config that its role and name make of that.
    pub(crate) fn in_session(
        sources: ConfigSources<'_>,
        record: &Record,
        options: &AgentOptions,
        is_attended: bool,
    ) -> Result<(Self, Config)> {
        let flags = StartOptions { agent: options.clone(), ..StartOptions::default() };
        let saved = record.config_with_secrets(sources)?;
        let layers =
            frozen::layers(sources, &record.id, &saved, options.role.as_deref())?.with_flags(&flags)?;
        let config = layers.resolve()?;
        Ok((Self::new(options, &config, &layers.presets(), is_attended)?, config))
    }

    /// The program to run.
    pub(crate) fn program(&self) -> Option<&OsString> {
        self.command.first()
    }

    fn of_configured(name: &str, agent: &AgentConfig, texts: Texts<'_>, is_attended: bool) -> Result<Self> {
        let has_work = texts.task.is_some() || (texts.prompt.is_some() && !is_attended);
        let form =
            if has_work && !agent.task_command.is_empty() { Form::Unattended } else { Form::AtTerminal };
        let mut command = template::fill_configured_command(agent, form, texts);
        let program = command.first_mut().ok_or_else(|| Error::TaskNeeded(name.to_owned()))?;
        *program = expand_home(&*program);
        let has = |prompt: &str| command.iter().any(|argument| argument.to_string_lossy().contains(prompt));
        Ok(Self {
            name: name.to_owned(),
            drops_prompt: texts.prompt.is_some_and(|prompt| !has(prompt)),
            is_interactive: is_attended && form == Form::AtTerminal,
            command,
            ..Self::default()
        })
    }

    fn of_users_shell(texts: Texts<'_>) -> Self {
        let shell =
            std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "sh".into());
        Self {
            name: "shell".to_owned(),
            command: vec![shell],
            drops_prompt: texts.prompt.is_some(),
            is_interactive: true,
            ..Self::default()
        }
    }
}

/// The task's text, which must not be empty.
pub(crate) fn read_task(task: &Task) -> Result<String> {
    let (text, source) = match task {
        Task::Text(text) => (text.clone(), Source::Flag("--task")),
        Task::File(path) => {
            let source = Source::file(path, None);
            let text = text::read_stream(path)?
                .ok_or_else(|| ConfigProblem::new(source.clone(), "there is no such file"))?;
            (text.trim_end().to_owned(), source)
        }
    };
    if text.trim().is_empty() {
        Err(ConfigProblem::new(source, "the task is empty").into())
    } else {
        Ok(text)
    }
}

/// The configured agent, else the first preset that is installed.
fn choose<'a>(config: &'a Config, presets: &[String]) -> Result<Option<(&'a str, &'a AgentConfig)>> {
    if let Some(name) = &config.agent {
        return config.find_agent(name).map(Some);
    }
    let mut known = presets.iter().filter_map(|name| config.find_agent(name).ok());
    Ok(known.find(|(_, agent)| is_installed(agent.command.first())))
}

/// No shell reads a configured command, so its program's `~` is ours to expand.
fn expand_home(program: impl AsRef<Path>) -> OsString {
    strawpot_fs::in_home(program.as_ref()).unwrap_or_else(|| program.as_ref().into()).into()
}

/// Whether the first argument of a configured command names a program that is there.
pub(crate) fn is_installed(program: Option<&Argument>) -> bool {
    matches!(program, Some(Argument::Plain(program)) if which::which(expand_home(program)).is_ok())
}
