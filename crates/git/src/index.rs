//! Index files: read as data, and edited only as private copies.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use gix::index::entry::{Flags, Mode};
use strawpot_fs::Context;

use crate::command::{Git, to_path};
use crate::{Checkout, Entry, EntryKind, Error, Oid, Repository, Result};

/// The contents of an index file.
pub(crate) struct Index(gix::index::File);

impl Index {
    /// A missing file reads as empty.
    pub(crate) fn read(repository: &Repository, path: &Path) -> Result<Self> {
        let options = gix::index::decode::Options { thread_limit: Some(1), ..Default::default() };
        let size = strawpot_fs::lstat(path)?.map(|metadata| metadata.len());
        if size.is_some_and(|size| size < 12 + repository.hash_kind().len_in_bytes() as u64) {
            return Err(Error::unreadable(path.display(), "the index is cut short"));
        }
        let file = gix::index::File::at_or_default(path, repository.hash_kind(), true, options);
        file.map(Self).map_err(|error| Error::unreadable(path.display(), error))
    }

    /// Every path, in git's order. A folder outside a sparse cone is one entry, ending in a slash.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&BStr, Entry)> {
        self.0.entries().iter().map(|entry| (entry.path(&self.0), describe(entry)))
    }

    pub(crate) fn get(&self, path: &Path) -> Option<Entry> {
        self.find(path.as_os_str().as_bytes()).map(describe)
    }

    fn find(&self, path: &[u8]) -> Option<&gix::index::Entry> {
        let entries = self.0.entries();
        entries.binary_search_by(|entry| entry.path(&self.0).as_bytes().cmp(path)).ok().map(|at| &entries[at])
    }

    fn has_flag(&self, path: &Path, flag: Flags) -> bool {
        self.find(path.as_os_str().as_bytes()).is_some_and(|entry| entry.flags.contains(flag))
    }

    /// Whether git was told not to expect `path` on disk.
    pub(crate) fn skips(&self, path: &Path) -> bool {
        self.has_flag(path, Flags::SKIP_WORKTREE) || self.folds(path)
    }

    pub(crate) fn assumes_unchanged(&self, path: &Path) -> bool {
        self.has_flag(path, Flags::ASSUME_VALID)
    }

    /// Whether `path` is, or lies in, a folder that a sparse index holds as one entry.
    fn folds(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.find(&[folder.as_os_str().as_bytes(), b"/"].concat()).is_some())
    }

    pub(crate) fn has_conflicts(&self) -> bool {
        self.0.entries().iter().any(|entry| entry.stage_raw() != 0)
    }

    pub(crate) fn submodules(&self) -> impl Iterator<Item = (PathBuf, Oid)> {
        self.entries()
            .filter(|(_, entry)| entry.kind == EntryKind::Submodule)
            .map(|(path, entry)| (to_path(path), entry.id))
    }
}

fn describe(entry: &gix::index::Entry) -> Entry {
    let kind = match entry.mode {
        Mode::FILE_EXECUTABLE => EntryKind::Executable,
        Mode::SYMLINK => EntryKind::Symlink,
        Mode::COMMIT => EntryKind::Submodule,
        Mode::DIR => EntryKind::Folder,
        _ => EntryKind::File,
    };
    Entry { kind, id: Oid(entry.id) }
}

/// Whatever the user's config says, a scratch index notices every change and stands alone.
pub(crate) const SCRATCH_SETTINGS: &[&str] = &[
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.trustctime=true",
];

/// An index of our own over a checkout's files. The checkout's real index is never locked.
pub(crate) struct ScratchIndex {
    checkout: Checkout,
    settings: &'static [&'static str],
    null: Oid,
    /// The entries as they were when the copy was made.
    pub(crate) original: Index,
    folder: tempfile::TempDir,
}

impl ScratchIndex {
    pub(crate) fn empty(repository: &Repository, checkout: &Checkout, scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch).doing("create a folder in", scratch)?;
        Ok(Self {
            checkout: checkout.clone(),
            settings: &[],
            null: Oid(repository.hash_kind().null()),
            original: Index::read(repository, &folder.path().join("index"))?,
            folder,
        })
    }

    /// A copy of the checkout's index. It keeps its time, by which git tells which entries to doubt.
    pub(crate) fn copy(repository: &Repository, checkout: &Checkout, scratch: &Path) -> Result<Self> {
        let mut index = Self::empty(repository, checkout, scratch)?;
        let source = checkout.git_dir.join("index");
        if source.exists() {
            copy_index(&source, &index.path())?;
            // From the source, beside which a split index has its other half.
            index.original = Index::read(repository, &source)?;
        }
        Ok(index)
    }

    pub(crate) fn with_settings(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    pub(crate) fn work_tree(&self) -> &Path {
        &self.checkout.work_tree
    }

    pub(crate) fn git(&self, subcommand: &str) -> Git {
        let git = self.checkout.git(subcommand).env("GIT_INDEX_FILE", self.path());
        SCRATCH_SETTINGS.iter().chain(self.settings).fold(git, Git::config)
    }

    /// `update-index` on a path inside a sparse index's folder entry can leave that path in the
    /// tree twice (seen with git 2.47), so for those the index is expanded.
    fn update<'a>(&self, options: &str, mut paths: impl Iterator<Item = &'a Path>) -> Git {
        let git = self.git(&format!("update-index {options}"));
        if paths.any(|path| self.original.folds(path)) { git.config("index.sparse=false") } else { git }
    }

    /// Sets or removes entries, which also clears their flags and cached file data.
    pub(crate) fn set<'a>(&self, entries: impl IntoIterator<Item = (&'a Path, Option<Entry>)>) -> Result<()> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        // Removals first, so that a file can take the place of a folder.
        entries.sort_by_key(|(_, entry)| entry.is_some());
        let mut script = Vec::new();
        for (path, entry) in &entries {
            let (mode, id) = entry.map_or(("0", self.null), |entry| (entry.kind.mode(), entry.id));
            script.extend(format!("{mode} {id}\t").bytes());
            script.extend(path.as_os_str().as_bytes());
            script.push(0);
        }
        if script.is_empty() {
            return Ok(());
        }
        let output =
            self.update("-z --index-info", entries.iter().map(|(path, _)| *path)).input(script).checked()?;
        refused_paths(&output.stderr).next().map_or(Ok(()), |path| Err(Error::UnsafePath { path }))
    }

    /// Records files as they are on disk, through the repository's filters. Returns those git refuses.
    pub(crate) fn add(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let output = self
            .update("--add --remove --replace -z --stdin", paths.iter().map(PathBuf::as_path))
            .input_paths(paths)
            .checked()?;
        Ok(refused_paths(&output.stderr).collect())
    }

    /// Applies an option of `update-index`, such as `--skip-worktree`, to existing entries.
    pub(crate) fn mark(&self, option: &str, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            self.update(&format!("{option} -z --stdin"), paths.iter().map(PathBuf::as_path))
                .input_paths(paths)
                .run()?;
        }
        Ok(())
    }

    /// Takes the index and the files from one tree to another.
    pub(crate) fn switch(&self, from: Oid, to: Oid) -> Result<()> {
        self.git("update-index -q --ignore-submodules --refresh").output()?;
        self.git("read-tree -m -u --no-recurse-submodules").oid(from).oid(to).run().map(drop)
    }

    pub(crate) fn write_tree(&self) -> Result<Oid> {
        // A partial clone lacks the blobs outside a sparse cone, and need not fetch them for this.
        self.git("write-tree --missing-ok").run_oid()
    }
}

/// Copies through one descriptor, so that content and time belong together even if git replaces the file.
pub(crate) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let mut source = std::fs::File::open(from).doing("read", from)?;
    let written = source.metadata().and_then(|metadata| metadata.modified()).doing("inspect", from)?;
    let mut copy = std::fs::File::create(to).doing("create", to)?;
    std::io::copy(&mut source, &mut copy).and_then(|_| copy.set_modified(written)).doing("write", to)?;
    Ok(())
}

fn refused_paths(stderr: &[u8]) -> impl Iterator<Item = PathBuf> {
    stderr.lines().filter_map(|line| line.strip_prefix(b"Ignoring path ")).map(to_path)
}
