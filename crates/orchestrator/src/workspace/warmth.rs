//! Lending a bay's caches to one run of the gate, and taking them back.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{changed_at, lstat_within, make_room, mirror, rename};
use strawpot_git::{EntryKind, FileTimes, Observer, Oid, Repository};

use super::bay::{Bay, Built, CLOCK_TICK};
use super::provision::may_be_build_output;
use super::saved_ignored::is_cache;
use crate::environment::Environment;
use crate::model::Result;
use crate::store::Record;

/// One run's use of a bay.
pub(crate) struct Warmth {
    bay: Bay,
    /// What the run will have built, as far as that is known.
    built: Built,
    /// When the caches were in their places.
    lent_at: SystemTime,
}

impl Warmth {
    /// Readies `bay` for a run on `commit`. With `is_cold`, the run gets none of its caches.
    pub(super) fn new(
        repository: &Repository,
        mut bay: Bay,
        record: &Record,
        commit: Oid,
        conditions: String,
        is_cold: bool,
    ) -> Result<Self> {
        let usable = |built: &Built| {
            !is_cold
                && !built.folders.is_empty()
                && built.conditions == conditions
                && built.ended < SystemTime::now()
                && repository.has_object(built.commit)
                && repository.can_advance(built.commit, commit).unwrap_or(false)
        };
        let tree = repository.tree_of(commit)?;
        let (mut folders, mut times) = (Vec::new(), FileTimes::all(SystemTime::now()));
        if let Some(last) = bay.prepare(record, usable)? {
            (folders, times) = (last.folders, last.times);
            let changed = repository.changed_paths(last.tree, tree)?;
            times.advance(changed.into_iter().chain(last.touched), in_a_later_second(last.ended));
        }
        let now = SystemTime::now();
        let built = Built {
            conditions,
            commit,
            tree,
            trusted_by: None,
            folders,
            times,
            touched: Vec::new(),
            ended: now,
        };
        Ok(Self { bay, built, lent_at: now })
    }

    pub(super) fn path(&self) -> &Path {
        &self.bay.path
    }

    /// A file has the time at which it last differed from the run before.
    pub(super) fn times(&self) -> &FileTimes {
        &self.built.times
    }

    /// The cache folders that the run gets.
    pub(crate) fn folders(&self) -> &[PathBuf] {
        &self.built.folders
    }

    /// Moves the caches into the new environment. One whose place is taken, or whose parent is gone, is dropped.
    pub(super) fn lend(&mut self) -> Result<()> {
        let (work, top) = (self.bay.work(), &self.bay.path);
        let mut was_copied = false;
        for folder in &self.built.folders {
            if top.join(folder).parent().is_some_and(Path::is_dir) && make_room(top, folder)? {
                was_copied |= !transfer(&work.join(folder), &top.join(folder), SystemTime::UNIX_EPOCH)?;
            }
        }
        if !was_copied {
            self.bay.clear_work()?;
        }
        self.lent_at = SystemTime::now();
        Ok(())
    }

    /// After a run that did not pass: takes back what was lent, only so that mending it costs less than a copy.
    pub(super) fn take_back(&self, files: &Path) -> Result<()> {
        let work = self.bay.work();
        for folder in &self.built.folders {
            if is_folder(files, folder)? && make_room(&work, folder)? {
                // Across mounts the bay still has its own copy.
                let _ = rename(&files.join(folder), &work.join(folder));
            }
        }
        Ok(())
    }

    /// After a run that passed: takes in the caches among its `files`. Of the `included` copies, dependencies
    /// stay out, since the user's are the ones to follow.
    pub(super) fn keep(
        mut self,
        repository: &Repository,
        environment: &Environment,
        files: &Path,
        trusted_by: Option<String>,
    ) -> Result<()> {
        let is_users = |path: &Path| {
            let included = &environment.provisions.included;
            included.iter().any(|copy| copy.starts_with(path)) && !may_be_build_output(repository, path)
        };
        let (mut folders, mut touched) = (Vec::new(), Vec::new());
        for path in Observer::new(repository, &environment.name).touched(files)? {
            match repository.entry_at(self.built.tree, &path)? {
                Some(entry) if entry.kind != EntryKind::Submodule && !self.was_written(files, &path)? => {}
                Some(_) => touched.push(path),
                None if is_folder(files, &path)? && is_cache(&files.join(&path)) && !is_users(&path) => {
                    folders.push(path)
                }
                None => {}
            }
        }
        let work = self.bay.work();
        for folder in &folders {
            make_room(&work, folder)?;
            transfer(&files.join(folder), &work.join(folder), self.lent_at - CLOCK_TICK)?;
        }
        self.bay.keep(Built { folders, touched, trusted_by, ended: SystemTime::now(), ..self.built })
    }

    /// Whether the run has changed a tracked `path`, even if it has then put the file and its time back.
    fn was_written(&self, files: &Path, path: &Path) -> Result<bool> {
        let is_as_given = |found: std::fs::Metadata| {
            found.modified().ok() == Some(self.built.times.of(path)) && changed_at(&found) < self.lent_at
        };
        Ok(!lstat_within(files, path)?.is_some_and(is_as_given))
    }
}

fn is_folder(top: &Path, path: &Path) -> Result<bool> {
    Ok(lstat_within(top, path)?.is_some_and(|found| found.is_dir()))
}

/// Moves a folder and returns true, or else copies what has changed since `same_at`, as to and from an overlay.
fn transfer(from: &Path, to: &Path, same_at: SystemTime) -> Result<bool> {
    let is_moved = rename(from, to).is_ok();
    if !is_moved {
        mirror(from, to, same_at)?;
    }
    Ok(is_moved)
}

/// The present, once that is in a later second than `time`. Some caches, such as Python's, compare whole seconds.
fn in_a_later_second(time: SystemTime) -> SystemTime {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let next = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds + 1);
    std::thread::sleep(next.duration_since(SystemTime::now()).unwrap_or_default());
    SystemTime::now()
}
