//! A strategy's part in `gc`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::environment::blocking;
use crate::model::{Result, StrategyError, StrategyResult};

/// What `gc` gives a strategy, so that it can free what no session needs.
#[non_exhaustive]
pub struct Sweep {
    /// As in [`Environment::store`](crate::Environment::store).
    pub store: PathBuf,
    /// Report, but free nothing.
    pub dry_run: bool,
    pub(crate) list_environments: Arc<dyn Fn() -> Result<BTreeSet<String>> + Send + Sync>,
}

impl Sweep {
    /// The names of the project's environments that exist or are being made. It fails if a record
    /// cannot be read. A record is saved first, so what was listed *before* this call and is not
    /// named by it belongs to no session.
    pub async fn environments(&self) -> StrategyResult<BTreeSet<String>> {
        let list = self.list_environments.clone();
        blocking(move || list().map_err(StrategyError::other)).await
    }
}
