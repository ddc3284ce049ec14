//! Finding, starting, stopping and removing a session's container.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::{KillContainerOptions, RemoveContainerOptions, RemoveVolumeOptions};
use futures_util::StreamExt;
use strawpot_fs::{Context as _, FileLock, read_json, write_json};
use strawpot_orchestrator::{Environment, StrategyError, StrategyResult, blocking};

use super::blueprint::{BLUEPRINT_FILE, Blueprint, name_of, volumes_of};
use crate::engine::{Engine, Engines, QUICK_ANSWER_LIMIT, found, status};
use crate::error::unavailable;
use crate::settings::Transfer;
use crate::store::Store;

/// How long processes have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const KILL_LIMIT: Duration = Duration::from_secs(60);
/// Exists from when we stop the container until we start it again.
const STOPPED_FILE: &str = "stopped";
/// What the `copy` transfer knows about the workspace volume.
const LEDGER_FILE: &str = "ledger.json";

#[derive(Clone)]
pub(crate) struct Container {
    pub(crate) engine: Engine,
    pub(crate) name: String,
    pub(crate) blueprint: Blueprint,
    pub(crate) environment: Environment,
    /// Its folder in the store.
    pub(crate) folder: PathBuf,
}

/// The folder of an environment's container in the store.
pub(crate) fn folder_of(environment: &Environment) -> PathBuf {
    Store::at(&environment.store).environments().join(&environment.name)
}

impl Container {
    /// `None` if nothing was ever asked of an engine. The engine is the one it was made on.
    pub(crate) async fn find(engines: &Engines, environment: &Environment) -> StrategyResult<Option<Self>> {
        let file = folder_of(environment).join(BLUEPRINT_FILE);
        let Some(blueprint) = blocking(move || Ok(read_json::<Blueprint>(&file)?)).await? else {
            return Ok(None);
        };
        Ok(Some(Self::new(engines.at(&blueprint.endpoint)?, blueprint, environment)))
    }

    pub(super) fn new(engine: Engine, blueprint: Blueprint, environment: &Environment) -> Self {
        let (name, folder) = (name_of(&environment.name), folder_of(environment));
        Self { engine, name, blueprint, environment: environment.clone(), folder }
    }

    pub(crate) fn transfer(&self) -> Transfer {
        self.blueprint.transfer
    }

    pub(crate) async fn save(&self) -> StrategyResult<()> {
        let (file, blueprint) = (self.folder.join(BLUEPRINT_FILE), self.blueprint.clone());
        blocking(move || Ok(write_json(&file, &blueprint)?)).await
    }

    /// The folder that is mounted as the container's HOME, with the `bind` transfer.
    pub(crate) fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// The folder with the socket by which its relay finds the gateway.
    pub(crate) fn link_folder(&self) -> PathBuf {
        self.folder.join("link")
    }

    pub(crate) fn ledger_file(&self) -> PathBuf {
        self.folder.join(LEDGER_FILE)
    }

    /// Deletes the ledger, so that every file on either side counts as new.
    pub(crate) async fn forget_ledger(&self) -> StrategyResult<()> {
        let (folder, file) = (self.folder.clone(), self.ledger_file());
        blocking(move || Ok(strawpot_fs::remove_within(&folder, &file)?)).await
    }

    /// Takes the lock for making the container again or copying its files.
    pub(crate) async fn lock(&self) -> StrategyResult<FileLock> {
        let file = self.folder.join("lock");
        blocking(move || Ok(FileLock::acquire(&file)?)).await
    }

    pub(super) async fn has_mark(&self, name: &str) -> bool {
        tokio::fs::try_exists(self.folder.join(name)).await.unwrap_or(false)
    }

    pub(super) async fn set_mark(&self, name: &str, present: bool) -> StrategyResult<()> {
        let (folder, file) = (self.folder.clone(), self.folder.join(name));
        if present {
            return Ok(tokio::fs::write(&file, "").await.doing("write", &file)?);
        }
        blocking(move || Ok(strawpot_fs::remove_within(&folder, &file)?)).await
    }

    /// A session whose container is gone for good was ended by strawpot too.
    pub(crate) async fn was_stopped_by_us(&self) -> bool {
        self.has_mark(STOPPED_FILE).await || !self.has_mark(BLUEPRINT_FILE).await
    }

    pub(crate) async fn inspect(&self) -> StrategyResult<Option<ContainerInspectResponse>> {
        let api = self.engine.api.clone().with_timeout(QUICK_ANSWER_LIMIT);
        found(api.inspect_container(&self.name, None).await).map_err(|error| self.failed("inspect", &error))
    }

    pub(crate) fn failed(&self, verb: &str, error: &ApiError) -> StrategyError {
        self.engine.failed(&format!("{verb} the container"), error)
    }

    /// Starts the container, unless it is running.
    pub(crate) async fn start(&self) -> StrategyResult<()> {
        let started = self.engine.api.start_container(&self.name, None).await;
        started.map_err(|error| self.failed("start", &error))?;
        self.set_mark(STOPPED_FILE, false).await
    }

    /// The whole container stops, which is the only proof that nothing in it still writes.
    pub(crate) async fn stop(&self) -> StrategyResult<()> {
        // Not for ever: the strawpot that has the turn may be suspended.
        let _turn = tokio::time::timeout(QUICK_ANSWER_LIMIT, self.take_turn()).await;
        // A full disk must not keep the agents alive.
        let _ = self.set_mark(STOPPED_FILE, true).await;
        let stopped = self.signal_until_stopped().await;
        if stopped.is_err() {
            let _ = self.set_mark(STOPPED_FILE, false).await;
        }
        stopped
    }

    async fn signal_until_stopped(&self) -> StrategyResult<()> {
        for (signal, limit) in [("SIGUSR1", GRACE), ("SIGKILL", KILL_LIMIT)] {
            let options = KillContainerOptions { signal: signal.to_owned() };
            match self.engine.api.kill_container(&self.name, Some(options)).await {
                Err(error) if matches!(status(&error), Some(404 | 409)) => return Ok(()),
                Err(error) if status(&error).is_none() => {
                    return Err(self.with_last_resort(self.failed("stop", &error)));
                }
                _ => {}
            }
            if self.stops_within(limit).await {
                return Ok(());
            }
        }
        Err(unavailable(format!("The container {} does not stop", self.name), "See the engine's log."))
    }

    pub(crate) async fn stops_within(&self, limit: Duration) -> bool {
        let mut exits = std::pin::pin!(self.engine.api.wait_container(&self.name, None));
        match tokio::time::timeout(limit, exits.next()).await {
            Ok(Some(Ok(_) | Err(ApiError::DockerContainerWaitError { .. }))) => true,
            Ok(Some(Err(error))) => status(&error) == Some(404),
            _ => false,
        }
    }

    fn with_last_resort(&self, error: StrategyError) -> StrategyError {
        let StrategyError::Unavailable { problem, remedy } = error else { return error };
        let file = self.folder.join(BLUEPRINT_FILE);
        let last_resort = format!(
            "If it is gone for good, delete {} to go on with the files that are here.",
            file.display()
        );
        unavailable(problem, format!("{remedy} {last_resort}"))
    }

    pub(crate) async fn destroy(&self) -> StrategyResult<()> {
        remove_container(&self.engine, &self.name).await?;
        if self.transfer() == Transfer::Copy {
            let [workspace, home] = volumes_of(&self.name);
            tokio::try_join!(remove_volume(&self.engine, &workspace), remove_volume(&self.engine, &home))?;
        }
        Ok(())
    }

    pub(crate) async fn describe(&self) -> BTreeMap<String, String> {
        let inspected = self.inspect().await;
        let state = match &inspected {
            Ok(Some(found)) if is_running(found) => "running",
            Ok(Some(_)) => "stopped",
            Ok(None) => "removed",
            Err(_) => "out of reach",
        };
        let published =
            inspected.ok().flatten().and_then(|found| found.network_settings?.ports).unwrap_or_default();
        let forwarded = self.blueprint.forwarded.iter().flatten();
        let mut ports: Vec<_> =
            forwarded.map(|port| format!("127.0.0.1:{} -> {}/tcp", port.outside, port.inside)).collect();
        for (inside, bindings) in BTreeMap::from_iter(published) {
            ports.extend(bindings.into_iter().flatten().filter_map(|binding| {
                Some(format!("{}:{} -> {inside}", binding.host_ip?, binding.host_port?))
            }));
        }
        let there = if self.blueprint.endpoint.is_remote() { " (on the engine's host)" } else { "" };
        let facts = [
            ("container", Some(format!("{} ({state})", self.name))),
            ("engine", Some(self.blueprint.endpoint.to_string())),
            ("image", Some(self.blueprint.image.name.clone())),
            ("ports", (!ports.is_empty()).then(|| ports.join(", ") + there)),
            ("transfer", Some(if self.transfer() == Transfer::Bind { "bind" } else { "copy" }.to_owned())),
        ];
        facts.into_iter().filter_map(|(label, fact)| Some((label.to_owned(), fact?))).collect()
    }
}

pub(crate) fn is_running(container: &ContainerInspectResponse) -> bool {
    container.state.as_ref().is_some_and(|state| state.running == Some(true))
}

/// The unnamed volumes that its image asks for go with it.
pub(crate) async fn remove_container(engine: &Engine, name: &str) -> StrategyResult<()> {
    let options = RemoveContainerOptions { force: true, v: true, link: false };
    let removed = found(engine.api.remove_container(name, Some(options)).await);
    removed.map(drop).map_err(|error| engine.failed(&format!("remove the container {name}"), &error))
}

pub(crate) async fn remove_volume(engine: &Engine, name: &str) -> StrategyResult<()> {
    let removed = found(engine.api.remove_volume(name, None::<RemoveVolumeOptions>).await);
    removed.map(drop).map_err(|error| engine.failed(&format!("remove the volume {name}"), &error))
}
