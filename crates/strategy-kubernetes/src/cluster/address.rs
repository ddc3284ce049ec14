//! Which cluster and namespace are meant. A session stays with the one that it started on. All of it blocks.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};
use strawpot_orchestrator::{StrategyError, StrategyResult};

use super::failure::causes;
use crate::{settings, unavailable};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// It holds no credential: those are read anew by each process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Address {
    /// The kubeconfig's files. There are none when strawpot itself runs in a pod.
    #[serde(with = "strawpot_fs::raw::list")]
    files: Vec<PathBuf>,
    pub(crate) context: Option<String>,
    pub(crate) namespace: String,
    pub(super) server: String,
    /// The end of its authority's certificate, by which it is known if its address changes.
    authority: Option<Vec<u8>>,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "the namespace {} of {}",
            self.namespace,
            self.context.as_ref().unwrap_or(&self.server)
        )
    }
}

impl Address {
    /// As kubectl would find it.
    pub(crate) fn find(context: Option<&str>, namespace: Option<&str>) -> StrategyResult<Self> {
        let files = files_now();
        let (config, context) = load(&files, context)?;
        let namespace = namespace.unwrap_or(&config.default_namespace);
        let namespace =
            settings::name(namespace).map_err(|must| settings::unusable(format!("the namespace {must}")))?;
        Ok(Self {
            files,
            context,
            namespace,
            server: config.cluster_url.to_string(),
            authority: authority(&config),
        })
    }

    /// It fails rather than lead to another cluster, where the session's pod would seem to be gone.
    pub(super) fn config(&self) -> StrategyResult<Config> {
        let mut files = Vec::from_iter(self.files.iter().filter(|file| file.exists()).cloned());
        if files.is_empty() && !self.files.is_empty() {
            files = files_now();
        }
        let (mut config, _) = load(&files, self.context.as_deref())?;
        let has_same_authority = self.authority.is_some() && self.authority == authority(&config);
        if config.cluster_url.to_string() != self.server && !has_same_authority {
            return Err(unavailable(
                format!("Your kubeconfig no longer leads to {}, where the session is", self.server),
                format!(
                    "Have the context {} name that cluster again.",
                    self.context.as_deref().unwrap_or_default()
                ),
            ));
        }
        // Each request has a limit of its own, and a stream may be quiet for hours.
        (config.connect_timeout, config.read_timeout, config.write_timeout) =
            (Some(CONNECT_LIMIT), None, None);
        Ok(config)
    }
}

fn authority(config: &Config) -> Option<Vec<u8>> {
    config.root_cert.as_ref()?.first()?.last_chunk::<16>().map(Vec::from)
}

fn files_now() -> Vec<PathBuf> {
    let files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => Vec::from_iter(std::env::split_paths(&list)),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.into_iter().filter(|file| file.exists()).filter_map(|file| std::path::absolute(file).ok()).collect()
}

/// Also returns the name of the context.
fn load(files: &[PathBuf], context: Option<&str>) -> StrategyResult<(Config, Option<String>)> {
    if files.is_empty() {
        let in_a_pod = Config::incluster().ok().filter(|_| context.is_none());
        return in_a_pod.map(|config| (config, None)).ok_or_else(|| {
            unavailable(
                "There is no kubeconfig",
                "Set KUBECONFIG, or log in to your cluster so that ~/.kube/config names it.",
            )
        });
    }
    let unreadable = |error: kube::config::KubeconfigError| {
        unavailable(
            format!("Your kubeconfig cannot be used: {}", causes(&error)),
            "`kubectl config view` shows what it says.",
        )
    };
    let merge = |all: Kubeconfig, file| all.merge(Kubeconfig::read_from(file)?);
    let kubeconfig = files.iter().try_fold(Kubeconfig::default(), merge).map_err(unreadable)?;

    let chosen = context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty());
    let known = Vec::from_iter(kubeconfig.contexts.iter().map(|context| context.name.as_str()));
    let Some(context) = chosen.filter(|name| known.contains(name)).map(str::to_owned) else {
        let problem =
            chosen.map_or("no current context".to_owned(), |name| format!("no context named {name:?}"));
        let remedy = match known.is_empty() {
            true => "Log in to your cluster first.".to_owned(),
            false => format!("Set `kubernetes.context` to one of: {}.", known.join(", ")),
        };
        return Err(unavailable(format!("Your kubeconfig has {problem}"), remedy));
    };
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    // It is async in name only.
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).now_or_never();
    Ok((
        config
            .ok_or_else(|| StrategyError::other("Your kubeconfig cannot be read at once"))?
            .map_err(unreadable)?,
        Some(context),
    ))
}
