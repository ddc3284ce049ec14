//! What the orchestrator and a strategy exchange: an environment's handle, its files and its processes.
//!
//! These come before `host`, which runs processes in an environment, while the trait itself comes after
//! `host`, in `strategy`, because its default methods call it.

mod export;
mod handle;
pub mod ignored_files;
mod pause;
mod pipes;
mod process;
mod uplink;

use crate::model::{StrategyError, StrategyResult, on_own_thread};

pub use export::{Created, Elsewhere, Export, GitDirectory, Room};
pub use handle::{Environment, Provisions};
pub use pause::Pause;
pub use pipes::Pipes;
pub(crate) use process::SESSION_VARIABLES;
pub use process::{Io, Process, ProcessId, ProcessSpec, Rejoining};
pub(crate) use uplink::HostView;
pub use uplink::Uplink;

/// Runs file or git work off the async threads, on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> StrategyResult<T> + Send + 'static,
) -> StrategyResult<T> {
    on_own_thread(work).await.map_err(StrategyError::other)?
}
