//! Every key that the config has.

use std::path::Path;

use serde_json::{Value, json};

use crate::model::{MergeStrategy, Protection};

/// One config key.
#[derive(Clone, Debug)]
pub struct Setting {
    /// `*` stands for a name of the user's choosing.
    pub(super) path: Vec<&'static str>,
    pub(super) kind: SettingKind,
    pub(super) sensitivity: Sensitivity,
    pub(super) default: Option<Value>,
    pub(super) check: Option<Check>,
    pub(super) about: &'static str,
}

type Check = fn(&str) -> Result<(), String>;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    Flag,
    /// A whole number, zero or more.
    Count,
    Text,
    Choice(Vec<&'static str>),
    /// Such as `90s` or `1h 30m`; a bare number means seconds.
    Duration,
    Texts,
    /// Text or a number, which becomes text.
    Word,
    /// A list of those.
    Words,
    /// Paths inside the repository.
    Folders,
    /// Text that may hold these placeholders and no others.
    Template(&'static [&'static str]),
    /// A command line or argument list that may hold these placeholders.
    Command(&'static [&'static str]),
    /// An agent's argument list, in which a nested list is optional.
    Arguments,
    /// `NAME` or `NAME=value` entries, or a table. The values are never stored or shown.
    Variables,
    /// A team's tasks.
    Tasks,
}

/// When a value that comes from the repository needs the user's trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sensitivity {
    Never,
    /// Unless it is empty and overrides nothing of the user's.
    Always,
    /// If it is one of these.
    OneOf(&'static [&'static str]),
    /// If it is none of these.
    Unless(&'static [&'static str]),
    /// If the user configured something else.
    IfOverriding,
    /// If it is lower than what the user configured.
    IfLowered,
    /// If one of its tasks has a command.
    IfCommands,
    /// If it is false.
    IfOff,
    /// If it names a strategy that protects nothing, or less than the user's, or that would obey the repository.
    IfLessIsolated,
}

impl Setting {
    /// `key` is dotted, and for a strategy relative to its table.
    pub fn new(key: &'static str, kind: SettingKind, sensitivity: Sensitivity) -> Self {
        Self { path: key.split('.').collect(), kind, sensitivity, default: None, check: None, about: "" }
    }

    /// `check` sees the text, or each text of a list. Its error follows the key's name, as in "must be a size".
    pub fn checked_by(self, check: fn(&str) -> Result<(), String>) -> Self {
        Self { check: Some(check), ..self }
    }

    /// A sentence for the JSON schema, which editors show.
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub fn with_default(self, default: impl Into<Value>) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    fn under(&self, table: &[&'static str]) -> Self {
        Self { path: [table, &self.path].concat(), ..self.clone() }
    }
}

fn is_not_empty(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("must not be empty".to_owned()) } else { Ok(()) }
}

/// The value of `isolation` that takes the first strategy that the host can provide.
pub(crate) const AUTO: &str = "auto";

/// What config needs to know about the registered strategies.
#[derive(Default)]
pub(crate) struct Catalog {
    /// The first is the default.
    pub(crate) strategies: Vec<StrategyFacts>,
    /// The strategies that [`AUTO`] tries, in order.
    pub(crate) automatic: Vec<&'static str>,
}

/// The answers of one [`IsolationStrategy`](crate::IsolationStrategy) to its methods of the same names.
pub(crate) struct StrategyFacts {
    pub(crate) name: &'static str,
    pub(crate) protection: Protection,
    pub(crate) settings: Vec<Setting>,
    pub(crate) obeys_files_of: Box<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Catalog {
    pub(super) fn find(&self, name: &str) -> Option<&StrategyFacts> {
        self.strategies.iter().find(|strategy| strategy.name == name)
    }

    /// What an `isolation` setting promises: for `auto`, no more than its last resort.
    pub(crate) fn protection(&self, isolation: &str) -> Option<Protection> {
        let name = if isolation == AUTO { self.automatic.last()? } else { isolation };
        self.find(name).map(|strategy| strategy.protection)
    }
}

/// Our own keys, and those of the strategies.
pub(super) struct Schema {
    pub(super) settings: Vec<Setting>,
}

impl Schema {
    pub(super) fn new(catalog: &Catalog) -> Self {
        use Sensitivity::{Always, IfLessIsolated, IfLowered, IfOff, Never, OneOf};
        use SettingKind::{
            Arguments, Choice, Command, Count, Duration, Flag, Folders, Template, Text, Texts, Variables,
        };

        let strategies = &catalog.strategies;
        let mut names: Vec<_> = strategies.iter().map(|strategy| strategy.name).collect();
        names.extend(catalog.automatic.first().map(|_| AUTO));
        let pr_command =
            ["gh", "pr", "create", "--fill", "--base", "{base_branch}", "--head", "{session_branch}"];
        let mut settings = vec![
            Setting::new("isolation", Choice(names.clone()), IfLessIsolated).about("How a session is kept apart from your checkout.")
                .with_default(names.first().copied().unwrap_or_default()),
            Setting::new("agent", Text, Never).about("The agent to run. By default, the first preset that is on PATH."),
            Setting::new("confine", Flag, IfOff).about("Make your checkout, other sessions and the records read-only to the agent. Needs bubblewrap."),
            Setting::new(
                "session.merge_strategy",
                Choice(MergeStrategy::NAMES.to_vec()),
                OneOf(&["pr", "auto"]),
            ).about("What becomes of a session's work.")
            .with_default("ask"),
            Setting::new(
                "session.pr_command",
                Command(&["base_branch", "session_branch", "session_id", "message"]),
                Always,
            ).about("Opens the pull request, once the branch is pushed.")
            .with_default(pr_command),
            Setting::new(
                "session.branch_template",
                Template(&["session_id", "base", "date", "uuid", "role"]),
                Never,
            ).about("The name of a session's branch.")
            .with_default("strawpot/{session_id}"),
            Setting::new("session.setup", Texts, Always).about("Shell commands that run in a new environment, before the agent.").with_default(json!([])),
            Setting::new("session.verify", Texts, Always).about("Shell commands that must pass on the merged result before it lands.").with_default(json!([])),
            Setting::new("session.verify_timeout", Duration, Never).about("How long setup and verify together may take on the merged result.").with_default("30m"),
            Setting::new("session.teardown", Texts, Always).about("Shell commands that run before an environment is removed.").with_default(json!([])),
            Setting::new("session.fix_attempts", Count, Never).about("How often a conflict or a failed verify goes back to the agent.").with_default(0),
            Setting::new("session.max_parallel", Count, Never).about("How many sessions of the project run at once; 0 for no limit.").with_default(0),
            Setting::new("session.cleanup_period_days", Count, IfLowered).about("How long finished sessions can be undone or brought back.").with_default(30),
            Setting::new("worktree.base_ref", Text, Never).checked_by(is_not_empty).about("Where sessions start: head, fresh, dirty or any revision.").with_default("head"),
            Setting::new("worktree.sparse_paths", Folders, Never).about("Check out only these folders, and hold back changes outside them.").with_default(json!([])),
            Setting::new("worktree.symlink_directories", Folders, Never).about("Folders of your checkout to link into each session.").with_default(json!([])),
            Setting::new("worktree.include", Texts, Never).about("Ignored files and folders to copy into each session, in gitignore syntax.").with_default(json!([])),
        ];
        for strategy in strategies {
            settings.extend(strategy.settings.iter().map(|setting| setting.under(&[strategy.name])));
        }
        let in_roles: Vec<_> = settings
            .iter()
            .map(|setting| Setting { default: None, ..setting.under(&["roles", "*"]) })
            .collect();
        settings.extend(in_roles);
        settings.extend([
            Setting::new("roles.*.prompt", Text, Never).about("What the agent is told, beside its task."),
            Setting::new("roles.*.read_only", Flag, IfLowered)
                .about("A reviewer: it sees your uncommitted work, and nothing that it changes lands."),
            Setting::new("agents.*.command", Arguments, Always)
                .about("The arguments for a person at a terminal."),
            Setting::new("agents.*.task_command", Arguments, Always)
                .about("The arguments for an unattended task."),
            Setting::new("agents.*.env", Variables, Always)
                .about("NAME passes a variable into a container; NAME=value sets one."),
            Setting::new("agents.*.pad_leading_dash", Flag, Never).about(
                "Put a space before a task that starts with a dash, so that it is not read as a flag.",
            ),
            Setting::new("agents.*.own_files", Folders, Never)
                .about("Files and folders that the agent keeps for itself, which never land."),
            Setting::new("agents.*.local_files", Folders, Never).about(
                "The user's own instructions for the agent, in any folder. Ignored ones are copied in.",
            ),
            Setting::new("teams.*.tasks", SettingKind::Tasks, Sensitivity::IfCommands)
                .about("One session each."),
        ]);
        Self { settings }
    }

    /// The settings at or below `path`.
    pub(super) fn below<'a>(&'a self, path: &'a [String]) -> impl Iterator<Item = &'a Setting> {
        self.settings.iter().filter(move |setting| {
            setting.path.len() >= path.len()
                && setting.path.iter().zip(path).all(|(expected, key)| expected == key || *expected == "*")
        })
    }

    pub(super) fn find<'a>(&'a self, path: &'a [String]) -> Option<&'a Setting> {
        self.below(path).find(|setting| setting.path.len() == path.len())
    }
}
