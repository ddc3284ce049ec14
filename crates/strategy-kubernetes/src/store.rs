//! What the strategy remembers about a project, in the folder that the orchestrator gives it. All of it blocks.
//!
//! ```text
//! owner                 a random id, in the label of all that we make
//! addresses.json        each namespace that was ever used
//! environments/NAME/    pod.json, a file for each mark, and what strawpot-remote keeps
//! ```

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::{FileLock, create_private_dir, read_json, write_json};
use strawpot_orchestrator::StrategyResult;

use crate::cluster::Address;

pub(crate) const PLAN_FILE: &str = "pod.json";

pub(crate) fn environments(store: &Path) -> PathBuf {
    store.join("environments")
}

pub(crate) fn addresses(store: &Path) -> StrategyResult<BTreeSet<Address>> {
    Ok(read_json(&store.join("addresses.json"))?.unwrap_or_default())
}

/// Before anything is made at `address`, so that `gc` can find it.
pub(crate) fn remember(store: &Path, address: &Address) -> StrategyResult<()> {
    create_private_dir(store)?;
    let _alone = FileLock::acquire(&store.join("writer"))?;
    let mut known = addresses(store)?;
    if known.insert(address.clone()) {
        write_json(&store.join("addresses.json"), &known)?;
    }
    Ok(())
}
