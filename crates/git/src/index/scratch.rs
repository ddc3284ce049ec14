//! An index of our own over a checkout's files. The checkout's real index is never locked.

use std::cell::{RefCell, RefMut};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use gix::objs::Kind;
use strawpot_fs::Context;

use super::partial_index::PartialIndex;
use super::{Index, StatData, copy_opened};
use crate::case::is_case_sensitive;
use crate::command::{Git, to_path};
use crate::{Checkout, Entry, Error, Oid, Repository, Result, objects};

/// Whatever the user's config says, a scratch index stands alone and takes any file.
const SETTINGS: &[&str] = &["core.ignoreStat=false", "core.safecrlf=false", "core.splitIndex=false"];
/// With these, git compares all of a file's stat data, and so notices every change.
const STRICT_STAT_SETTINGS: &[&str] = &["core.checkStat=default", "core.trustctime=true"];

/// A temporary index, empty or a copy, that git commands can edit freely.
pub(crate) struct ScratchIndex {
    repository: Repository,
    checkout: Checkout,
    settings: &'static [&'static str],
    stat_settings: &'static [&'static str],
    /// The entries as they were when the copy was made.
    pub(crate) original: Arc<Index>,
    /// The metadata of the file that they were copied from, as it was then.
    source: Option<Metadata>,
    storage: RefCell<Storage>,
    folder: tempfile::TempDir,
}

/// Where the current entries are kept.
enum Storage {
    /// git gets partial indexes.
    Memory { index: Arc<Index>, file: FileState },
    /// git gets the whole file.
    File,
}

/// How the scratch index's own file relates to the entries in memory.
enum FileState {
    /// Not written yet. Nothing was edited, so a copy of this file will do.
    CopyOf(File),
    Current,
    Stale,
}

impl ScratchIndex {
    pub(crate) fn empty(repository: &Repository, checkout: &Checkout, scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch).doing("create a folder in", scratch)?;
        Ok(Self {
            repository: repository.clone(),
            checkout: checkout.clone(),
            settings: &[],
            stat_settings: STRICT_STAT_SETTINGS,
            original: Arc::new(Index::read(repository, &folder.path().join("index"))?),
            source: None,
            storage: RefCell::new(Storage::File),
            folder,
        })
    }

    pub(crate) fn copy(repository: &Repository, checkout: &Checkout, scratch: &Path) -> Result<Self> {
        Self::copy_of(&checkout.git_dir.join("index"), repository, checkout, scratch)
    }

    /// A copy that will replace the checkout's index. It compares files as the user's own git does, so
    /// that git marks the entries which the user's git would wrongly take for unchanged.
    pub(crate) fn replacement(repository: &Repository, checkout: &Checkout, scratch: &Path) -> Result<Self> {
        Ok(Self { stat_settings: &[], ..Self::copy(repository, checkout, scratch)? })
    }

    pub(crate) fn copy_of(
        source: &Path,
        repository: &Repository,
        checkout: &Checkout,
        scratch: &Path,
    ) -> Result<Self> {
        let mut index = Self::empty(repository, checkout, scratch)?;
        if !source.exists() {
            return Ok(index);
        }
        let file = File::open(source).doing("read", source)?;
        let found = file.metadata().doing("inspect", source)?;
        // Read at its own path, because a split index has its other half beside it.
        index.original = Arc::new(Index::read(repository, source)?);
        // Where case is ignored, any entry may decide how a new path is spelled.
        if !repository.config_flag("core.ignorecase") && index.original.round_trips(found.len()) {
            index.storage = RefCell::new(Storage::Memory {
                index: index.original.clone(),
                file: FileState::CopyOf(file),
            });
        } else {
            copy_opened(&file, &index.path())?;
        }
        index.source = Some(found);
        Ok(index)
    }

    pub(crate) fn with_settings(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    pub(crate) fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    pub(crate) fn work_tree(&self) -> &Path {
        &self.checkout.work_tree
    }

    pub(super) fn repository(&self) -> &Repository {
        &self.repository
    }

    /// A path for a file that is deleted together with this index.
    pub(super) fn temp_file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn path(&self) -> PathBuf {
        self.temp_file("index")
    }

    fn partial_index_path(&self) -> PathBuf {
        self.temp_file("partial")
    }

    /// The entries as they are now.
    pub(crate) fn current(&self) -> Result<Arc<Index>> {
        match &*self.storage.borrow() {
            Storage::Memory { index, .. } => Ok(index.clone()),
            Storage::File => Index::read(&self.repository, &self.path()).map(Arc::new),
        }
    }

    /// Brings the index's file up to date, and returns its path. The file may be read or moved.
    pub(crate) fn flush(&self) -> Result<PathBuf> {
        let path = self.path();
        let repository = &self.repository;
        if let Storage::Memory { index, file } = &mut *self.storage.borrow_mut() {
            match file {
                FileState::Current => return Ok(path),
                FileState::CopyOf(source) => {
                    copy_opened(source, &path)?;
                    set_time(&path, index.timestamp())?;
                }
                FileState::Stale => {
                    // With a stale cache tree, the next reader would have to compare trees.
                    if index.caches_trees() && index.cached_tree(repository).is_none() {
                        Arc::make_mut(index)
                            .hash_trees(repository, &mut |id, _| repository.has_object(id))?;
                    }
                    index.write(&path)?;
                }
            }
            if let Some(source) = &self.source {
                fs::set_permissions(&path, source.permissions()).doing("set the mode of", &path)?;
            }
            *file = FileState::Current;
        }
        Ok(path)
    }

    /// Like [`Self::flush`], for a caller that changes the file. From then on, the file alone counts.
    pub(crate) fn flush_for_editing(&self) -> Result<PathBuf> {
        let file = self.flush()?;
        *self.storage.borrow_mut() = Storage::File;
        Ok(file)
    }

    /// git compares times in seconds, so each command reads every file that dates from the index's own
    /// second. If nanoseconds show that no change hides in those files, this dates the index a second later.
    ///
    /// Only for an index that was in place before anyone else could write to the files.
    pub(crate) fn avoid_racy_rereads(&mut self) -> Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        let index = &self.original.0;
        let second = source.mtime() as u32;
        for entry in index.entries().iter().filter(|entry| entry.stat.mtime.secs >= second) {
            let found = fs::symlink_metadata(self.work_tree().join(to_path(entry.path(index))));
            let is_unambiguous = |found: Metadata| {
                let is_plainly_changed =
                    (found.mtime() as u32, found.len() as u32) != (entry.stat.mtime.secs, entry.stat.size);
                is_plainly_changed
                    || StatData::from(&found).is_as_recorded(entry, (source.ctime(), source.ctime_nsec()))
            };
            if entry.stat.mtime.secs > second || !found.map_or(true, is_unambiguous) {
                return Ok(());
            }
        }
        let later = SystemTime::UNIX_EPOCH + Duration::from_secs(u64::from(second) + 1);
        let Storage::Memory { index, .. } = self.storage.get_mut() else {
            return set_time(&self.path(), later);
        };
        Arc::make_mut(index).0.set_timestamp(later.into());
        Ok(())
    }

    fn git_on(&self, file: &Path, subcommand: &str) -> Git {
        self.git_in(&self.checkout.git_dir, file, subcommand)
    }

    fn git_in(&self, git_dir: &Path, file: &Path, subcommand: &str) -> Git {
        // Such a lock can only be left from one of our own git commands that a signal ended.
        let _ = fs::remove_file(file.with_extension("lock"));
        let git = self.checkout.git(subcommand).env("GIT_DIR", git_dir).env("GIT_INDEX_FILE", file);
        let mut git = self.repository.with_our_objects(git);
        let common_dir = self.repository.common_dir();
        let conditional = self.repository.conditional_config();
        let is_ours = !git_dir.starts_with(common_dir) || git_dir.starts_with(self.repository.strawpot_dir());
        if is_ours && !conditional.is_empty() {
            // An `includeIf` may not match here. The repository's own file comes last, as it does for git.
            for file in conditional.iter().chain([&common_dir.join("config")]) {
                git = git.config(OsString::from_iter(["include.path=".as_ref(), file.as_os_str()]));
            }
        }
        if is_ours && self.repository.config_flag("core.ignorecase") && is_case_sensitive(self.work_tree()) {
            git = git.config("core.ignorecase=false");
        }
        SETTINGS.iter().chain(self.stat_settings).chain(self.settings).fold(git, Git::config)
    }

    fn git_on_partial_index(&self, git_dir: &Path, partial: &PartialIndex, subcommand: &str) -> Result<Git> {
        partial.index.write(&self.partial_index_path())?;
        Ok(self.git_in(git_dir, &self.partial_index_path(), subcommand).config("index.sparse=false"))
    }

    /// For a command that needs only the settings.
    pub(super) fn git_without_entries(&self, subcommand: &str) -> Git {
        self.git_on(&self.temp_file("none"), subcommand)
    }

    /// For a command that may change any entry.
    pub(crate) fn git(&self, subcommand: &str) -> Result<Git> {
        Ok(self.git_on(&self.flush_for_editing()?, subcommand))
    }

    /// For a command that changes no entry; with `within`, it looks only at and below those paths.
    pub(crate) fn git_read_only(&self, subcommand: &str, within: Option<&[PathBuf]>) -> Result<Git> {
        let partial = match (within, self.in_memory()) {
            (Some(paths), Some(index)) => Some(index.partial_index(paths.iter().map(PathBuf::as_path))),
            _ => None,
        };
        let Some(partial) = partial else { return Ok(self.git_on(&self.flush()?, subcommand)) };
        // With a HEAD, git would go through all of its trees to compare them with the partial index.
        let headless = self.temp_file("headless");
        self.repository.make_headless_git_dir(&headless)?;
        self.git_on_partial_index(&headless, &partial, subcommand)
    }

    fn in_memory(&self) -> Option<RefMut<'_, Arc<Index>>> {
        RefMut::filter_map(self.storage.borrow_mut(), |storage| match storage {
            Storage::Memory { index, .. } => Some(index),
            Storage::File => None,
        })
        .ok()
    }

    /// Passes `run` a command that may change the entries of `paths`, and no others.
    pub(crate) fn edit<'a, T>(
        &self,
        subcommand: &str,
        paths: impl IntoIterator<Item = &'a Path>,
        run: impl FnOnce(Git) -> Result<T>,
    ) -> Result<T> {
        let Storage::Memory { index, file } = &mut *self.storage.borrow_mut() else {
            let git = self.git_on(&self.path(), subcommand);
            // `update-index` on a path inside a sparse index's folder entry can leave that path in the
            // tree twice (seen with git 2.47), so for those the index is expanded.
            let must_expand = paths.into_iter().any(|path| self.original.is_in_sparse_folder(path));
            return run(if must_expand { git.config("index.sparse=false") } else { git });
        };
        let partial = index.partial_index(paths);
        let result = run(self.git_on_partial_index(&self.checkout.git_dir, &partial, subcommand)?)?;
        Arc::make_mut(index).put_back(&partial, &Index::read(&self.repository, &self.partial_index_path())?);
        *file = FileState::Stale;
        Ok(result)
    }

    /// Like [`Self::edit`], for a command that reads `paths` on its input. Returns git's stderr.
    pub(crate) fn edit_listed(&self, subcommand: &str, paths: &[PathBuf]) -> Result<Vec<u8>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let subcommand = format!("{subcommand} -z --stdin");
        let listed = paths.iter().map(PathBuf::as_path);
        self.edit(&subcommand, listed, |git| {
            Ok(self.repository.with_checkout_workers(git).input_paths(paths).checked()?.stderr)
        })
    }

    /// Sets or removes entries, which also clears their flags and stat data.
    pub(crate) fn set<'a>(&self, entries: impl IntoIterator<Item = (&'a Path, Option<Entry>)>) -> Result<()> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        if entries.is_empty() {
            return Ok(());
        }
        if let Storage::Memory { index, file } = &mut *self.storage.borrow_mut()
            && Arc::make_mut(index).replace_files(&entries)
        {
            *file = FileState::Stale;
            return Ok(());
        }
        // Removals first, so that a file can take the place of a folder.
        entries.sort_by_key(|(_, entry)| entry.is_some());
        let mut script = Vec::new();
        for (path, entry) in &entries {
            let (mode, id) =
                entry.map_or(("0", self.repository.null_id()), |entry| (entry.kind.mode(), entry.id));
            script.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        let paths = entries.iter().map(|(path, _)| *path);
        let output = self.edit("update-index -z --index-info", paths, |git| git.input(script).checked())?;
        match refused_paths(&output.stderr).next() {
            Some(path) => Err(Error::UnsafePath { path }),
            None => Ok(()),
        }
    }

    /// Applies an option of `update-index`, such as `--skip-worktree`, to existing entries.
    pub(crate) fn mark(&self, option: &str, paths: &[PathBuf]) -> Result<()> {
        self.edit_listed(&format!("update-index {option}"), paths).map(drop)
    }

    /// Takes the index and the files from one tree to another.
    pub(crate) fn switch(&self, from: Oid, to: Oid) -> Result<()> {
        self.git("update-index -q --ignore-submodules --refresh")?.output()?;
        self.git("read-tree -m -u --no-recurse-submodules")?.oid(from).oid(to).run().map(drop)
    }

    pub(crate) fn write_tree(&self) -> Result<Oid> {
        let Some(mut index) = self.in_memory() else {
            // A partial clone lacks the blobs outside a sparse cone, and need not fetch them for this.
            return self.git("write-tree --missing-ok")?.run_oid();
        };
        if let Some(tree) = index.cached_tree(&self.repository) {
            return Ok(tree);
        }
        let mut new = Vec::new();
        let tree = Arc::make_mut(&mut index).hash_trees(&self.repository, &mut |_, listing| {
            new.push(listing);
            true
        })?;
        objects::store(&self.repository, Kind::Tree, &new)?;
        Ok(tree)
    }
}

fn set_time(file: &Path, time: SystemTime) -> Result<()> {
    Ok(File::open(file).and_then(|opened| opened.set_modified(time)).doing("set the time of", file)?)
}

/// The paths that `git update-index` says it has left out.
pub(super) fn refused_paths(stderr: &[u8]) -> impl Iterator<Item = PathBuf> {
    stderr.lines().filter_map(|line| line.strip_prefix(b"Ignoring path ")).map(to_path)
}
