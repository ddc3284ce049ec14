//! Bays: the lasting places where the gate runs, so that what it has built carries over.
//!
//! A cache holds its own path, so each bay has one working directory and its own caches. It keeps them twice.
//! `work/` is lent to each run. `good/` is as the last run left it whose tree was *delivered*, that is, landed or
//! pushed. Before a run, one is made the same as the other, at a cost that follows what the last run wrote.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use strawpot_fs::{
    Context as _, FileLock, boot_id, children, create_private_dir, disk_usage, lstat, mirror, raw,
    remove_within,
};
use strawpot_git::{FileTimes, Oid};

use crate::model::{Freed, Result, name, to_json};
use crate::project::{BAY_OWNER, Home};
use crate::store::{Record, Store};

/// A file's ctime can lag the clock by this much.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(10);

/// What a run that passed has left.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Built {
    /// A digest of all but the tree that the caches depend on.
    pub(super) conditions: String,
    pub(super) tree: Oid,
    /// The uid of the session that may build on this before it is delivered: one whose work alone was new in it.
    pub(super) trusted_by: Option<String>,
    /// The cache folders, relative to the top of the environment.
    #[serde(with = "raw::list")]
    pub(super) folders: Vec<PathBuf>,
}

/// The tracked files as a run had them, whatever its verdict. From run to run, no file's time goes back.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sources {
    pub(super) tree: Oid,
    pub(super) times: FileTimes,
    /// The files and folders that the run itself changed.
    #[serde(with = "raw::list")]
    pub(super) touched: Vec<PathBuf>,
    /// When the run was last heard of.
    pub(super) until: SystemTime,
}

/// Never synced: one that cannot be read is an empty bay, and no cache is used after a reboot.
#[derive(Default, Serialize, Deserialize)]
struct State {
    good: Option<Built>,
    /// `None` unless the last run passed.
    work: Option<Built>,
    /// Of the last run.
    sources: Option<Sources>,
    /// When the two folders were last the same.
    same_at: Option<SystemTime>,
}

impl State {
    fn read(folder: &Path) -> Self {
        let text = std::fs::read(folder.join("state.json")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    fn work_is_delivered(&self, folder: &Path) -> bool {
        self.work.as_ref().is_some_and(|work| delivery_mark(folder, work.tree).exists())
    }
}

/// A bay that this process has to itself.
pub(super) struct Bay {
    folder: PathBuf,
    /// Where its environment is made.
    pub(super) path: PathBuf,
    state: State,
    _lock: FileLock,
}

impl Bay {
    /// The first of `count` bays that is free, if any is.
    pub(super) fn claim(home: &Home, store: &Store, record: &Record, count: usize) -> Result<Option<Self>> {
        for number in 0..count {
            let (folder, path) = (home.bays().join(number.to_string()), home.bay_path(number));
            home.ensure(&folder)?;
            let Some(lock) = FileLock::try_acquire(&folder.join("lock"))? else { continue };
            let (state, owner_file) = (State::read(&folder), folder.join(BAY_OWNER));
            let owner = std::fs::read_to_string(&owner_file).unwrap_or_default();
            // After a crash, recovery will delete whatever is at the path that the owner's record names.
            let names_it = |last: Record| last.verify_environment.is_some_and(|it| it.path == path);
            let is_occupied =
                lstat(&path)?.is_some() || store.load(&owner).map_or(true, |it| it.is_some_and(names_it));
            let is_about_to_land = owner != record.key
                && state.work.is_some()
                && !state.work_is_delivered(&folder)
                && home.locks().join(&owner).is_file();
            if !is_occupied && !is_about_to_land {
                std::fs::write(&owner_file, &record.key).doing("write", &owner_file)?;
                return Ok(Some(Self { folder, path, state, _lock: lock }));
            }
        }
        Ok(None)
    }

    /// Holds the caches that are lent out, each at its own relative path.
    pub(super) fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    /// Puts the best `usable` caches in [`Self::work`], and says how they were built. They never come from a run
    /// that failed, and from undelivered work only if that `is_own`. Call [`Self::note`] afterwards.
    pub(super) fn prepare(
        &mut self,
        usable: impl Fn(&Built) -> bool,
        is_own: impl Fn(&Built) -> bool,
    ) -> Result<Option<Built>> {
        let (good_folder, work_folder) = (self.folder.join("good"), self.work());
        let is_delivered = self.state.work_is_delivered(&self.folder);
        // Until it is written again the bay counts as empty, so a crash leaves nothing half copied.
        let State { mut good, work, sources, mut same_at } = std::mem::take(&mut self.state);
        self.save()?;
        let since = same_at.unwrap_or(SystemTime::UNIX_EPOCH);
        let chosen = match work {
            Some(work) if is_delivered => {
                remove_within(&self.folder, &delivery_mark(&self.folder, work.tree))?;
                mirror(&work_folder, &good_folder, since)?;
                same_at = Some(SystemTime::now() - CLOCK_TICK);
                good = Some(work);
                good.clone().filter(&usable)
            }
            Some(own) if usable(&own) && is_own(&own) => Some(own),
            _ if good.as_ref().is_some_and(&usable) => {
                mirror(&good_folder, &work_folder, since)?;
                same_at = Some(SystemTime::now() - CLOCK_TICK);
                good.clone()
            }
            _ => None,
        };
        self.state = State { good, work: None, sources, same_at };
        Ok(chosen)
    }

    /// Empties [`Self::work`] of what was not lent out.
    pub(super) fn clear_work(&self) -> Result<()> {
        remove_within(&self.folder, &self.work())?;
        Ok(create_private_dir(&self.work())?)
    }

    pub(super) fn last_sources(&self) -> Option<&Sources> {
        self.state.sources.as_ref()
    }

    /// Notes a run's `sources` and, once it has passed, what it has `built` in [`Self::work`].
    pub(super) fn note(&mut self, sources: Sources, built: Option<Built>) -> Result<()> {
        (self.state.sources, self.state.work) = (Some(sources), built);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let file = self.folder.join("state.json");
        Ok(std::fs::write(&file, to_json(&self.state)?).doing("write", &file)?)
    }
}

fn delivery_mark(folder: &Path, tree: Oid) -> PathBuf {
    folder.join(format!("delivered-{tree}"))
}

/// `tree` has landed or been pushed, so any session may build on what the gate made of it.
pub(crate) fn note_delivery(home: &Home, tree: Oid) {
    for folder in children(&home.bays()).unwrap_or_default() {
        if State::read(&folder).work.is_some_and(|work| work.tree == tree) {
            // Without the mark, the next run is only slower.
            let _ = std::fs::write(delivery_mark(&folder, tree), b"");
        }
    }
}

/// Makes all caches so far unusable, even those of runs that are under way.
pub(crate) fn distrust_all(home: &Home) -> Result<()> {
    Ok(std::fs::write(era_file(home), name::new_uid()).doing("write", &era_file(home))?)
}

/// What tells the caches that may be used now from older ones. They are never synced, so a reboot ends it too.
pub(super) fn era(home: &Home) -> String {
    name::short_hash(&[boot_id(), std::fs::read(era_file(home)).unwrap_or_default()].concat())
}

fn era_file(home: &Home) -> PathBuf {
    home.bays().with_extension("era")
}

/// For `gc`: frees the caches of the bays that are not in use.
pub(crate) fn free_all(home: &Home, dry_run: bool) -> Result<Option<Freed>> {
    let mut bytes = 0;
    for folder in children(&home.bays())? {
        let Some(_lock) = FileLock::try_acquire(&folder.join("lock"))? else { continue };
        let State { good, work, .. } = State::read(&folder);
        let has_caches = good.iter().chain(&work).any(|built| !built.folders.is_empty());
        bytes += if has_caches { disk_usage(&folder) } else { 0 };
        for name in ["state.json", "good", "work"].iter().filter(|_| !dry_run) {
            remove_within(&folder, &folder.join(name))?;
        }
    }
    Ok((bytes > 0)
        .then(|| Freed::new("verify", "caches", bytes, "what the gate has built, kept for its next run")))
}
