//! Lending a bay's caches to one run of the gate, and taking them back.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{changed_at, lstat_within, make_room, mirror, rename};
use strawpot_git::{Change, EntryKind, FileTimes, Observer, Oid, Repository};

use super::bay::{Bay, Built, CLOCK_TICK, Sources};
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
    sources: Sources,
    /// When the caches were in their places.
    lent_at: SystemTime,
}

impl Warmth {
    /// Readies `bay` for a run on `tree`. With `is_cold`, the run gets none of its caches.
    pub(super) fn new(
        repository: &Repository,
        mut bay: Bay,
        record: &Record,
        tree: Oid,
        conditions: String,
        is_cold: bool,
    ) -> Result<Self> {
        let usable = |built: &Built| !is_cold && !built.folders.is_empty() && built.conditions == conditions;
        // What was built from a file that the session has since dropped could stand in for that file.
        let is_own = |built: &Built| {
            let keeps_all = |changes: Vec<Change>| changes.iter().all(|change| change.after.is_some());
            built.trusted_by.as_ref() == Some(&record.uid)
                && repository.diff_trees(built.tree, tree).is_ok_and(keeps_all)
        };
        let folders = bay.prepare(usable, is_own)?.map(|built| built.folders).unwrap_or_default();

        // A linked build folder has whatever any agent built last, so there every file must look new.
        let linked = &record.config.worktree.symlink_directories;
        let may_look_old =
            !folders.is_empty() && !linked.iter().any(|folder| may_be_build_output(repository, folder));
        let last = bay.last_sources().filter(|_| !folders.is_empty());
        let now = last.map_or_else(SystemTime::now, |last| in_a_later_second(last.until));
        let times = last.filter(|_| may_look_old).and_then(|last| times_after(repository, last, tree, now));
        let sources =
            Sources { tree, times: times.unwrap_or(FileTimes::all(now)), touched: Vec::new(), until: now };
        bay.note(sources.clone(), None)?;
        Ok(Self { bay, built: Built { conditions, tree, trusted_by: None, folders }, sources, lent_at: now })
    }

    pub(super) fn path(&self) -> &Path {
        &self.bay.path
    }

    /// A file has the time at which it last differed from the run before.
    pub(super) fn times(&self) -> &FileTimes {
        &self.sources.times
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
        let sources = Sources { touched, until: SystemTime::now(), ..self.sources };
        self.bay.note(sources, Some(Built { folders, trusted_by, ..self.built }))
    }

    /// Whether the run has changed a tracked `path`, even if it has then put the file and its time back.
    fn was_written(&self, files: &Path, path: &Path) -> Result<bool> {
        let is_as_given = |found: std::fs::Metadata| {
            found.modified().ok() == Some(self.sources.times.of(path)) && changed_at(&found) < self.lent_at
        };
        Ok(!lstat_within(files, path)?.is_some_and(is_as_given))
    }
}

/// The times of the `last` run, with `now` for what differs in `tree`. `None` if any file may differ.
fn times_after(repository: &Repository, last: &Sources, tree: Oid, now: SystemTime) -> Option<FileTimes> {
    let changes = repository.diff_trees(last.tree, tree).ok()?;
    // Attributes change other files' bytes, and a build tool looks at the time of what a link leads to.
    let reaches_further = |change: &Change| {
        change.path.ends_with(".gitattributes")
            || change.after.is_some_and(|entry| entry.kind == EntryKind::Symlink)
    };
    if changes.iter().any(reaches_further) {
        return None;
    }
    let mut times = last.times.clone();
    times.advance(changes.into_iter().map(|change| change.path).chain(last.touched.clone()), now);
    Some(times)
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
    // If the clock has been set back, the time lies ahead of it, which is better than a wait.
    std::thread::sleep(
        next.duration_since(SystemTime::now()).unwrap_or_default().min(Duration::from_secs(1)),
    );
    SystemTime::now().max(next)
}
