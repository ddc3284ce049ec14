//! Performing an update: stage, journal, swap, and move the ref last.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strawpot_fs::{Writer, find_writer, lstat_within, rename, sync_all};

use super::change_detector::ChangeDetector;
use super::disk::{Version, exchange, inherit_permissions, link_or_copy, move_if_free, remove_empty_tree};
use super::journal::{Journal, Swap, Updater, make_parents};
use super::plan::{FileChange, Plan, plan};
use super::{CheckoutUpdate, LeftAlone, Obstacle, UpdateOutcome};
use crate::{Authorship, Checkout, Error, Expect, Oid, RefUpdate, Repository, Result, branch_ref};

/// Time enough for an editor to finish saving.
const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

/// A checkout whose index is locked, so that nobody stages or commits there until this is dropped.
pub struct Reservation {
    updater: Updater,
    locked: bool,
    left: bool,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.left {
            // What cannot be cleared now, the next command finds.
            let _ = self.updater.release();
        }
    }
}

impl Reservation {
    fn apply(mut self, update: &CheckoutUpdate<'_>, left_alone: &mut LeftAlone) -> Result<UpdateOutcome> {
        if !self.locked {
            return Ok(UpdateOutcome::Blocked(Obstacle::Locked(self.updater.index_lock())));
        }
        let attempt = match self.updater.attempt(update) {
            // Some editors move a file away to save it.
            Err(Error::File(error)) if error.is_absence() && self.updater.is_user_file(&error.path) => {
                Ok(UpdateOutcome::Raced)
            }
            attempt => attempt,
        };
        self.left = true;
        match self.updater.release() {
            Ok(Some(outcome)) if outcome.completed => Ok(UpdateOutcome::Done),
            // Once the ref has moved, what is left to tidy is no failure.
            Err(error) if !matches!(attempt, Ok(UpdateOutcome::Done)) => Err(error),
            left => {
                left_alone.extend(left.into_iter().flatten().flat_map(|outcome| outcome.left_alone));
                attempt
            }
        }
    }
}

#[doc(hidden)]
impl Repository {
    /// Taken before the change is worked out, it keeps a busy user from making that work stale.
    pub fn reserve(&self, checkout: &Checkout) -> Result<Reservation> {
        let mut reservation =
            Reservation { updater: Updater::acquire(self, checkout)?, locked: false, left: false };
        reservation.updater.create_folders()?;
        reservation.locked = reservation.updater.lock_index()?;
        Ok(reservation)
    }

    pub fn update_checkout(
        &self,
        update: &CheckoutUpdate<'_>,
        reserved: Option<Reservation>,
        left_alone: &mut LeftAlone,
    ) -> Result<UpdateOutcome> {
        let reserved = reserved.filter(|reserved| Some(&reserved.updater.checkout) == update.checkout);
        let attempt = match update.checkout {
            None => self
                .ref_updates(update, None)
                .and_then(|refs| self.update_refs(&refs, update.reason))
                .map(|()| UpdateOutcome::Done),
            Some(checkout) => reserved.map_or_else(|| self.reserve(checkout), Ok)?.apply(update, left_alone),
        };
        match attempt {
            Err(Error::RefMoved { .. }) => Ok(UpdateOutcome::Raced),
            other => other,
        }
    }

    /// The deciding update comes first. `files` are the trees around an uncommitted change.
    fn ref_updates(&self, update: &CheckoutUpdate<'_>, files: Option<[Oid; 2]>) -> Result<Vec<RefUpdate>> {
        let (before, after) = match files.filter(|_| !update.commit) {
            Some([before, after]) => {
                (self.commit(before, &[], "The files before", Authorship::Safekeeping)?, after)
            }
            None => (update.from, self.tree_of(update.to)?),
        };
        let receipt = self.commit(after, &[before], update.reason, Authorship::Safekeeping)?;
        let moved = update.branch.filter(|_| update.commit && update.tip != update.to);
        let branch =
            moved.map(|branch| RefUpdate::set(branch_ref(branch), update.to, Expect::At(update.tip)));
        Ok(branch.into_iter().chain([RefUpdate::set(update.receipt, receipt, Expect::Absent)]).collect())
    }
}

impl Updater {
    fn attempt(&self, update: &CheckoutUpdate<'_>) -> Result<UpdateOutcome> {
        let repository = &self.repository;
        let git_dir = &self.checkout.git_dir;

        if let Some(operation) = repository.paused_operation(git_dir)? {
            return Ok(UpdateOutcome::Blocked(Obstacle::Paused(operation)));
        }
        let in_place = || {
            let branch = repository.head_branch(git_dir)?;
            let on_branch = update.branch.is_none_or(|wanted| branch.as_deref() == Some(wanted));
            Ok::<_, Error>(on_branch && repository.head_commit(git_dir)? == Some(update.tip))
        };
        if !in_place()? {
            return Ok(UpdateOutcome::Raced);
        }
        let mut detector = ChangeDetector::new(&self.checkout.work_tree);
        let planned =
            plan(repository, &self.checkout, update, &mut detector, &self.folder).and_then(|planned| {
                Ok(match planned {
                    Ok(plan) => self.write_new_files(&plan)?.map_or(Ok(plan), Err),
                    blocked => blocked,
                })
            });
        // Whatever came of reading half a file, a conflict or an error too, counts for nothing.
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
        let updates = repository.ref_updates(update, Some(plan.trees))?;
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

        // With the branch and HEAD locked, no commit can slip in and record half of the change. A reftable
        // has one lock for all refs, which would stop all other work, so there the index's lock must do.
        let lock_refs = || repository.prepare_refs(Some(&self.checkout), &updates, update.reason);
        let locked = (!repository.uses_reftable()).then(lock_refs).transpose()?;
        if !in_place()? || !self.swap_files(&journal)? || self.is_writing_to_backups(&journal)? {
            return Ok(UpdateOutcome::Raced);
        }
        for submodule in &plan.submodules {
            make_parents(&self.checkout.work_tree, &submodule.join(".git"))?;
        }
        self.replace_index(&plan)?;
        let refs = locked.map_or_else(lock_refs, Ok)?;
        if repository.uses_reftable() && !in_place()? {
            return Ok(UpdateOutcome::Raced);
        }
        refs.commit()?;
        crate::case::respell_folders(&self.checkout.work_tree, &plan.respelled);
        Ok(UpdateOutcome::Done)
    }

    fn is_user_file(&self, path: &Path) -> bool {
        let ours = [&self.checkout.git_dir, &self.swap_dir];
        path.starts_with(&self.checkout.work_tree) && !ours.iter().any(|folder| path.starts_with(folder))
    }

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

    /// Whoever opened a file just before its swap has the backup, and would write on there.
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

    pub(super) fn version_in_swap_dir(&self, file: &Path) -> Result<Option<Version>> {
        self.repository.version_of(&self.swap_dir, file.strip_prefix(&self.swap_dir).unwrap_or(file))
    }

    pub(super) fn new_file(&self, path: &Path) -> PathBuf {
        self.swap_dir.join("after").join(path)
    }

    /// Journals the new files in the swap folder, and links the old ones there. Returns false on a race.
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
                && repository.version_of(root, &change.path)? != *seen
            {
                return Ok(false);
            }
            if seen.is_some() {
                link_or_copy(&file, &self.backup(number))?;
                inherit_permissions(
                    &file,
                    &new_file,
                    change.before.map(|entry| entry.kind) != change.after.map(|entry| entry.kind),
                )?;
            }
            let after = change.after.map(|_| self.version_in_swap_dir(&new_file)).transpose()?.flatten();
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
            if self.repository.version_of(root, &swap.path)? != swap.before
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
                let emptied = lstat_within(root, &swap.path)?.is_none() || remove_empty_tree(&file).is_ok();
                Ok(emptied && move_if_free(&new_file, &file)?)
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
                    // The roll-back then restores their newest version.
                    rename(&swapped_out, &self.backup(number))?;
                }
                Ok(expected)
            }
        }
    }
}
