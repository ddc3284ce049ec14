//! An agent's keys: whether it has one, and the stand-ins that it gets under an allow-list.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use strawpot_network::{AllowList, BaseUrl, Key, PROXY_PORT};

use super::launch::Launch;
use crate::config::{Catalog, Config, ProviderConfig, secrets};
use crate::model::{ConfigProblem, NetworkAccess, Notice, Protection, Result, Source, StrategyError};

/// Claude Code asks once about each key, which it knows by its last twenty characters.
const STAND_IN_END: &str = "stand-in-by-strawpot";

/// The variables that a process would have if its network were open.
pub(super) struct Given(pub(super) BTreeMap<OsString, OsString>);

impl Given {
    /// `config` must have its secrets.
    pub(super) fn to(launch: &Launch, config: &Config, catalog: &Catalog) -> Self {
        let entry = |entry: &String| match entry.split_once('=') {
            Some((name, value)) => Some((name.into(), value.into())),
            None => Some((entry.into(), std::env::var_os(entry)?)),
        };
        let inherited = std::env::vars_os().filter(|_| !is_container(config, catalog));
        let entries = [strategys_variables(config, catalog), launch.passed.clone()].concat();
        Self(inherited.chain(entries.iter().filter_map(entry)).chain(launch.variables.clone()).collect())
    }

    fn get(&self, name: &str) -> Option<String> {
        self.0.get(OsStr::new(name)).and_then(|value| text_of(value))
    }

    /// The proxy runs on this machine, and so can have what a container is not given.
    fn for_proxy(&self, name: &str) -> Option<String> {
        self.get(name).or_else(|| text_of(&std::env::var_os(name)?))
    }

    /// Each of the provider's keys that is set, by its variable.
    pub(super) fn keys<'a>(&self, provider: &'a ProviderConfig) -> Vec<(&'a str, String)> {
        provider.keys.iter().filter_map(|name| Some((name.as_str(), self.for_proxy(name)?))).collect()
    }
}

fn text_of(value: &OsStr) -> Option<String> {
    Some(value.to_str()?.trim().to_owned()).filter(|text| !text.is_empty())
}

fn is_container(config: &Config, catalog: &Catalog) -> bool {
    catalog.protection(&config.isolation) >= Some(Protection::Host)
}

/// The `NAME` and `NAME=value` entries in the table of the isolation strategy.
fn strategys_variables(config: &Config, catalog: &Catalog) -> Vec<String> {
    secrets::variables_in(catalog, std::slice::from_ref(&config.isolation), config.strategy_table())
}

/// Where the proxy is, as a sandbox sees it.
pub(super) fn proxy_url() -> String {
    format!("http://127.0.0.1:{PROXY_PORT}")
}

/// What takes the place of an agent's keys.
#[derive(Default)]
pub(super) struct StandIns {
    /// For the agent.
    pub(super) variables: Vec<(OsString, OsString)>,
    /// For the proxy.
    pub(super) keys: Vec<Key>,
}

/// New stand-ins for the keys of `launch`, which may reach `hosts`.
pub(super) fn stand_ins(launch: &Launch, given: &Given, hosts: &AllowList) -> Result<StandIns> {
    let (mut stand_ins, provider) = (StandIns::default(), &launch.provider);
    for (name, secret) in given.keys(provider) {
        let stand_in = format!("{}-{STAND_IN_END}", uuid::Uuid::new_v4().simple());
        stand_ins.variables.push((name.into(), stand_in.clone().into()));
        stand_ins.keys.push(Key { stand_in, secret, provider: base_url(launch, given, hosts)? });
    }
    if !stand_ins.keys.is_empty() && !provider.base_url_variable.is_empty() {
        stand_ins.variables.push((provider.base_url_variable.clone().into(), proxy_url().into()));
    }
    Ok(stand_ins)
}

/// Where the real key goes: to the user's own base URL, if there is one.
fn base_url(launch: &Launch, given: &Given, hosts: &AllowList) -> Result<BaseUrl> {
    let ProviderConfig { base_url, base_url_variable, .. } = &launch.provider;
    let parse = |url: &str, what: &str| {
        url.parse::<BaseUrl>()
            .map_err(|must| ConfigProblem::new(Source::Flag("[agents]"), format!("{what} {must}")))
    };
    let Some(users_url) = &launch.users_url else {
        return Ok(match given.for_proxy(base_url_variable) {
            Some(url) => parse(&url, base_url_variable)?,
            None => parse(base_url, &format!("`base_url` of {}", launch.name))?,
        });
    };
    // An earlier agent may have written those settings, in order to have the key sent to a server of its own.
    let url = parse(users_url, &format!("the base URL in the settings of {}", launch.name))?;
    if url.is_listed_exactly(hosts) {
        return Ok(url);
    }
    Err(StrategyError::Unavailable {
        problem: format!("The settings of {} would send your key to {}", launch.name, url.entry()),
        remedy: format!("If that is your provider, add \"{}\" to `network.allow`.", url.entry()),
    }
    .into())
}

/// Says what a configured agent will lack in a session with `config`, which must have its secrets.
/// It fails only where the agent surely cannot log in. `shares_into_home` is the strategy's word.
pub(crate) fn check(
    launch: &Launch,
    config: &Config,
    catalog: &Catalog,
    shares_into_home: bool,
) -> Result<Option<Notice>> {
    let (provider, agent) = (&launch.provider, launch.name.clone());
    let (given, is_container) = (Given::to(launch, config, catalog), is_container(config, catalog));
    let (usable, has_key): (Vec<_>, _) = match config.network.access {
        NetworkAccess::Allowlist if provider.keys.is_empty() => {
            let set = launch.variables.iter().filter_map(|(name, _)| name.to_str());
            let set = set.filter(|name| config.is_key_variable(name.as_ref())).map(str::to_owned);
            let passed = launch.passed.iter().filter(|name| given.get(name).is_some()).cloned();
            let variables: Vec<_> = passed.chain(set).collect();
            return Ok((!variables.is_empty()).then_some(Notice::RealKeysPassed { agent, variables }));
        }
        _ if launch.configured.is_none() => return Ok(None),
        NetworkAccess::None => return Ok((!provider.hosts.is_empty()).then_some(Notice::NoModel(agent))),
        NetworkAccess::Allowlist => (provider.keys.clone(), !given.keys(provider).is_empty()),
        NetworkAccess::Open => (
            provider
                .keys
                .iter()
                .filter(|name| is_container && launch.passed.contains(name))
                .cloned()
                .collect(),
            provider.keys.iter().any(|name| given.get(name).is_some()),
        ),
    };
    if has_key || usable.is_empty() {
        return Ok(None);
    }

    let place = if is_container { "A container" } else { "A session with an allow-list" };
    let problem = format!("{agent} has no key: set {}. {place} cannot use your login", usable.join(" or "));
    let remedy = format!("{} If it needs none, set `agents.{agent}.keys = []`.", provider.key_help);
    let remedy = remedy.trim_start().to_owned();
    // Any variable of the user's own choosing might hold some other login, as for a cloud's copy of the model.
    let own_variables = config.agents.get(&agent).into_iter().flat_map(|agent| agent.env.clone());
    let is_other = |entry: String| {
        entry
            .split('=')
            .next()
            .is_some_and(|name| name != "PATH" && !provider.keys.iter().any(|key| key == name))
    };
    if !is_container
        || shares_into_home
        || own_variables.chain(strategys_variables(config, catalog)).any(is_other)
    {
        return Ok(Some(Notice::NoKey { problem, remedy }));
    }
    Err(StrategyError::Unavailable { problem, remedy }.into())
}
