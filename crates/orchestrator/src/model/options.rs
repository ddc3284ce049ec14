//! What a caller can ask for. Start from `default()` and set the fields you need.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::merge_strategy::MergeStrategy;

/// What an agent is asked to do. An empty task is refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Task {
    /// The task itself.
    Text(String),
    /// A text file or a pipe to read the task from.
    File(PathBuf),
}

/// Which agent to run, and what to tell it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AgentOptions {
    /// A program and its arguments, run instead of a configured agent.
    pub command: Vec<OsString>,
    /// The name of a preset or a configured agent. `None` leaves the choice to the config.
    pub agent: Option<String>,
    /// The name of a role, whose prompt and settings then apply.
    pub role: Option<String>,
    /// What the agent is to do. Without one, it is started for a person to talk to.
    pub task: Option<Task>,
    /// How long the agent may run before it is stopped. `None` means no limit.
    pub timeout: Option<Duration>,
    /// Give the agent the terminal although it has a task, if the [`Frontend`](crate::Frontend) is attended.
    pub interactive: bool,
    /// Hosts to add to `network.allow`. At a start they also make the network an allow-list, unless the
    /// config says what it is.
    pub allow_hosts: Vec<String>,
}

/// How to start a session. What is set here overrides the config; `None` and empty lists leave it in force.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StartOptions {
    /// What runs in the session.
    pub agent: AgentOptions,
    /// The name of a registered strategy, or `auto`.
    pub isolation: Option<String>,
    /// What becomes of the work when the agent succeeds.
    pub merge_strategy: Option<MergeStrategy>,
    /// Where the session starts: `head`, `fresh` (the remote's default branch), `dirty` (the checkout with
    /// its uncommitted work) or a revision.
    pub base: Option<String>,
    /// The local branch to land on. By default it follows from the base, or is the parent session's branch.
    pub into: Option<String>,
    /// The session's id. By default one is made from the date and time.
    pub name: Option<String>,
    /// The message for commits that strawpot makes of the work, instead of a generated one.
    pub message: Option<String>,
    /// Keep the environment, whatever becomes of the work.
    pub keep: bool,
    /// The only folders to check out, relative to the top. Changes outside them are held back.
    pub sparse: Vec<String>,
    /// Make the user's checkout and strawpot's records read-only to the agent. `false` leaves it to the
    /// config.
    pub confine: bool,
    /// Shell commands that must pass on the merged result before it lands.
    pub verify: Vec<String>,
    /// Accept the repository's settings for this session alone, without recording trust in them.
    pub trust: bool,
    /// The number or URL of an open pull request. The session starts from its branch, and pushes to that.
    pub pull_request: Option<String>,
    /// An agent asks for this session, and not the user. The role or the agent that it chooses then cannot
    /// give the session less isolation, or a weaker gate, than the config has without them.
    pub asked_by_agent: bool,
    /// The running session whose delegate this is to be. It starts from that one's work, within its isolation
    /// and its gate, and is kept until it is merged onto its branch. `base`, `into`,
    /// `pull_request`, `trust` and `merge_strategy` do not apply.
    pub lead: Option<String>,
}

/// For running an agent in a session that exists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// What runs this time.
    pub agent: AgentOptions,
    /// For `resume`: how to land afterwards, instead of the session's own way.
    pub merge_strategy: Option<MergeStrategy>,
    /// Replaces the session's [`StartOptions::message`].
    pub message: Option<String>,
    /// Keep the environment, whatever becomes of the work. `false` leaves the session's own choice in force.
    pub keep: bool,
    /// Hand the agent its conflict, its failed verify, or its pull request's failed checks and open comments.
    /// A task that is given is added to that.
    pub fix: bool,
    /// Start a new conversation, instead of continuing the agent's last.
    pub fresh: bool,
}

/// How to land a session's work.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// How to land, instead of the session's own way.
    pub merge_strategy: Option<MergeStrategy>,
    /// The local branch to land on, instead of the session's target.
    pub into: Option<String>,
    /// The message for commits that this landing makes, instead of the session's own.
    pub message: Option<String>,
    /// Commands to run instead of the session's own `verify`.
    pub verify: Vec<String>,
    /// Land changes outside the sparse cone too.
    pub allow_out_of_scope: bool,
    /// Land what was captured although something was not. The environment then stays.
    pub allow_incomplete: bool,
    /// Keep the environment after the work has landed. An agent that is idle at its terminal goes on too.
    pub keep: bool,
    /// Land only the changes to these paths, as one commit, and keep the rest. They are git's pathspecs,
    /// counted from the caller's folder.
    pub only: Vec<PathBuf>,
    /// Run none of the project's git hooks.
    pub skip_hooks: bool,
    /// For a gate outside the queue: run it even if the tree has passed, and without the caches of earlier runs.
    pub(crate) is_fresh: bool,
}

/// Which changes to show.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Another session, whose files are the old side instead of those that the session started with.
    pub from: Option<String>,
    /// Only these paths, as in [`MergeOptions::only`].
    pub paths: Vec<PathBuf>,
}
