//! Freezing a container's processes for a moment.
//!
//! A pause that catches a command in the midst of starting hangs the engine on that container for good,
//! and a stop ends a pause early. So pauses, starts and stops take turns, across processes.

use std::time::Duration;

use strawpot_fs::FileLock;
use strawpot_orchestrator::{Pause, StrategyResult, blocking};

use super::handle::{Container, is_running};
use crate::settings::Transfer;

const TURN_FILE: &str = "turn";
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(5);
/// Exists while we have it paused, so that a crash then does not leave it so for good.
const PAUSED_FILE: &str = "paused";

impl Container {
    /// One that does not run is left as it is.
    pub(crate) async fn pause(self) -> StrategyResult<Pause> {
        let Some(turn) = self.take_turn().await? else { return Ok(Pause::default()) };
        self.set_mark(PAUSED_FILE, true).await?;
        self.set_paused(true).await?;
        Ok(Pause::new(async move {
            let _turn = turn;
            self.unpause().await
        }))
    }

    /// Waits until it is not paused, and nothing starts or stops. `None` for one that is never paused: under `copy`,
    /// it cannot reach the files that are here.
    pub(super) async fn take_turn(&self) -> StrategyResult<Option<FileLock>> {
        if self.transfer() != Transfer::Bind {
            return Ok(None);
        }
        let mut turn = self.try_turn().await?;
        if turn.is_none() {
            tracing::debug!(target: "strawpot::docker", "waiting for its turn at {}", self.name);
        }
        // Polled, because a thread blocked on the lock cannot be cancelled and would keep the program from ending.
        while turn.is_none() {
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
            turn = self.try_turn().await?;
        }
        if self.has_mark(PAUSED_FILE).await {
            self.unpause().await?;
        }
        Ok(turn)
    }

    async fn try_turn(&self) -> StrategyResult<Option<FileLock>> {
        let file = self.folder.join(TURN_FILE);
        blocking(move || Ok(FileLock::try_acquire(&file)?)).await
    }

    async fn unpause(&self) -> StrategyResult<()> {
        self.set_paused(false).await?;
        self.set_mark(PAUSED_FILE, false).await
    }

    async fn set_paused(&self, is_paused: bool) -> StrategyResult<()> {
        let (verb, result) = match is_paused {
            true => ("pause", self.engine.api.pause_container(&self.name).await),
            false => ("unpause", self.engine.api.unpause_container(&self.name).await),
        };
        let Err(error) = result else { return Ok(()) };
        // Engines differ in how they say that it is stopped, or as we want it already.
        let state = self.inspect().await?.filter(is_running).and_then(|found| found.state);
        match state.is_some_and(|state| state.paused.unwrap_or(false) != is_paused) {
            true => Err(self.failed(verb, &error)),
            false => Ok(()),
        }
    }
}
