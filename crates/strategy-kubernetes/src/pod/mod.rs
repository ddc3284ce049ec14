//! A session's pod, with its volume and its network policy.

mod link;
mod loss;
mod network;
mod ports;
mod release;
mod room;
mod startup;
mod status;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use strawpot_fs::{create_private_dir, read_json, remove_within, write_json, write_synced};
use strawpot_orchestrator::{Environment, Export, Project, StrategyError, StrategyResult, blocking};
use strawpot_remote::{Fault, Remote, owner};

pub(crate) use self::room::rehearse;
use crate::cluster::{Cluster, Clusters};
use crate::plan::Plan;
use crate::store::{self, PLAN_FILE};
use crate::{manifest, unavailable};

/// What is known of a pod between commands. Each is a file in its folder.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// Holds the uid of the pod that has been checked and given its files. It is removed once that pod is
    /// known to be gone, and the mirror has all that will ever be had of it.
    Ready,
    /// Nothing runs in it and its work is captured, so it may make way for another.
    Resting,
    /// It has been ready at some time, and so may hold work.
    Used,
}

impl Mark {
    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Resting => "resting",
            Self::Used => "used",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Pod {
    cluster: Cluster,
    plan: Arc<Plan>,
    environment: Arc<Environment>,
    folder: PathBuf,
}

fn folder_of(environment: &Environment) -> PathBuf {
    store::environments(&environment.store).join(&environment.name)
}

async fn saved_plan(environment: &Environment) -> StrategyResult<Option<Plan>> {
    let file = folder_of(environment).join(PLAN_FILE);
    blocking(move || Ok(read_json(&file)?)).await
}

impl Pod {
    /// `None` if nothing was ever asked of a cluster.
    pub(crate) async fn find(clusters: &Clusters, environment: &Environment) -> StrategyResult<Option<Self>> {
        Ok(saved_plan(environment)
            .await?
            .map(|plan| Self::new(clusters.at(&plan.address), plan, environment)))
    }

    /// The pod of another environment, if that is in the same namespace.
    async fn neighbour(&self, environment: &Environment) -> StrategyResult<Option<Self>> {
        let plan = saved_plan(environment).await?.filter(|plan| plan.address == self.plan.address);
        Ok(plan.map(|plan| Self::new(self.cluster.clone(), plan, environment)))
    }

    /// Saves the plan, so that whatever is made from here on can be found and destroyed.
    pub(crate) async fn register(
        clusters: &Clusters,
        project: &Project,
        environment: &Environment,
    ) -> StrategyResult<Self> {
        let mut plan = Plan::make(environment).await?;
        // Without an answer to this, a roll-back could not tell that there is nothing to delete.
        let cluster = clusters.at(&plan.address);
        cluster.pod(&plan.name).await?;
        let (owned, project) = (environment.clone(), project.hash());
        let plan = blocking(move || {
            store::remember(&owned.store, &plan.address)?;
            let owner = owner::claim(&owned.store)?;
            plan.objects().for_each(|object| manifest::label(object, &owner, &project, &owned.name));
            create_private_dir(&folder_of(&owned))?;
            write_json(&folder_of(&owned).join(PLAN_FILE), &plan)?;
            Ok(plan)
        });
        Ok(Self::new(cluster, plan.await?, environment))
    }

    fn new(cluster: Cluster, plan: Plan, environment: &Environment) -> Self {
        let folder = folder_of(environment);
        Self { cluster, plan: Arc::new(plan), environment: Arc::new(environment.clone()), folder }
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote::new(Arc::new(self.clone()), &self.environment, self.folder.clone())
    }

    async fn read(&self, mark: Mark) -> Option<String> {
        tokio::fs::read_to_string(self.folder.join(mark.file_name())).await.ok()
    }

    async fn write(&self, mark: Mark, text: String) -> StrategyResult<()> {
        let file = self.folder.join(mark.file_name());
        blocking(move || Ok(write_synced(&file, text.as_bytes())?)).await
    }

    pub(crate) async fn has(&self, mark: Mark) -> bool {
        self.read(mark).await.is_some()
    }

    pub(crate) async fn set(&self, mark: Mark, is_set: bool) -> StrategyResult<()> {
        let (folder, file) = (self.folder.clone(), self.folder.join(mark.file_name()));
        match (self.has(mark).await, is_set) {
            (false, true) => self.write(mark, String::new()).await,
            (true, false) => {
                blocking(move || Ok(remove_within(&folder, &file).and_then(|()| strawpot_fs::sync(&folder))?))
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Whether it was there when last we knew.
    pub(crate) async fn is_there(&self) -> bool {
        self.has(Mark::Ready).await
    }

    /// Whether `found` is the very pod that has been given the files.
    async fn is_same_as(&self, found: Option<&Value>) -> bool {
        found.is_some() && status::uid(found) == self.read(Mark::Ready).await
    }

    pub(crate) async fn destroy(&self) -> StrategyResult<()> {
        // So that nobody who looks at it just now takes it for lost, and makes it again.
        let _alone = self.lock().await?;
        self.set(Mark::Ready, false).await?;
        for kind in self.plan.needs() {
            self.cluster.delete(kind, &self.plan.name).await.map_err(|fault| self.with_last_resort(fault))?;
        }
        Ok(())
    }

    /// For a fault that keeps a session from ending.
    pub(crate) fn with_last_resort(&self, fault: Fault) -> StrategyError {
        match fault.into() {
            StrategyError::Unavailable { problem, remedy } => {
                let file = self.folder.join(PLAN_FILE);
                let last_resort = format!(
                    "If the cluster is gone for good, delete {} to go on with what has come home.",
                    file.display()
                );
                unavailable(problem, format!("{remedy} {last_resort}"))
            }
            error => error,
        }
    }

    pub(crate) async fn describe(&self) -> BTreeMap<String, String> {
        let (Plan { name, address, claim, .. }, found) =
            (&*self.plan, self.cluster.pod(&self.plan.name).await);
        let state = match &found {
            Ok(Some(pod)) => pod["status"]["phase"].as_str().unwrap_or_default().to_lowercase(),
            Ok(None) => "gone; it is made again when needed".to_owned(),
            Err(_) => "out of reach".to_owned(),
        };
        let node = found.ok().flatten().and_then(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned()));
        let facts = [
            ("pod", Some(format!("{name} ({state})"))),
            ("context", address.context.clone()),
            ("namespace", Some(address.namespace.clone())),
            ("node", node),
            ("image", self.plan.container("/image").map(str::to_owned)),
            ("volume", Some(if claim.is_some() { name } else { "none" }.to_owned())),
        ];
        facts.into_iter().filter_map(|(label, fact)| Some((label.to_owned(), fact?))).collect()
    }
}

/// What this machine has of an environment. That outlasts its cluster.
pub(crate) async fn export(project: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
    strawpot_remote::export(project, environment, &folder_of(environment)).await
}

/// Removes all that this machine has of an environment.
pub(crate) async fn forget(project: &Project, environment: &Environment) -> StrategyResult<()> {
    let (store, folder) = (environment.store.clone(), folder_of(environment));
    strawpot_remote::remove(project, environment, &folder).await?;
    blocking(move || Ok(remove_within(&store, &folder)?)).await
}
