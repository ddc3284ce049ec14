//! `doctor`: finding out what would stop a session, without starting one.

use std::path::PathBuf;

use strawpot_fs::Context as _;

use super::steps::try_network::try_network;
use crate::agent::keys;
use crate::agent::launch::{self, Launch};
use crate::config::{AUTO, Config, ConfigSources, Trust, files, teams};
use crate::environment::Environment;
use crate::history::base;
use crate::host;
use crate::model::{
    AgentOptions, ConfigValue, Error, NetworkAccess, Notice, Protection, Result, StrategyError,
};
use crate::project::{Home, Project};
use crate::store::Waiter;
use crate::strategy::{IsolationStrategy, Strategies};
use crate::workspace::isolation::require_closable;

/// What this project and this machine are ready for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The config files that set anything.
    pub files: Vec<PathBuf>,
    /// The repository's settings that need trust and do not have it.
    pub untrusted: Vec<ConfigValue>,
    /// The configured agent, if one is.
    pub agent: Option<String>,
    /// Each agent, presets first, and whether its program is on PATH.
    pub agents: Vec<(String, bool)>,
    /// The strategy that a session would use.
    pub isolation: String,
    /// Each strategy, and whether it can run here.
    pub strategies: Vec<(&'static str, Result<()>)>,
    /// Whether the config asks for confinement.
    pub wants_confinement: bool,
    /// Whether confinement can be had.
    pub confinement: Result<()>,
    /// What the config asks of the network.
    pub network_access: NetworkAccess,
    /// Whether that can be enforced under [`Self::isolation`]. It is true if an allow-list was really tried.
    pub network: Result<bool>,
    /// What the agent that would run lacks in order to reach its model. An error would stop a session.
    pub key: Result<Option<Notice>>,
    /// Whether strawpot can write to its home.
    pub home: Result<()>,
}

pub(crate) fn diagnose(
    project: &Project,
    home: &Home,
    config_sources: ConfigSources<'_>,
    strategies: &Strategies,
    waiter: &Waiter,
) -> Result<Diagnosis> {
    let layers = files::read(config_sources)?.with_variables()?;
    let config = layers.resolve()?;
    teams::check_all(&layers, &config)?;

    let probe = |strategy: &dyn IsolationStrategy| {
        if strategy.protection() != Protection::Nothing {
            base::resolve(project, "head")?;
        }
        let is_chosen = config.isolation == strategy.name();
        if strategy.probes_with_a_login() && !is_chosen && !layers.sets_anything_in(strategy.name()) {
            let remedy = format!(
                "Set `isolation = \"{}\"`, or a key of its table, to have it checked.",
                strategy.name()
            );
            return Err(StrategyError::Unavailable { problem: "It is not set up".to_owned(), remedy }.into());
        }
        let mut environment = Environment::new("probe".to_owned(), home.worktrees().join("probe"));
        environment.settings = config.table(strategy.name());
        if is_chosen && strategy.protection() >= Protection::Host {
            environment.network = config.network.access;
        }
        environment.provisions.source = project.top().to_owned();
        environment.place_in(home, strategy.name());
        Ok(waiter.block_on(strategy.probe(project, &environment))?)
    };
    let probed: Vec<_> = strategies.iter().map(|strategy| (strategy.name(), probe(strategy))).collect();
    let automatic = &config_sources.catalog().automatic;
    let works = |name: &&&str| probed.iter().any(|(known, probed)| known == *name && probed.is_ok());
    let isolation = match automatic.iter().find(works).or(automatic.last()) {
        Some(name) if config.isolation == AUTO => (*name).to_owned(),
        _ => config.isolation.clone(),
    };

    let (trust, strategy) = (Trust::of(config_sources, &layers), strategies.find(&isolation)?);
    let network = require_closable(strategy).and_then(|()| {
        let (settings, helper) = (config.table(strategy.name()), config_sources.network_helper()?);
        // A container obeys its settings, so they need trust. With no network at all it has no gateway to try.
        let is_container = strategy.protection() >= Protection::Host;
        if is_container && (!trust.is_given()? || config.network.access == NetworkAccess::None) {
            return Ok(false);
        }
        try_network(project, home, waiter, strategy, settings, helper)
    });
    let shares_into_home = strategy.shares_into_home(&config.table(strategy.name()));
    let key = match Launch::new(&AgentOptions::default(), &config, &layers.presets(), true) {
        Ok(launch) => keys::check(&launch, &config, config_sources.catalog(), shares_into_home),
        Err(_) => Ok(None),
    };
    Ok(Diagnosis {
        files: layers.files(),
        untrusted: if trust.is_given()? { Vec::new() } else { trust.settings() },
        agents: agents(&config, &layers.presets()),
        isolation,
        strategies: probed,
        network_access: config.network.access,
        network,
        key,
        wants_confinement: config.confine == Some(true),
        confinement: host::probe_confinement().map_err(Error::from),
        home: check_writable(home),
        agent: config.agent,
    })
}

/// Each agent, presets first, and whether it is installed.
fn agents(config: &Config, presets: &[String]) -> Vec<(String, bool)> {
    let names = presets.iter().chain(config.agents.keys().filter(|name| !presets.contains(name)));
    let program_of = |name: &String| {
        config.agents.get(name).and_then(|agent| agent.command.first().or(agent.task_command.first()))
    };
    names.map(|name| (name.clone(), launch::is_installed(program_of(name)))).collect()
}

fn check_writable(home: &Home) -> Result<()> {
    home.ensure(home.root())?;
    tempfile::tempfile_in(home.root()).map(drop).doing("write in", home.root()).map_err(Error::Home)
}
