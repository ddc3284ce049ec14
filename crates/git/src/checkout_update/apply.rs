//! Performing an update: write the new files aside, journal them, swap them in, and move the ref last.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strawpot_fs::{Writer, find_writer, lstat_within, rename, sync_all};

use super::change_detector::ChangeDetector;
use super::disk::{exchange, inherit_permissions, link_or_copy, move_if_free, remove_empty_tree, version_of};
use super::journal::{Journal, Swap, Updater, make_parents};
use super::plan::{FileChange, Plan, Planned, plan};
use super::{CheckoutUpdate, LeftAlone, Obstacle, UpdateOutcome};
use crate::command::SkipQueue;
use crate::{
    Authorship, Checkout, Error, Expect, Oid, RefUpdate, Repository, Result, branch_ref, commit, ref_storage,
};

/// Time enough for an editor to finish saving.
const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

/// A checkout whose index is locked, so that nobody stages or commits there until this is dropped.
pub struct Reservation {
    updater: Updater,
    has_index_lock: bool,
    released: bool,
    _skip_queue: SkipQueue,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.released {
            // If this fails, the next command's recovery cleans up.
            let _ = self.updater.release();
        }
    }
}

impl Reservation {
    fn apply(mut self, update: &CheckoutUpdate<'_>, left_alone: &mut LeftAlone) -> Result<UpdateOutcome> {
        if !self.has_index_lock {
            return Ok(UpdateOutcome::Blocked(Obstacle::Locked(self.updater.index_lock())));
        }
        let attempt = match self.updater.attempt(update) {
            // Some editors move a file away to save it.
            Err(Error::File(error)) if error.is_absence() && self.updater.is_user_file(&error.path) => {
                Ok(UpdateOutcome::Raced)
            }
            attempt => attempt,
        };
        self.released = true;
        match self.updater.release() {
            Ok(Some(outcome)) if outcome.completed => Ok(UpdateOutcome::Done),
            Ok(Some(rolled_back)) => {
                left_alone.extend(rolled_back.left_alone);
                attempt
            }
            Ok(None) => attempt,
            // Once the ref has moved, a failure to clean up does not fail the update.
            Err(_) if matches!(attempt, Ok(UpdateOutcome::Done)) => attempt,
            Err(error) => Err(error),
        }
    }
}

/// Locks the checkout's index ahead of an update, so that a busy user cannot make the update stale
/// while the caller works it out.
///
/// An update that crashed is rolled back first. Files that were not restored are added to `left_alone`.
pub fn reserve(
    repository: &Repository,
    checkout: &Checkout,
    left_alone: &mut LeftAlone,
) -> Result<Reservation> {
    let updater = Updater::acquire(repository, checkout, left_alone)?;
    let mut reservation =
        Reservation { updater, has_index_lock: false, released: false, _skip_queue: SkipQueue::new() };
    reservation.updater.create_folders()?;
    reservation.has_index_lock = reservation.updater.lock_index()?;
    Ok(reservation)
}

/// Applies `update` whole or not at all, under `reserved` if that is for the same checkout.
///
/// Files that a roll-back could not restore are added to `left_alone`, even if an error is returned.
pub fn apply(
    repository: &Repository,
    update: &CheckoutUpdate<'_>,
    reserved: Option<Reservation>,
    left_alone: &mut LeftAlone,
) -> Result<UpdateOutcome> {
    let reserved = reserved.filter(|reserved| Some(&reserved.updater.checkout) == update.checkout);
    let attempt = match update.checkout {
        None => ref_updates(repository, update, None)
            .and_then(|refs| repository.update_refs(&refs, update.reason))
            .map(|()| UpdateOutcome::Done),
        Some(checkout) => {
            let reservation = match reserved {
                Some(reservation) => reservation,
                None => reserve(repository, checkout, left_alone)?,
            };
            reservation.apply(update, left_alone)
        }
    };
    match attempt {
        Err(Error::RefMoved { .. }) => Ok(UpdateOutcome::Raced),
        other => other,
    }
}

/// The branch's move, if there is one, and the receipt. The first decides whether the update happened.
///
/// `files` are the trees of the checkout's files before and after, which an uncommitted change records.
fn ref_updates(
    repository: &Repository,
    update: &CheckoutUpdate<'_>,
    files: Option<[Oid; 2]>,
) -> Result<Vec<RefUpdate>> {
    let (before, after) = match files.filter(|_| !update.commit) {
        Some([before, after]) => {
            (commit::create(repository, before, &[], "The files before", Authorship::Safekeeping)?, after)
        }
        None => (update.from, repository.tree_of(update.to)?),
    };
    let receipt = commit::create(repository, after, &[before], update.reason, Authorship::Safekeeping)?;
    let mut updates = Vec::new();
    if let Some(branch) = update.branch
        && update.commit
        && update.tip != update.to
    {
        updates.push(RefUpdate::set(branch_ref(branch), update.to, Expect::At(update.tip)));
    }
    updates.push(RefUpdate::set(update.receipt, receipt, Expect::Absent));
    Ok(updates)
}

impl Updater {
    /// One try at the update. Unless it returns `Done`, releasing the updater rolls back what it did.
    fn attempt(&self, update: &CheckoutUpdate<'_>) -> Result<UpdateOutcome> {
        let repository = &self.repository;
        let git_dir = &self.checkout.git_dir;

        if let Some(operation) = repository.paused_operation(git_dir)? {
            return Ok(UpdateOutcome::Blocked(Obstacle::Paused(operation)));
        }
        let head_is_unmoved = || {
            let branch = repository.head_branch(git_dir)?;
            let on_branch = update.branch.is_none_or(|wanted| branch.as_deref() == Some(wanted));
            Ok::<_, Error>(on_branch && repository.head_commit(git_dir)? == Some(update.tip))
        };
        if !head_is_unmoved()? {
            return Ok(UpdateOutcome::Raced);
        }
        let mut detector = ChangeDetector::new(&self.checkout.work_tree);
        let planned = self.plan_and_write_new_files(update, &mut detector);
        // A half-written file can cause a false conflict or error, so this check comes first.
        if detector.saw_a_change() {
            return Ok(UpdateOutcome::Raced);
        }
        let plan = match planned? {
            Ok(plan) => plan,
            Err(obstacle) => return Ok(UpdateOutcome::Blocked(obstacle)),
        };
        if let Some(writer) = self.wait_for_writers(&plan) {
            return Ok(UpdateOutcome::Blocked(Obstacle::OpenForWriting(writer)));
        }
        let updates = ref_updates(repository, update, Some(plan.trees))?;
        let deciding = &updates[0];
        let mut journal = Journal::new(
            deciding.name.clone(),
            deciding.new.unwrap_or(update.to),
            plan.index.clone(),
            plan.skipped.clone(),
        );
        if !self.prepare_swaps(&plan, &mut journal)? {
            return Ok(UpdateOutcome::Raced);
        }
        self.write_journal(&journal)?;

        // With the branch and HEAD locked, no commit can slip in and record half of the change. A
        // reftable has one lock for all refs, which would stop all other work, so it is taken last.
        let lock_refs = || repository.prepare_refs(Some(&self.checkout), &updates, update.reason);
        let locked_refs = if ref_storage::is_reftable(repository) { None } else { Some(lock_refs()?) };
        if !head_is_unmoved()? || !self.swap_files(&journal)? || self.is_writing_to_backups(&journal)? {
            return Ok(UpdateOutcome::Raced);
        }
        for submodule in &plan.submodules {
            make_parents(&self.checkout.work_tree, &submodule.join(".git"))?;
        }
        self.replace_index(&plan)?;
        let refs = locked_refs.map_or_else(lock_refs, Ok)?;
        if ref_storage::is_reftable(repository) && !head_is_unmoved()? {
            return Ok(UpdateOutcome::Raced);
        }
        refs.commit()?;
        crate::case::respell_folders(&self.checkout.work_tree, &plan.respelled);
        Ok(UpdateOutcome::Done)
    }

    fn plan_and_write_new_files(
        &self,
        update: &CheckoutUpdate<'_>,
        detector: &mut ChangeDetector<'_>,
    ) -> Result<Planned> {
        let plan = match plan(&self.repository, &self.checkout, update, detector, &self.folder)? {
            Ok(plan) => plan,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        Ok(match self.write_new_files(&plan)? {
            Some(obstacle) => Err(obstacle),
            None => Ok(plan),
        })
    }

    fn is_user_file(&self, path: &Path) -> bool {
        let ours = [&self.checkout.git_dir, &self.swap_dir];
        path.starts_with(&self.checkout.work_tree) && !ours.iter().any(|folder| path.starts_with(folder))
    }

    /// Waits until no file to be replaced is open for writing. Returns a writer that outlasts the wait.
    fn wait_for_writers(&self, plan: &Plan) -> Option<Writer> {
        let root = &self.checkout.work_tree;
        let deadline = Instant::now() + WRITER_TIMEOUT;
        let replaced = plan.files.iter().filter(|file| file.seen.is_some());
        let files: Vec<_> = replaced.map(|file| root.join(&file.change.path)).collect();
        loop {
            let writer = find_writer(files.iter().map(PathBuf::as_path))?;
            if Instant::now() > deadline {
                return Some(Writer { file: writer.file.strip_prefix(root).ok()?.to_owned(), ..writer });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// A process that opened a file just before its swap would write to the backup, and lose that data.
    fn is_writing_to_backups(&self, journal: &Journal) -> Result<bool> {
        let swaps = journal.files.iter().enumerate().filter(|(_, swap)| swap.before.is_some());
        let backups: Vec<_> = swaps.map(|(number, swap)| (self.backup(number), swap.before)).collect();
        if find_writer(backups.iter().map(|(backup, _)| backup.as_path())).is_some() {
            return Ok(true);
        }
        for (backup, before) in backups {
            if self.version_in_swap_dir(&backup)? != before {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lists the swaps in `journal`, backs up the old files and syncs the new ones. Returns false on a race.
    fn prepare_swaps(&self, plan: &Plan, journal: &mut Journal) -> Result<bool> {
        let repository = &self.repository;
        let root = &self.checkout.work_tree;
        let (written, deleted): (Vec<&FileChange>, Vec<_>) =
            plan.files.iter().partition(|file| file.change.after.is_some());
        let mut to_sync = BTreeSet::from([self.swap_dir.clone()]);
        let mut new_folders = BTreeSet::new();
        for (number, FileChange { change, seen }) in deleted.into_iter().chain(written).enumerate() {
            let file = root.join(&change.path);
            let new_file = self.new_file(&change.path);
            if !plan.respelled.contains_key(&change.path)
                && version_of(repository, root, &change.path)? != *seen
            {
                return Ok(false);
            }
            if seen.is_some() {
                link_or_copy(&file, &self.backup(number))?;
                let kind_changes =
                    change.before.map(|entry| entry.kind) != change.after.map(|entry| entry.kind);
                inherit_permissions(&file, &new_file, kind_changes)?;
            }
            let after = match change.after {
                Some(_) => self.version_in_swap_dir(&new_file)?,
                None => None,
            };
            if after.is_some() != change.after.is_some() {
                return Err(Error::unreadable(new_file.display(), "git did not write it"));
            }
            if after.is_some_and(|version| version.0.kind != crate::EntryKind::Symlink) {
                to_sync.insert(new_file);
            }
            for folder in change.path.ancestors().skip(1) {
                if !lstat_within(root, folder)?.is_some_and(|found| found.is_dir()) {
                    new_folders.insert(folder.to_owned());
                }
            }
            journal.files.push(Swap { path: change.path.clone(), before: *seen, after });
        }
        journal.new_folders = new_folders.into_iter().collect();
        sync_all(&Vec::from_iter(to_sync))?;
        Ok(true)
    }

    /// Returns false if a file is no longer what the merge read.
    fn swap_files(&self, journal: &Journal) -> Result<bool> {
        let root = &self.checkout.work_tree;
        for (number, swap) in journal.files.iter().enumerate() {
            if version_of(&self.repository, root, &swap.path)? != swap.before
                || !self.swap_file(number, swap)?
            {
                return Ok(false);
            }
        }
        let touched = journal.files.iter().map(|swap| &swap.path).chain(&journal.new_folders);
        let folders: BTreeSet<_> = touched
            .filter_map(|path| Some(root.join(path.parent()?)))
            .filter(|folder| folder.is_dir())
            .collect();
        sync_all(&Vec::from_iter(folders))?;
        Ok(true)
    }

    /// An editor can save between the check and the swap, so what was swapped out is checked again.
    fn swap_file(&self, number: usize, swap: &Swap) -> Result<bool> {
        let root = &self.checkout.work_tree;
        let file = root.join(&swap.path);
        let new_file = self.new_file(&swap.path);
        let is_expected = |moved: &Path| self.version_in_swap_dir(moved).map(|found| found == swap.before);
        match (swap.before, swap.after) {
            (None, _) => {
                make_parents(root, &swap.path)?;
                let is_free = lstat_within(root, &swap.path)?.is_none() || remove_empty_tree(&file).is_ok();
                Ok(is_free && move_if_free(&new_file, &file)?)
            }
            (Some(_), None) => {
                let removed = self.swap_dir.join(format!("removed-{number}"));
                rename(&file, &removed)?;
                let expected = is_expected(&removed)?;
                if !expected {
                    rename(&removed, &self.backup(number))?;
                }
                Ok(expected)
            }
            (Some(_), Some(_)) => {
                let swapped_out = if exchange(&new_file, &file)? { new_file } else { self.backup(number) };
                let expected = is_expected(&swapped_out)?;
                if !expected {
                    // The roll-back then restores what the user has just saved.
                    rename(&swapped_out, &self.backup(number))?;
                }
                Ok(expected)
            }
        }
    }
}
