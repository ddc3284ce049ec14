//! The traits that teach the orchestrator one agent program: its flags, its output and its screen.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::model::{Activity, Report, Screen, Usage};

/// Makes an agent program report by itself. It is used for every configured agent whose command runs
/// that program, so a user who overrides a preset keeps both their flags and the reports.
pub trait AgentDriver: Send + Sync {
    /// The program's file name.
    fn program(&self) -> &'static str;

    /// Whether [`Self::prepare`] obeys [`Invocation::resume`].
    fn can_resume(&self) -> bool {
        false
    }

    /// Adds to the command what the program needs, and returns what makes sense of this run. This blocks.
    fn prepare(&self, invocation: &mut Invocation) -> Box<dyn AgentObserver>;
}

/// One run of an agent, about to start.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Invocation {
    /// The program and its arguments, as configured and filled in.
    pub command: Vec<OsString>,
    /// The position of the argument that holds the task, if one does.
    pub task_at: Option<usize>,
    /// A task for the terminal that the command has no place for. A driver that finds one takes it from here.
    pub unplaced_task: Option<String>,
    /// Whether it gets a terminal. Otherwise it has a task, and its output is read.
    pub interactive: bool,
    /// A conversation that the command is to continue, and does not name yet.
    pub resume: Option<String>,
    /// What the earlier runs of the conversation have used, for a program that only tells a running total.
    pub earlier_usage: Usage,
    /// What strawpot runs it in.
    pub enclosure: Enclosure,
    /// The top of the session's files, as this host sees it.
    pub workdir: PathBuf,
    /// The top of the project's main checkout.
    pub project: PathBuf,
    /// The top of the user's checkout that the session was started from.
    pub checkout: PathBuf,
    /// Where the user stood in that checkout.
    pub subfolder: PathBuf,
    /// The shell commands that its work has to pass.
    pub verify: Vec<String>,
    /// If the agent is to propose a commit message: the subjects of the project's latest commits, for their style.
    pub commit_style: Option<Vec<String>>,
    /// Sentences for the user, which the driver adds.
    pub notices: Vec<String>,
    /// Set if the proxy holds the agent's key. The agent must then call its model by way of that.
    pub proxied_key: Option<ProxiedKey>,
    /// For a lead: a shell script, in its environment, that is an MCP server on stdio. A driver that can tell
    /// the program to start it takes it from here.
    pub tool_server: Option<PathBuf>,
}

/// Where an agent finds its model and its stand-in for a key, under an allow-list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProxiedKey {
    /// The base URL to use. The agent's `base_url_variable` has it too.
    pub url: String,
    /// The variables that have a stand-in, in the order of the agent's `keys`.
    pub variables: Vec<String>,
    /// For the driver to set: the base URL that the program's own settings have, in place of the usual one.
    pub users_url: Option<String>,
}

/// What stands between an agent and this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enclosure {
    /// Nothing: it is a process like any other of the user's.
    #[default]
    Open,
    /// A sandbox on this machine, with the user's HOME.
    Confined,
    /// A machine of its own, with a HOME of its own.
    Container,
}

/// Makes sense of one run of an agent, and notes what it learns in the run's [`Report`].
pub trait AgentObserver: Send {
    /// Reads a line of an unattended run's stdout, and returns lines for people in its place.
    /// `None` means that it is not understood, and passes through as it is.
    fn output(&mut self, _line: &str, _report: &mut Report) -> Option<Vec<String>> {
        None
    }

    /// Reads a line of `STRAWPOT_REPORT`, which may come from a hook that the driver has set up.
    fn hook(&mut self, _line: &Value, _report: &mut Report) {}

    /// What the agent's terminal shows it to be doing; `None` if it does not tell.
    fn screen(&mut self, _screen: &Screen, _report: &mut Report) -> Option<Activity> {
        None
    }

    /// The same by other means, for a terminal that cannot be read. This blocks.
    fn without_screen(&mut self, _report: &mut Report) -> Option<Activity> {
        None
    }

    /// Whether the agent is always seen to become [`Activity::Idle`]. A message is then typed at no other time.
    fn tells_when_idle(&self) -> bool {
        false
    }
}

/// The registered drivers.
#[derive(Default)]
pub(crate) struct Drivers(Vec<Arc<dyn AgentDriver>>);

impl Drivers {
    pub(crate) fn add(&mut self, drivers: impl IntoIterator<Item = Arc<dyn AgentDriver>>) {
        self.0.extend(drivers);
    }

    /// The driver for a command of the configured `agent`, and where in `words` its program is. That is the
    /// first word, except for an agent with the program's own name: it may run behind `env`, `npx` or the like.
    pub(crate) fn find(&self, agent: &str, words: &[OsString]) -> Option<(&dyn AgentDriver, usize)> {
        let drivers = || self.0.iter().map(Arc::as_ref);
        let direct = drivers().find(|driver| words.first().is_some_and(|word| names(word, driver.program())));
        if let Some(driver) = direct {
            return Some((driver, 0));
        }
        let driver = drivers().find(|driver| driver.program() == agent)?;
        Some((driver, words.iter().position(|word| names(word, agent))?))
    }
}

/// Whether `word` is `program`, a path to it, or an npm package of it such as `@maker/program-cli`.
fn names(word: &OsStr, program: &str) -> bool {
    let name = Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default();
    name == program || (word.as_encoded_bytes().starts_with(b"@") && name.starts_with(program))
}
