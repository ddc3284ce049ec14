//! The record of an update in progress, and how to finish or undo it from that record alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use strawpot_fs::{
    Context, FileLock, kill_point, lstat, read_if_exists, remove_within, rename, write_synced,
};

use super::disk::{Version, move_if_free, prune_parents, remove_empty_tree, version_of};
use super::{LeftAlone, Recovered};
use crate::index::{Index, ScratchIndex};
use crate::ref_storage::{self, wait_briefly_for};
use crate::refs::LOCK_TIMEOUT;
use crate::{Change, Checkout, Error, Oid, Repository, Result, permissions};

const FORMAT: u32 = 1;
const FOLDER: &str = "strawpot-landing";
/// The content of an `index.lock` that we took, which tells it from one of git's.
const LOCK_MARK: &[u8] =
    b"strawpot is landing a session here; any strawpot command clears this after a crash\n";

/// Written before the first file is swapped. Its field names are part of the format on disk.
#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    format: u32,
    /// The update happened if, and only if, this ref has this commit.
    deciding_ref: String,
    commit: Oid,
    /// Deletions first. A swap's position in this list numbers its backup.
    pub(super) files: Vec<Swap>,
    /// The changes to the checkout's index.
    index: Vec<Change>,
    /// The index entries that are marked skip-worktree.
    #[serde(with = "strawpot_fs::raw::list")]
    skipped: Vec<PathBuf>,
    /// The folders that the update creates, and a roll-back removes.
    #[serde(with = "strawpot_fs::raw::list")]
    pub(super) new_folders: Vec<PathBuf>,
}

/// One file to create, replace or delete.
#[derive(Serialize, Deserialize)]
pub(super) struct Swap {
    #[serde(with = "strawpot_fs::raw")]
    pub(super) path: PathBuf,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
}

impl Journal {
    pub(super) fn new(deciding_ref: String, commit: Oid, index: Vec<Change>, skipped: Vec<PathBuf>) -> Self {
        Self {
            format: FORMAT,
            deciding_ref,
            commit,
            files: Vec::new(),
            index,
            skipped,
            new_folders: Vec::new(),
        }
    }
}

/// The exclusive right to update one checkout, and the folders for doing so.
pub(super) struct Updater {
    pub(super) repository: Repository,
    pub(super) checkout: Checkout,
    /// Holds the journal and scratch indexes, in the checkout's git directory.
    pub(super) folder: PathBuf,
    /// Holds new files and backups. It is on the checkout's mount, so that they can be renamed into place.
    pub(super) swap_dir: PathBuf,
    owner: FileLock,
}

/// The lock file of whoever updates `checkout`. It stays behind after a crash.
fn owner_file(git_dir: &Path) -> PathBuf {
    git_dir.join(FOLDER).with_extension("owner")
}

impl Updater {
    fn new(repository: &Repository, checkout: &Checkout, mut owner: FileLock) -> Result<Self> {
        owner.keep_file(true);
        permissions::make_shared(repository, [owner_file(&checkout.git_dir)]);
        let folder = checkout.git_dir.join(FOLDER);
        let is_same_mount = strawpot_fs::same_mount(&checkout.git_dir, &checkout.work_tree)?;
        let swap_dir =
            if is_same_mount { folder.clone() } else { checkout.work_tree.join(format!(".{FOLDER}")) };
        Ok(Self { repository: repository.clone(), checkout: checkout.clone(), folder, swap_dir, owner })
    }

    /// Waits for any other update of `checkout`, and recovers from one that crashed.
    pub(super) fn acquire(
        repository: &Repository,
        checkout: &Checkout,
        left_alone: &mut LeftAlone,
    ) -> Result<Self> {
        let updater = Self::new(repository, checkout, FileLock::acquire(&owner_file(&checkout.git_dir))?)?;
        if updater.folder.exists() {
            if let Some(recovered) = updater.finish_or_roll_back()? {
                left_alone.extend(recovered.left_alone);
            }
            updater.clear()?;
        }
        Ok(updater)
    }

    pub(super) fn create_folders(&self) -> Result<()> {
        kill_point("mkdir");
        fs::create_dir(&self.folder).doing("create", &self.folder)?;
        permissions::make_shared(&self.repository, [&self.folder]);
        if self.swap_dir != self.folder {
            fs::create_dir(&self.swap_dir).doing("create", &self.swap_dir)?;
            fs::write(self.swap_dir.join(".gitignore"), "*\n").doing("write in", &self.swap_dir)?;
        }
        Ok(())
    }

    /// Finishes or rolls back whatever the journal describes, and releases everything.
    pub(super) fn release(&mut self) -> Result<Option<Recovered>> {
        let outcome = self.finish_or_roll_back()?;
        self.clear()?;
        self.owner.keep_file(false);
        Ok(outcome)
    }

    pub(super) fn index_lock(&self) -> PathBuf {
        self.checkout.git_dir.join("index.lock")
    }

    fn holds_index_lock(&self) -> Result<bool> {
        let lock = self.index_lock();
        let same_size = lstat(&lock)?.is_some_and(|found| found.len() == LOCK_MARK.len() as u64);
        Ok(same_size && read_if_exists(&lock)?.as_deref() == Some(LOCK_MARK))
    }

    /// Takes `index.lock`. Returns false if another process holds it for too long.
    pub(super) fn lock_index(&self) -> Result<bool> {
        if self.holds_index_lock()? {
            return Ok(true);
        }
        // Written first and then moved, so that the lock never exists without its mark.
        let draft = self.folder.join("mark");
        fs::write(&draft, LOCK_MARK).doing("write", &draft)?;
        permissions::make_shared(&self.repository, [&draft]);
        strawpot_fs::sync_all(&[draft.clone(), self.checkout.git_dir.clone()])?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        // A hard link is tried first, because not every filesystem can rename without replacing.
        while fs::hard_link(&draft, self.index_lock()).is_err() && !move_if_free(&draft, &self.index_lock())?
        {
            if Instant::now() > deadline {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(1..5)));
        }
        Ok(true)
    }

    /// Where the new version of `path` waits to be swapped in.
    pub(super) fn new_file(&self, path: &Path) -> PathBuf {
        self.swap_dir.join("after").join(path)
    }

    pub(super) fn version_in_swap_dir(&self, file: &Path) -> Result<Option<Version>> {
        version_of(&self.repository, &self.swap_dir, file.strip_prefix(&self.swap_dir).unwrap_or(file))
    }

    /// Where the old file of the swap with this `number` is kept.
    pub(super) fn backup(&self, number: usize) -> PathBuf {
        self.swap_dir.join(format!("before-{number}"))
    }

    fn journal_file(&self) -> PathBuf {
        self.folder.join("journal.json")
    }

    pub(super) fn write_journal(&self, journal: &Journal) -> Result<()> {
        let text =
            serde_json::to_vec(journal).map_err(|error| Error::unreadable("the landing journal", error))?;
        write_synced(&self.journal_file(), &text)?;
        // After a crash, any user of the repository may have to roll the update back.
        permissions::make_all_shared(&self.repository, &self.folder);
        Ok(())
    }

    fn read_journal(&self) -> Result<Option<Journal>> {
        let file = self.journal_file();
        let Some(text) = read_if_exists(&file)? else { return Ok(None) };
        match serde_json::from_slice::<Journal>(&text) {
            Ok(journal) if journal.format == FORMAT => Ok(Some(journal)),
            Ok(_) => Err(Error::unreadable(file.display(), "a newer strawpot wrote it")),
            Err(error) => Err(Error::unreadable(file.display(), error)),
        }
    }

    /// Makes the files agree with the deciding ref. `None` without a journal.
    fn finish_or_roll_back(&self) -> Result<Option<Recovered>> {
        let Some(journal) = self.read_journal()? else { return Ok(None) };
        self.clear_ref_lock(&journal)?;
        let tip = self.repository.read_ref(&journal.deciding_ref)?;
        let completed = match tip {
            Some(tip) => self.repository.still_contains(tip, journal.commit)?,
            None => false,
        };
        let mut outcome =
            Recovered { checkout: self.checkout.work_tree.clone(), completed, left_alone: Vec::new() };
        if completed {
            for swap in journal.files.iter().filter(|swap| swap.after.is_none()) {
                prune_parents(&self.checkout.work_tree, &swap.path);
            }
        } else {
            outcome.left_alone = self.roll_back(&journal)?;
        }
        // The journal must be gone for good first, or a second crash would leave it without its backups.
        remove_within(&self.folder, &self.journal_file())?;
        strawpot_fs::sync(&self.folder)?;
        Ok(Some(outcome))
    }

    /// Removes the ref lock of a killed `git update-ref`.
    ///
    /// A lock that holds our commit's id is ours, and so is the empty one that git takes on HEAD with it.
    fn clear_ref_lock(&self, journal: &Journal) -> Result<()> {
        let refs_dir = ref_storage::refs_dir(&self.repository);
        let own_refs = ref_storage::refs_dir_of(&self.repository, &self.checkout.git_dir);
        let lock = refs_dir.join(&journal.deciding_ref).with_added_extension("lock");
        let is_ours = || {
            let content = read_if_exists(&lock)?;
            Ok::<_, Error>(content.is_some_and(|text| Oid::parse(&text).ok() == Some(journal.commit)))
        };
        if is_ours()? && !wait_briefly_for(|| !lock.exists()) && is_ours()? {
            let head_lock = own_refs.join("HEAD.lock");
            if journal.deciding_ref.starts_with("refs/heads/")
                && lstat(&head_lock)?.is_some_and(|found| found.len() == 0)
            {
                remove_within(&own_refs, &head_lock)?;
            }
            remove_within(&refs_dir, &lock)?;
        }
        Ok(())
    }

    fn roll_back(&self, journal: &Journal) -> Result<LeftAlone> {
        if !self.lock_index()? {
            return Err(Error::Locked { path: self.index_lock() });
        }
        let repository = &self.repository;
        let root = &self.checkout.work_tree;
        // Someone who removed our lock by hand may have committed what they found.
        let head = repository
            .head_commit(&self.checkout.git_dir)?
            .map(|head| repository.tree_of(head))
            .transpose()?;
        let mut already_committed = Vec::new();
        for change in &journal.index {
            let committed = head.map(|tree| repository.entry_at(tree, &change.path)).transpose()?.flatten();
            if change.after.is_some() && committed == change.after {
                already_committed.push(&change.path);
            }
        }
        self.restore_index(journal, &already_committed)?;

        let mut left_alone = Vec::new();
        let mut restored = Vec::new();
        for (number, swap) in journal.files.iter().enumerate().rev() {
            // The new file was never swapped in, so whatever is in the checkout is not our doing.
            if swap.after.is_some() && self.version_in_swap_dir(&self.new_file(&swap.path))? == swap.after {
                continue;
            }
            let now = version_of(repository, root, &swap.path)?;
            if now == swap.before || already_committed.contains(&&swap.path) {
                continue;
            }
            if now == swap.after && self.restore_file(number, swap).is_ok() {
                restored.extend(root.join(&swap.path).parent().map(Path::to_owned));
            } else {
                left_alone.push((swap.path.clone(), self.rescue(number, swap, journal.commit)?));
            }
        }
        for folder in journal.new_folders.iter().rev() {
            let _ = fs::remove_dir(root.join(folder));
        }
        restored.retain(|folder| folder.is_dir());
        restored.dedup();
        strawpot_fs::sync_all(&restored)?;
        Ok(left_alone)
    }

    fn restore_file(&self, number: usize, swap: &Swap) -> Result<()> {
        let root = &self.checkout.work_tree;
        let file = root.join(&swap.path);
        if swap.before.is_none() {
            kill_point("unlink");
            return Ok(fs::remove_file(&file).doing("remove", &file)?);
        }
        if strawpot_fs::lstat_within(root, &swap.path)?.is_some_and(|found| found.is_dir()) {
            remove_empty_tree(&file).doing("remove", &file)?;
        }
        make_parents(root, &swap.path)?;
        Ok(rename(&self.backup(number), &file)?)
    }

    /// Copies out the backup of a file that cannot be put back. Returns the copy's path, if there is one.
    fn rescue(&self, number: usize, swap: &Swap, commit: Oid) -> Result<Option<PathBuf>> {
        let rescued = self.checkout.git_dir.join("strawpot-rescued");
        let folder = rescued.join(commit.short());
        let copy = folder.join(&swap.path);
        if lstat(&self.backup(number))?.is_some() && lstat(&copy)?.is_none() {
            fs::create_dir_all(copy.parent().unwrap_or(&folder)).doing("create", &folder)?;
            strawpot_fs::copy_file(&self.backup(number), &copy)?;
            permissions::make_all_shared(&self.repository, &rescued);
            strawpot_fs::sync_trees(&rescued, std::slice::from_ref(&folder))?;
        }
        Ok(lstat(&copy)?.map(|_| copy))
    }

    fn restore_index(&self, journal: &Journal, already_committed: &[&PathBuf]) -> Result<()> {
        let file = self.checkout.git_dir.join("index");
        let current = Index::read(&self.repository, &file)?;
        let applied = journal.index.iter().filter(|change| {
            current.get(&change.path) == change.after && !already_committed.contains(&&change.path)
        });
        let applied: Vec<_> = applied.collect();
        if applied.is_empty() {
            return Ok(());
        }
        // If nobody has changed our index, the original goes back: that needs neither git nor free space.
        let original = self.folder.join("index-before");
        let ours = self.folder.join("index-after");
        if already_committed.is_empty()
            && original.exists()
            && read_if_exists(&ours)? == read_if_exists(&file)?
        {
            return Ok(rename(&original, &file)?);
        }
        let index = ScratchIndex::replacement(&self.repository, &self.checkout, &self.folder)?;
        index.set(applied.iter().map(|change| (change.path.as_path(), change.before)))?;
        let skipped =
            applied.iter().filter(|change| change.before.is_some() && journal.skipped.contains(&change.path));
        index.mark("--skip-worktree", &skipped.map(|change| change.path.clone()).collect::<Vec<_>>())?;
        let restored = index.flush()?;
        strawpot_fs::sync(&restored)?;
        Ok(rename(&restored, &file)?)
    }

    /// Removes our `index.lock` and our folders.
    fn clear(&self) -> Result<()> {
        if self.holds_index_lock()? {
            remove_within(&self.checkout.git_dir, &self.index_lock())?;
        }
        if self.swap_dir != self.folder {
            remove_within(&self.checkout.work_tree, &self.swap_dir)?;
        }
        remove_within(&self.checkout.git_dir, &self.folder)?;
        // Without this sync, a power cut could bring the lock back and shut the user's git out.
        Ok(strawpot_fs::sync(&self.checkout.git_dir)?)
    }
}

/// Creates the folders above `path`, never through a link.
pub(super) fn make_parents(root: &Path, path: &Path) -> Result<()> {
    let mut folder = root.to_owned();
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        if !lstat(&folder)?.is_some_and(|found| found.is_dir()) {
            fs::create_dir(&folder).doing("create", &folder)?;
        }
    }
    Ok(())
}

/// Finishes or rolls back every checkout update whose process died. An update that is still
/// running is skipped or, with `wait`, waited for.
pub fn recover_all(repository: &Repository, wait: bool) -> Result<Vec<Recovered>> {
    let mut recovered = Vec::new();
    let updating = crate::checkout::all_where(repository, |git_dir| Ok(owner_file(git_dir).exists()))?;
    for checkout in updating.into_iter().filter(|checkout| checkout.work_tree.is_dir()) {
        let owner = owner_file(&checkout.git_dir);
        let lock = if wait { Some(FileLock::acquire(&owner)?) } else { FileLock::try_acquire(&owner)? };
        if let Some(lock) = lock {
            recovered.extend(Updater::new(repository, &checkout, lock)?.release()?);
        }
    }
    Ok(recovered)
}
