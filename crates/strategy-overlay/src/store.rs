//! Where the strategy keeps one project's layers and views.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, create_private_dir, remove_within};
use strawpot_orchestrator::StrategyResult;

#[derive(Clone, Debug)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn at(root: &Path) -> Self {
        Self(root.to_owned())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.is_dir()
    }

    pub(crate) fn create(&self) -> StrategyResult<()> {
        create_private_dir(&self.0)?;
        // No set-group-id bit: through FUSE, a user can only change files of their own groups.
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700)).doing("set the mode of", &self.0)?;
        Ok([self.layers(), self.views()].iter().try_for_each(|folder| create_private_dir(folder))?)
    }

    pub(crate) fn layers(&self) -> PathBuf {
        self.0.join("layers")
    }

    pub(crate) fn layer(&self, id: &str) -> PathBuf {
        self.layers().join(id)
    }

    pub(crate) fn files_of(&self, id: &str) -> PathBuf {
        self.layer(id).join("files")
    }

    pub(crate) fn views(&self) -> PathBuf {
        self.0.join("views")
    }

    pub(crate) fn remove(&self, path: &Path) -> StrategyResult<()> {
        Ok(remove_within(&self.0, path)?)
    }
}
