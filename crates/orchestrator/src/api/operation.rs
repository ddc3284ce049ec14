//! The execution model. An operation is straight-line blocking code, on a thread of its own, with its
//! own reading of git's config.

use std::sync::Arc;
use std::time::Instant;

use super::installation::Installation;
use super::wiring::{self, Services};
use crate::model::{Error, Interrupt, RaiseOnDrop, Result, on_own_thread};
use crate::ops::{moved, recover};
use crate::project::{Home, Project};
use crate::store::Waiter;

/// Runs `work` as the operation `name`, after recovering whatever a crash has left.
///
/// `work` goes on if the future is dropped, except for the waits that use [`Services::until_dropped`].
pub(super) async fn run<T: Send + 'static>(
    name: &'static str,
    installation: Arc<Installation>,
    project: Project,
    home: Home,
    interrupt: Interrupt,
    work: impl FnOnce(&Services<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let dropped = Interrupt::following([interrupt.clone()]);
    let _raise_on_drop = RaiseOnDrop(dropped.clone());
    off_runtime(move || {
        let _span = tracing::info_span!("operation", %name).entered();
        let began = Instant::now();
        let project = project.reopen()?;
        let waiter = Waiter::new(installation.runtime.clone(), interrupt);
        let until_dropped = Waiter::new(installation.runtime.clone(), dropped);
        let result =
            wiring::with_services(&installation, &project, &home, &waiter, &until_dropped, |services| {
                let Services { project, home, store, locks, isolation, recovery, .. } = *services;
                moved::follow_move(project, home, store, isolation)?;
                recover::recover_project(project, home, store, locks, isolation, recovery);
                work(services)
            });
        tracing::debug!(elapsed = ?began.elapsed(), error = result.as_ref().err().map(Error::code), "done");
        result
    })
    .await
}

/// Runs blocking `work` on a thread of its own.
pub(super) async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    on_own_thread(work).await.map_err(|error| Error::Internal(error.to_string()))?
}
