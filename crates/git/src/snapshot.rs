//! Recording an environment's files as a tree, through a git directory that its agent never had.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{lstat, lstat_within};

use crate::case::{self, is_case_sensitive};
use crate::command::{records, to_path};
use crate::index::{FolderMarks, Index, Scan, ScratchIndex, install_index};
use crate::observer::APPLIED;
use crate::submodule::{self, SubmoduleState};
use crate::{Entry, EntryKind, Observer, Oid, Repository, Result, attributes, status};

/// git tries every pathspec on every file, so past this many a full scan is quicker.
const MAX_PATHSPECS: usize = 500;

/// Which environment to take a snapshot of, and what is known about it.
pub struct SnapshotRequest<'a> {
    /// The environment's top folder.
    pub work_tree: &'a Path,
    /// The commit that the environment's HEAD is at.
    pub head: Oid,
    /// The agent's git directory. Only its index is read, as a list of paths.
    pub agent_git_dir: Option<&'a Path>,
    /// Paths that stay as `head` has them, whatever is on disk.
    pub excluded: &'a [PathBuf],
    /// If given, nothing has changed on disk except at and below these paths.
    pub touched: Option<&'a [PathBuf]>,
    /// Set if the files are elsewhere, and the disk has only those that were `touched`. It says what has become of
    /// the repositories among them, and of each submodule that is no longer an empty folder.
    pub elsewhere: Option<&'a BTreeMap<PathBuf, SubmoduleState>>,
    /// A folder for temporary files.
    pub scratch: &'a Path,
}

/// An environment's files as a tree, and what that tree could not hold.
pub struct Snapshot {
    /// The files, less what [`Self::leave_out`] has left out.
    pub tree: Oid,
    /// The files as they are.
    pub on_disk: Oid,
    /// Ignored files, and folders that are ignored whole.
    pub ignored: Vec<PathBuf>,
    /// Repositories inside the environment that hold something the tree cannot.
    pub nested_repositories: Vec<PathBuf>,
    /// Paths that could not be read, or that git refuses to record.
    pub unreadable: Vec<PathBuf>,
    /// Whether the agent's index has unresolved conflicts.
    pub conflicted: bool,
    index: ScratchIndex,
}

impl Snapshot {
    /// For each of `paths`, whether the environment's attributes send it through one of `filters`.
    pub fn are_filtered(&self, paths: &[&Path], filters: &[&str]) -> Result<Vec<bool>> {
        attributes::are_filtered(self.index.checkout(), paths, filters)
    }

    /// Gives `paths` these entries in the tree, whatever is on disk.
    pub fn leave_out(&mut self, paths: &[(PathBuf, Option<Entry>)]) -> Result<()> {
        if !paths.is_empty() {
            self.index.set(paths.iter().map(|(path, entry)| (path.as_path(), *entry)))?;
            self.tree = self.index.write_tree()?;
        }
        Ok(())
    }

    /// Turns the files into those of the tree `files`, and the index into that of the tree `staged`.
    /// What was left out stays on disk, unless `files` has a change there.
    pub fn switch(&self, repository: &Repository, files: Oid, staged: Oid) -> Result<()> {
        let left_out = repository.diff_trees(self.tree, self.on_disk)?;
        let changed = repository.changed_paths(self.tree, files)?;
        let on_disk = || left_out.iter().map(|change| (change.path.as_path(), change.after));
        let files = repository.tree_with(files, on_disk().filter(|(path, _)| !changed.contains(*path)))?;
        self.index.set(on_disk())?;
        self.index.switch(self.on_disk, files)?;
        let unstaged = repository.diff_trees(files, staged)?;
        self.index.set(unstaged.iter().map(|change| (change.path.as_path(), change.after)))
    }

    /// Makes the index in `git_dir` match the tree, for after its branch has moved to that tree.
    pub fn install_index(&self, repository: &Repository, git_dir: &Path) -> Result<()> {
        install_index(repository, &self.index.flush()?, git_dir)
    }
}

impl Observer {
    /// What `git add --all` would record in the environment, without running git there.
    pub fn snapshot(&self, request: &SnapshotRequest<'_>) -> Result<Snapshot> {
        let repository = &self.repository;
        let work_tree = request.work_tree;
        let agent_index =
            request.agent_git_dir.map(|git_dir| git_dir.join("index")).filter(|path| path.is_file());
        let (index, agent_entries) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| agent_index.and_then(|path| Index::read(repository, &path).ok()));
            (self.scratch_index(work_tree, request.scratch), reader.join())
        });
        let mut index = index?;
        let agent_entries = agent_entries.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        index.avoid_racy_rereads()?;
        let original = &*index.original;
        // The agent's index tells what is tracked now; ours tells what was checked out.
        let tracked = agent_entries.as_ref().unwrap_or(original);
        let is_excluded = |path: &Path| request.excluded.iter().any(|excluded| path.starts_with(excluded));

        let applied = strawpot_fs::read_if_exists(&self.git_dir.join(APPLIED))?.unwrap_or_default();
        let reported = request
            // The strategy may know what was touched. Otherwise a scan finds out, or else git does.
            .touched
            .map(|paths| paths.iter().cloned().chain(records(&applied).map(to_path)).collect());
        let all_touched = reported.or_else(|| self.scan(original, work_tree));
        let touched = all_touched.as_deref().filter(|paths| paths.len() <= MAX_PATHSPECS);
        let mut status = index.status_of(touched)?;
        if request.elsewhere.is_some() {
            // A full scan takes every file that is not here for deleted.
            let here = BTreeSet::from_iter(all_touched.iter().flatten().map(PathBuf::as_path));
            status.changed.retain(|path| path.ancestors().any(|part| here.contains(part)));
        }
        let mut changed: BTreeSet<_> = status.changed.into_iter().collect();
        // Ignore rules do not apply to what the agent has added by force.
        changed.extend(files_only_in(tracked, original).filter(|path| !tracked.skips(path)));
        // git was told to overlook submodules, and so does not see a file or a link in the place of one.
        changed.extend(original.submodules().map(|(path, _)| path).filter(|path| is_file(work_tree, path)));
        self.follow_staging(&index, tracked, &mut changed)?;
        changed.retain(|path| !is_excluded(path));
        let unreadable = [index.stage_from_disk(changed)?, status.unreadable].concat();

        self.take_modes_from(tracked, &index)?;

        let mut ignored = status.ignored;
        let submodules = self.submodules(request, [original, tracked], &mut ignored)?;
        let mut nested_repositories = status.repositories;
        nested_repositories.extend(repositories_in_tracked_folders(work_tree, &[original, tracked], touched));
        let told = request.elsewhere.into_iter().flatten();
        nested_repositories.extend(
            told.filter(|(_, state)| **state != SubmoduleState::Removed).map(|(path, _)| path.clone()),
        );
        nested_repositories.retain(|path| !is_excluded(path) && !submodules.contains_key(path));
        // The agent may have replaced the link to its git directory with a repository of its own.
        let top = work_tree.join(".git");
        if request.agent_git_dir.is_some_and(|git_dir| git_dir != top)
            && lstat(&top)?.is_some_and(|found| found.is_dir())
        {
            nested_repositories.push(".git".into());
        }
        let mut corrections = BTreeMap::new();
        for (path, state) in submodules {
            let entry = match state {
                SubmoduleState::At(id) => Some(Entry { kind: EntryKind::Submodule, id }),
                SubmoduleState::Removed => None,
                SubmoduleState::HoldsWork => {
                    nested_repositories.push(path);
                    continue;
                }
            };
            corrections.insert(path, entry);
        }
        corrections.retain(|path, entry| {
            original.get(path) != *entry && (entry.is_some() || !is_file(work_tree, path))
        });

        let head_tree = repository.tree_of(request.head)?;
        let now_ignored = self.untracked_and_ignored(work_tree, head_tree, [original, tracked])?;
        corrections.extend(now_ignored.iter().map(|path| (path.clone(), None)));
        index.set(corrections.iter().map(|(path, entry)| (path.as_path(), *entry)))?;

        let tree = self.restore_unseen(&index, head_tree, [original, tracked], &is_excluded)?;
        ignored.extend(now_ignored);
        nested_repositories.sort();
        nested_repositories.dedup();
        Ok(Snapshot {
            tree,
            on_disk: tree,
            ignored,
            nested_repositories,
            unreadable,
            conflicted: tracked.has_conflicts(),
            index,
        })
    }

    /// Takes over what the agent has staged and the disk does not show. Adds to `changed` the files
    /// that must then be read again.
    fn follow_staging(
        &self,
        index: &ScratchIndex,
        tracked: &Index,
        changed: &mut BTreeSet<PathBuf>,
    ) -> Result<()> {
        let repository = &self.repository;
        let original = &*index.original;
        // A rename that changes only case leaves the old name on disk too.
        let mut old_names = case::same_on_disk(
            repository,
            files_only_in(original, tracked),
            files_only_in(tracked, original),
        );
        if !old_names.is_empty() && is_case_sensitive(index.work_tree()) {
            old_names.clear();
        }
        changed.retain(|path| !old_names.contains_key(path));
        index.set(old_names.keys().map(|path| (path.as_path(), None)))?;

        // `git add --renormalize` changes entries but no file, and how git converts a file's line
        // endings depends on its entry.
        let mut restaged = Vec::from_iter(files_that_differ(original, tracked));
        let mut paths = restaged.iter().map(|(path, _)| path).chain(changed.iter());
        let has_new_rules = paths.any(|path| path.ends_with(".gitattributes"));
        restaged.retain(|(path, entry)| {
            (has_new_rules || !changed.contains(path))
                && !tracked.skips(path)
                && is_file(index.work_tree(), path)
                && repository.has_object(entry.id)
        });
        index.set(restaged.iter().map(|(path, entry)| (path.as_path(), Some(*entry))))?;
        changed.extend(restaged.into_iter().map(|(path, _)| path));
        Ok(())
    }

    /// Where the files may have changed. `None` if only git can tell.
    fn scan(&self, index: &Index, work_tree: &Path) -> Option<Vec<PathBuf>> {
        let marks =
            FolderMarks::read(&self.git_dir).filter(|_| !self.repository.config_flag("core.ignorecase"))?;
        differences(index, work_tree, &marks).ok()
    }

    /// The topmost paths that are not as they were checked out. No git runs, and none of the files is read.
    pub fn touched(&self, work_tree: &Path) -> Result<Vec<PathBuf>> {
        let index = Index::read(&self.repository, &self.git_dir.join("index"))?;
        differences(&index, work_tree, &FolderMarks::read(&self.git_dir).unwrap_or_default())
    }

    /// Where git is told not to trust the disk's executable bits, the agent's index has the true ones.
    fn take_modes_from(&self, tracked: &Index, index: &ScratchIndex) -> Result<()> {
        if self.repository.trusts_modes() {
            return Ok(());
        }
        let now = index.current()?;
        let mut corrected = Vec::new();
        for (path, theirs) in tracked.entries().map(|(path, entry)| (to_path(path), entry)) {
            if let Some(ours) = now.get(&path)
                && ours.kind != theirs.kind
                && ours.kind.is_regular()
                && theirs.kind.is_regular()
            {
                corrected.push((path, Entry { kind: theirs.kind, ..ours }));
            }
        }
        index.set(corrected.iter().map(|(path, entry)| (path.as_path(), Some(*entry))))
    }

    /// The files that the agent told git to forget, and that the ignore rules now cover.
    fn untracked_and_ignored(
        &self,
        work_tree: &Path,
        head_tree: Oid,
        [original, tracked]: [&Index; 2],
    ) -> Result<Vec<PathBuf>> {
        let candidates: Vec<_> =
            files_only_in(original, tracked).filter(|path| is_file(work_tree, path)).collect();
        if candidates.is_empty() {
            return Ok(candidates);
        }
        let repository = &self.repository;
        let checkout = self.checkout(work_tree);
        let first_tree = checkout.git("rev-parse HEAD^{tree}").run_oid()?;
        let mut forgotten = Vec::new();
        for path in status::ignored_among(&checkout, &candidates)? {
            // A file that arrived as an uncommitted change was never in the agent's index to begin with.
            if repository.entry_at(head_tree, &path)?.or(repository.entry_at(first_tree, &path)?).is_some() {
                forgotten.push(path);
            }
        }
        Ok(forgotten)
    }

    /// Paths that are excluded, or outside a sparse cone and not on disk, stay as HEAD has them.
    fn restore_unseen(
        &self,
        index: &ScratchIndex,
        head_tree: Oid,
        indexes: [&Index; 2],
        is_excluded: &dyn Fn(&Path) -> bool,
    ) -> Result<Oid> {
        let [original, tracked] = indexes;
        let tree = index.write_tree()?;
        let mut restored = Vec::new();
        let mut skipped = Vec::new();
        for change in self.repository.diff_trees(head_tree, tree)? {
            let path = change.path;
            let unseen = (tracked.skips(&path) || original.skips(&path))
                && matches!(lstat_within(index.work_tree(), &path), Ok(None));
            if is_excluded(&path) {
                restored.push((path, change.before));
            } else if unseen {
                let entry = change.before.filter(|_| tracked.skips(&path));
                skipped.extend(entry.map(|_| path.clone()));
                restored.push((path, entry));
            }
        }
        if restored.is_empty() {
            return Ok(tree);
        }
        index.set(restored.iter().map(|(path, entry)| (path.as_path(), *entry)))?;
        index.mark("--skip-worktree", &skipped)?;
        index.write_tree()
    }

    fn submodules(
        &self,
        request: &SnapshotRequest<'_>,
        [original, tracked]: [&Index; 2],
        ignored: &mut Vec<PathBuf>,
    ) -> Result<BTreeMap<PathBuf, SubmoduleState>> {
        let recorded: BTreeMap<_, _> = original.submodules().chain(tracked.submodules()).collect();
        let mut states = BTreeMap::new();
        for (path, commit) in recorded {
            if !tracked.skips(&path) {
                let checked_out = original
                    .get(&path)
                    .filter(|entry| entry.kind == EntryKind::Submodule)
                    .map(|entry| entry.id);
                let (top, scratch) = (request.work_tree, request.scratch);
                let state = match request.elsewhere {
                    Some(told) => {
                        submodule::as_told(top, &path, checked_out, commit, told.get(&path).copied())?
                    }
                    None => submodule::inspect(
                        &self.repository,
                        top,
                        &path,
                        checked_out,
                        commit,
                        scratch,
                        ignored,
                    )?,
                };
                states.insert(path, state);
            }
        }
        Ok(states)
    }
}

fn differences(index: &Index, work_tree: &Path, marks: &FolderMarks) -> Result<Vec<PathBuf>> {
    let scan = Scan { index, work_tree, marks, checks_files: true, accepts: &|_, _| Ok(true) };
    Ok(scan.differences()?.into_iter().filter(|path| path != Path::new(".git")).collect())
}

fn is_file(work_tree: &Path, path: &Path) -> bool {
    matches!(lstat_within(work_tree, path), Ok(Some(found)) if !found.is_dir())
}

/// The files that `one` lists and `other` does not. Both are sorted, so one pass finds them.
fn files_only_in<'a>(one: &'a Index, other: &'a Index) -> impl Iterator<Item = PathBuf> {
    let mut others = other.entries().map(|(path, _)| path).peekable();
    one.entries().filter_map(move |(path, entry)| {
        while others.next_if(|other| *other < path).is_some() {}
        let is_file = !matches!(entry.kind, EntryKind::Folder | EntryKind::Submodule);
        let is_safe = || path.split_str("/").all(|name| !matches!(name, b"" | b"." | b".."));
        (is_file && others.peek() != Some(&path) && is_safe()).then(|| to_path(path))
    })
}

/// The regular files that both indexes list with different content, each with its entry in `other`.
fn files_that_differ<'a>(one: &'a Index, other: &'a Index) -> impl Iterator<Item = (PathBuf, Entry)> {
    let mut others = other.entries().peekable();
    one.entries().filter_map(move |(path, ours)| {
        while others.next_if(|(other, _)| *other < path).is_some() {}
        let (_, theirs) = others.next_if(|(other, _)| *other == path)?;
        (ours.id != theirs.id && ours.kind.is_regular() && theirs.kind.is_regular())
            .then(|| (to_path(path), theirs))
    })
}

/// git does not report a repository in a folder that has tracked files, and would drop its commits.
fn repositories_in_tracked_folders(
    work_tree: &Path,
    indexes: &[&Index],
    touched: Option<&[PathBuf]>,
) -> Vec<PathBuf> {
    let mut folders = BTreeSet::new();
    for index in indexes {
        let Some(touched) = touched else {
            folders.extend(index.folders(0..index.len()));
            continue;
        };
        for path in touched {
            let above_git: PathBuf = path.iter().take_while(|name| *name != ".git").collect();
            folders.extend(index.folders(index.at_or_below(&above_git)));
        }
    }
    let folders = folders.into_iter().map(|folder| Path::new(std::ffi::OsStr::from_bytes(folder)));
    let may_have_one = |folder: &&Path| {
        let git_dir = folder.join(".git");
        touched.is_none_or(|touched| {
            touched.iter().any(|path| git_dir.starts_with(path) || path.starts_with(&git_dir))
        })
    };
    let mut found: Vec<_> = folders
        .filter(may_have_one)
        .filter(|folder| matches!(lstat(&work_tree.join(folder).join(".git")), Ok(Some(_))))
        .map(Path::to_owned)
        .collect();
    found.retain(|folder| matches!(lstat_within(work_tree, &folder.join(".git")), Ok(Some(_))));
    found
}
