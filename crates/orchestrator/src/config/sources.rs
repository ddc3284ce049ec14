//! What the layers of config are read from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use derive_new::new;

use super::catalog::Catalog;
use crate::model::{StrategyError, StrategyResult};
use crate::project::{Home, Project};

/// What the program and its environment contribute. It is fixed when the orchestrator is built.
#[derive(Default)]
pub(crate) struct ConfigInputs {
    pub(crate) catalog: Catalog,
    /// TOML documents that lie below all the user's layers.
    pub(crate) defaults: Vec<String>,
    /// The folder of the user's own Claude Code settings, if those are to be read.
    pub(crate) claude_home: Option<PathBuf>,
    /// The `STRAWPOT_*` variables.
    pub(crate) variables: Vec<(String, String)>,
    /// The program that can be a closed network's gateway and relay.
    pub(crate) network_helper: Option<PathBuf>,
    /// The command that serves a lead its tools. Empty if there is none.
    pub(crate) tool_server: Vec<OsString>,
}

/// The fixed inputs, and the places where config files and trust are kept.
#[derive(Clone, Copy, new)]
pub(crate) struct ConfigSources<'a> {
    pub(super) inputs: &'a ConfigInputs,
    pub(super) project: &'a Project,
    pub(super) home: &'a Home,
}

impl<'a> ConfigSources<'a> {
    pub(crate) fn catalog(self) -> &'a Catalog {
        &self.inputs.catalog
    }

    pub(crate) fn network_helper(self) -> StrategyResult<&'a Path> {
        self.inputs.network_helper.as_deref().ok_or_else(|| StrategyError::Unavailable {
            problem: "This program cannot close a session's network".to_owned(),
            remedy: "Give its builder a `network_helper`.".to_owned(),
        })
    }

    /// The program that serves a lead its tools, and its arguments.
    pub(crate) fn tool_server(self) -> StrategyResult<(&'a OsString, &'a [OsString])> {
        self.inputs.tool_server.split_first().ok_or_else(|| StrategyError::Unavailable {
            problem: "This program cannot give an agent the tools for delegating".to_owned(),
            remedy: "Give its builder a `tool_server`.".to_owned(),
        })
    }

    /// The value of one of the `STRAWPOT_*` variables.
    pub(crate) fn variable(self, name: &str) -> Option<&'a str> {
        self.inputs.variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The checkout whose config applies here: inside a session, never the one that its agent can edit.
    pub(super) fn checkout(self) -> &'a Path {
        let is_in_a_session = self.project.top().starts_with(self.home.worktrees());
        if is_in_a_session { self.project.root() } else { self.project.top() }
    }
}
