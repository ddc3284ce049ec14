//! Every key that the config has.

use serde_json::{Value, json};

use crate::MergeStrategy;
use crate::context::{AUTO, Context};

/// One config key.
#[derive(Clone, Debug)]
pub struct Setting {
    /// `*` stands for a name of the user's choosing.
    pub(super) path: Vec<&'static str>,
    pub(super) kind: SettingKind,
    pub(super) sensitivity: Sensitivity,
    pub(super) default: Option<Value>,
    pub(super) check: Option<Check>,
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
    /// If it names a strategy that protects nothing, or less than the user's.
    IfLessIsolated,
}

impl Setting {
    /// `key` is dotted, and for a strategy relative to its table.
    pub fn new(key: &'static str, kind: SettingKind, sensitivity: Sensitivity) -> Self {
        Self { path: key.split('.').collect(), kind, sensitivity, default: None, check: None }
    }

    /// `check` sees the text, or each text of a list. Its error follows the key's name, as in "must be a size".
    pub fn checked_by(self, check: fn(&str) -> Result<(), String>) -> Self {
        Self { check: Some(check), ..self }
    }

    pub fn with_default(self, default: impl Into<Value>) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    fn under(&self, table: &[&'static str]) -> Self {
        Self { path: [table, &self.path].concat(), ..self.clone() }
    }
}

pub(super) struct Schema {
    pub(super) settings: Vec<Setting>,
}

impl Schema {
    /// The first strategy is the default one.
    pub(super) fn new(context: &Context) -> Self {
        use Sensitivity::{Always, IfLessIsolated, IfLowered, IfOff, Never, OneOf};
        use SettingKind::{
            Arguments, Choice, Command, Count, Duration, Flag, Folders, Template, Text, Texts, Variables,
        };

        let strategies = &context.strategies;
        let mut names: Vec<_> = strategies.iter().map(|strategy| strategy.name()).collect();
        names.extend(context.automatic.first().map(|_| AUTO));
        let pr_command =
            ["gh", "pr", "create", "--fill", "--base", "{base_branch}", "--head", "{session_branch}"];
        let mut settings = vec![
            Setting::new("isolation", Choice(names.clone()), IfLessIsolated)
                .with_default(names.first().copied().unwrap_or_default()),
            Setting::new("agent", Text, Never),
            Setting::new("confine", Flag, IfOff),
            Setting::new(
                "session.merge_strategy",
                Choice(MergeStrategy::NAMES.to_vec()),
                OneOf(&["pr", "auto"]),
            )
            .with_default("ask"),
            Setting::new(
                "session.pr_command",
                Command(&["base_branch", "session_branch", "session_id", "message"]),
                Always,
            )
            .with_default(pr_command),
            Setting::new(
                "session.branch_template",
                Template(&["session_id", "base", "date", "uuid", "role"]),
                Never,
            )
            .with_default("strawpot/{session_id}"),
            Setting::new("session.setup", Texts, Always).with_default(json!([])),
            Setting::new("session.verify", Texts, Always).with_default(json!([])),
            Setting::new("session.verify_timeout", Duration, Never).with_default("30m"),
            Setting::new("session.teardown", Texts, Always).with_default(json!([])),
            Setting::new("session.fix_attempts", Count, Never).with_default(0),
            Setting::new("session.max_parallel", Count, Never).with_default(0),
            Setting::new("session.cleanup_period_days", Count, IfLowered).with_default(30),
            Setting::new("worktree.base_ref", Text, Never).with_default("head"),
            Setting::new("worktree.sparse_paths", Folders, Never).with_default(json!([])),
            Setting::new("worktree.symlink_directories", Folders, Never).with_default(json!([])),
            Setting::new("worktree.include", Texts, Never).with_default(json!([])),
        ];
        for strategy in strategies {
            settings.extend(strategy.settings().iter().map(|setting| setting.under(&[strategy.name()])));
        }
        let in_roles: Vec<_> = settings
            .iter()
            .map(|setting| Setting { default: None, ..setting.under(&["roles", "*"]) })
            .collect();
        settings.extend(in_roles);
        settings.extend([
            Setting::new("roles.*.prompt", Text, Never),
            Setting::new("roles.*.read_only", Flag, IfLowered),
            Setting::new("agents.*.command", Arguments, Always),
            Setting::new("agents.*.task_command", Arguments, Always),
            Setting::new("agents.*.env", Variables, Always),
            Setting::new("agents.*.pad_leading_dash", Flag, Never),
            Setting::new("teams.*.tasks", SettingKind::Tasks, Sensitivity::IfCommands),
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
