use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::context::Context;
use crate::session::Stage;
use crate::session::store::names_in;
use crate::{StrategyError, StrategyResult, blocking};

/// What `gc` gives a strategy, so that it can free what no session needs.
#[non_exhaustive]
pub struct Sweep {
    /// As in [`Environment::store`](crate::Environment::store).
    pub store: PathBuf,
    /// Report, but free nothing.
    pub dry_run: bool,
    pub(crate) context: Context,
}

impl Sweep {
    /// The names of the project's environments that exist or are being made. It fails if a record
    /// cannot be read. A record is saved first, so what was listed *before* this call and is not
    /// named by it belongs to no session.
    pub async fn environments(&self) -> StrategyResult<BTreeSet<String>> {
        let context = self.context.clone();
        blocking(move || {
            let mut names = BTreeSet::new();
            for key in names_in(&context.home.sessions()).map_err(StrategyError::other)? {
                if let Some(record) = context.load(&key).map_err(StrategyError::other)? {
                    names.extend((record.stage != Stage::Gone).then_some(record.environment.name));
                    names.extend(record.verify_environment.map(|environment| environment.name));
                }
            }
            Ok(names)
        })
        .await
    }
}
