//! How much of the project the far side gets.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{Context as _, remove_within, write_json};
use strawpot_orchestrator::StrategyResult;

const FILE: &str = "extent.json";

/// How much of the project the far side gets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    /// How many commits of each branch; `None` for the whole history.
    pub history: Option<usize>,
    /// Folders of the workspace that have something else mounted on them, and are no part of the work.
    #[serde(with = "strawpot_fs::raw::list")]
    pub volumes: Vec<PathBuf>,
}

impl Extent {
    pub(crate) fn save(&self, folder: &Path) -> StrategyResult<()> {
        Ok(write_json(&folder.join(FILE), self)?)
    }

    pub(crate) fn is_saved(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub(crate) fn load(folder: &Path) -> StrategyResult<Self> {
        let file = folder.join(FILE);
        Ok(serde_json::from_slice(&std::fs::read(&file).doing("read", &file)?).doing("read", &file)?)
    }

    /// After this, no transfer that comes late can make the mirror again.
    pub(crate) fn forget(folder: &Path) -> StrategyResult<()> {
        Ok(remove_within(folder, &folder.join(FILE))?)
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        self.volumes.iter().any(|volume| path.starts_with(volume))
    }
}
