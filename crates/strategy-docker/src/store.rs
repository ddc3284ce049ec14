//! What the strategy remembers about a project, in the folder that the orchestrator gives it.
//!
//! ```text
//! owner                 a random id, in the label of all that we make on an engine
//! engines/              one file for each engine that was ever used
//! accounts/             an image's /etc/passwd, with the user added
//! relay/                a copy of our own program, for containers whose network is closed
//! environments/NAME/    container.json, and the container's HOME or the ledger of its volume
//! ```

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use strawpot_fs::{FileLock, children, create_private_dir, read_json, remove_within, write_synced};
use strawpot_orchestrator::{StrategyError, StrategyResult};
use strawpot_remote::owner;

use crate::engine::Endpoint;

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn at(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    pub(crate) fn owner(&self) -> StrategyResult<Option<String>> {
        Ok(owner::read(&self.0)?)
    }

    /// The owner id, which is made if there is none yet.
    pub(crate) fn claim(&self) -> StrategyResult<String> {
        Ok(owner::claim(&self.0)?)
    }

    pub(crate) fn remember(&self, endpoint: &Endpoint) -> StrategyResult<()> {
        let content = serde_json::to_vec(endpoint).map_err(StrategyError::other)?;
        self.write_once(&self.0.join("engines").join(hex::encode(&Sha256::digest(&content)[..8])), &content)
    }

    pub(crate) fn engines(&self) -> StrategyResult<Vec<Endpoint>> {
        let files = children(&self.0.join("engines"))?;
        let whole = files.iter().filter(|file| file.extension().is_none());
        Ok(whole.filter_map(|file| read_json(file).ok()?).collect())
    }

    pub(crate) fn accounts(&self, key: &str) -> PathBuf {
        self.0.join("accounts").join(key.replace(['/', ':'], "-"))
    }

    /// Several sessions may start at once; the first one's content stays.
    pub(crate) fn write_once(&self, file: &Path, content: &[u8]) -> StrategyResult<()> {
        if !file.exists() {
            create_private_dir(file.parent().unwrap_or(&self.0))?;
            let _alone = FileLock::acquire(&self.0.join("writer"))?;
            if !file.exists() {
                write_synced(file, content)?;
            }
        }
        Ok(())
    }

    pub(crate) fn relay(&self) -> PathBuf {
        self.0.join("relay")
    }

    pub(crate) fn environments(&self) -> PathBuf {
        self.0.join("environments")
    }

    pub(crate) fn forget(&self, environment: &str) -> StrategyResult<()> {
        Ok(remove_within(&self.0, &self.environments().join(environment))?)
    }
}
