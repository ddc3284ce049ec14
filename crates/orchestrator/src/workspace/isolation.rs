//! Calling a session's isolation strategy from blocking code.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use derive_new::new;

use super::hidden::Hidden;
use crate::config::{Config, ConfigSources, RealKeys, secrets};
use crate::environment::{Created, Environment, Export, Process, ProcessSpec, Rejoining, Room};
use crate::host;
use crate::model::{EnvironmentState, Error, Protection, Result, StrategyError};
use crate::project::Project;
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::{Record, Waiter, ports};
use crate::strategy::{IsolationStrategy, Strategies};

/// The pause between two tries to make room doubles from the first of these to the last.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(8)];

/// The strategies, as an operation's thread calls them. Each method uses the one that `record` names.
#[derive(new)]
pub(crate) struct Isolation<'a> {
    strategies: &'a Strategies,
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    waiter: &'a Waiter,
}

impl Isolation<'_> {
    pub(crate) fn protection(&self, record: &Record) -> Result<Protection> {
        Ok(self.strategy(record)?.protection())
    }

    /// Whether the session's processes are programs of this machine, rather than of a container.
    pub(crate) fn runs_on_host(&self, record: &Record) -> Result<bool> {
        // Only a strategy that runs them elsewhere can protect the host.
        Ok(self.protection(record)? < Protection::Host)
    }

    pub(crate) fn confines_by_default(&self, record: &Record) -> Result<bool> {
        Ok(self.strategy(record)?.confines_by_default())
    }

    pub(crate) fn shares_into_home(&self, config: &Config) -> bool {
        self.strategies.find(&config.isolation).is_ok_and(|it| it.shares_into_home(&config.strategy_table()))
    }

    /// The keys that must stay out of the session; none if its network is open.
    pub(super) fn keys_to_withhold(&self, record: &Record) -> Result<RealKeys> {
        if !record.environment.network.is_closed() {
            return Ok(RealKeys::default());
        }
        Ok(RealKeys::of(&record.config_with_secrets(self.config_sources)?, self.config_sources.catalog()))
    }

    /// Fails if the host cannot provide the session's environment, or run `program` in it.
    pub(crate) fn check(&self, record: &Record, program: Option<&OsString>) -> Result<()> {
        if record.environment.network.is_closed() {
            require_closable(self.strategy(record)?)?;
            self.config_sources.network_helper()?;
        }
        let environment = self.with_secrets(record, &record.environment)?;
        let project = self.project_for(record);
        // A check may be a long download, and makes nothing that needs undoing.
        let checked =
            self.waiter.wait_for(None, self.strategy(record)?.check(&project, &environment, program));
        Ok(checked.done().ok_or(Error::Interrupted)??)
    }

    /// `environment` must come from [`Self::with_secrets`].
    pub(super) fn create(&self, record: &Record, environment: &Environment) -> Result<Created> {
        Ok(self.waiter.block_on(self.strategy(record)?.create(&self.project_for(record), environment))?)
    }

    /// Asks until the answer is no longer [`Room::Awaited`], and tells `on_waiting` each time what is awaited.
    /// Fails with [`Error::Interrupted`] if the session is to stop meanwhile.
    pub(super) fn make_room(
        &self,
        record: &Record,
        environment: &Environment,
        mut on_waiting: impl FnMut(String) -> Result<()>,
    ) -> Result<Room> {
        let mut pause = PAUSES[0];
        loop {
            let environment = self.with_secrets(record, environment)?;
            let project = self.project_for(record);
            match self.waiter.block_on(self.strategy(record)?.make_room(&project, &environment))? {
                Room::Awaited(what) => on_waiting(what)?,
                room => return Ok(room),
            }
            // Uneven, so that sessions which started together do not ask together.
            self.waiter.pause(record, pause.mul_f32(0.5 + fastrand::f32() / 2.0))?;
            pause = (pause * 2).min(PAUSES[1]);
        }
    }

    /// In a remote environment, makes sure that the tracked files at and below `paths` are on this machine.
    pub(super) fn fill_in(
        &self,
        record: &Record,
        environment: &Environment,
        paths: &[PathBuf],
    ) -> Result<()> {
        Ok(self.waiter.block_on(self.strategy(record)?.fill_in(
            &self.project_for(record),
            environment,
            paths,
        ))?)
    }

    pub(super) fn end_setup(&self, record: &Record) -> Result<()> {
        Ok(self
            .waiter
            .block_on(self.strategy(record)?.end_setup(&self.project_for(record), &record.environment))?)
    }

    pub(super) fn let_rest(&self, record: &Record) -> Result<()> {
        Ok(self.waiter.block_on(self.strategy(record)?.let_rest(&record.environment))?)
    }

    pub(crate) fn rejoin(&self, record: &Record, process: Rejoining) -> Result<Box<dyn Process>> {
        let (project, mut environment) = (self.project_for(record), record.environment.clone());
        environment.provisions.ports = record.port.map(ports::block).unwrap_or_default();
        Ok(self.waiter.block_on(self.strategy(record)?.rejoin(&project, &environment, process))?)
    }

    /// Tells the strategy that we are done writing to the environment's files.
    pub(super) fn sync_to_environment(&self, record: &Record, environment: &Environment) -> Result<()> {
        let environment = self.with_secrets(record, environment)?;
        Ok(self.waiter.block_on(self.strategy(record)?.import(&self.project_for(record), &environment))?)
    }

    /// Makes the session's files readable on this machine. `None` if the environment is lost.
    pub(super) fn export(&self, record: &Record) -> Result<Option<Export>> {
        self.export_from(record, &record.environment)
    }

    /// The same for either of its environments.
    pub(super) fn export_from(&self, record: &Record, environment: &Environment) -> Result<Option<Export>> {
        let export =
            self.waiter.block_on(self.strategy(record)?.export(&self.project_for(record), environment))?;
        // If the strategy has lost track of a remote one, the files that are not here must not pass for deleted.
        let is_remote = record.files.are_remote && environment.name == record.environment.name;
        Ok(export.filter(|export| !is_remote || export.elsewhere.is_some()))
    }

    pub(crate) fn spawn(
        &self,
        record: &Record,
        environment: &Environment,
        process: ProcessSpec,
    ) -> Result<Box<dyn Process>> {
        let environment = self.with_secrets(record, environment)?;
        Ok(self.waiter.block_on(self.strategy(record)?.spawn(
            &self.project_for(record),
            &environment,
            process,
        ))?)
    }

    /// The session's strategy, for a task that goes on beside this operation. Fails unless it can hold a lead.
    pub(crate) fn strategy_for_lead(&self, record: &Record) -> Result<Arc<dyn IsolationStrategy>> {
        let strategy = self.strategies.find_shared(&record.config.isolation)?;
        if !strategy.can_hold_a_lead() {
            return Err(StrategyError::Unavailable {
                problem: format!("Under the isolation `{}`, an agent cannot delegate", strategy.name()),
                remedy: "Choose another isolation or another role.".to_owned(),
            }
            .into());
        }
        Ok(strategy.clone())
    }

    /// Runs `work` with the session's processes [paused](IsolationStrategy::pause), if it is a lead or a delegate:
    /// an agent is to see the result, and could otherwise have us read or write a file of the user's for it.
    pub(crate) fn while_paused<T>(&self, record: &Record, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !(record.is_delegate() || record.has_delegated()) || !record.status.environment_is_ready() {
            return work();
        }
        let pause = self.waiter.block_on(self.strategy(record)?.pause(&record.environment))?;
        let result = work();
        self.waiter.block_on(pause.end())?;
        result
    }

    /// The processes in the session's environment, for people.
    pub(super) fn processes(&self, record: &Record) -> Result<Vec<String>> {
        Ok(self.waiter.block_on(self.strategy(record)?.processes(&record.environment)))
    }

    /// Ends every process in `environment`.
    pub(crate) fn stop(&self, record: &Record, environment: &Environment) -> Result<()> {
        let stopped = self.waiter.block_on(self.strategy(record)?.stop(environment));
        // Even if some would not end: those then have no way out.
        self.waiter.block_on(host::close_gateway(environment));
        Ok(stopped?)
    }

    /// For a gate that is cut short through no wish of the user's, and may hold something that the next run needs.
    pub(crate) fn wind_down(&self, record: &Record, environment: &Environment) {
        if self.runs_on_host(record).unwrap_or(false) {
            host::wind_down(environment);
        }
    }

    pub(super) fn save_home(&self, record: &Record, paths: &[PathBuf], archive: &Path) -> Result<()> {
        Ok(self.waiter.block_on(self.strategy(record)?.save_home(&record.environment, paths, archive))?)
    }

    pub(super) fn restore_home(&self, record: &Record, archive: &Path) -> Result<()> {
        Ok(self.waiter.block_on(self.strategy(record)?.restore_home(&record.environment, archive))?)
    }

    pub(super) fn destroy(&self, record: &Record, environment: &Environment) -> Result<()> {
        Ok(self.waiter.block_on(self.strategy(record)?.destroy(&self.project_for(record), environment))?)
    }

    /// Has the strategy mend whatever names the project's old place.
    pub(super) fn relocate(&self, record: &Record) -> Result<()> {
        let environment = self.with_secrets(record, &record.environment)?;
        Ok(self.waiter.block_on(self.strategy(record)?.relocate(&self.project_for(record), &environment))?)
    }

    /// What the strategy tells about the environment, if there is one.
    pub(crate) fn describe(&self, record: &Record) -> BTreeMap<String, String> {
        match self.strategy(record) {
            Ok(strategy) if !record.status.environment_is_gone() => {
                self.waiter.block_on(strategy.describe(&record.environment))
            }
            _ => BTreeMap::new(),
        }
    }

    pub(crate) fn is_running(&self, record: &Record, agent: &AgentEntry) -> bool {
        let is_alive = |strategy: &dyn IsolationStrategy| {
            self.waiter.block_on(strategy.is_alive(&record.environment, &agent.process))
        };
        agent.exit.is_none()
            && record.status.environment_is_ready()
            && self.strategy(record).is_ok_and(is_alive)
    }

    /// Whether an agent runs in the session, whichever process started it.
    pub(crate) fn has_live_agent(&self, record: &Record) -> bool {
        agent_runs::list(record).any(|agent| self.is_running(record, &agent))
    }

    /// The handle as a strategy needs it to make or start something: with the settings that the record
    /// hides, and with what the environment gets from the user's checkout.
    pub(crate) fn with_secrets(&self, record: &Record, environment: &Environment) -> Result<Environment> {
        let mut environment = environment.clone();
        if secrets::has_hidden_values(&environment.settings) {
            environment.settings = record.config_with_secrets(self.config_sources)?.strategy_table();
        }
        let source = record.source_folder(self.project);
        environment.provisions.linked = linked_folders(record, source);
        environment.provisions.source = source.to_owned();
        environment.provisions.ports = record.port_of(&environment).map(ports::block).unwrap_or_default();
        Ok(environment)
    }

    fn strategy(&self, record: &Record) -> Result<&dyn IsolationStrategy> {
        self.strategies.find(&record.config.isolation)
    }

    /// So that the strategy's notices name the session.
    fn project_for(&self, record: &Record) -> Project {
        self.project.with_reporter(self.project.reporter.about(record))
    }
}

/// Fails unless a session under `strategy` can have a closed network.
pub(crate) fn require_closable(strategy: &dyn IsolationStrategy) -> Result<()> {
    if !strategy.closes_networks() {
        return Err(StrategyError::Unavailable {
            problem: format!("The isolation `{}` cannot enforce `network.access`", strategy.name()),
            remedy: "Choose another isolation, or set it to \"open\".".to_owned(),
        }
        .into());
    }
    if strategy.protection() < Protection::Host {
        host::probe_closed_network()?;
    }
    Ok(())
}

/// The folders that the session's links lead to or, before they are made, will lead to.
fn linked_folders(record: &Record, source: &Path) -> Vec<PathBuf> {
    let placed = &record.files.never_land;
    let is_yet_to_link = record.status.environment() == EnvironmentState::Creating && placed.is_empty();
    let resolve = |link: &PathBuf| {
        let folder = source.join(link);
        // A link that came with the repository can lead anywhere, so only a real folder is promised.
        folder.canonicalize().ok().filter(|real| placed.contains(link) || (is_yet_to_link && *real == folder))
    };
    let hidden = Hidden::of(&record.environment, source);
    let folders = record.config.worktree.symlink_directories.iter().filter_map(resolve);
    folders.filter(|folder| !hidden.touches(folder)).collect()
}
