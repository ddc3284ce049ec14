//! Working out what an update must write, or why it cannot. Nothing in the checkout is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use strawpot_fs::{lstat_within, walk};

use super::change_detector::ChangeDetector;
use super::disk::{Version, version_of};
use super::{CheckoutUpdate, Obstacle};
use crate::index::{Index, ScratchIndex};
use crate::{Change, Checkout, Entry, EntryKind, Merged, Oid, Repository, Result, case, merge};

pub(super) struct FileChange {
    pub(super) change: Change,
    /// What was on disk when the merge read it.
    pub(super) seen: Option<Version>,
}

pub(super) struct Plan {
    /// The changes to the checkout's index; none for an uncommitted change.
    pub(super) index: Vec<Change>,
    /// Index entries that must stay marked as outside the user's sparse checkout.
    pub(super) skipped: Vec<PathBuf>,
    /// Index entries that must stay marked assume-unchanged.
    pub(super) assumed_unchanged: Vec<PathBuf>,
    /// The changes to the files on disk.
    pub(super) files: Vec<FileChange>,
    /// New paths that differ only in case from a deleted one, each with that one.
    pub(super) respelled: BTreeMap<PathBuf, PathBuf>,
    /// Submodules that need an empty folder, as after a clone.
    pub(super) submodules: Vec<PathBuf>,
    /// Trees of the files before and after, exact for every path that changes.
    pub(super) trees: [Oid; 2],
}

pub(super) type Planned = std::result::Result<Plan, Obstacle>;

/// Merges the change with the checkout's index and files. The caller holds its `index.lock`.
pub(super) fn plan(
    repository: &Repository,
    checkout: &Checkout,
    update: &CheckoutUpdate<'_>,
    detector: &mut ChangeDetector<'_>,
    scratch: &Path,
) -> Result<Planned> {
    let copy = ScratchIndex::copy(repository, checkout, scratch)?;
    let index = &copy.original;
    if index.has_conflicts() {
        return Ok(Err(Obstacle::Unresolved));
    }
    let staged = copy.write_tree()?;
    let from = repository.tree_of(update.from)?;
    let to = repository.tree_of(update.to)?;
    // A commit first goes through the index, and the files then follow the index.
    let (from, to) = if update.commit {
        match merge::around_edits(repository, from, staged, to)? {
            Merged::Clean(merged) => (staged, merged),
            Merged::Conflict(paths) => return Ok(Err(Obstacle::Edits(paths))),
        }
    } else {
        (from, to)
    };
    let incoming = repository.diff_trees(from, to)?;

    let respelled = case::respelled(repository, &incoming);

    let mut files = WorkingTree {
        repository,
        root: &checkout.work_tree,
        index,
        copy: &copy,
        staged,
        tree: staged,
        // Reading a respelled path would find the file under its old spelling.
        seen: respelled.keys().map(|path| (path.clone(), None)).collect(),
    };
    files.read(&incoming, detector)?;
    let in_the_way = files.untracked_in_the_way(&incoming, update.commit);
    if !in_the_way.is_empty() {
        return Ok(Err(Obstacle::InTheWay(in_the_way)));
    }
    // A rename can lead the merge to a path that has not been read yet.
    let (merged, changes) = loop {
        let merged = match merge::around_edits(repository, from, files.tree, to)? {
            Merged::Clean(merged) => merged,
            Merged::Conflict(paths) => return Ok(Err(Obstacle::Edits(paths))),
        };
        let changes = repository.diff_trees(files.tree, merged)?;
        if !files.read(&changes, detector)? {
            break (merged, changes);
        }
    };

    let index_changes = if update.commit { incoming } else { Vec::new() };
    let cone = if update.commit { checkout.cone()? } else { Vec::new() };
    let skips = |change: &Change| {
        index.skips(&change.path) || (change.before.is_none() && !crate::in_cone(&cone, &change.path))
    };
    let entries_that = |wanted: &dyn Fn(&Change) -> bool| {
        let entries = index_changes.iter().filter(|change| change.after.is_some() && wanted(change));
        entries.map(|change| change.path.clone()).collect()
    };
    let mut plan = Plan {
        skipped: entries_that(&skips),
        assumed_unchanged: entries_that(&|change| index.assumes_unchanged(&change.path)),
        index: index_changes,
        files: Vec::new(),
        respelled,
        submodules: Vec::new(),
        trees: [files.tree, merged],
    };
    for mut change in changes {
        let seen = files.seen.get(&change.path).copied().flatten();
        let is_skipped = seen.is_none() && skips(&change);
        let involves_submodule = is_submodule(change.before) || is_submodule(change.after);
        if !update.commit && (involves_submodule || (is_skipped && change.after.is_none())) {
            return Ok(Err(Obstacle::NeedsCommit(change.path)));
        }
        if is_submodule(change.after) && !is_skipped {
            plan.submodules.push(change.path.clone());
        }
        change.after = change.after.filter(|entry| entry.kind != EntryKind::Submodule);
        let stays_off_disk = is_skipped && update.commit;
        if !stays_off_disk && (seen.is_some() || change.after.is_some()) {
            plan.files.push(FileChange { change, seen });
        }
    }
    let in_the_way = obstructions(&checkout.work_tree, &plan)?;
    Ok(if in_the_way.is_empty() { Ok(plan) } else { Err(Obstacle::InTheWay(in_the_way)) })
}

fn is_submodule(entry: Option<Entry>) -> bool {
    entry.is_some_and(|entry| entry.kind == EntryKind::Submodule)
}

/// The checkout's files as a tree: the index, corrected from the disk for the paths that matter.
struct WorkingTree<'a> {
    repository: &'a Repository,
    root: &'a Path,
    index: &'a Index,
    copy: &'a ScratchIndex,
    /// The tree of the checkout's index.
    staged: Oid,
    /// `staged`, with the paths in `seen` as they are on disk.
    tree: Oid,
    /// The paths that have been read, and what was there.
    seen: BTreeMap<PathBuf, Option<Version>>,
}

impl WorkingTree<'_> {
    /// Reads the changed paths that were not read before. Returns whether that changed the tree.
    fn read(&mut self, changes: &[Change], detector: &mut ChangeDetector<'_>) -> Result<bool> {
        let mut resets = Vec::new();
        let mut edited = Vec::new();
        for Change { path, before, .. } in changes {
            if self.seen.contains_key(path) {
                continue;
            }
            detector.watch(path)?;
            let version = version_of(self.repository, self.root, path)?;
            self.seen.insert(path.clone(), version);
            let entry = self.index.get(path).filter(|entry| entry.kind != EntryKind::Folder);
            match version {
                _ if version.map(|version| version.0) == entry => {}
                None if is_submodule(entry) => {}
                // A skip-worktree entry stands in for its missing file, unless the change adds that file.
                None if self.index.skips(path) && (before.is_some() || entry.is_none()) => {}
                None => resets.push((path.as_path(), None)),
                Some(_) => {
                    // Setting the entry again clears assume-unchanged, which could hide an edit.
                    let staged = self
                        .repository
                        .entry_at(self.staged, path)?
                        .filter(|entry| entry.kind != EntryKind::Folder);
                    resets.push((path.as_path(), staged));
                    edited.push(path.clone());
                }
            }
        }
        if resets.is_empty() {
            return Ok(false);
        }
        self.copy.set(resets)?;
        detector.wait_for_clock_tick(&edited);
        self.copy.add(&edited)?;
        let tree = self.copy.write_tree()?;
        let has_changed = tree != self.tree;
        self.tree = tree;
        Ok(has_changed)
    }

    /// Untracked files where the change adds one. An uncommitted change accepts an identical file.
    fn untracked_in_the_way(&self, incoming: &[Change], commit: bool) -> Vec<PathBuf> {
        let added = incoming.iter().filter(|change| change.before.is_none());
        let occupied = added.filter(|change| match self.seen.get(&change.path).copied().flatten() {
            Some(version) => {
                commit || (Some(version.0) != change.after && self.index.get(&change.path).is_none())
            }
            None => false,
        });
        occupied.map(|change| change.path.clone()).collect()
    }
}

/// Files that stand where a folder must go, and folders with files where a file must go.
fn obstructions(root: &Path, Plan { files, respelled, .. }: &Plan) -> Result<Vec<PathBuf>> {
    let leaving: BTreeSet<_> = files
        .iter()
        .filter(|file| file.change.after.is_none())
        .map(|file| file.change.path.as_path())
        .collect();
    let mut found = BTreeSet::new();
    let is_new = |file: &&FileChange| file.seen.is_none() && !respelled.contains_key(&file.change.path);
    for file in files.iter().filter(is_new) {
        for folder in file.change.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            if lstat_within(root, folder)?.is_some_and(|found| !found.is_dir()) && !leaving.contains(folder) {
                found.insert(folder.to_owned());
            }
        }
        if lstat_within(root, &file.change.path)?.is_some() {
            walk(&root.join(&file.change.path), |inner, metadata| {
                let inner = inner.strip_prefix(root).unwrap_or(inner);
                if !metadata.is_dir() && !leaving.contains(inner) {
                    found.insert(inner.to_owned());
                }
                Ok(true)
            })?;
        }
    }
    Ok(found.into_iter().collect())
}
