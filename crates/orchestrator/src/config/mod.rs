//! Settings: where they come from, what they may be, and which need trust.

mod claude;
mod document;
mod files;
mod json_schema;
mod layers;
mod limits;
mod problem;
mod roles;
mod schema;
mod secrets;
mod teams;
pub(crate) mod text;
mod trust;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use document::read_json_settings;
pub(crate) use layers::Layers;
pub use layers::{ConfigValue, Source};
pub use problem::ConfigProblem;
pub use schema::{Sensitivity, Setting, SettingKind};
pub(crate) use secrets::has_hidden_values;
pub use teams::TeamTask;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MergeStrategy {
    Ask,
    Merge,
    Squash,
    Rebase,
    Local,
    Pr,
    Auto,
    Branch,
    Discard,
}

impl MergeStrategy {
    pub const NAMES: &[&str] =
        &["ask", "merge", "squash", "rebase", "local", "pr", "auto", "branch", "discard"];

    /// Whether it can put the session's commits on the target or a remote.
    pub(crate) fn commits(self) -> bool {
        matches!(self, Self::Merge | Self::Squash | Self::Rebase | Self::Pr)
    }
}

impl fmt::Display for MergeStrategy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for MergeStrategy {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&name.to_lowercase()))
    }
}

/// The settings in force for a session. Its record holds a copy, frozen at the start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Config {
    pub(crate) isolation: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    /// `None` leaves it to the strategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) confine: Option<bool>,
    pub(crate) session: SessionConfig,
    pub(crate) worktree: FilesConfig,
    #[serde(default)]
    pub(crate) agents: BTreeMap<String, AgentConfig>,
    #[serde(default)]
    pub(crate) roles: BTreeMap<String, Role>,
    /// The strategies' own tables.
    #[serde(flatten)]
    pub(crate) tables: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SessionConfig {
    pub(crate) merge_strategy: MergeStrategy,
    pub(crate) pr_command: Vec<String>,
    pub(crate) branch_template: String,
    pub(crate) setup: Vec<String>,
    pub(crate) verify: Vec<String>,
    verify_timeout: String,
    pub(crate) teardown: Vec<String>,
    pub(crate) fix_attempts: u32,
    pub(crate) max_parallel: usize,
    pub(crate) cleanup_period_days: u64,
}

impl SessionConfig {
    pub(crate) fn verify_timeout(&self) -> Option<Duration> {
        humantime::parse_duration(&self.verify_timeout).ok()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FilesConfig {
    pub(crate) base_ref: String,
    pub(crate) sparse_paths: Vec<PathBuf>,
    pub(crate) symlink_directories: Vec<PathBuf>,
    pub(crate) include: Vec<String>,
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentConfig {
    pub(crate) command: Vec<Argument>,
    pub(crate) task_command: Vec<Argument>,
    /// `NAME` to pass a variable on, `NAME=value` to set one.
    pub(crate) env: Vec<String>,
    pub(crate) pad_leading_dash: bool,
    pub(crate) own_files: Vec<PathBuf>,
    pub(crate) local_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Argument {
    Plain(String),
    /// Left out, as a whole, if a placeholder in it has no value.
    Optional(Vec<String>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Role {
    pub(crate) prompt: String,
    pub(crate) read_only: bool,
    /// Any other keys, which override the config while the role is in use.
    #[serde(flatten)]
    pub(crate) settings: BTreeMap<String, serde_json::Value>,
}

impl Config {
    pub(crate) fn strategy_table(&self) -> serde_json::Value {
        self.table(&self.isolation)
    }

    /// Taken from the whole, because one table is both ours and a strategy's: `worktree`.
    pub(crate) fn table(&self, name: &str) -> serde_json::Value {
        serde_json::to_value(self)
            .ok()
            .and_then(|mut all| Some(all.get_mut(name)?.take()))
            .unwrap_or_default()
    }

    /// Puts the patterns of the checkout's `.worktreeinclude` before those of `include`.
    pub(crate) fn read_worktreeinclude(&mut self, top: &std::path::Path) -> crate::Result<()> {
        let text = text::read_list(&top.join(".worktreeinclude"))?.unwrap_or_default();
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let patterns = lines.chain(self.worktree.include.iter().map(|pattern| pattern.trim()));
        // In gitignore syntax `./x` matches nothing, but nobody who writes it means that.
        self.worktree.include = patterns
            .map(|pattern| pattern.strip_prefix("./").map_or(pattern.to_owned(), |rest| format!("/{rest}")))
            .collect();
        Ok(())
    }

    pub(crate) fn role(&self, name: Option<&str>) -> crate::Result<Option<&Role>> {
        let find = |name: &str| {
            self.roles.get(name).ok_or_else(|| crate::Error::UnknownRole {
                name: name.to_owned(),
                nearest: crate::suggest::nearest(name, self.roles.keys().map(String::as_str)),
                known: self.roles.keys().cloned().collect(),
            })
        };
        name.map(find).transpose()
    }
}
