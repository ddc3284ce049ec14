//! Turning an agent's name, a task and a role's prompt into a command line.

use std::ffi::OsString;
use std::path::Path;

use crate::config::{AgentConfig, Argument, Config};
use crate::suggest::nearest;
use crate::{AgentOptions, ConfigProblem, Error, Result, Source, Task};

/// Linux takes 128 KiB in one argument; the rest leaves room for a flag in front of the task.
const MAX_TASK: usize = 130_000;

/// What we export to agents. A nested session must not inherit its parent's.
pub(crate) const SESSION_VARIABLES: &[&str] = &[
    "STRAWPOT_SESSION_ID",
    "STRAWPOT_WORKDIR",
    "STRAWPOT_PROJECT_DIR",
    "STRAWPOT_BRANCH",
    "STRAWPOT_BASE",
    "STRAWPOT_PORT",
    "STRAWPOT_TASK",
    "STRAWPOT_PROMPT",
    "STRAWPOT_FIX",
];

/// An agent that is ready to run.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    /// The configured agent's name, or the program's.
    pub(crate) name: String,
    pub(crate) role: Option<String>,
    /// Never empty.
    pub(crate) command: Vec<OsString>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) passed: Vec<String>,
    /// Whether the agent has no way to be given the role's prompt.
    pub(crate) drops_prompt: bool,
    pub(crate) interactive: bool,
    pub(crate) task: Option<String>,
}

impl Launch {
    pub(crate) fn new(
        options: &AgentOptions,
        config: &Config,
        presets: &[String],
        attended: bool,
    ) -> Result<Self> {
        let task = options.task.as_ref().map(read_task).transpose()?;
        let prompt = config
            .role(options.role.as_deref())?
            .map(|role| role.prompt.clone())
            .filter(|prompt| !prompt.is_empty());
        let size = task.iter().chain(&prompt).map(String::len).sum();
        if size > MAX_TASK {
            return Err(Error::TaskTooLong { size, limit: MAX_TASK });
        }
        let texts = [("STRAWPOT_TASK", &task), ("STRAWPOT_PROMPT", &prompt)];
        let mut variables: Vec<(OsString, OsString)> =
            texts.iter().filter_map(|(name, text)| Some((name.into(), text.as_ref()?.into()))).collect();

        let chosen = if options.command.is_empty() {
            choose(config, presets)?
        } else {
            options.agent.as_ref().map(|name| find(config, name)).transpose()?
        };
        for (name, value) in
            chosen.iter().flat_map(|(_, agent)| &agent.env).filter_map(|entry| entry.split_once('='))
        {
            variables.push((name.into(), value.into()));
        }
        let passed = chosen
            .iter()
            .flat_map(|(_, agent)| &agent.env)
            .filter(|entry| !entry.contains('='))
            .cloned()
            .collect();
        let (name, command, interactive): (_, Vec<OsString>, _) = match (options.command.first(), chosen) {
            (Some(program), _) => {
                // Only a whole argument is filled, so that a task cannot become part of a script.
                let fill = |argument: &OsString| match argument.to_str() {
                    Some("{task}") => task.as_ref().map(OsString::from),
                    Some("{prompt}") => prompt.as_ref().map(OsString::from),
                    _ => None,
                };
                let command = options
                    .command
                    .iter()
                    .map(|argument| fill(argument).unwrap_or_else(|| argument.clone()))
                    .collect();
                (program.to_string_lossy().into_owned(), command, attended)
            }
            (None, Some((name, agent))) => {
                let has_work = task.is_some() || (prompt.is_some() && !attended);
                let unattended = has_work && !agent.task_command.is_empty();
                let template = if unattended { &agent.task_command } else { &agent.command };
                let mut command =
                    fill_arguments(agent, template, task.as_deref(), prompt.as_deref(), unattended);
                let program = command.first_mut().ok_or_else(|| Error::TaskNeeded(name.to_owned()))?;
                *program = in_home(&*program);
                (name.to_owned(), command, attended && !unattended)
            }
            (None, None) if attended && task.is_none() => {
                let shell = std::env::var_os("SHELL")
                    .filter(|shell| !shell.is_empty())
                    .unwrap_or_else(|| "sh".into());
                ("shell".to_owned(), vec![shell], true)
            }
            (None, None) => return Err(Error::NoAgent(presets.to_vec())),
        };
        let is_passed =
            |prompt: &String| command.iter().any(|argument| argument.to_string_lossy().contains(prompt));
        let drops_prompt = options.command.is_empty() && !prompt.as_ref().is_none_or(is_passed);
        Ok(Self {
            drops_prompt,
            name,
            role: options.role.clone(),
            command,
            variables,
            passed,
            interactive,
            task,
        })
    }
}

pub(crate) fn read_task(task: &Task) -> Result<String> {
    let (text, source) = match task {
        Task::Text(text) => (text.clone(), Source::Flag("--task")),
        Task::File(path) => {
            let source = Source::file(path, None);
            let text = crate::config::text::read_stream(path)?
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

pub(crate) fn find<'a>(config: &'a Config, name: &str) -> Result<(&'a str, &'a AgentConfig)> {
    let found =
        config.agents.get_key_value(name).or_else(|| config.agents.get_key_value(&name.to_lowercase()));
    found.map(|(name, agent)| (name.as_str(), agent)).ok_or_else(|| Error::UnknownAgent {
        name: name.to_owned(),
        nearest: nearest(name, config.agents.keys().map(String::as_str)),
        known: config.agents.keys().cloned().collect(),
    })
}

/// The configured agent, else the first preset that is installed.
fn choose<'a>(config: &'a Config, presets: &[String]) -> Result<Option<(&'a str, &'a AgentConfig)>> {
    if let Some(name) = &config.agent {
        return find(config, name).map(Some);
    }
    Ok(presets
        .iter()
        .filter_map(|name| find(config, name).ok())
        .find(|(_, agent)| is_installed(agent.command.first())))
}

/// No shell reads a configured command, so its program's `~` is ours to expand.
fn in_home(program: impl AsRef<Path>) -> OsString {
    strawpot_fs::in_home(program.as_ref()).unwrap_or_else(|| program.as_ref().into()).into()
}

pub(crate) fn is_installed(program: Option<&Argument>) -> bool {
    matches!(program, Some(Argument::Plain(program)) if which::which(in_home(program)).is_ok())
}

fn fill_arguments(
    agent: &AgentConfig,
    template: &[Argument],
    task: Option<&str>,
    prompt: Option<&str>,
    needs_task: bool,
) -> Vec<OsString> {
    fn words(argument: &Argument) -> &[String] {
        match argument {
            Argument::Plain(word) => std::slice::from_ref(word),
            Argument::Optional(words) => words,
        }
    }
    let takes_prompt = template.iter().flat_map(words).any(|word| word.contains("{prompt}"));
    let (task, prompt) = match (task, prompt) {
        (Some(task), Some(prompt)) if !takes_prompt => (Some(format!("{prompt}\n\n{task}")), None),
        (None, Some(prompt)) if !takes_prompt || needs_task => (Some(prompt.to_owned()), None),
        (task, prompt) => (task.map(str::to_owned), prompt.map(str::to_owned)),
    };
    let values = [("task", task), ("prompt", prompt)];
    let lacks_value = |word: &String| {
        values.iter().any(|(name, value)| value.is_none() && word.contains(&format!("{{{name}}}")))
    };
    let filling = values.each_ref().map(|(name, value)| (*name, value.as_deref().unwrap_or_default()));
    let used = template
        .iter()
        .filter(|argument| !matches!(argument, Argument::Optional(words) if words.iter().any(lacks_value)));
    let fill = |word: &String| match fill_placeholders(word, &filling) {
        text if agent.pad_leading_dash && word.starts_with('{') && text.starts_with('-') => {
            format!(" {text}")
        }
        text => text,
    };
    used.flat_map(words).map(fill).map(OsString::from).collect()
}

/// Replaces each `{name}` in one pass, so that braces in a value stay as they are.
pub(crate) fn fill_placeholders(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part
            .split_once('}')
            .and_then(|(name, rest)| Some((values.iter().find(|(known, _)| *known == name)?.1, rest)));
        let (start, rest) = known.unwrap_or(("{", part));
        filled.extend([start, rest]);
    }
    filled
}
