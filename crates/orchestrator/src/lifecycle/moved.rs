//! A project's state is filed under a hash of its path, so one that has been moved must find it again.

use std::path::{Path, PathBuf};

use strawpot_fs::{FileLock, children, rename, write_synced};
use strawpot_git::Repository;

use crate::context::Context;
use crate::home::Home;
use crate::session::store::{RECORD_FILE, names_in, to_json};
use crate::session::{Record, SESSION_REFS, Stage, any_alive};
use crate::{Error, Notice, Result};

/// How many of a vanished project's records are tried against our refs.
const RECORDS_TRIED: usize = 20;

fn has_sessions(repository: &Repository) -> Result<bool> {
    Ok(!repository.list_refs(SESSION_REFS)?.is_empty())
}

/// Whether no repository is at `root` that the sessions filed there could belong to. A new clone has none.
fn is_vacated(root: &Path) -> bool {
    if !root.join(".git").exists() && !root.join("HEAD").exists() {
        return true;
    }
    matches!(Repository::discover(root), Ok(Some(other)) if matches!(has_sessions(&other), Ok(false)))
}

impl Context {
    /// Takes over the sessions of a project that is gone from its place, and whose refs are in ours.
    /// A copy leaves the original where it was, and so takes nothing.
    pub(crate) fn follow_move(&self) -> Result<()> {
        let mark = || self.home.project().join("moved");
        if self.project.repository().is_none() || (self.home.sessions().exists() && !mark().exists()) {
            return Ok(());
        }
        if !mark().exists() && self.former_self()?.is_none() {
            return Ok(());
        }
        let _alone = FileLock::acquire(&self.home.root().join("moving"))?;
        if let Some((old, root)) = self.former_self()?.filter(|_| !self.home.sessions().exists()) {
            old.require_idle(&root)?;
            if old.home.project().exists() {
                write_synced(&old.home.project().join("moved"), b"")?;
            }
            // The records go last: until they have, all of this is found and tried again.
            for folder in [Home::project, Home::worktrees, Home::sessions] {
                if folder(&old.home).exists() {
                    rename(&folder(&old.home), &folder(&self.home))?;
                }
            }
            self.notice(Notice::ProjectMoved(root));
        }
        if mark().exists() {
            for record in self.records()?.into_iter().filter(|record| record.root != self.project.root()) {
                self.relocate(record)?;
            }
            strawpot_fs::remove_within(&self.home.project(), &mark())?;
        }
        Ok(())
    }

    fn former_self(&self) -> Result<Option<(Self, PathBuf)>> {
        let repository = self.project.git()?;
        let folders = children(&self.home.root().join("sessions")).unwrap_or_default();
        if folders.is_empty() || !has_sessions(repository)? {
            return Ok(None);
        }
        for folder in folders {
            let hash = folder.file_name().unwrap_or_default().to_string_lossy();
            let old = Self { home: Home::new(self.home.root().to_owned(), &hash), ..self.clone() };
            let keys = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            let records = keys.filter_map(|key| old.load(key.file_name().to_str()?).ok()?);
            for record in records.take(RECORDS_TRIED) {
                if repository.read_ref(&record.ref_name("base"))?.is_some() {
                    if is_vacated(&record.root) {
                        return Ok(Some((old.clone(), record.root)));
                    }
                    break;
                }
            }
        }
        Ok(None)
    }

    fn require_idle(&self, root: &Path) -> Result<()> {
        for key in names_in(&self.home.sessions())? {
            let is_held = self.home.locks().join(&key).exists()
                && self.try_lock(&key)?.map(|mut lock| lock.keep_file(true)).is_none();
            if is_held || self.load(&key).ok().flatten().is_some_and(|record| any_alive(self, &record)) {
                return Err(Error::MovedWhileRunning { id: key, from: root.to_owned() });
            }
        }
        Ok(())
    }

    fn relocate(&self, mut record: Record) -> Result<()> {
        let root = self.project.root();
        if let Ok(inside) = record.origin.strip_prefix(&record.root) {
            record.origin = root.components().chain(inside.components()).collect();
        }
        let is_isolated = record.is_isolated();
        for environment in
            [Some(&mut record.environment), record.verify_environment.as_mut()].into_iter().flatten()
        {
            let name = environment.path.file_name().unwrap_or_default();
            environment.path =
                if is_isolated { self.home.worktrees().join(name) } else { record.origin.clone() };
        }
        if record.stage == Stage::Ready {
            let mend = || {
                let (strategy, environment) =
                    (self.strategy(&record.config.isolation)?, self.unsealed(&record, &record.environment)?);
                self.block_on(strategy.relocate(&self.project, &environment))?;
                self.relink(&record)
            };
            self.tolerate(|| format!("mend the environment of session {}", record.id), mend());
        }
        record.root = root.to_owned();
        Ok(write_synced(&self.folder_of(&record).join(RECORD_FILE), &to_json(&record)?)?)
    }

    /// The links of `symlink_directories` lead into the project's old place.
    fn relink(&self, record: &Record) -> Result<()> {
        let files = &record.environment.path;
        for link in
            record.config.worktree.symlink_directories.iter().filter(|link| record.manifest.contains(link))
        {
            if strawpot_fs::lstat_within(files, link)?.is_some_and(|found| found.is_symlink()) {
                strawpot_fs::remove_within(files, &files.join(link))?;
                let made = std::os::unix::fs::symlink(record.origin.join(link), files.join(link));
                strawpot_fs::Context::doing(made, "create", &files.join(link))?;
            }
        }
        Ok(())
    }
}
