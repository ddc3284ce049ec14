//! The command line.

mod flags;
mod help;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};

use self::flags::{AGENT, shell_command};
pub(crate) use self::flags::{
    AgentArgs, DiffArgs, HostArgs, LandingArgs, MergeArgs, Program, SessionArgs, duration,
};
pub(crate) use self::help::{parse, public};
use crate::complete::{self, Shell};
use crate::examples;

pub(crate) const MOST_ATTEMPTS: u8 = 100;

#[derive(Debug, Parser)]
#[command(name = "strawpot")]
pub(crate) struct Cli {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, display_order = 900)]
    pub(crate) directory: Option<PathBuf>,
    /// Print one JSON value on stdout, and never prompt
    #[arg(long, global = true, display_order = 901)]
    pub(crate) json: bool,
    /// Log each step and git command (RUST_LOG works too)
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 902)]
    pub(crate) verbose: u8,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run an agent in a new session, apart from your files
    #[command(after_help = examples::START)]
    Start {
        #[command(flatten)]
        agent: AgentArgs,
        #[command(flatten)]
        session: SessionArgs,
        /// Run in the background, and print the session's id
        #[arg(long, short)]
        detach: bool,
        /// Run the task N times from one base, and land none; `--agent a,b` spreads them over agents
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MOST_ATTEMPTS)))]
        attempts: Option<u8>,
        #[command(flatten)]
        program: Program,
    },
    /// Run a configured team's tasks, one session each
    #[command(after_help = examples::TEAM)]
    Team {
        /// One of your [teams.NAME]
        #[arg(value_name = "NAME", add = complete::named_in("teams"))]
        team: String,
        /// Only print the plan
        #[arg(long, short = 'n')]
        dry_run: bool,
        /// Run in the background, and print the sessions' ids
        #[arg(long, short)]
        detach: bool,
        #[command(flatten)]
        session: SessionArgs,
        /// For the tasks that name no agent
        #[arg(long, value_name = "NAME", add = complete::named_in("agents"), help_heading = AGENT)]
        agent: Option<String>,
        /// Stop each agent after this long, such as 90s or 2h
        #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = AGENT)]
        timeout: Option<Duration>,
        #[command(flatten)]
        hosts: HostArgs,
    },
    /// Make a session with no agent, and print its folder
    #[command(after_help = examples::CREATE)]
    Create {
        #[command(flatten)]
        agent: AgentArgs,
        #[command(flatten)]
        session: SessionArgs,
    },
    /// Run another agent or a command in a session
    #[command(after_help = examples::EXEC)]
    Exec {
        /// By default the session you are in, or the only one
        #[arg(add = complete::sessions())]
        id: Option<String>,
        #[command(flatten)]
        agent: AgentArgs,
        #[command(flatten)]
        program: Program,
    },
    /// Go on with a session that has ended, or let it fix its work
    #[command(after_help = examples::RESUME)]
    Resume {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        /// Hand the agent its conflict, failed verify or pull request's feedback, then try to land again
        #[arg(long, conflicts_with = "interactive")]
        fix: bool,
        /// Start a new conversation
        #[arg(long)]
        fresh: bool,
        /// Run in the background, and print the session's id
        #[arg(long, short)]
        detach: bool,
        #[command(flatten)]
        agent: AgentArgs,
        #[command(flatten)]
        landing: LandingArgs,
        #[command(flatten)]
        program: Program,
    },
    /// Send a session's agent a message, whether it is busy or done
    #[command(alias = "reply", after_help = examples::SEND)]
    Send {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        /// The message, or - to read it from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// List the sessions that need you, in all projects
    Inbox {
        /// First take out those that have only finished
        #[arg(long)]
        clear: bool,
    },
    /// Stop sessions and their delegates, and keep their work
    Stop {
        /// Each a name, an id, a unique prefix of an id, or `latest`
        #[arg(required = true, value_name = "ID", add = complete::sessions())]
        ids: Vec<String>,
    },
    /// Join a background session's terminal, or follow its output
    Attach {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
    },
    /// Print what a session's agents and commands have printed
    Logs {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        /// Go on until the session ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Wait for sessions to end, and exit as they would have
    #[command(after_help = examples::WAIT)]
    Wait {
        /// By default all that run, and those that have ended in the background unseen
        #[arg(value_name = "ID", add = complete::sessions())]
        ids: Vec<String>,
        /// Return with the first that ends or needs you
        #[arg(long)]
        any: bool,
    },
    /// See and steer all sessions on one screen
    #[command(after_help = examples::WATCH)]
    Watch,
    /// Compare the attempts that were started under one name
    Compare {
        /// The `--name` that they were started with
        #[arg(value_name = "NAME", add = complete::groups())]
        group: String,
    },
    /// Land one attempt, and discard the others
    #[command(after_help = examples::PICK)]
    Pick {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        #[command(flatten)]
        options: MergeArgs,
    },
    /// List the unfinished sessions, with their changes and conflicts
    #[command(visible_alias = "list", aliases = ["ls", "status"])]
    Sessions {
        /// Include finished ones
        #[arg(long, short)]
        all: bool,
        /// First ask the forge how the pull requests stand, and wait for its answer
        #[arg(long)]
        refresh: bool,
    },
    /// Describe a session
    Show {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
    },
    /// Show a session's changes, uncommitted ones included
    #[command(after_help = examples::DIFF)]
    Diff(DiffArgs),
    /// Open a shell among a session's files
    Shell {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
    },
    /// Open a session's folder in your editor
    Open {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
    },
    /// Check a session's work as it would land, without landing it
    Verify {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        /// Check with this shell command instead of the session's own; can be repeated
        #[arg(long, value_name = "CMD", value_parser = shell_command)]
        verify: Vec<String>,
        /// Run them even if these files have passed before, and without the caches of earlier runs
        #[arg(long)]
        fresh: bool,
    },
    /// Bring their target branch's new commits into sessions
    Sync {
        /// Each a name, an id, a unique prefix of an id, or `latest`
        #[arg(required = true, value_name = "ID", add = complete::sessions())]
        ids: Vec<String>,
    },
    /// Print a session's folder
    Path {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
    },
    /// Land sessions, in order; one that is held does not stop the rest
    #[command(alias = "land", after_help = examples::MERGE)]
    Merge {
        /// Each a name, an id, a unique prefix of an id, or `latest`
        #[arg(required_unless_present = "all", value_name = "ID", add = complete::sessions())]
        ids: Vec<String>,
        /// Every session that is ready, oldest first, but no attempt and nothing that you have undone
        #[arg(long, short, conflicts_with_all = ["ids", "only", "message"])]
        all: bool,
        /// Land only the changes to this file or folder, and keep the rest; can be repeated
        #[arg(long, value_name = "PATH")]
        only: Vec<PathBuf>,
        #[command(flatten)]
        options: MergeArgs,
    },
    /// Drop sessions' work; `merge` or `resume` can bring it back
    Discard {
        /// Each a name, an id, a unique prefix of an id, or `latest`
        #[arg(required = true, value_name = "ID", add = complete::sessions())]
        ids: Vec<String>,
        /// Also destroy, for good, what cannot be captured (such as a nested repository)
        #[arg(long)]
        force: bool,
    },
    /// Take back a landing
    #[command(after_help = examples::UNDO)]
    Undo {
        /// By default the most recent landing
        #[arg(add = complete::sessions())]
        id: Option<String>,
    },
    /// Free what is old, but never work that has not landed
    Gc {
        /// Only say what would be freed
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Write a .strawpot/config.toml that fits this project
    Init,
    /// Check what works on this machine, and say how to mend the rest
    Doctor,
    /// Show every setting and where it came from
    Config {
        /// Print the JSON schema of the config file instead
        #[arg(long, conflicts_with = "role")]
        schema: bool,
        /// As this role would have them
        #[arg(long, value_name = "NAME", add = complete::named_in("roles"))]
        role: Option<String>,
    },
    /// Allow this repository's settings to run commands
    Trust {
        /// Withdraw trust instead
        #[arg(long)]
        revoke: bool,
    },
    /// Print a script that completes commands, flags and session ids
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// Your shell
        shell: Shell,
    },
    /// Write the manual pages into a folder
    Man {
        /// It is made if it is missing
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Let an agent start and land sessions, as an MCP server on stdio
    #[command(after_help = examples::MCP)]
    Mcp,
    /// Serve another tool's worktree hooks, given as JSON on stdin
    Hook {
        /// The tool that calls
        tool: Tool,
    },
    /// Run a queued session, as the background half of `--detach`
    #[command(hide = true)]
    Supervise {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        #[arg(long)]
        terminal: bool,
    },
    /// Serve a lead its tools, from outside its session
    #[command(hide = true)]
    ServeLead { id: String },
    /// Delete large folders and sweep old records, in the background
    #[command(name = "chores", hide = true)]
    Maintenance,
    /// Ask the forge about the pull requests whose last answer is this old, in the background
    #[command(hide = true)]
    AskForge { seconds: u64 },
    /// Add what a terminal shows to a session's log, given its output on stdin
    #[command(hide = true)]
    RecordOutput {
        /// A name, an id, a unique prefix of an id, or `latest`
        #[arg(add = complete::sessions())]
        id: String,
        /// The terminal's device, which tells its size
        #[arg(long)]
        tty: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Tool {
    /// Claude Code's WorktreeCreate and WorktreeRemove
    Claude,
}

impl Command {
    /// Whether a signal should wait for a safe point. The others can die where they stand.
    pub(crate) fn must_finish_cleanly(&self) -> bool {
        !matches!(
            self,
            Self::Sessions { .. }
                | Self::Show { .. }
                | Self::Diff(_)
                | Self::Open { .. }
                | Self::Path { .. }
                | Self::Config { .. }
                | Self::Hook { .. }
                | Self::Attach { .. }
                | Self::Logs { .. }
                | Self::Wait { .. }
                | Self::Inbox { .. }
                | Self::Compare { .. }
                | Self::RecordOutput { .. }
                | Self::Maintenance
                | Self::Doctor
        )
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::Cli;

    #[test]
    fn every_example_parses() {
        let top = super::public();
        let texts = top
            .get_subcommands()
            .chain([&top])
            .filter_map(|command| Some(command.get_after_help()?.to_string()));
        let mut parsed = 0;
        for text in texts {
            for line in text.lines().filter_map(|line| line.strip_prefix("  strawpot ")) {
                let command = line.split("   ").next().unwrap().split(['&', '|', '<']).next().unwrap();
                Cli::try_parse_from(shell_words::split(&format!("strawpot {command}")).unwrap()).unwrap();
                parsed += 1;
            }
        }
        assert!(parsed > 20);
    }
}
