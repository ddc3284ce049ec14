//! `extensions.worktreeConfig`, which git adds to the config for a sparse worktree and never removes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use strawpot_fs::{FileLock, children, read_if_exists, remove_within, sync, write_synced};

use crate::config::entries_of;
use crate::refs::LOCK_TIMEOUT;
use crate::{Checkout, Repository, Result, linked, permissions};

const EXTENSION: &str = "extensions.worktreeconfig";
const VERSION: &str = "core.repositoryformatversion";
/// git moves these to the main checkout's own config when it adds the extension.
const MOVED: &[&str] = &["core.bare", "core.worktree"];

/// The exclusive right to add or remove the extension.
pub(crate) struct WorktreeConfig<'a> {
    repository: &'a Repository,
    _lock: FileLock,
}

/// This file exists while the extension is there only for us, and holds the earlier format version.
fn marker_file(repository: &Repository) -> PathBuf {
    repository.strawpot_dir().join("added-worktree-config")
}

impl<'a> WorktreeConfig<'a> {
    pub(crate) fn lock(repository: &'a Repository) -> Result<Self> {
        let file = repository.strawpot_dir().join("worktree-config.owner");
        let lock = linked::retry_if_parent_vanishes(repository, &file, || FileLock::acquire(&file))?;
        permissions::make_shared(repository, [file]);
        Ok(Self { repository, _lock: lock })
    }

    /// Makes `checkout` sparse, noting first whether that adds the extension.
    pub(crate) fn set_cone(&self, checkout: &Checkout, cone: &[PathBuf]) -> Result<()> {
        let config = self.repository.own_config()?;
        let value = |wanted: &str| config.iter().rfind(|(key, _)| key == wanted).map(|(_, value)| &value[..]);
        if value(EXTENSION).is_none() {
            write_synced(&marker_file(self.repository), value(VERSION).unwrap_or(b"0"))?;
            permissions::make_shared(self.repository, [marker_file(self.repository)]);
        }
        let set = "sparse-checkout set --cone --sparse-index --skip-checks --";
        self.edit(|| checkout.git(set).args(cone).run())
    }

    /// Takes the extension out again if we added it, and no worktree has a config of its own any more.
    pub(crate) fn release(repository: &'a Repository) -> Result<()> {
        if !marker_file(repository).exists() {
            return Ok(());
        }
        let locked = Self::lock(repository)?;
        let Some(version) = read_if_exists(&marker_file(repository))? else { return Ok(()) };
        let has_config =
            |git_dir: &PathBuf| git_dir.join("config.worktree").metadata().is_ok_and(|found| found.len() > 0);
        if children(&repository.common_dir().join("worktrees"))?.iter().any(has_config) {
            return Ok(());
        }
        let own = repository.common_dir().join("config.worktree");
        let moved = if own.exists() { entries_of(&own)? } else { Vec::new() };
        // Any other key shows that the user has come to rely on the extension.
        if moved.iter().all(|(key, _)| MOVED.contains(&key.as_str())) {
            for (key, value) in &moved {
                locked.set(key, value)?;
            }
            // Exit code 5 means that the key is gone already.
            locked.edit(|| repository.git("config --local --unset-all").arg(EXTENSION).checked_unless(5))?;
            remove_within(repository.common_dir(), &own)?;
            if !repository.own_config()?.iter().any(|(key, _)| key.starts_with("extensions.")) {
                locked.set(VERSION, &version)?;
            }
        }
        Ok(remove_within(&repository.strawpot_dir(), &marker_file(repository))?)
    }

    fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        self.edit(|| self.repository.git("config --local").arg(key).arg(crate::command::to_path(value)).run())
    }

    /// Runs a git command that rewrites the project's config. git neither waits for its lock nor syncs it.
    fn edit<T>(&self, run: impl Fn() -> Result<T>) -> Result<()> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match run() {
                Err(error) if error.to_string().contains("lock config") && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(5..40)));
                }
                result => {
                    return result.and_then(|_| Ok(sync(&self.repository.common_dir().join("config"))?));
                }
            }
        }
    }
}
