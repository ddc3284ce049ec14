//! Each session gets a pod, on a cluster in which nothing is installed.
//!
//! The pod only idles. `strawpot-remote` sends it the files, runs the processes and brings the work home, all
//! through the API's `exec`. This crate gets the pod, keeps it, and says what is wrong when it cannot.

#![warn(missing_docs)]

mod cluster;
mod collect;
mod manifest;
mod plan;
mod pod;
mod settings;
mod store;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use strawpot_git::PrivateRepository;
use strawpot_orchestrator::{
    Collected, Created, Environment, Export, IsolationStrategy, Process, ProcessId, ProcessSpec, Project,
    Protection, Rejoining, Room, Setting, StrategyError, StrategyResult, Sweep, blocking,
};
use strawpot_remote::{Extent, Fault};

use self::cluster::Clusters;
use self::plan::Plan;
use self::pod::{Mark, Pod};
use self::settings::Settings;

const NO_VOLUME: &str = "The pod has no volume, so if it is deleted or evicted, all since the last checkpoint is lost. \
    Checkpoints come home every ten seconds, but only while this machine is connected. Set `kubernetes.storage_class` to keep it all.";
/// Sessions that start within this time of each other are warned of that once.
const WARNING_LASTS: Duration = Duration::from_secs(30);

/// The `kubernetes` isolation strategy, which runs each session in a pod of its own.
#[derive(Clone, Default)]
pub struct Kubernetes {
    clusters: Clusters,
    warned_at: Arc<Mutex<Option<Instant>>>,
}

impl std::fmt::Debug for Kubernetes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Kubernetes")
    }
}

/// An error that states a problem and what the user can do about it.
fn unavailable(problem: impl Into<String>, remedy: impl Into<String>) -> StrategyError {
    StrategyError::Unavailable { problem: problem.into(), remedy: remedy.into() }
}

/// For a request that there is no need for once the pod has gone.
fn unless_gone<T>(result: Result<T, Fault>) -> StrategyResult<()> {
    match result {
        Ok(_) | Err(Fault::Gone(_)) => Ok(()),
        Err(fault) => Err(fault.into()),
    }
}

impl Kubernetes {
    async fn find(&self, environment: &Environment) -> StrategyResult<Option<Pod>> {
        Pod::find(&self.clusters, environment).await
    }

    async fn require(&self, environment: &Environment) -> StrategyResult<Pod> {
        self.find(environment).await?.ok_or_else(|| {
            unavailable(
                "The record of this session's pod is gone",
                "Discard the session and resume it, to go on in a new pod.",
            )
        })
    }

    /// The pod, unless it is known that there is none, or that nothing runs in it.
    async fn find_busy(&self, environment: &Environment) -> StrategyResult<Option<Pod>> {
        let Some(pod) = self.find(environment).await? else { return Ok(None) };
        Ok((pod.is_there().await && !pod.has(Mark::Resting).await).then_some(pod))
    }

    fn should_warn(&self) -> bool {
        let earlier = self.warned_at.lock().unwrap_or_else(PoisonError::into_inner).replace(Instant::now());
        earlier.is_none_or(|at| at.elapsed() > WARNING_LASTS)
    }
}

#[async_trait]
impl IsolationStrategy for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn protection(&self) -> Protection {
        Protection::Host
    }

    fn settings(&self) -> Vec<Setting> {
        settings::keys()
    }

    /// Each pod finds out whether its cluster does.
    fn closes_networks(&self) -> bool {
        true
    }

    /// A Secret, or whatever the template adds, may hold an agent's key.
    fn shares_into_home(&self, settings: &serde_json::Value) -> bool {
        Settings::read(settings).is_ok_and(|it| !it.secrets.is_empty() || it.pod_template.is_some())
    }

    /// Only the pod can tell whether it has the program, so `spawn` checks that.
    async fn check(
        &self,
        project: &Project,
        environment: &Environment,
        _: Option<&OsString>,
    ) -> StrategyResult<()> {
        let plan = match self.find(environment).await? {
            Some(pod) => pod.plan().clone(),
            None => Plan::make(environment).await?,
        };
        self.clusters.at(&plan.address).require_access(&plan.needs()).await?;
        if plan.claim.is_none() && self.should_warn() {
            project.notice(NO_VOLUME.to_owned()).await;
        }
        Ok(())
    }

    async fn probe(&self, _: &Project, environment: &Environment) -> StrategyResult<()> {
        let plan = Plan::make(environment).await?;
        let cluster = self.clusters.at(&plan.address);
        cluster.require_access(&plan.needs()).await?;
        pod::rehearse(&cluster, &plan).await
    }

    fn probes_with_a_login(&self) -> bool {
        true
    }

    async fn make_room(&self, project: &Project, environment: &Environment) -> StrategyResult<Room> {
        let pod = match self.find(environment).await? {
            Some(pod) => pod,
            None => Pod::register(&self.clusters, project, environment).await?,
        };
        pod.make_room(project).await
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let extent = Extent { history: Settings::read(&environment.settings)?.history, volumes: Vec::new() };
        let mut created = self.require(environment).await?.remote().create(project, extent).await?;
        created.lacks_links = true;
        Ok(created)
    }

    /// A pod that has gone gets it all when it is made again.
    async fn import(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let pod = self.require(environment).await?;
        if pod.is_there().await { unless_gone(pod.remote().send(project, false).await) } else { Ok(()) }
    }

    async fn fill_in(
        &self,
        project: &Project,
        environment: &Environment,
        paths: &[PathBuf],
    ) -> StrategyResult<()> {
        let pod = self.require(environment).await?;
        // Whoever asks for all of them is about to look.
        if paths == [PathBuf::new()] {
            pod.fetch(project).await?;
        }
        pod.remote().fill_in(project, paths).await
    }

    async fn end_setup(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        unless_gone(self.require(environment).await?.remote().end_setup(project).await)
    }

    async fn spawn(
        &self,
        project: &Project,
        environment: &Environment,
        process: ProcessSpec,
    ) -> StrategyResult<Box<dyn Process>> {
        let pod = self.require(environment).await?;
        pod.remote().send(project, false).await?;
        // `setup` and `verify` serve nobody here.
        let ports = process.report.is_some().then(|| pod.forward_ports());
        Ok(pod
            .remote()
            .spawn(project, process, &Settings::read(&environment.settings)?.env)
            .await?
            .with(ports))
    }

    async fn rejoin(
        &self,
        project: &Project,
        environment: &Environment,
        process: Rejoining,
    ) -> StrategyResult<Box<dyn Process>> {
        let pod = self.require(environment).await?;
        Ok(pod.remote().rejoin(project, process).await?.with(pod.forward_ports()))
    }

    async fn is_alive(&self, environment: &Environment, process: &ProcessId) -> bool {
        match self.find_busy(environment).await {
            Ok(Some(pod)) => pod.remote().is_alive(process).await,
            found => found.is_err(),
        }
    }

    async fn processes(&self, environment: &Environment) -> Vec<String> {
        let Ok(Some(pod)) = self.find_busy(environment).await else { return Vec::new() };
        pod.remote().processes().await
    }

    async fn stop(&self, environment: &Environment) -> StrategyResult<()> {
        let Some(pod) = self.find_busy(environment).await? else { return Ok(()) };
        pod.remote().stop().await.map_err(|fault| pod.with_last_resort(fault))
    }

    async fn let_rest(&self, environment: &Environment) -> StrategyResult<()> {
        let Some(pod) = self.find(environment).await? else { return Ok(()) };
        pod.set(Mark::Resting, true).await
    }

    async fn export(&self, project: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        if let Some(pod) = self.find(environment).await? {
            pod.fetch(project).await?;
        }
        pod::export(project, environment).await
    }

    async fn save_home(
        &self,
        environment: &Environment,
        paths: &[PathBuf],
        archive: &Path,
    ) -> StrategyResult<()> {
        let Some(pod) = self.find_busy(environment).await? else { return Ok(()) };
        unless_gone(pod.remote().save_home(paths, archive).await)
    }

    async fn restore_home(&self, environment: &Environment, archive: &Path) -> StrategyResult<()> {
        Ok(self.require(environment).await?.remote().restore_home(archive).await?)
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        if let Some(pod) = self.find(environment).await? {
            pod.destroy().await?;
        }
        pod::forget(project, environment).await
    }

    async fn relocate(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (repository, moved) = (project.require_repository()?, environment.clone());
        blocking(move || {
            Ok(PrivateRepository::new(&repository, &moved.name, &moved.path.join(".git")).relocate()?)
        })
        .await
    }

    async fn describe(&self, environment: &Environment) -> BTreeMap<String, String> {
        let Ok(Some(pod)) = self.find(environment).await else { return BTreeMap::new() };
        pod.describe().await
    }

    async fn collect(&self, _: &Project, sweep: &Sweep) -> StrategyResult<Collected> {
        collect::collect(&self.clusters, sweep).await
    }
}
