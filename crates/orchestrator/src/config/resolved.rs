//! The settings in force, once all layers are applied.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text;
use crate::model::{Error, MergeStrategy, NetworkAccess, Result, nearest};

/// The settings in force for a session. Its record holds a copy, frozen at the start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Config {
    pub(crate) isolation: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    /// `None` leaves it to the strategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) confine: Option<bool>,
    #[serde(default)]
    pub(crate) hide: Vec<PathBuf>,
    #[serde(default)]
    pub(crate) network: NetworkConfig,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NetworkConfig {
    pub(crate) access: NetworkAccess,
    pub(crate) allow: Vec<String>,
    /// The hosts that an earlier layer allowed and a later one left out. When the config is read again, they
    /// must not count as newly added.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) overridden: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SessionConfig {
    pub(crate) merge_strategy: MergeStrategy,
    pub(crate) pr_command: Vec<String>,
    pub(crate) branch_template: String,
    pub(crate) setup: Vec<String>,
    pub(crate) verify: Vec<String>,
    verify_timeout: String,
    #[serde(flatten)]
    pub(crate) pace: Pace,
    #[serde(default)]
    pub(crate) commit_hooks: bool,
    pub(crate) teardown: Vec<String>,
    #[serde(default)]
    pub(crate) notify_command: Vec<Argument>,
    pub(crate) fix_attempts: u32,
    pub(crate) max_parallel: usize,
    #[serde(flatten)]
    pub(crate) delegation: Delegation,
    pub(crate) cleanup_period_days: u64,
}

/// How quickly `verify` may go about its work. Unlike the rest, these say nothing about what may land.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pace {
    pub(crate) verify_jobs: usize,
    pub(crate) verify_cache: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { verify_jobs: 1, verify_cache: true }
    }
}

/// How much a lead may delegate.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Delegation {
    pub(crate) max_delegates: usize,
    pub(crate) max_delegation_depth: usize,
}

impl Default for Delegation {
    fn default() -> Self {
        Self { max_delegates: 8, max_delegation_depth: 2 }
    }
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
    pub(crate) resume_command: Vec<Argument>,
    pub(crate) resume_task_command: Vec<Argument>,
    /// `NAME` to pass a variable on, `NAME=value` to set one.
    pub(crate) env: Vec<String>,
    pub(crate) pad_leading_dash: bool,
    pub(crate) own_files: Vec<PathBuf>,
    pub(crate) local_files: Vec<PathBuf>,
    /// Relative to the agent's HOME.
    pub(crate) conversation_files: Vec<PathBuf>,
    #[serde(flatten)]
    pub(crate) provider: ProviderConfig,
}

/// How an agent reaches its model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProviderConfig {
    pub(crate) hosts: Vec<String>,
    /// The names of the variables that can hold its key.
    pub(crate) keys: Vec<String>,
    /// How its keys begin, so that one can be found in a file.
    pub(crate) key_prefixes: Vec<String>,
    pub(crate) key_help: String,
    pub(crate) base_url: String,
    pub(crate) base_url_variable: String,
    /// Each starts with `~` or with a variable.
    pub(crate) login_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Argument {
    Plain(String),
    /// Left out, as a whole, if a placeholder in it has no value.
    Optional(Vec<String>),
}

impl Argument {
    pub(crate) fn words(&self) -> &[String] {
        match self {
            Self::Plain(word) => std::slice::from_ref(word),
            Self::Optional(words) => words,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Role {
    pub(crate) prompt: String,
    pub(crate) read_only: bool,
    pub(crate) delegate: bool,
    /// Any other keys, which override the config while the role is in use.
    #[serde(flatten)]
    pub(crate) settings: BTreeMap<String, serde_json::Value>,
}

impl Config {
    /// The table of the strategy that `isolation` names.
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
    pub(crate) fn read_worktreeinclude(&mut self, top: &Path) -> Result<()> {
        let text = text::read_list(&top.join(".worktreeinclude"))?.unwrap_or_default();
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let patterns = lines.chain(self.worktree.include.iter().map(|pattern| pattern.trim()));
        // In gitignore syntax `./x` matches nothing, but nobody who writes it means that.
        self.worktree.include = patterns
            .map(|pattern| pattern.strip_prefix("./").map_or(pattern.to_owned(), |rest| format!("/{rest}")))
            .collect();
        Ok(())
    }

    /// The paths of `hide`. A relative one stands for that path in each of the `checkouts`.
    pub(crate) fn hidden_paths(&self, checkouts: &[&Path]) -> Vec<PathBuf> {
        let paths = self.hide.iter().map(|path| strawpot_fs::in_home(path).unwrap_or_else(|| path.clone()));
        let found = paths.flat_map(|path| checkouts.iter().map(move |top| top.join(&path)));
        BTreeSet::from_iter(found).into_iter().collect()
    }

    /// Those of the agents whose keys the proxy can hold.
    pub(crate) fn providers_with_keys(&self) -> impl Iterator<Item = &ProviderConfig> {
        self.agents.values().map(|agent| &agent.provider).filter(|provider| !provider.keys.is_empty())
    }

    /// Whether `name` is among any agent's `keys`.
    pub(crate) fn is_key_variable(&self, name: &OsStr) -> bool {
        self.agents.values().flat_map(|agent| &agent.provider.keys).any(|key| name == key.as_str())
    }

    /// The configured agent called `name`, with its name as the config spells it.
    pub(crate) fn find_agent(&self, name: &str) -> Result<(&str, &AgentConfig)> {
        let found =
            self.agents.get_key_value(name).or_else(|| self.agents.get_key_value(&name.to_lowercase()));
        found.map(|(name, agent)| (name.as_str(), agent)).ok_or_else(|| Error::UnknownAgent {
            name: name.to_owned(),
            nearest: nearest(name, self.agents.keys().map(String::as_str)),
            known: self.agents.keys().cloned().collect(),
        })
    }

    /// The role called `name`, if one is named. An unknown name is an error.
    pub(crate) fn role(&self, name: Option<&str>) -> Result<Option<&Role>> {
        let find = |name: &str| {
            self.roles.get(name).ok_or_else(|| Error::UnknownRole {
                name: name.to_owned(),
                nearest: nearest(name, self.roles.keys().map(String::as_str)),
                known: self.roles.keys().cloned().collect(),
            })
        };
        name.map(find).transpose()
    }
}
