//! An environment's files after a power cut: which are surely damaged, and which are in doubt.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use strawpot_fs::{
    changed_at, ends_at_a_page, has_hole, in_parallel, looks_cut_short, lstat_within, remove_within,
    sync_trees,
};

use crate::command::to_path;
use crate::index::Index;
use crate::{Change, Entry, EntryKind, Observer, Oid, Result, SnapshotRequest, checkout_update, markers};

/// The files of an environment as they last were for certain.
#[derive(Clone, Copy, Debug)]
pub struct LastKnown {
    /// The tree of the files.
    pub tree: Oid,
    /// When the files were read.
    pub at: SystemTime,
}

/// Whether nobody has written to `path` after `time`, nor moved, made or deleted anything on the way to it.
fn is_untouched(work_tree: &Path, path: &Path, time: SystemTime) -> bool {
    // Mounting the top folder changes its ctime.
    let last_change = |part: &Path, found: Metadata| {
        let is_top = part.as_os_str().is_empty();
        if is_top { found.modified().unwrap_or(changed_at(&found)) } else { changed_at(&found) }
    };
    path.ancestors().all(|part| {
        lstat_within(work_tree, part)
            .is_ok_and(|found| found.is_none_or(|found| last_change(part, found) <= time))
    })
}

/// Decides whether a file is damaged, without asking git.
struct DamageCheck<'a> {
    observer: &'a Observer,
    work_tree: &'a Path,
    known: LastKnown,
    /// The observer's index.
    checked_out: &'a Index,
    /// The agent's index, if it can be read.
    staged: Option<&'a Index>,
}

impl DamageCheck<'_> {
    /// The entry to restore the file at `path` from; `None` unless the file is surely damaged.
    fn entry_to_restore(&self, path: &Path, known: Option<Entry>) -> Result<Option<Entry>> {
        let repository = &self.observer.repository;
        let found = match lstat_within(self.work_tree, path) {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(self.entry_of_lost_file(path, known)),
            // The next snapshot reports the file as unreadable.
            Err(_) => return Ok(None),
        };
        if !found.is_file() {
            return Ok(None);
        }
        let is_holed = File::open(self.work_tree.join(path)).is_ok_and(|file| has_hole(&file, &found));
        if !is_holed && !ends_at_a_page(&found) {
            return Ok(None);
        }
        // The agent's git may have read it later than we did.
        let staged = self.staged.and_then(|index| index.cached_stat(path));
        let staged = staged.filter(|read| changed_at(&found) <= read.changed_at).map(|read| read.entry);
        let Some(entry) = known.filter(|_| changed_at(&found) <= self.known.at).or(staged) else {
            return Ok(None);
        };
        let is_intact = (!is_holed && self.has_cached_size(path, entry, &found))
            || checkout_update::holds_exactly(repository, self.work_tree, path, entry).unwrap_or(true);
        let is_restorable = !is_intact && entry.kind.is_regular() && repository.has_object(entry.id);
        Ok(is_restorable.then_some(entry))
    }

    /// The entry of a missing file that nobody has deleted.
    fn entry_of_lost_file(&self, path: &Path, known: Option<Entry>) -> Option<Entry> {
        let is_expected =
            !self.checked_out.skips(path) && !self.staged.is_some_and(|index| index.skips(path));
        let is_lost_since = |time| is_expected && is_untouched(self.work_tree, path, time);
        // A deletion would have left the folder newer than the file was when git read it.
        let staged = self.staged.and_then(|index| index.cached_stat(path)).filter(|read| {
            read.changed_at > self.known.at
                && is_lost_since(read.changed_at - Duration::from_nanos(1))
                && self.observer.repository.has_object(read.entry.id)
        });
        staged.map(|read| read.entry).or(known.filter(|_| is_lost_since(self.known.at)))
    }

    /// Whether an index has this size for the file. A filtered file cannot be compared with its blob.
    fn has_cached_size(&self, path: &Path, entry: Entry, found: &Metadata) -> bool {
        // git notes a size of 0 for any file that it wants to read again.
        let indexes = [Some(self.checked_out), self.staged].into_iter().flatten();
        let mut cached = indexes.filter_map(|index| index.cached_stat(path));
        found.len() > 0 && cached.any(|read| read.entry == entry && read.size == found.len() as u32)
    }
}

impl Observer {
    /// The agent's index, if it can be read.
    fn staged(&self, request: &SnapshotRequest<'_>) -> Option<Index> {
        let file = request.agent_git_dir?.join("index");
        Index::read(&self.repository, &file).ok().filter(|_| file.is_file())
    }

    /// The files that are surely damaged, each with the entry that it should have.
    ///
    /// No `git status` runs for this, since an emptied `.gitignore` or `.gitattributes` would mislead it.
    pub fn damaged_files(
        &self,
        request: &SnapshotRequest<'_>,
        known: LastKnown,
    ) -> Result<Vec<(PathBuf, Entry)>> {
        let index = self.scratch_index(request.work_tree, request.scratch)?;
        let staged = self.staged(request);
        let mut files: BTreeMap<_, _> =
            staged.iter().flat_map(Index::entries).map(|(path, _)| (to_path(path), None)).collect();
        files.extend(index.original.entries().map(|(path, entry)| (to_path(path), Some(entry))));
        if let Some(touched) = request.touched {
            let touched = HashSet::<&Path>::from_iter(touched.iter().map(PathBuf::as_path));
            files.retain(|path, _| path.ancestors().any(|above| touched.contains(above)));
        }
        let changes = self.repository.diff_trees(index.write_tree()?, known.tree)?;
        files.extend(changes.into_iter().map(|change| (change.path, change.after)));
        files.retain(|path, entry| {
            let is_plain = path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
            is_plain
                && entry.is_none_or(|entry| !matches!(entry.kind, EntryKind::Folder | EntryKind::Submodule))
        });

        let check = DamageCheck {
            observer: self,
            work_tree: request.work_tree,
            known,
            checked_out: &index.original,
            staged: staged.as_ref(),
        };
        let files = Vec::from_iter(files);
        let verdicts = in_parallel(&files, |(path, known)| check.entry_to_restore(path, *known));
        let mut damaged = Vec::new();
        for ((path, _), verdict) in files.into_iter().zip(verdicts) {
            damaged.extend(verdict?.map(|entry| (path, entry)));
        }
        Ok(damaged)
    }

    /// Checks `files` out again from their entries, and syncs them.
    pub fn restore(&self, request: &SnapshotRequest<'_>, files: &[(PathBuf, Entry)]) -> Result<()> {
        let work_tree = request.work_tree;
        let index = self.scratch_index(request.work_tree, request.scratch)?;
        let paths: Vec<_> = files.iter().map(|(path, _)| path.clone()).collect();
        for path in &paths {
            if lstat_within(work_tree, path)?.is_some_and(|found| !found.is_dir()) {
                remove_within(work_tree, &work_tree.join(path))?;
            }
        }
        index.set(files.iter().map(|(path, entry)| (path.as_path(), Some(*entry))))?;
        index.edit_listed("checkout-index", &paths)?;
        Ok(sync_trees(work_tree, &paths.iter().map(|path| work_tree.join(path)).collect::<Vec<_>>())?)
    }

    /// The changes from what was `known` to the tree `found` that could be either damage or edits. If
    /// other files `were_damaged`, a file may also have been emptied before someone appended to it.
    pub fn doubtful_changes(
        &self,
        request: &SnapshotRequest<'_>,
        known: LastKnown,
        found: Oid,
        were_damaged: bool,
    ) -> Result<Vec<Change>> {
        let repository = &self.repository;
        let work_tree = request.work_tree;
        let head = repository.tree_of(request.head)?;
        let staged = self.staged(request);
        let mut doubtful = Vec::new();
        let mut added = Vec::new();
        // A file can also have fallen back to what was known, after a later version was committed.
        let mut fallen_back = BTreeSet::new();
        for change in repository.diff_trees(head, found)? {
            let read = staged.as_ref().and_then(|index| index.cached_stat(&change.path));
            let read = read.filter(|read| Some(read.entry) != change.after && read.changed_at > known.at);
            let file = lstat_within(work_tree, &change.path)?.filter(Metadata::is_file);
            if read.zip(file).is_some_and(|(read, file)| changed_at(&file) < read.changed_at) {
                fallen_back.insert(change.path.clone());
                doubtful.push(change);
            }
        }
        for change in repository.diff_trees(known.tree, found)? {
            let path = &change.path;
            let is_staged = staged
                .as_ref()
                .is_some_and(|index| change.after.is_some() && index.get(path) == change.after);
            let is_submodule = [change.before, change.after]
                .iter()
                .flatten()
                .any(|entry| entry.kind == EntryKind::Submodule);
            if is_staged
                || is_submodule
                || fallen_back.contains(path)
                || repository.entry_at(head, path)? == change.after
            {
                continue;
            }
            let looks_damaged = |file: Metadata| {
                looks_cut_short(&work_tree.join(path), &file)
                    || (change.before.is_some() && file.is_file() && changed_at(&file) <= known.at)
            };
            let may_have_been_emptied = were_damaged && change.after.is_some();
            let is_doubtful = is_untouched(work_tree, path, known.at)
                || lstat_within(work_tree, path)?.is_some_and(looks_damaged)
                || (may_have_been_emptied && self.keeps_no_line(path, [known.tree, found])?);
            if is_doubtful {
                doubtful.push(change);
            } else if change.before.is_none() {
                added.push(change);
            }
        }
        // With a damaged `.gitignore`, the added files may be new only in that nothing ignores them any more.
        if doubtful.iter().any(|change| change.path.ends_with(".gitignore")) {
            doubtful.extend(added);
        }
        Ok(doubtful)
    }

    /// Whether the file had text in `old_tree`, and has none of those lines in `new_tree`.
    fn keeps_no_line(&self, path: &Path, [old_tree, new_tree]: [Oid; 2]) -> Result<bool> {
        let before = markers::text_at(&self.repository, old_tree, path)?;
        let after = markers::text_at(&self.repository, new_tree, path)?;
        let lines: BTreeSet<_> = before.lines().filter(|line| !line.is_empty()).collect();
        Ok(!lines.is_empty() && !after.lines().any(|line| lines.contains(line)))
    }
}
