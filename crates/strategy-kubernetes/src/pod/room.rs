//! Getting a pod that runs: for a new environment, and again whenever it has been lost or has made way.

use std::time::{Duration, Instant};

use serde_json::Value;
use strawpot_fs::FileLock;
use strawpot_orchestrator::{Project, Room, StrategyResult, blocking};
use strawpot_remote::owner::ENVIRONMENT_LABEL;
use strawpot_remote::{Fault, Found, Link};

use super::status::{self, Progress};
use super::{Mark, Pod, network};
use crate::cluster::{Cluster, Creation, Kind};
use crate::plan::Plan;
use crate::unavailable;

/// How long a quota may take to notice that a pod has gone.
const QUOTA_LAG: Duration = Duration::from_secs(3);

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

    pub(super) async fn make_room_alone(&self, project: &Project) -> StrategyResult<Room> {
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
        let label = (ENVIRONMENT_LABEL, self.environment.name.as_str());
        if self.cluster.list(Kind::Claim, Some(label)).await?.is_empty() {
            return Ok(self.cluster.create(Kind::Claim, claim, false).await?);
        }
        Ok(Creation::Done)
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
        self.save_handle().await?;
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
}
