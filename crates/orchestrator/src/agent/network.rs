//! What a closed network means for one process: its variables, and what the gateway is to let through.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use derive_new::new;
use strawpot_network::AllowList;
use strawpot_network::gateway::{Grant, Port, Setup};

use super::keys::{self, Given, StandIns, proxy_url};
use super::launch::Launch;
use crate::config::{Config, ConfigSources, RealKeys, frozen};
use crate::environment::{Environment, HostView, ProcessSpec, Uplink};
use crate::model::{NetworkAccess, Notice, Result, StrategyError};
use crate::project::Project;
use crate::store::{Record, ports};
use crate::strategy::ProxiedKey;

/// Programs disagree about their case, so each is there in both.
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NO_PROXY: &str = "NO_PROXY";

#[derive(new)]
pub(crate) struct NetworkPolicy<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
}

impl NetworkPolicy<'_> {
    /// For the agent's driver. `None` if the proxy will hold no key of the agent's.
    pub(super) fn proxied_key(&self, record: &Record, launch: &Launch) -> Result<Option<ProxiedKey>> {
        if record.environment.network != NetworkAccess::Allowlist {
            return Ok(None);
        }
        let config = record.config_with_secrets(self.config_sources)?;
        let keys = Given::to(launch, &config, self.config_sources.catalog()).keys(&launch.provider);
        let variables: Vec<_> = keys.into_iter().map(|(variable, _)| variable.to_owned()).collect();
        Ok((!variables.is_empty()).then(|| ProxiedKey { url: proxy_url(), variables, users_url: None }))
    }

    /// Changes `process`, which is to run `launch` in `environment`, to suit that one's network.
    pub(super) fn apply(
        &self,
        record: &Record,
        environment: &Environment,
        launch: &Launch,
        process: &mut ProcessSpec,
    ) -> Result<()> {
        if !environment.network.is_closed() {
            return Ok(());
        }
        let (catalog, config) =
            (self.config_sources.catalog(), record.config_with_secrets(self.config_sources)?);
        let (given, real_keys) = (Given::to(launch, &config, catalog), RealKeys::of(&config, catalog));
        let has_proxy = environment.network == NetworkAccess::Allowlist;

        // An agent that the proxy has no recipe for cannot work without the real ones.
        let needs_real = |name: &OsString| {
            let is_asked_for = launch.passed.iter().any(|passed| name == passed.as_str())
                || launch.variables.iter().any(|(set, _)| set == name);
            has_proxy && launch.provider.keys.is_empty() && is_asked_for
        };
        let secret = given.0.iter().filter(|(name, value)| {
            (config.is_key_variable(name) || real_keys.are_in(value.as_encoded_bytes())) && !needs_real(name)
        });
        // The user's own proxy is for ours to use, and its URL may hold a password.
        let proxies = PROXY_VARIABLES.into_iter().chain([NO_PROXY]).flat_map(in_both_cases);
        process.withheld = secret.map(|(name, _)| name.clone()).chain(proxies).collect();
        process.variables.retain(|(name, _)| !process.withheld.contains(name));

        let mut grant = Grant::default();
        if has_proxy {
            let hosts = self.hosts(record, launch);
            let StandIns { variables, keys } = keys::stand_ins(launch, &given, &hosts)?;
            process.variables.extend(proxy_variables(&hosts).chain(variables));
            grant = Grant { hosts, keys };
        }
        let ports = record.port_of(environment).into_iter().flat_map(ports::block);
        let ports = ports.map(|port| Port { outside: port, inside: port }).collect();
        let source = record.source_folder(self.project);
        let is_sessions_own = environment.name == record.environment.name;
        process.uplink = Some(Uplink {
            helper: self.config_sources.network_helper()?.to_owned(),
            setup: Setup {
                has_proxy,
                ignores_upstream: false,
                ports,
                blocked_file: record.blocked_hosts_file(),
            },
            grant,
            host_view: HostView {
                record: Some(record.file()),
                reports: record.reports_folder().filter(|_| is_sessions_own),
                tools: is_sessions_own.then(|| record.tools_folder()),
                originals: record.files.never_land.iter().map(|path| source.join(path)).collect(),
                logins: login_files(&config),
                keys: real_keys,
            },
        });
        Ok(())
    }

    fn hosts(&self, record: &Record, launch: &Launch) -> AllowList {
        let reporter = self.project.reporter.about(record);
        let configured = frozen::allowed_hosts(self.config_sources, record.frozen_config());
        let configured = reporter.tolerate("look for new hosts in the config", configured);
        if configured.as_ref().is_some_and(|it| it.has_untrusted) {
            reporter.notice(Notice::HostsUntrusted);
        }
        let configured = configured.as_ref().map_or(&record.config.network.allow, |it| &it.hosts);
        let entries = configured.iter().chain(&launch.network.allow).chain(&launch.provider.hosts);
        entries.filter_map(|entry| entry.parse().ok()).collect()
    }
}

/// All processes of an environment share its network, so a role or `--allow-host` cannot give one less.
pub(crate) fn require_strict_enough(environment: &Environment, launch: &Launch) -> Result<()> {
    if launch.network.access <= environment.network {
        return Ok(());
    }
    Err(StrategyError::Unavailable {
        problem: format!(
            "This run asks for the network `{}`, and the session's is `{}`",
            launch.network.access, environment.network
        ),
        remedy: "A session keeps its network, so start a new one.".to_owned(),
    }
    .into())
}

/// Says why listed hosts will not be reached, or will not be the only ones.
pub(crate) fn warning(access: NetworkAccess, expects_list: bool) -> Option<Notice> {
    match access {
        NetworkAccess::Allowlist => (!strawpot_network::can_use_upstream()).then_some(Notice::UnusableProxy),
        _ => expects_list.then_some(Notice::HostsUnused(access)),
    }
}

fn in_both_cases(name: &str) -> [OsString; 2] {
    [name.into(), name.to_lowercase().into()]
}

fn proxy_variables(hosts: &AllowList) -> impl Iterator<Item = (OsString, OsString)> {
    let values = PROXY_VARIABLES.map(|name| (name, proxy_url())).into_iter();
    let values = values.chain([(NO_PROXY, hosts.own_loopback().join(","))]);
    let variables =
        values.flat_map(|(name, value)| in_both_cases(name).map(|name| (name, value.clone().into())));
    // Node obeys the others only if it is told to.
    variables.chain([("NODE_USE_ENV_PROXY".into(), "1".into())])
}

/// The saved logins of all agents whose keys the proxy can hold.
fn login_files(config: &Config) -> Vec<PathBuf> {
    config
        .providers_with_keys()
        .flat_map(|provider| &provider.login_files)
        .filter_map(|file| locate(file))
        .collect()
}

/// `None` if `file` starts with a variable that is not set.
fn locate(file: &Path) -> Option<PathBuf> {
    let mut names = file.iter();
    match names.next()?.to_str()?.strip_prefix('$') {
        Some(variable) => Some(Path::new(&std::env::var_os(variable)?).join(names)),
        None => Some(std::env::home_dir()?.join(file.strip_prefix("~").unwrap_or(file))),
    }
}
