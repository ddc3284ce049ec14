//! Finding out what would stop a session, without starting one.

use std::path::PathBuf;

use crate::config::Layers;
use crate::context::{AUTO, Context};
use crate::{ConfigValue, Environment, Error, Protection, Result, host};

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
    /// Whether the config asks for confinement, and whether it can be had.
    pub wants_confinement: bool,
    pub confinement: Result<()>,
    /// Whether strawpot can write to its home.
    pub home: Result<()>,
}

impl Context {
    pub(crate) fn diagnose(&self) -> Result<Diagnosis> {
        let layers = Layers::from_files(self, &self.config_top())?.with_variables()?;
        let config = layers.resolve()?;
        layers.check_teams(&config)?;
        let mut strategies = Vec::new();
        for strategy in &self.strategies {
            let mut environment = Environment::new("probe".to_owned(), self.home.worktrees().join("probe"));
            environment.settings = config.table(strategy.name());
            environment.provisions.source = self.project.top().to_owned();
            self.home.place(&mut environment, strategy.name());
            let has_base = if strategy.protection() == Protection::Nothing {
                Ok(())
            } else {
                self.resolve_base("head").map(drop)
            };
            let probed =
                has_base.and_then(|()| Ok(self.block_on(strategy.probe(&self.project, &environment))?));
            strategies.push((strategy.name(), probed));
        }
        let works = |name: &&&str| strategies.iter().any(|(known, probed)| known == *name && probed.is_ok());
        let automatic =
            self.automatic.iter().find(works).or(self.automatic.last()).filter(|_| config.isolation == AUTO);

        let presets = layers.presets();
        let names = presets.iter().chain(config.agents.keys().filter(|name| !presets.contains(name)));
        let is_installed = |name: &String| {
            let program = config
                .agents
                .get(name)
                .and_then(|agent| agent.command.first().or(agent.task_command.first()));
            crate::agent::is_installed(program)
        };
        let writable = || tempfile::tempfile_in(self.home.root()).map(drop);
        Ok(Diagnosis {
            files: layers.files(),
            untrusted: if layers.is_trusted()? { Vec::new() } else { layers.needing_trust() },
            agents: names.map(|name| (name.clone(), is_installed(name))).collect(),
            isolation: automatic.map_or_else(|| config.isolation.clone(), |name| (*name).to_owned()),
            wants_confinement: config.confine == Some(true),
            confinement: self.block_on(host::require_confinement()).map_err(Error::from),
            home: self.home.ensure(self.home.root()).and_then(|()| {
                strawpot_fs::Context::doing(writable(), "write in", self.home.root()).map_err(Error::Home)
            }),
            agent: config.agent,
            strategies,
        })
    }
}
