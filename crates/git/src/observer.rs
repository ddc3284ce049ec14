//! The observer: a git directory for looking at an environment's files, which the agent never gets.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, lstat_within, remove_within, rename};

use crate::command::to_records;
use crate::cone::{FULL_CHECKOUT, SPARSE_CHECKOUT};
use crate::index::{FolderMarks, Index, ScratchIndex, copy_index, install_index};
use crate::{Checkout, Oid, Repository, Result, agent_config, linked, ref_storage};

/// The file that lists the paths which [`Observer::apply`] changed. If the agent reverts such a change,
/// the path is as the strategy created it, and the strategy has no reason to report it as touched.
pub(crate) const APPLIED: &str = "applied";
const AGENT_CONFIG: &str = "agent-config";

/// A git directory of our own, whose index remembers an environment's files as they were checked out.
#[derive(Clone, Debug)]
pub struct Observer {
    pub(crate) repository: Repository,
    pub(crate) git_dir: PathBuf,
}

impl Observer {
    /// Names an observer without creating it. `name` must never be used twice.
    pub fn new(repository: &Repository, name: &str) -> Self {
        Self { repository: repository.clone(), git_dir: repository.strawpot_dir().join(name) }
    }

    /// Whether [`Self::start`] has run to its end.
    pub fn exists(&self) -> bool {
        self.git_dir.join("index").exists()
    }

    /// Starts watching a checkout of `commit`. If no agent has touched the checkout yet, the index in
    /// `untouched_git_dir` is copied, which saves reading every file later.
    pub fn start(&self, commit: Oid, untouched_git_dir: Option<&Path>) -> Result<()> {
        self.remove()?;
        linked::make_git_dir(&self.repository, &self.git_dir, None, commit)?;
        let new_index = self.git_dir.join("index.new");
        if let Some(source) = untouched_git_dir {
            let cone = source.join("info/sparse-checkout");
            if cone.exists() {
                std::fs::create_dir(self.git_dir.join("info")).doing("create a folder in", &self.git_dir)?;
                strawpot_fs::write_synced(&self.cone_file(), &std::fs::read(&cone).doing("read", &cone)?)?;
            }
            copy_index(&source.join("index"), &new_index)?;
            FolderMarks::copy(source, &self.git_dir);
        } else {
            let git = self
                .repository
                .git("read-tree")
                .config("core.splitIndex=false")
                .config("core.sparseCheckout=false");
            git.env("GIT_INDEX_FILE", &new_index).oid(commit).run()?;
        }
        let settings = self.git_dir.join(AGENT_CONFIG);
        std::fs::write(&settings, agent_config::settings(&self.repository, true))
            .doing("write", &settings)?;
        linked::finish_git_dir(&self.repository, &self.git_dir, &[])?;
        rename(&new_index, &self.git_dir.join("index"))?;
        crate::linked::sync_git_dir_path(&self.git_dir)
    }

    /// The environment variable that gives an agent's git its settings in a linked worktree.
    pub fn variable_for_agent(&self) -> (OsString, OsString) {
        // Not `GIT_CONFIG_KEY_0` and the like: some agents hide any variable with KEY in its name from
        // their commands, and git then refuses to run.
        const SETTINGS: &str = "GIT_CONFIG_PARAMETERS";
        let mut settings = std::env::var_os(SETTINGS).unwrap_or_default();
        settings.push(if settings.is_empty() { "" } else { " " });
        settings.push(agent_config::include_in_worktrees(&self.repository, &self.git_dir.join(AGENT_CONFIG)));
        (SETTINGS.into(), settings)
    }

    /// Deletes the observer's git directory, if there is one. The environment's files stay.
    pub fn remove(&self) -> Result<()> {
        let strawpot_dir = self.repository.strawpot_dir();
        ref_storage::remove_refs_of(&self.repository, &self.git_dir)?;
        remove_within(&strawpot_dir, &self.git_dir)?;
        let _ = std::fs::remove_dir(strawpot_dir);
        Ok(())
    }

    fn cone_file(&self) -> PathBuf {
        self.git_dir.join("info/sparse-checkout")
    }

    pub(crate) fn checkout(&self, work_tree: &Path) -> Checkout {
        Checkout { work_tree: work_tree.to_owned(), git_dir: self.git_dir.clone() }
    }

    pub(crate) fn scratch_index(&self, work_tree: &Path, scratch: &Path) -> Result<ScratchIndex> {
        let settings = if self.cone_file().exists() { SPARSE_CHECKOUT } else { FULL_CHECKOUT };
        Ok(ScratchIndex::copy(&self.repository, &self.checkout(work_tree), scratch)?.with_settings(settings))
    }

    /// Turns the files of a fresh checkout of `from` into those of `to` (both trees), uncommitted.
    pub fn apply(&self, work_tree: &Path, from: Oid, to: Oid, scratch: &Path) -> Result<()> {
        let index = self.scratch_index(work_tree, scratch)?;
        index.switch(from, to)?;
        let paths = self.repository.changed_paths(from, to)?;
        strawpot_fs::write_synced(&self.git_dir.join(APPLIED), &to_records(paths))?;
        // From now on, snapshots compare against these files, force-added ones included.
        install_index(&self.repository, &index.flush()?, &self.git_dir)
    }

    /// Marks `new_files` as intent-to-add in the agent's `git_dir`, so that `git diff` there shows them.
    pub fn show_as_added(
        &self,
        work_tree: &Path,
        git_dir: &Path,
        new_files: &[PathBuf],
        scratch: &Path,
    ) -> Result<()> {
        if new_files.is_empty() {
            return Ok(());
        }
        let settings = if self.cone_file().exists() { SPARSE_CHECKOUT } else { FULL_CHECKOUT };
        let index = ScratchIndex::copy_of(
            &git_dir.join("index"),
            &self.repository,
            &self.checkout(work_tree),
            scratch,
        )?;
        let index = index.with_settings(settings);
        let add = index.git("add --intent-to-add --force --pathspec-from-file=- --pathspec-file-nul")?;
        add.env("GIT_LITERAL_PATHSPECS", "1").input_paths(new_files).run()?;
        install_index(&self.repository, &index.flush()?, git_dir)
    }

    /// Gives the present time to the files that differ from `source`'s, or are newer there.
    ///
    /// Reused and layered files are older than a fresh checkout's. A build cache from `source` would
    /// take its outputs for up to date with them.
    pub fn outdate_caches(&self, work_tree: &Path, source: &Checkout) -> Result<()> {
        let read = |git_dir: &Path| Index::read(&self.repository, &git_dir.join("index"));
        let ours = read(&self.git_dir)?;
        let theirs = read(&source.git_dir)?;
        for path in ours.outdated_by(&theirs).chain(crate::status::uncommitted(source, &[])?) {
            if lstat_within(work_tree, &path)?.is_some_and(|found| found.is_file()) {
                let file = work_tree.join(path);
                std::fs::File::open(&file)
                    .and_then(|opened| opened.set_modified(std::time::SystemTime::now()))
                    .doing("touch", &file)?;
            }
        }
        Ok(())
    }
}
