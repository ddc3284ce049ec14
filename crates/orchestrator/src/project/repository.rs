//! The repository that sessions work on, and where in it the caller stands.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strawpot_git::{Checkout, Oid, Repository};

use super::home::Home;
use crate::model::name::short_hash;
use crate::model::{Error, Event, Notice, Reporter, Result, StrategyError, StrategyResult, on_own_thread};

/// The repository, or plain folder, that sessions work on. Cheap to clone.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    repository: Option<Repository>,
    /// Where the caller stands.
    pub(crate) directory: PathBuf,
    /// Strategies report through their project, so it has the way to the frontend.
    pub(crate) reporter: Reporter,
}

impl std::fmt::Debug for Project {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Project").field(&self.root).finish()
    }
}

impl Project {
    /// The project that holds `directory`.
    pub(crate) fn find(directory: &Path, reporter: Reporter) -> Result<Self> {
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
        Ok(Self { root, repository, directory, reporter })
    }

    /// The same project, for a caller who stands in another of its folders or checkouts.
    pub(crate) fn seen_from(&self, directory: &Path, home: &Home) -> Result<Self> {
        let project = Self::find(directory, self.reporter.clone())?;
        project.note_syncs_in(home);
        Ok(project)
    }

    /// The same project, with git's config as it is now.
    pub(crate) fn reopen(&self) -> Result<Self> {
        let repository = self.repository.as_ref().map(Repository::reopen).transpose()?;
        Ok(Self { repository, ..self.clone() })
    }

    pub(crate) fn with_reporter(&self, reporter: Reporter) -> Self {
        Self { reporter, ..self.clone() }
    }

    /// Lets the repository remember in `home` which of its objects are already on the disk.
    pub(crate) fn note_syncs_in(&self, home: &Home) {
        if let Some(repository) = &self.repository {
            repository.note_syncs_in(home.sync_note());
        }
    }

    /// The main checkout's canonical path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `None` for a plain folder.
    pub fn repository(&self) -> Option<&Repository> {
        self.repository.as_ref()
    }

    /// For strategies that cannot do without a repository.
    pub fn require_repository(&self) -> StrategyResult<Repository> {
        self.git().cloned().map_err(StrategyError::other)
    }

    /// Twelve hex digits that stand for the project's path, in the names of folders and containers.
    pub fn hash(&self) -> String {
        short_hash(self.root.as_os_str().as_bytes())
    }

    /// Tells the user something that stops nothing, in a sentence.
    pub async fn notice(&self, text: String) {
        let reporter = self.reporter.clone();
        let _ = on_own_thread(move || reporter.notice(Notice::Strategy(text))).await;
    }

    /// Tells the user how far something slow, such as a download, has come.
    pub async fn progress(&self, text: String) {
        let reporter = self.reporter.clone();
        let _ = on_own_thread(move || reporter.event(&Event::Progress(&text))).await;
    }

    /// The repository, or the error that there is none.
    pub(crate) fn git(&self) -> Result<&Repository> {
        self.repository().ok_or_else(|| Error::NotARepository(self.directory.clone()))
    }

    /// The checkout that the caller stands in, or else the main one.
    pub(crate) fn checkout(&self) -> Option<&Checkout> {
        self.repository().and_then(|repository| repository.current_checkout().or(repository.main_checkout()))
    }

    /// The checkout whose top is `top`, if it is still there.
    pub(crate) fn checkout_at(&self, top: &Path) -> Result<Option<Checkout>> {
        if let Some(here) = self.checkout().filter(|checkout| checkout.work_tree == top) {
            return Ok(Some(here.clone()));
        }
        Ok(self.git()?.checkouts()?.into_iter().find(|checkout| checkout.work_tree == top && top.is_dir()))
    }

    /// The branch that the caller's checkout is on.
    pub(crate) fn current_branch(&self) -> Result<Option<String>> {
        Ok(self.git()?.head_branch(self.git_dir()?)?)
    }

    /// The commit that the caller's checkout is at.
    pub(crate) fn head(&self) -> Result<Option<Oid>> {
        Ok(self.git()?.head_commit(self.git_dir()?)?)
    }

    fn git_dir(&self) -> Result<&Path> {
        Ok(self.checkout().map_or(self.git()?.common_dir(), |checkout| &checkout.git_dir))
    }

    /// The top of the checkout that the caller stands in.
    pub fn top(&self) -> &Path {
        self.checkout().map_or(&self.root, |checkout| &checkout.work_tree)
    }

    /// Where the caller stands, relative to [`Self::top`].
    pub(crate) fn subfolder(&self) -> &Path {
        let inside = self.directory.strip_prefix(self.top()).ok();
        inside.filter(|folder| !folder.starts_with(".git")).unwrap_or(Path::new(""))
    }
}
