//! Finished checkouts, kept so that the next session writes only the files that differ.
//!
//! Each environment has a folder in the store, with the index of its files as they were checked
//! out. Its files join that folder when it ends, and one rename makes the folder a spare; another
//! claims it. Nothing of the agent's git directory is ever used again.

use std::fs;
use std::path::{Path, PathBuf};

use strawpot_fs::{
    Context, boot_id, children, create_private_dir, disk_usage, read_if_exists, remove_within, rename,
};
use strawpot_git::{Files, Oid, Repository};
use strawpot_orchestrator::{Collected, Environment, Freed, StrategyResult};

use crate::occupied::is_occupied;

const SPARE: &str = "spare-";
/// Holds the commit, and then all else that the files' bytes depend on. It is written last.
const ORIGIN: &str = "origin";

pub(crate) struct Spares<'a> {
    repository: &'a Repository,
    environment: &'a Environment,
    /// This environment's folder in the store.
    pub(crate) own: PathBuf,
    limit: u64,
}

impl<'a> Spares<'a> {
    pub(crate) fn new(repository: &'a Repository, environment: &'a Environment) -> Self {
        let limit = environment.settings["spares"].as_u64().unwrap_or(0);
        Self { repository, environment, own: environment.store.join(&environment.name), limit }
    }

    fn places(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.limit.min(100)).map(|number| self.environment.store.join(format!("{SPARE}{number}")))
    }

    fn files<'b>(&'b self, work_tree: &'b Path) -> Files<'b> {
        Files { work_tree, index_dir: &self.own, cone: &[] }
    }

    /// The files were never synced, so they only count until the machine stops.
    fn conditions(&self) -> StrategyResult<Vec<u8>> {
        Ok([boot_id(), self.repository.checkout_settings()?].concat())
    }

    /// Puts the files of `commit` at the environment's path, and their index in [`Self::own`].
    pub(crate) fn check_out(&self, commit: Oid) -> StrategyResult<()> {
        let path = &self.environment.path;
        create_private_dir(&self.environment.store)?;
        let claimed = self.places().any(|spare| spare.exists() && rename(&spare, &self.own).is_ok());
        let reused = claimed
            && self.reuse(commit).inspect_err(|error| tracing::info!("no reuse: {error}")).unwrap_or(false);
        if !reused {
            self.environment.remove_stored(&self.own)?;
            self.environment.remove_files()?;
            create_private_dir(&self.own)?;
            fs::create_dir(path).doing("create", path)?;
            self.repository.check_out(self.files(path), None, commit)?;
        }
        if let Some(times) = &self.environment.provisions.times {
            self.repository.date_files(self.files(path), times)?;
        }
        self.repository.mark_folders(self.files(path))?;
        let origin = self.own.join(ORIGIN);
        Ok(fs::write(&origin, [format!("{commit}\n").into(), self.conditions()?].concat())
            .doing("write", &origin)?)
    }

    fn reuse(&self, commit: Oid) -> StrategyResult<bool> {
        let origin = read_if_exists(&self.own.join(ORIGIN))?.unwrap_or_default();
        remove_within(&self.own, &self.own.join(ORIGIN))?;
        let from = origin
            .strip_suffix(&self.conditions()?[..])
            .and_then(|line| str::from_utf8(line).ok()?.parse().ok());
        let Some(from) = from.filter(|from| self.repository.has_object(*from)) else { return Ok(false) };
        let spare = self.own.join("files");
        if !self.repository.can_advance(from, commit)? {
            return Ok(false);
        }
        let wear = self.repository.wear(self.files(&spare), true)?;
        wear.foreign.iter().try_for_each(|path| self.environment.remove_stored(path))?;
        self.repository.refresh(self.files(&spare), wear, from, commit)?;
        rename(&spare, &self.environment.path)?;
        Ok(true)
    }

    /// Makes a spare of the environment's files if there is room, and deletes them otherwise.
    pub(crate) fn retire(&self) -> StrategyResult<()> {
        let is_wanted = self.own.join(ORIGIN).exists() && self.places().any(|place| !place.exists());
        if is_wanted && let Err(error) = self.shelve() {
            tracing::info!("no spare: {error}");
        }
        self.environment.remove_files()?;
        self.environment.remove_stored(&self.own)
    }

    fn shelve(&self) -> StrategyResult<()> {
        let (path, spare) = (&self.environment.path, self.own.join("files"));
        if !self.environment.is_ours() || is_occupied(path) {
            return Ok(());
        }
        // Secrets and build output go now. Tracked files are checked when they are needed.
        let foreign = self.repository.wear(self.files(path), false)?.foreign;
        rename(path, &spare)?;
        for file in foreign.iter().filter_map(|file| file.strip_prefix(path).ok()) {
            self.environment.remove_stored(&spare.join(file))?;
        }
        // A folder is never renamed over one that has files.
        self.places().any(|place| rename(&self.own, &place).is_ok());
        Ok(())
    }
}

/// The store's folders, each with its name.
pub(crate) fn listed(store: &Path) -> StrategyResult<Vec<(String, PathBuf)>> {
    Ok(children(store)?
        .into_iter()
        .filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path)))
        .collect())
}

/// Frees `folders`: spares, and what belongs to no environment.
pub(crate) fn free(
    store: &Path,
    folders: Vec<(String, PathBuf)>,
    dry_run: bool,
) -> StrategyResult<Collected> {
    let mut report = Collected::default();
    for (name, path) in folders {
        let bytes = disk_usage(&path);
        // Renamed first, so that no session can claim one that is half deleted.
        let doomed = store.join(format!("freed-{}-{name}", std::process::id()));
        if dry_run || rename(&path, &doomed).is_ok() {
            remove_within(store, &doomed)?;
            report.freed.push(Freed::new(name, "files", bytes, "a finished checkout, kept for reuse"));
        }
    }
    Ok(report)
}
