//! The groups of flags that commands share, and the library's options that they stand for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strawpot_orchestrator::{AgentOptions, MergeOptions, MergeStrategy, RunOptions, StartOptions, Task};

use crate::complete;

/// The headings in a command's help.
pub(super) const AGENT: &str = "The agent";
const SESSION: &str = "The session";
const LANDING: &str = "Landing";

#[derive(Debug, Args)]
pub(crate) struct SessionArgs {
    /// How to isolate the session: worktree, overlay, docker, kubernetes, auto or none
    #[arg(long, value_name = "STRATEGY", add = complete::isolations(), help_heading = SESSION)]
    isolation: Option<String>,
    /// Where to start from: head, fresh, dirty or any revision
    #[arg(long, help_heading = SESSION)]
    base: Option<String>,
    /// The branch to land on [default: the one checked out now]
    #[arg(long, value_name = "BRANCH", help_heading = LANDING)]
    into: Option<String>,
    /// Work on this open pull request: start from its branch, and push to that
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["base", "into"], help_heading = SESSION)]
    pr: Option<String>,
    /// What to call it, which is also its id: lower-case letters, digits, - and _
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, help_heading = SESSION)]
    name: Option<String>,
    #[command(flatten)]
    landing: LandingArgs,
    /// Check out only this folder, and hold back changes outside it; can be repeated
    #[arg(long, value_name = "DIR", help_heading = SESSION)]
    sparse: Vec<String>,
    /// Make your checkout and other sessions read-only to it (needs bubblewrap)
    #[arg(long, help_heading = SESSION)]
    confine: bool,
    /// Check the merged result with this shell command instead of the config's; can be repeated
    #[arg(long, value_name = "CMD", value_parser = shell_command, help_heading = LANDING)]
    verify: Vec<String>,
    /// Trust the repository's settings for this run
    #[arg(long, help_heading = SESSION)]
    trust: bool,
}

#[derive(Debug, Args)]
pub(crate) struct LandingArgs {
    /// What becomes of the work
    #[arg(long, value_name = "STRATEGY", ignore_case = true, value_parser = merge_strategy(), help_heading = LANDING)]
    merge_strategy: Option<MergeStrategy>,
    /// The message for the commit that lands [default: the agent's, or else the task]
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, help_heading = LANDING)]
    message: Option<String>,
    /// Keep the environment afterwards; `merge` also lets an agent that is idle at its terminal go on
    #[arg(long, help_heading = LANDING)]
    keep: bool,
}

#[derive(Debug, Args)]
pub(crate) struct AgentArgs {
    /// What the agent should do, unattended
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, help_heading = AGENT)]
    task: Option<String>,
    /// Read the task from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "task", help_heading = AGENT)]
    task_file: Option<PathBuf>,
    /// A preset (claude, codex, gemini, opencode, aider, copilot, antigravity) or one of your [agents.NAME]
    #[arg(long, value_name = "NAME", add = complete::named_in("agents"), help_heading = AGENT)]
    agent: Option<String>,
    /// A prompt with settings: implementer, reviewer, lead or one of your own
    #[arg(long, value_name = "NAME", add = complete::named_in("roles"), help_heading = AGENT)]
    role: Option<String>,
    /// Give the agent a terminal although it has a task, to talk to it as it works
    #[arg(long, short, help_heading = AGENT)]
    interactive: bool,
    /// Stop the agent after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = AGENT)]
    timeout: Option<Duration>,
    #[command(flatten)]
    hosts: HostArgs,
}

#[derive(Debug, Args)]
pub(crate) struct HostArgs {
    /// Add to the network's allow-list: example.org, *.example.com or host:port; can be repeated
    #[arg(long, value_name = "HOST", help_heading = AGENT)]
    pub(crate) allow_host: Vec<String>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct Program {
    /// Run this instead of an agent
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct MergeArgs {
    #[command(flatten)]
    landing: LandingArgs,
    /// Land on this branch instead of the session's target
    #[arg(long, value_name = "BRANCH", help_heading = LANDING)]
    into: Option<String>,
    /// Check with this shell command instead of the session's own; can be repeated
    #[arg(long, value_name = "CMD", value_parser = shell_command, help_heading = LANDING)]
    verify: Vec<String>,
    /// Land changes outside the sparse cone too
    #[arg(long, help_heading = LANDING)]
    allow_out_of_scope: bool,
    /// Land what was captured although something was not, and keep the environment
    #[arg(long, help_heading = LANDING)]
    allow_incomplete: bool,
    /// Run none of the project's git hooks
    #[arg(long, help_heading = LANDING)]
    skip_hooks: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DiffArgs {
    /// A name, an id, a unique prefix of an id, or `latest`
    #[arg(add = complete::sessions())]
    pub(crate) id: String,
    /// Show how this session's files differ from the first's
    #[arg(add = complete::sessions())]
    pub(crate) other: Option<String>,
    /// Only which files changed, and by how much
    #[arg(long)]
    pub(crate) stat: bool,
    /// Only the names of the files that changed
    #[arg(long, conflicts_with = "stat")]
    pub(crate) name_only: bool,
    /// Print to the terminal itself
    #[arg(long)]
    pub(crate) no_pager: bool,
    /// Only these files or folders
    #[arg(last = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

fn merge_strategy() -> impl TypedValueParser<Value = MergeStrategy> {
    PossibleValuesParser::new(MergeStrategy::NAMES).try_map(|name| name.parse())
}

/// An unset variable in a script must not switch `verify` off.
pub(super) fn shell_command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty") } else { Ok(text.to_owned()) }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let parsed = seconds.or_else(|| humantime::parse_duration(text).ok());
    parsed.filter(|duration| !duration.is_zero()).ok_or("expected a length of time such as 90s, 15m or 2h")
}

impl AgentArgs {
    /// A task file is found from `directory`, as with `git -C`.
    pub(crate) fn options(self, program: Program, directory: &Path) -> AgentOptions {
        let file = self.task_file.map(|file| {
            if file == Path::new("-") {
                "/dev/stdin".into()
            } else {
                // A shell leaves the `~` of `--task-file=~/task.md` alone.
                let in_home =
                    file.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
                directory.join(in_home.unwrap_or(file)).components().collect()
            }
        });
        let mut options = AgentOptions::default();
        (options.command, options.agent, options.role, options.timeout) =
            (program.command, self.agent, self.role, self.timeout);
        (options.interactive, options.allow_hosts) = (self.interactive, self.hosts.allow_host);
        options.task = self.task.map(Task::Text).or(file.map(Task::File));
        options
    }
}

impl SessionArgs {
    pub(crate) fn options(self, agent: AgentOptions) -> StartOptions {
        let mut options = StartOptions::default();
        (options.agent, options.isolation, options.base, options.into, options.name) =
            (agent, self.isolation, self.base, self.into, self.name);
        LandingArgs {
            merge_strategy: options.merge_strategy,
            message: options.message,
            keep: options.keep,
        } = self.landing;
        (options.confine, options.pull_request) = (self.confine, self.pr);
        (options.sparse, options.verify, options.trust) = (self.sparse, self.verify, self.trust);
        options
    }
}

impl LandingArgs {
    pub(crate) fn options(self, agent: AgentOptions) -> RunOptions {
        let mut options = RunOptions::default();
        options.agent = agent;
        LandingArgs {
            merge_strategy: options.merge_strategy,
            message: options.message,
            keep: options.keep,
        } = self;
        options
    }
}

impl MergeArgs {
    pub(crate) fn options(self) -> MergeOptions {
        let mut options = MergeOptions::default();
        LandingArgs {
            merge_strategy: options.merge_strategy,
            message: options.message,
            keep: options.keep,
        } = self.landing;
        (options.into, options.verify, options.skip_hooks) = (self.into, self.verify, self.skip_hooks);
        (options.allow_out_of_scope, options.allow_incomplete) =
            (self.allow_out_of_scope, self.allow_incomplete);
        options
    }
}
