//! Setting up an [`Orchestrator`].

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;

use super::installation::Installation;
use super::operation::off_runtime;
use super::orchestrator::Orchestrator;
use crate::config::ConfigInputs;
use crate::model::{Frontend, Interrupt, Reporter, Result, Silent};
use crate::project::{Home, Project};
use crate::store::{EventLog, Store};
use crate::strategy::{AgentDriver, Drivers, Forge, Forges, IsolationStrategy, Strategies};

/// Collects the strategies, the defaults and the frontend, and then opens a project.
#[derive(Default)]
pub struct Builder {
    strategies: Strategies,
    drivers: Drivers,
    forges: Forges,
    automatic: Vec<&'static str>,
    defaults: Vec<String>,
    home: Option<PathBuf>,
    network_helper: Option<PathBuf>,
    tool_server: Vec<OsString>,
    frontend: Option<Arc<dyn Frontend>>,
    interrupt: Interrupt,
}

impl Orchestrator {
    /// A builder with no strategy, and a frontend that shows nothing.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Adds a strategy. The first is the default.
    pub fn strategy(mut self, strategy: impl IsolationStrategy + 'static) -> Self {
        self.strategies.add(strategy);
        self
    }

    /// Adds drivers, which make the agent programs that they know report by themselves.
    pub fn drivers(mut self, drivers: impl IntoIterator<Item = Arc<dyn AgentDriver>>) -> Self {
        self.drivers.add(drivers);
        self
    }

    /// Adds forges, which tell how pull requests stand.
    pub fn forges(mut self, forges: impl IntoIterator<Item = Arc<dyn Forge>>) -> Self {
        self.forges.add(forges);
        self
    }

    /// Makes `isolation = "auto"` mean the first of these strategies that the host can provide.
    pub fn automatic(self, names: &[&'static str]) -> Self {
        Self { automatic: names.to_vec(), ..self }
    }

    /// Adds config in TOML, below all the user's layers. Its agents are the presets, in order.
    pub fn defaults(mut self, toml: impl Into<String>) -> Self {
        self.defaults.push(toml.into());
        self
    }

    /// Keeps state and the user's config here. The user's own files and `STRAWPOT_*` variables are then not read.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Names a program that starts with [`run_network_helper`](crate::run_network_helper), such as your own or
    /// `strawpot`. Without one, a session whose network is closed is refused.
    pub fn network_helper(self, program: impl Into<PathBuf>) -> Self {
        Self { network_helper: Some(program.into()), ..self }
    }

    /// Names the program, with its arguments, that serves a lead its tools on stdio. It runs outside the lead's
    /// isolation, in the user's checkout, with `STRAWPOT_HOME` set and the lead's id as one more argument.
    /// Without one, a role that delegates is refused.
    pub fn tool_server(self, command: impl IntoIterator<Item = OsString>) -> Self {
        Self { tool_server: command.into_iter().collect(), ..self }
    }

    /// Sets who is told what happens, and asked what to do.
    pub fn frontend(self, frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend: Some(frontend), ..self }
    }

    /// Sets the interrupt that stops all operations. [`Orchestrator::with_interrupt`] adds one for only some.
    pub fn interrupt(self, interrupt: Interrupt) -> Self {
        Self { interrupt, ..self }
    }

    /// Opens the project that holds `directory`. Agents start in the matching subfolder.
    pub async fn open(self, directory: impl Into<PathBuf>) -> Result<Orchestrator> {
        let directory = directory.into();
        off_runtime(move || self.open_blocking(&directory)).await
    }

    fn open_blocking(self, directory: &Path) -> Result<Orchestrator> {
        let mut config_inputs = ConfigInputs {
            catalog: self.strategies.to_catalog(self.automatic),
            defaults: self.defaults,
            network_helper: self.network_helper.as_deref().map(Home::resolve),
            tool_server: self.tool_server,
            ..ConfigInputs::default()
        };
        if self.home.is_none() {
            config_inputs.claude_home = Home::claude_folder();
            config_inputs.variables = our_variables();
        }
        let home_root = Home::resolve(&self.home.map_or_else(Home::default_root, Ok)?);
        let reporter = Reporter::new(self.frontend.unwrap_or_else(|| Arc::new(Silent)));
        let (project, home) = open_project(home_root, directory, reporter)?;
        let installation = Installation {
            strategies: self.strategies,
            drivers: self.drivers,
            forges: self.forges,
            config_inputs,
            runtime: Handle::current(),
        };
        Ok(Orchestrator::new(installation, project, home, self.interrupt))
    }
}

/// The project that holds `directory`, and its part of the home.
pub(super) fn open_project(
    home_root: PathBuf,
    directory: &Path,
    reporter: Reporter,
) -> Result<(Project, Home)> {
    let mut project = find_project(&home_root, directory, reporter)?;
    let home = Home::new(home_root, &project.hash());
    project.note_syncs_in(&home);
    project.reporter = project.reporter.logging_to(Arc::new(EventLog::new(&home)));
    Ok((project, home))
}

fn find_project(home_root: &Path, directory: &Path, reporter: Reporter) -> Result<Project> {
    let resolved = Home::resolve(directory);
    let Some(origin) = Store::origin_of_walled_off(home_root, &resolved) else {
        return Project::find(directory, reporter);
    };
    let mut project = Project::find(&origin, reporter)?;
    project.directory = resolved;
    Ok(project)
}

fn our_variables() -> Vec<(String, String)> {
    let as_text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    as_text.filter(|(name, _)| name.starts_with("STRAWPOT_")).collect()
}
