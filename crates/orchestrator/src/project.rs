use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use strawpot_git::{Checkout, Repository};

use crate::{Error, Event, Frontend, Notice, Result, StrategyError, StrategyResult};

/// The repository, or plain folder, that sessions work on. Cheap to clone.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    repository: Option<Repository>,
    /// Where the caller stands.
    pub(crate) directory: PathBuf,
    frontend: Arc<dyn Frontend>,
}

impl std::fmt::Debug for Project {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Project").field(&self.root).finish()
    }
}

impl Project {
    pub(crate) fn find(directory: &Path, frontend: Arc<dyn Frontend>) -> Result<Self> {
        let directory = directory
            .canonicalize()
            .ok()
            .filter(|found| found.is_dir())
            .ok_or_else(|| Error::NotAFolder(directory.to_owned()))?;
        let repository = match Repository::discover(&directory) {
            // A plain folder needs no git.
            Err(strawpot_git::Error::NotInstalled(_) | strawpot_git::Error::TooOld { .. })
                if !directory.ancestors().any(|folder| folder.join(".git").exists()) =>
            {
                None
            }
            found => found?,
        };
        let root = repository.as_ref().map_or(&*directory, Repository::root).to_owned();
        Ok(Self { root, repository, directory, frontend })
    }

    pub(crate) fn with_frontend(&self, frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, ..self.clone() }
    }

    /// The main checkout's canonical path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn repository(&self) -> Option<&Repository> {
        self.repository.as_ref()
    }

    /// For strategies that cannot do without one.
    pub fn require_repository(&self) -> StrategyResult<Repository> {
        self.git().cloned().map_err(StrategyError::other)
    }

    pub fn hash(&self) -> String {
        short_hash(self.root.as_os_str().as_bytes())
    }

    /// Tells the user something that stops nothing, in a sentence.
    pub async fn notice(&self, text: String) {
        let frontend = self.frontend.clone();
        let _ = tokio::task::spawn_blocking(move || frontend.event(&Event::Notice(&Notice::Strategy(text))))
            .await;
    }

    /// Tells the user how far something slow, such as a download, has come.
    pub async fn progress(&self, text: String) {
        let frontend = self.frontend.clone();
        let _ = tokio::task::spawn_blocking(move || frontend.event(&Event::Progress(&text))).await;
    }

    pub(crate) fn git(&self) -> Result<&Repository> {
        self.repository().ok_or_else(|| Error::NotARepository(self.directory.clone()))
    }

    pub(crate) fn checkout(&self) -> Option<&Checkout> {
        self.repository().and_then(|repository| repository.current_checkout().or(repository.main_checkout()))
    }

    /// The top of the checkout that the caller stands in.
    pub fn top(&self) -> &Path {
        self.checkout().map_or(&self.root, |checkout| &checkout.work_tree)
    }

    pub(crate) fn subfolder(&self) -> &Path {
        let inside = self.directory.strip_prefix(self.top()).ok();
        inside.filter(|folder| !folder.starts_with(".git")).unwrap_or(Path::new(""))
    }
}

/// The first 12 hex digits of a SHA-256.
pub(crate) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..6])
}
