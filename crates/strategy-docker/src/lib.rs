//! Each session gets a container, on this host or another.
//!
//! The container only idles; agents and commands join it one by one. Its `/workspace` is either
//! the environment's folder itself, or a volume that is kept in step with that folder: by git objects
//! where the image has git, and else by archives.

#![warn(missing_docs)]

mod collect;
mod container;
mod copy;
mod digest;
mod engine;
mod error;
mod image;
mod link;
mod network;
mod paths;
mod pipes;
mod plan;
mod process;
mod settings;
mod store;
mod workspace;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use strawpot_git::PrivateRepository;
use strawpot_network::RELAY_NAME;
use strawpot_orchestrator::{
    Collected, Created, Environment, Export, GitDirectory, IsolationStrategy, Pause, Pipes, Process,
    ProcessId, ProcessSpec, Project, Protection, Rejoining, Setting, StrategyError, StrategyResult, Sweep,
    blocking,
};
use strawpot_remote::Remote;

use crate::container::{Container, home, make};
use crate::engine::{Endpoint, Engines};
use crate::error::unavailable;
use crate::plan::Plan;
use crate::settings::{Settings, Transfer};

/// How long naming the processes may delay stopping them.
const LISTING_LIMIT: Duration = Duration::from_secs(3);

/// The `docker` isolation strategy, which runs each session in a container of its own.
#[derive(Clone, Default)]
pub struct Docker {
    engines: Engines,
    /// The last `check`, with its environment's name, so that `create` need not repeat it.
    checked: Arc<Mutex<Option<(String, Plan)>>>,
}

impl std::fmt::Debug for Docker {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Docker")
    }
}

impl Docker {
    async fn find(&self, environment: &Environment) -> StrategyResult<Option<Container>> {
        Container::find(&self.engines, environment).await
    }

    async fn remote(&self, environment: &Environment) -> StrategyResult<Option<Remote>> {
        Ok(self.find(environment).await?.and_then(|container| container.remote()))
    }

    async fn require(&self, environment: &Environment) -> StrategyResult<Container> {
        self.find(environment).await?.ok_or_else(|| {
            unavailable(
                "The record of this session's container is gone",
                "Its files are still here: merge it, or discard it and resume it in a new container.",
            )
        })
    }
}

/// Gives the container what was written here, unless it sees that anyway.
async fn send(container: &mut Container, project: &Project) -> StrategyResult<()> {
    match (container.remote(), container.transfer()) {
        (Some(remote), _) => link::send(container, &remote, project).await,
        (None, Transfer::Copy) => copy::send(container, project).await,
        (None, Transfer::Bind) => Ok(()),
    }
}

#[async_trait]
impl IsolationStrategy for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn protection(&self) -> Protection {
        Protection::Host
    }

    fn closes_networks(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<Setting> {
        settings::keys()
    }

    /// Only the container can tell whether it has the program, so `spawn` checks that.
    async fn check(
        &self,
        project: &Project,
        environment: &Environment,
        _: Option<&OsString>,
    ) -> StrategyResult<()> {
        let mut plan = Plan::make(&self.engines, project, environment).await?;
        for notice in plan.notices.drain(..) {
            project.notice(notice).await;
        }
        *self.checked.lock().unwrap_or_else(PoisonError::into_inner) = Some((environment.name.clone(), plan));
        Ok(())
    }

    fn shares_into_home(&self, settings: &serde_json::Value) -> bool {
        Settings::read(settings)
            .is_ok_and(|it| it.mounts.iter().any(|mount| mount.target.starts_with(paths::HOME)))
    }

    fn obeys_files_of(&self, checkout: &Path) -> bool {
        [".devcontainer", ".devcontainer.json"].iter().any(|name| checkout.join(name).exists())
    }

    async fn probe(&self, _: &Project, environment: &Environment) -> StrategyResult<()> {
        let host = Settings::read(&environment.settings)?.host;
        let endpoint = blocking(move || Endpoint::find(host)).await?;
        self.engines.at(&endpoint)?.traits().await.map(drop)
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let is_this_one = |(name, _): &mut (String, Plan)| *name == environment.name;
        let checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner).take_if(is_this_one);
        let plan = match checked {
            Some((_, plan)) => plan,
            None => Plan::make(&self.engines, project, environment).await?,
        };
        let transfer = plan.transfer;
        let mut container = make::register(plan, project, environment).await?;
        // Only a whole checkout here can keep the caches of `verify`, which runs on no branch.
        if transfer == Transfer::Copy && environment.branch.is_some() {
            make::launch(&mut container, project).await?;
            return match link::create(&mut container, project).await? {
                Some(created) => Ok(created),
                None => workspace::check_out(project, environment, transfer).await.map(Created::with_git_dir),
            };
        }
        // Both run to their end, so that a roll-back races neither.
        let (git_dir, started) = tokio::join!(
            workspace::check_out(project, environment, transfer),
            make::launch(&mut container, project)
        );
        started.and(git_dir).map(Created::with_git_dir)
    }

    async fn create_for_trial(&self, project: &Project, environment: &Environment) -> StrategyResult<bool> {
        let Some(plan) = Plan::for_trial(&self.engines, project, environment).await? else {
            return Ok(false);
        };
        let mut container = make::register(plan, project, environment).await?;
        make::launch(&mut container, project).await.map(|()| true)
    }

    async fn import(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let mut container = self.require(environment).await?;
        make::settle_links(&mut container, project, &environment.provisions.linked).await?;
        send(&mut container, project).await
    }

    async fn fill_in(
        &self,
        project: &Project,
        environment: &Environment,
        paths: &[PathBuf],
    ) -> StrategyResult<()> {
        let Some(remote) = self.remote(environment).await? else { return Ok(()) };
        remote.fill_in(project, paths).await
    }

    async fn end_setup(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let Some(remote) = self.remote(environment).await? else { return Ok(()) };
        Ok(remote.end_setup(project).await?)
    }

    async fn rejoin(
        &self,
        project: &Project,
        environment: &Environment,
        process: Rejoining,
    ) -> StrategyResult<Box<dyn Process>> {
        let remote = self
            .remote(environment)
            .await?
            .ok_or_else(|| StrategyError::other("Its container is unknown"))?;
        Ok(remote.rejoin(project, process).await?.with(()))
    }

    async fn spawn(
        &self,
        project: &Project,
        environment: &Environment,
        process: ProcessSpec,
    ) -> StrategyResult<Box<dyn Process>> {
        let mut container = self.require(environment).await?;
        send(&mut container, project).await?;
        process::spawn(container, project, process).await
    }

    fn can_hold_a_lead(&self) -> bool {
        true
    }

    async fn open_pipes(
        &self,
        project: &Project,
        environment: &Environment,
        script: &str,
        arguments: &[OsString],
    ) -> StrategyResult<Pipes> {
        pipes::open(self.require(environment).await?, project, script, arguments).await
    }

    async fn pause(&self, environment: &Environment) -> StrategyResult<Pause> {
        match self.find(environment).await? {
            Some(container) => container.pause().await,
            None => Ok(Pause::default()),
        }
    }

    /// A local engine that does not answer is off. On a remote one the process may well be running.
    async fn is_alive(&self, environment: &Environment, process: &ProcessId) -> bool {
        match self.find(environment).await {
            Ok(Some(container)) if let Some(remote) = container.remote() => remote.is_alive(process).await,
            Ok(Some(container)) => {
                let is_remote = container.blueprint.endpoint.is_remote();
                process::is_running(&container, process).await.unwrap_or(is_remote)
            }
            found => found.is_err(),
        }
    }

    async fn processes(&self, environment: &Environment) -> Vec<String> {
        let Ok(Some(container)) = self.find(environment).await else { return Vec::new() };
        if let Some(remote) = container.remote() {
            let is_relay = |name: &String| name.starts_with(&format!("{RELAY_NAME} ("));
            return remote.processes().await.into_iter().filter(|name| !is_relay(name)).collect();
        }
        tokio::time::timeout(LISTING_LIMIT, process::list(&container)).await.unwrap_or_default()
    }

    async fn stop(&self, environment: &Environment) -> StrategyResult<()> {
        match self.find(environment).await? {
            Some(container) if let Some(remote) = container.remote() => link::stop(&container, &remote).await,
            Some(container) => container.stop().await,
            None => Ok(()),
        }
    }

    async fn export(&self, project: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        match self.find(environment).await? {
            Some(mut container) if let Some(remote) = container.remote() => {
                link::fetch(&mut container, &remote, project).await?
            }
            Some(mut container) if container.transfer() == Transfer::Copy => {
                copy::fetch(&mut container, project).await?
            }
            _ => {}
        }
        if let Some(mirror) =
            strawpot_remote::export(project, environment, &container::folder_of(environment)).await?
        {
            return Ok(Some(mirror));
        }
        let path = environment.path.clone();
        blocking(move || {
            let git = GitDirectory::Private(path.join(".git"));
            Ok(strawpot_fs::lstat(&path)?.map(|_| Export::new(path, git)))
        })
        .await
    }

    async fn save_home(
        &self,
        environment: &Environment,
        paths: &[PathBuf],
        archive: &Path,
    ) -> StrategyResult<()> {
        match self.find(environment).await? {
            Some(container) => home::save(&container, paths, archive).await,
            None => Ok(()),
        }
    }

    async fn restore_home(&self, environment: &Environment, archive: &Path) -> StrategyResult<()> {
        home::restore(&self.require(environment).await?, archive).await
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let container = self.find(environment).await?;
        let remove_container = async {
            match container {
                Some(container) => container.destroy().await,
                None => Ok(()),
            }
        };
        let folder = container::folder_of(environment);
        // It has been stopped, so nothing writes to the files while they go.
        let (container, files) =
            tokio::join!(remove_container, strawpot_remote::remove(project, environment, &folder));
        container.and(files)?;
        let (store, name) = (store::Store::at(&environment.store), environment.name.clone());
        blocking(move || store.forget(&name)).await
    }

    async fn relocate(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (repository, moved) = (project.require_repository()?, environment.clone());
        let objects = blocking(move || {
            PrivateRepository::new(&repository, &moved.name, &moved.path.join(".git")).relocate()?;
            Ok(repository.object_dirs()?)
        });
        let objects = objects.await?;
        match self.find(environment).await? {
            Some(mut container) => make::relocate(&mut container, project, objects).await,
            None => Ok(()),
        }
    }

    async fn describe(&self, environment: &Environment) -> BTreeMap<String, String> {
        match self.find(environment).await {
            Ok(Some(container)) => container.describe().await,
            _ => BTreeMap::new(),
        }
    }

    async fn collect(&self, _: &Project, sweep: &Sweep) -> StrategyResult<Collected> {
        collect::collect(&self.engines, sweep).await
    }
}
