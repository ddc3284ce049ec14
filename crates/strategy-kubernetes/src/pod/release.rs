//! Having a resting pod make way for one that waits.

use serde_json::Value;
use strawpot_fs::{FileLock, children, read_json, write_json};
use strawpot_git::SubmoduleState;
use strawpot_orchestrator::{Environment, Project, StrategyResult, blocking};

use super::{Mark, Pod};
use crate::cluster::Kind;
use crate::store;

/// The environment's handle, by which another session can have the pod make way.
const HANDLE_FILE: &str = "environment.json";

impl Pod {
    pub(super) async fn save_handle(&self) -> StrategyResult<()> {
        let (file, mut handle) = (self.folder.join(HANDLE_FILE), (*self.environment).clone());
        // They may hold secrets.
        handle.settings = Value::Null;
        blocking(move || Ok(write_json(&file, &handle)?)).await
    }

    /// Deletes one of the project's resting pods, if it has any. Otherwise sessions that wait to land would
    /// hold all the room that their `verify` needs.
    pub(super) async fn release_another(&self, project: &Project) -> bool {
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
        let mut other: Environment = read_json(&folder.join(HANDLE_FILE)).ok()??;
        other.store = own.store.clone();
        other.path = own.path.with_file_name(other.path.file_name()?);
        Some((since, other))
    }));
    resting.sort_by_key(|(since, _)| *since);
    resting.into_iter().map(|(_, environment)| environment).collect()
}
