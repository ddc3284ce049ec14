//! Looking at a pod that may have gone: a volume gets a new one, and without a volume the mirror is all there is.

use std::time::{Duration, Instant};

use strawpot_fs::FileLock;
use strawpot_orchestrator::{Project, Room, StrategyResult};
use strawpot_remote::{Fault, Found};

use super::{Mark, Pod};
use crate::unavailable;

/// How long a look at a volume waits for a pod to look through.
const PATIENCE_FOR_A_LOOK: Duration = Duration::from_secs(120);

impl Pod {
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
}
