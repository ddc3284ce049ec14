//! Index files: read as data, and edited only as private copies.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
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

    fn search(&self, path: &[u8]) -> std::result::Result<usize, usize> {
        self.0.entries().binary_search_by(|entry| entry.path(&self.0).as_bytes().cmp(path))
    }

    pub(crate) fn position(&self, path: &[u8]) -> Option<usize> {
        self.search(path).ok()
    }

    fn find(&self, path: &[u8]) -> Option<&gix::index::Entry> {
        self.0.entries().get(self.position(path)?)
    }

    /// Whether any path starts with `folder`, which ends in a slash.
    pub(crate) fn has_below(&self, folder: &[u8]) -> bool {
        let (Ok(next) | Err(next)) = self.search(folder);
        self.0.entries().get(next).is_some_and(|entry| entry.path(&self.0).starts_with(folder))
    }

    /// Whether `found` is the very file that git wrote for an entry. Any change to its bytes, mode,
    /// owner, links or attributes moves its ctime, which no process can set.
    pub(crate) fn is_untouched(&self, position: usize, found: &Metadata) -> bool {
        let written = self.0.timestamp();
        let before = (written.unix_seconds(), written.nanoseconds().into());
        self.0.entries().get(position).is_some_and(|entry| is_as_recorded(entry, found, before))
    }

    /// The files that a build made in the checkout of `other` could take for older than they are:
    /// those that differ there, or were written there later than here.
    pub(crate) fn behind<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PathBuf> {
        self.0.entries().iter().filter_map(|ours| {
            let path = ours.path(&self.0);
            let is_current =
                |theirs: &gix::index::Entry| theirs.id == ours.id && theirs.stat.mtime <= ours.stat.mtime;
            (!other.find(path).is_some_and(is_current)).then(|| to_path(path))
        })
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

/// A change within the clock's tick would have the same times, so the file must date from `before`
/// anyone else could write to it.
fn is_as_recorded(entry: &gix::index::Entry, found: &Metadata, before: (i64, i64)) -> bool {
    let stat = entry.stat;
    // The index keeps the low 32 bits of each.
    let now = [
        found.ctime(),
        found.ctime_nsec(),
        found.mtime(),
        found.mtime_nsec(),
        found.ino() as i64,
        found.len() as i64,
    ];
    let then = [stat.ctime.secs, stat.ctime.nsecs, stat.mtime.secs, stat.mtime.nsecs, stat.ino, stat.size];
    now.map(|number| number as u32) == then && (found.ctime(), found.ctime_nsec()) < before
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
            null: repository.null(),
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

    /// git compares times in seconds, so each command reads every file that dates from the index's own
    /// second. If nanoseconds show that none of those has changed unnoticeably, this spares it that.
    ///
    /// Only for an index that was in place before anyone else could write to the files.
    pub(crate) fn spare_rereading(&self) -> Result<()> {
        let (index, source) = (&self.original.0, self.checkout.git_dir.join("index"));
        let Some(placed) = strawpot_fs::lstat(&source)? else { return Ok(()) };
        let second = placed.mtime() as u32;
        for entry in index.entries().iter().filter(|entry| entry.stat.mtime.secs >= second) {
            let found = std::fs::symlink_metadata(self.work_tree().join(to_path(entry.path(index))));
            let is_decided = |found: Metadata| {
                let is_plainly_changed =
                    (found.mtime() as u32, found.len() as u32) != (entry.stat.mtime.secs, entry.stat.size);
                is_plainly_changed || is_as_recorded(entry, &found, (placed.ctime(), placed.ctime_nsec()))
            };
            if entry.stat.mtime.secs > second || !found.map_or(true, is_decided) {
                return Ok(());
            }
        }
        let (copy, later) =
            (self.path(), std::time::UNIX_EPOCH + std::time::Duration::from_secs(u64::from(second) + 1));
        Ok(std::fs::File::open(&copy)
            .and_then(|file| file.set_modified(later))
            .doing("set the time of", &copy)?)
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
        let entries: Vec<_> = entries.into_iter().collect();
        let script = index_info(self.null, entries.iter().copied());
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

/// The input for `update-index --index-info`.
pub(crate) fn index_info<'a>(null: Oid, entries: impl Iterator<Item = (&'a Path, Option<Entry>)>) -> Vec<u8> {
    let mut entries: Vec<_> = entries.collect();
    // Removals first, so that a file can take the place of a folder.
    entries.sort_by_key(|(_, entry)| entry.is_some());
    let mut script = Vec::new();
    for (path, entry) in entries {
        let (mode, id) = entry.map_or(("0", null), |entry| (entry.kind.mode(), entry.id));
        script.extend([format!("{mode} {id}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    script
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
