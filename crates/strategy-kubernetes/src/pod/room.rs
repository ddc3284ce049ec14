//! Getting a pod that runs: for a new environment, and again whenever it has been lost or has made way.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use kube::api::{WatchEvent, WatchParams};
use serde_json::Value;
use strawpot_fs::{FileLock, children};
use strawpot_git::SubmoduleState;
use strawpot_orchestrator::{Environment, Project, Room, StrategyError, StrategyResult, blocking};
use strawpot_remote::{Fault, Found, Link};
use tokio::io::AsyncReadExt;

use super::status::{self, Progress};
use super::{Mark, Pod, network};
use crate::cluster::{Cluster, Creation, Kind};
use crate::plan::Plan;
use crate::{store, unavailable};

/// How long a pod may take to start, or to find a node, before the session shows that it waits.
const QUIET_START: Duration = Duration::from_secs(15);
const QUIET_PLACING: Duration = Duration::from_secs(3);
/// For [`Pod::knock`]. A pod whose image is on its node starts within this span.
const FIRST_KNOCK: Duration = Duration::from_millis(450);
const BETWEEN_KNOCKS: Duration = Duration::from_millis(120);
const KNOCKS: usize = 6;
/// How long a quota may take to notice that a pod has gone.
const QUOTA_LAG: Duration = Duration::from_secs(3);
/// How long a look at a volume waits for a pod to look through.
const PATIENCE_FOR_A_LOOK: Duration = Duration::from_secs(120);
/// The environment's handle, by which another session can have the pod make way.
const HANDLE_FILE: &str = "environment.json";

/// For `doctor`: has the server check the plan as it would for a session.
pub(crate) async fn rehearse(cluster: &Cluster, plan: &Plan) -> StrategyResult<()> {
    Ok(cluster.create(Kind::Pod, &plan.pod, true).await.map(drop)?)
}

impl Pod {
    pub(crate) async fn make_room(&self, project: &Project) -> StrategyResult<Room> {
        let _alone = self.lock().await?;
        self.set(Mark::Resting, false).await?;
        self.make_room_alone(project).await
    }

    /// Takes the lock for making or deleting the pod.
    pub(super) async fn lock(&self) -> StrategyResult<FileLock> {
        let file = self.folder.join("lock");
        blocking(move || Ok(FileLock::acquire(&file)?)).await
    }

    async fn make_room_alone(&self, project: &Project) -> StrategyResult<Room> {
        let mut found = self.cluster.pod(&self.plan.name).await?;
        if matches!(status::progress_of(found.as_ref()), Progress::Over) {
            self.cluster.delete(Kind::Pod, &self.plan.name).await?;
            found = None;
        }
        if found.is_none()
            && let Creation::OverQuota(why) = self.create(project).await?
        {
            return Ok(Room::Awaited(format!("room in {}: {why}", self.plan.address)));
        }
        if found.as_ref().is_some_and(status::is_being_created) && self.is_same_as(found.as_ref()).await {
            // It has answered a knock, and its node has yet to say that it runs.
            return Ok(Room::Ready);
        }
        let mut progress = status::progress_of(found.as_ref());
        if !matches!(progress, Progress::Running) {
            (progress, found) = tokio::select! {
                seen = self.watch_start() => seen.map(|seen| (status::progress_of(seen.as_ref()), seen))?,
                Some(pod) = self.knock(), if found.is_none() => (Progress::Running, Some(pod)),
            };
        }
        match progress {
            Progress::Running => self.prepare(project, status::uid(found.as_ref()).unwrap_or_default()).await,
            Progress::Starting | Progress::Over => Ok(Room::Awaited("its pod to start".to_owned())),
            Progress::Unplaced(why)
                if why.contains("PersistentVolumeClaim") || why.contains("persistent volume") =>
            {
                Ok(Room::Awaited(format!("a volume of its `storage_class`: {why}")))
            }
            Progress::Unplaced(why) => {
                // No other pod's going would help against a taint or a selector.
                if why.contains("Insufficient") || why.contains("Too many pods") {
                    self.release_another(project).await;
                }
                Ok(Room::Awaited(format!("a node with room: {why}")))
            }
            Progress::Hopeless(error) => {
                // The next try is to start anew, unless this pod holds work and only fails to start again.
                if self.plan.claim.is_some() || !self.is_same_as(found.as_ref()).await {
                    self.cluster.delete(Kind::Pod, &self.plan.name).await?;
                }
                Err(error)
            }
        }
    }

    async fn create(&self, project: &Project) -> StrategyResult<Creation> {
        if let Some(claim) = &self.plan.claim
            && let over @ Creation::OverQuota(_) = self.create_claim(claim).await?
        {
            return Ok(over);
        }
        let (mut created, mut deadline) =
            (self.cluster.create(Kind::Pod, &self.plan.pod, false).await?, None);
        while matches!(created, Creation::OverQuota(_)) {
            if deadline.is_none() && self.release_another(project).await {
                deadline = Some(Instant::now() + QUOTA_LAG);
            }
            if deadline.is_none_or(|deadline| Instant::now() > deadline) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            created = self.cluster.create(Kind::Pod, &self.plan.pod, false).await?;
        }
        Ok(created)
    }

    /// A full quota would refuse a second one before it noticed that the first exists.
    async fn create_claim(&self, claim: &Value) -> StrategyResult<Creation> {
        let label = (crate::manifest::ENVIRONMENT_LABEL, self.environment.name.as_str());
        if self.cluster.list(Kind::Claim, Some(label)).await?.is_empty() {
            return Ok(self.cluster.create(Kind::Claim, claim, false).await?);
        }
        Ok(Creation::Done)
    }

    /// The new pod, if a command soon runs in it. Its node looks only once a second, and so says that later.
    async fn knock(&self) -> Option<Value> {
        tokio::time::sleep(FIRST_KNOCK).await;
        for _ in 0..KNOCKS {
            let command = ["/bin/sh", "-c", "echo; read -r _"].map(str::to_owned);
            if let Ok(mut channel) = self.open(&command, false).await
                && channel.output.read_u8().await.is_ok_and(|byte| byte == b'\n')
            {
                return self.cluster.pod(&self.plan.name).await.ok()?;
            }
            tokio::time::sleep(BETWEEN_KNOCKS).await;
        }
        None
    }

    /// The pod once it runs or has failed, or else as it is when the wait should be shown.
    async fn watch_start(&self) -> StrategyResult<Option<Value>> {
        let options =
            WatchParams::default().fields(&format!("metadata.name={}", self.plan.name)).disable_bookmarks();
        let request = kube::core::Request::new(Kind::Pod.path(&self.plan.address.namespace));
        let request = request.watch(&options, "").map_err(StrategyError::other)?;
        let watch = |client: kube::Client| {
            let request = request.clone();
            async move {
                let (began, mut latest) = (tokio::time::Instant::now(), None);
                let mut events = client.request_events::<Value>(request).await?.boxed();
                loop {
                    let limit = match status::progress_of(latest.as_ref()) {
                        Progress::Starting => QUIET_START,
                        Progress::Unplaced(_) => QUIET_PLACING,
                        _ => return Ok(latest),
                    };
                    match tokio::time::timeout_at(began + limit, events.try_next())
                        .await
                        .unwrap_or(Ok(None))?
                    {
                        Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => latest = Some(pod),
                        Some(WatchEvent::Deleted(_)) => return Ok(None),
                        _ => return Ok(latest),
                    }
                }
            }
        };
        let watched =
            self.cluster.contact().persist(|| self.cluster.call_once("watch the pod", |_| false, watch));
        Ok(watched.await?.unwrap_or_default())
    }

    /// Checks a pod that is new to us, and gives it the files if it has none.
    async fn prepare(&self, project: &Project, uid: String) -> StrategyResult<Room> {
        if self.read(Mark::Ready).await.as_ref() == Some(&uid) {
            return Ok(Room::Ready);
        }
        let room = match self.check_and_fill(project).await {
            Err(Fault::Gone(_)) => return Ok(Room::Awaited("its pod to start".to_owned())),
            room => room?,
        };
        let (file, mut handle) = (self.folder.join(HANDLE_FILE), (*self.environment).clone());
        // They may hold secrets.
        handle.settings = Value::Null;
        blocking(move || store::write(&file, &handle)).await?;
        self.set(Mark::Used, true).await?;
        self.write(Mark::Ready, uid).await.map(|()| room)
    }

    async fn check_and_fill(&self, project: &Project) -> Result<Room, Fault> {
        let remote = self.remote();
        let missing = remote.missing_tools().await?;
        if !missing.is_empty() {
            let problem = format!("The image {} has no {}", self.image().0, missing.join(", "));
            return Err(unavailable(
                problem,
                "Set `kubernetes.image` to one with git and the usual Unix tools.",
            )
            .into());
        }
        network::close(self).await?;
        if !remote.exists().await {
            return Ok(Room::Ready);
        }
        if remote.send(project, true).await? == Found::Workspace {
            project.notice("The session has a new pod, with all its files from its volume.".to_owned()).await;
            return Ok(Room::Ready);
        }
        let how_recent = if self.is_there().await { " as of the last checkpoint" } else { "" };
        let caches =
            "Caches such as node_modules are not among them, so `setup` runs again before its agent does";
        project.notice(format!("The session has a new pod, with its files{how_recent}. {caches}.")).await;
        Ok(Room::Renewed)
    }

    /// Brings the mirror up to date. A volume that has lost its pod gets a new one for that.
    pub(crate) async fn fetch(&self, project: &Project) -> StrategyResult<()> {
        let Some(uid) = self.read(Mark::Ready).await else { return Ok(()) };
        match self.remote().fetch(project).await {
            Ok(Found::Workspace) => return Ok(()),
            Ok(Found::Nothing) | Err(Fault::Gone(_)) => {}
            Err(fault) => return Err(self.with_last_resort(fault)),
        }
        if self.plan.claim.is_none() {
            return self.note_loss(project, uid).await;
        }
        self.replace(project).await.map(drop)
    }

    /// Gets the volume a pod again. Returns false if it has been let go meanwhile, or is being destroyed.
    pub(super) async fn replace(&self, project: &Project) -> StrategyResult<bool> {
        let deadline = Instant::now() + PATIENCE_FOR_A_LOOK;
        loop {
            let Some(alone) = self.lock_if_there().await else { return Ok(false) };
            let Room::Awaited(what) = self.make_room_alone(project).await? else { return Ok(true) };
            drop(alone);
            if Instant::now() > deadline {
                let problem = format!(
                    "The session's work is on its volume, which has no pod yet. That waits for {what}"
                );
                return Err(unavailable(problem, "Try again later."));
            }
            project.progress(format!("waiting for {what}")).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn lock_if_there(&self) -> Option<FileLock> {
        let alone = self.lock().await.ok()?;
        self.is_there().await.then_some(alone)
    }

    async fn note_loss(&self, project: &Project, uid: String) -> StrategyResult<()> {
        let Some(_alone) = self.lock_if_there().await else { return Ok(()) };
        // Someone may have made a new one meanwhile.
        if self.read(Mark::Ready).await == Some(uid) {
            if !self.has(Mark::Resting).await {
                let notice =
                    "The session's pod is gone, and had no volume, so its work is as of the last checkpoint.";
                project.notice(notice.to_owned()).await;
            }
            self.set(Mark::Ready, false).await?;
        }
        Ok(())
    }

    /// Deletes one of the project's resting pods, if it has any. Otherwise sessions that wait to land would
    /// hold all the room that their `verify` needs.
    async fn release_another(&self, project: &Project) -> bool {
        let own = self.environment.clone();
        let resting = blocking(move || Ok(resting_environments(&own))).await.unwrap_or_default();
        for environment in resting {
            if let Ok(Some(other)) = self.neighbour(&environment).await
                && other.release(project).await.unwrap_or(false)
            {
                return true;
            }
        }
        false
    }

    /// Returns false if it is in use after all, or holds something that would be lost.
    async fn release(&self, project: &Project) -> StrategyResult<bool> {
        let file = self.folder.join("lock");
        let Some(_alone) = blocking(move || Ok(FileLock::try_acquire(&file)?)).await? else {
            return Ok(false);
        };
        let remote = self.remote();
        // Someone may have worked in it by other means.
        if !self.has(Mark::Resting).await || !self.is_there().await || !remote.processes().await.is_empty() {
            return Ok(false);
        }
        remote.fetch(project).await?;
        let left = super::export(project, &self.environment).await?.and_then(|export| export.elsewhere);
        let is_all_home = left.is_some_and(|left| {
            let has_work = left.repositories.values().any(|state| *state == SubmoduleState::HoldsWork);
            !has_work && left.unreadable.is_empty() && left.too_much.is_empty()
        });
        if is_all_home {
            self.set(Mark::Ready, false).await?;
            self.cluster.delete(Kind::Pod, &self.plan.name).await?;
        }
        Ok(is_all_home)
    }
}

/// The other environments of `own`'s project whose pods rest, those that have rested longest first. This blocks.
fn resting_environments(own: &Environment) -> Vec<Environment> {
    let folders = children(&store::environments(&own.store)).unwrap_or_default();
    let with_pods = folders.iter().filter(|folder| folder.join(Mark::Ready.file_name()).exists());
    let mut resting = Vec::from_iter(with_pods.filter_map(|folder| {
        let since = folder.join(Mark::Resting.file_name()).metadata().ok()?.modified().ok()?;
        let mut other: Environment = store::read(&folder.join(HANDLE_FILE)).ok()??;
        other.store = own.store.clone();
        other.path = own.path.with_file_name(other.path.file_name()?);
        Some((since, other))
    }));
    resting.sort_by_key(|(since, _)| *since);
    resting.into_iter().map(|(_, environment)| environment).collect()
}
