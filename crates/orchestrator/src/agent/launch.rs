//! Turning an agent's name, a task and a role's prompt into a command line.

use std::ffi::OsString;
use std::path::Path;

use super::template::{self, Form, Texts};
use crate::config::{AgentConfig, Argument, Config, NetworkConfig, ProviderConfig, text};
use crate::model::{AgentOptions, ConfigProblem, Error, Result, Source, Task};
use crate::store::Message;

/// Linux takes 128 KiB in one argument; the rest leaves room for a flag in front of the task.
const MAX_TASK: usize = 130_000;

/// An agent that is ready to run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    /// The configured agent's name, or the program's. Empty for a command that is no agent.
    pub(crate) name: String,
    pub(crate) role: Option<String>,
    /// Whether its role gives it the tools for delegating.
    pub(crate) is_lead: bool,
    /// Whether it is the user's shell, for want of an agent.
    pub(super) is_shell: bool,
    pub(crate) command: Vec<OsString>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// The names of variables of ours that the agent's config asks for.
    pub(crate) passed: Vec<String>,
    /// Whether the agent has no way to be given the role's prompt.
    pub(crate) drops_prompt: bool,
    /// Whether the agent takes over the terminal.
    pub(crate) is_interactive: bool,
    pub(crate) task: Option<String>,
    /// `None` for a command that the caller gave, which is run exactly as it is.
    pub(super) configured: Option<Configured>,
    /// Whether it joins the session by `exec`, and so has a conversation of its own.
    pub(crate) is_guest: bool,
    /// The message that is its task. That leaves the mailbox once the agent has started.
    pub(crate) message: Option<Message>,
    pub(super) continuation: Continuation,
    /// As its role and the caller would have it.
    pub(crate) network: NetworkConfig,
    /// How it reaches its model, if it is a configured agent or runs as one.
    pub(super) provider: ProviderConfig,
    /// The base URL that its driver has found in the program's own settings.
    pub(super) users_url: Option<String>,
}

/// What is known about the command of a configured agent.
#[derive(Clone, Debug)]
pub(super) struct Configured {
    pub(super) form: Form,
    /// The position of the argument that holds the task.
    pub(super) task_at: Option<usize>,
    /// Whether the user has asked for the task to be begun at the terminal.
    pub(super) begins_at_terminal: bool,
}

/// How a run follows on from the agent's last one.
#[derive(Clone, Debug, Default)]
pub(super) enum Continuation {
    #[default]
    New,
    /// The conversation goes on.
    Resumed {
        conversation: String,
        /// Whether the command names it. Otherwise the program's driver has yet to.
        is_in_command: bool,
        /// What to run instead if the program no longer has it.
        fallback: Option<Box<Launch>>,
    },
    /// The conversation should go on, and cannot.
    Lost {
        /// Its id, which stays the session's until this run tells of another.
        conversation: Option<String>,
        /// Whether the task begins with the earlier ones.
        has_recap: bool,
    },
}

impl Launch {
    /// `presets` are tried in order if no agent is named. `is_attended` says that there is a terminal.
    pub(crate) fn new(
        options: &AgentOptions,
        config: &Config,
        presets: &[String],
        is_attended: bool,
    ) -> Result<Self> {
        Self::continuing(None, options, config, presets, is_attended)
    }

    /// With a `conversation`, by the agent's `resume_command` or `resume_task_command`.
    pub(super) fn continuing(
        conversation: Option<&str>,
        options: &AgentOptions,
        config: &Config,
        presets: &[String],
        is_attended: bool,
    ) -> Result<Self> {
        let task = options.task.as_ref().map(read_task).transpose()?;
        let role = config.role(options.role.as_deref())?;
        let prompt = role.map(|role| role.prompt.as_str()).filter(|prompt| !prompt.is_empty());
        let texts = Texts { task: task.as_deref(), prompt, conversation };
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
            (None, Some((name, agent))) => {
                Self::of_configured(name, agent, texts, is_attended, options.interactive)?
            }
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
        let provider = agent.map(|(_, agent)| agent.provider.clone()).unwrap_or_default();
        let is_lead = role.is_some_and(|role| role.delegate);
        Ok(Self {
            role: options.role.clone(),
            is_lead,
            task,
            network: config.network.clone(),
            provider,
            ..launch
        })
    }

    /// What to run instead, if this run may have failed because its conversation is gone.
    pub(crate) fn fallback(&self) -> Option<&Self> {
        if let Continuation::Resumed { fallback, .. } = &self.continuation {
            fallback.as_deref()
        } else {
            None
        }
    }

    /// Its task as the agent gets it, which may be behind a list of earlier ones.
    pub(super) fn told(&self) -> Option<String> {
        let (_, task) = self.variables.iter().find(|(name, _)| name == "STRAWPOT_TASK")?;
        Some(task.to_string_lossy().into_owned())
    }

    /// Sets a variable for this run, or for the one that takes its place.
    pub(crate) fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
        if let Continuation::Resumed { fallback: Some(fallback), .. } = &mut self.continuation {
            fallback.set_variable(name, value);
        }
    }

    /// The conversation that is the session's unless this run tells of another.
    pub(super) fn conversation(&self) -> Option<String> {
        match &self.continuation {
            Continuation::New => None,
            Continuation::Resumed { conversation, .. } => Some(conversation.clone()),
            Continuation::Lost { conversation, .. } => conversation.clone(),
        }
    }

    /// The program to run.
    pub(crate) fn program(&self) -> Option<&OsString> {
        self.command.first()
    }

    fn of_configured(
        name: &str,
        agent: &AgentConfig,
        texts: Texts<'_>,
        is_attended: bool,
        wants_terminal: bool,
    ) -> Result<Self> {
        let begins_at_terminal = wants_terminal && is_attended;
        let has_work = texts.task.is_some() || (texts.prompt.is_some() && !is_attended);
        let form = if has_work && !begins_at_terminal && !agent.task_command.is_empty() {
            Form::Unattended
        } else {
            Form::AtTerminal
        };
        let (mut command, task_at) = template::fill_configured_command(agent, form, texts);
        let program = command.first_mut().ok_or_else(|| Error::TaskNeeded(name.to_owned()))?;
        *program = expand_home(&*program);
        let has = |prompt: &str| command.iter().any(|argument| argument.to_string_lossy().contains(prompt));
        Ok(Self {
            name: name.to_owned(),
            drops_prompt: texts.prompt.is_some_and(|prompt| !has(prompt)),
            is_interactive: is_attended && form == Form::AtTerminal,
            command,
            configured: Some(Configured { form, task_at, begins_at_terminal }),
            ..Self::default()
        })
    }

    fn of_users_shell(texts: Texts<'_>) -> Self {
        let shell =
            std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "sh".into());
        Self {
            name: "shell".to_owned(),
            is_shell: true,
            command: vec![shell],
            drops_prompt: texts.prompt.is_some(),
            is_interactive: true,
            ..Self::default()
        }
    }
}

/// How many bytes a task may have beside the prompt of `role`.
pub(crate) fn room_for_task(config: &Config, role: Option<&str>) -> Result<usize> {
    Ok(MAX_TASK.saturating_sub(config.role(role)?.map_or(0, |role| role.prompt.len())))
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
    } else if text.contains('\0') {
        Err(ConfigProblem::new(source, "the task has a NUL character, which no program can be given").into())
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
pub(crate) fn expand_home(program: impl AsRef<Path>) -> OsString {
    strawpot_fs::in_home(program.as_ref()).unwrap_or_else(|| program.as_ref().into()).into()
}

/// Whether the first argument of a configured command names a program that is there.
pub(crate) fn is_installed(program: Option<&Argument>) -> bool {
    matches!(program, Some(Argument::Plain(program)) if which::which(expand_home(program)).is_ok())
}
