//! Index files: read as data, and edited only as private copies.
//!
//! git rewrites a whole index for any change, which takes 0.1 s with 80,000 files. So git gets a
//! [`partial_index`] with the entries that matter, and we merge the result back.

mod marks;
mod partial_index;
mod scan;
mod scratch;
mod stage_from_disk;
mod touch;
mod trees;

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::{BStr, ByteSlice};
use gix::index::entry::{Flags, Mode};
use strawpot_fs::Context;

pub(crate) use self::marks::FolderMarks;
pub(crate) use self::scan::Scan;
pub(crate) use self::scratch::ScratchIndex;
use crate::command::to_path;
use crate::{Entry, EntryKind, Error, Oid, Repository, Result, permissions};

/// The contents of an index file.
#[derive(Clone)]
pub(crate) struct Index(gix::index::State);

/// An entry, with what git noted about its file when it last read or wrote that file.
pub(crate) struct CachedStat {
    pub(crate) entry: Entry,
    /// The low 32 bits of the file's size.
    pub(crate) size: u32,
    pub(crate) changed_at: SystemTime,
}

impl Index {
    /// A missing file reads as empty.
    pub(crate) fn read(repository: &Repository, path: &Path) -> Result<Self> {
        let options = gix::index::decode::Options { thread_limit: Some(1), ..Default::default() };
        // A confined process sees the index through a link.
        let size = path.metadata().ok().map(|metadata| metadata.len());
        if size.is_some_and(|size| size < 12 + repository.hash_kind().len_in_bytes() as u64) {
            return Err(Error::unreadable(path.display(), "the index is cut short"));
        }
        let file = gix::index::File::at_or_default(path, repository.hash_kind(), true, options);
        file.map(|file| Self(file.into_parts().0)).map_err(|error| Error::unreadable(path.display(), error))
    }

    /// Whether writing this index would lose nothing of the `size`-byte file that it came from. That
    /// rules out compressed paths, sparse folders, conflicts, and any extension but the cache tree.
    fn round_trips(&self, size: u64) -> bool {
        const HEADER: usize = 12;
        const FILE_DATA_AND_FLAGS: usize = 42;
        let hash = self.0.object_hash().len_in_bytes();
        let size_of = |entry: &gix::index::Entry| {
            let more_flags = if entry.flags.contains(Flags::EXTENDED) { 2 } else { 0 };
            (FILE_DATA_AND_FLAGS + hash + more_flags + entry.path(&self.0).len() + 1).next_multiple_of(8)
        };
        if self.0.version() == gix::index::Version::V4 || self.0.is_sparse() || self.has_conflicts() {
            return false;
        }
        let mut cache_tree = Vec::new();
        if self.0.tree().is_some_and(|cache| cache.write_to(&mut cache_tree).is_err()) {
            return false;
        }
        let entries: usize = self.0.entries().iter().map(size_of).sum();
        (HEADER + entries + cache_tree.len() + hash) as u64 == size
    }

    /// The file gets the index's timestamp, from which git tells which entries are racily clean.
    fn write(&self, path: &Path) -> Result<()> {
        let write = || {
            let hashed = gix::hash::io::Write::new(File::create(path)?, self.0.object_hash());
            let mut out = BufWriter::with_capacity(1 << 16, hashed);
            let extensions = gix::index::write::Extensions::Given {
                tree_cache: true,
                untracked_cache: false,
                end_of_index_entry: false,
            };
            let options = gix::index::write::Options { extensions, ..Default::default() };
            self.0.write_to(&mut out, options).map_err(std::io::Error::other)?;
            let gix::hash::io::Write { hash, inner: mut file } =
                out.into_inner().map_err(std::io::IntoInnerError::into_error)?;
            file.write_all(hash.try_finalize().map_err(std::io::Error::other)?.as_slice())?;
            file.set_modified(self.timestamp())
        };
        Ok(write().doing("write", path)?)
    }

    fn timestamp(&self) -> SystemTime {
        let time = self.0.timestamp();
        SystemTime::UNIX_EPOCH
            + Duration::new(time.unix_seconds().try_into().unwrap_or(0), time.nanoseconds())
    }

    /// Every path, in git's order. A folder outside a sparse cone is one entry, ending in a slash.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&BStr, Entry)> {
        self.0.entries().iter().map(|entry| (entry.path(&self.0), to_entry(entry)))
    }

    pub(crate) fn get(&self, path: &Path) -> Option<Entry> {
        self.find(path.as_os_str().as_bytes()).map(to_entry)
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

    /// The positions of the paths that start with `folder`, which is empty or ends in a slash.
    pub(crate) fn below(&self, folder: &[u8]) -> Range<usize> {
        let (Ok(first) | Err(first)) = self.search(folder);
        let count =
            self.0.entries()[first..].partition_point(|entry| entry.path(&self.0).starts_with(folder));
        first..first + count
    }

    pub(crate) fn len(&self) -> usize {
        self.0.entries().len()
    }

    /// The positions of `path` and of all below it.
    pub(crate) fn at_or_below(&self, path: &Path) -> Range<usize> {
        let file = self.position(path.as_os_str().as_bytes());
        file.map_or_else(|| self.below(path.join("").as_os_str().as_bytes()), |file| file..file + 1)
    }

    pub(crate) fn paths(&self, positions: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.0.entries()[positions].iter().map(|entry| entry.path(&self.0).as_bytes())
    }

    /// Every folder above these entries, except the top one.
    pub(crate) fn folders(&self, positions: Range<usize>) -> BTreeSet<&[u8]> {
        let parent = |path| <[u8]>::rsplit_once_str(path, "/").map_or(&b""[..], |(folder, _)| folder);
        let mut folders = BTreeSet::new();
        let mut previous = &b""[..];
        for mut folder in self.paths(positions).map(parent) {
            if folder == previous {
                continue;
            }
            previous = folder;
            while !folder.is_empty() && folders.insert(folder) {
                folder = parent(folder);
            }
        }
        folders
    }

    /// The timestamp in seconds and nanoseconds.
    fn timestamp_parts(&self) -> (i64, i64) {
        (self.0.timestamp().unix_seconds(), self.0.timestamp().nanoseconds().into())
    }

    /// The files that differ in `other`'s checkout, or are newer there. A build cache from that
    /// checkout could wrongly take its outputs for up to date with them.
    pub(crate) fn outdated_by<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PathBuf> {
        self.0.entries().iter().filter_map(|ours| {
            let path = ours.path(&self.0);
            let is_current =
                |theirs: &gix::index::Entry| theirs.id == ours.id && theirs.stat.mtime <= ours.stat.mtime;
            (!other.find(path).is_some_and(is_current)).then(|| to_path(path))
        })
    }

    pub(crate) fn cached_stat(&self, path: &Path) -> Option<CachedStat> {
        let entry = self.find(path.as_os_str().as_bytes())?;
        let changed = Duration::new(entry.stat.ctime.secs.into(), entry.stat.ctime.nsecs.min(999_999_999));
        Some(CachedStat {
            entry: to_entry(entry),
            size: entry.stat.size,
            changed_at: SystemTime::UNIX_EPOCH + changed,
        })
    }

    fn has_flag(&self, path: &Path, flag: Flags) -> bool {
        self.find(path.as_os_str().as_bytes()).is_some_and(|entry| entry.flags.contains(flag))
    }

    /// Whether git was told not to expect `path` on disk.
    pub(crate) fn skips(&self, path: &Path) -> bool {
        self.has_flag(path, Flags::SKIP_WORKTREE) || self.is_in_sparse_folder(path)
    }

    pub(crate) fn assumes_unchanged(&self, path: &Path) -> bool {
        self.has_flag(path, Flags::ASSUME_VALID)
    }

    /// The files whose edits `git status` does not show.
    pub(crate) fn hidden_from_status(&self) -> impl Iterator<Item = (PathBuf, Entry)> {
        let flagged =
            |entry: &&gix::index::Entry| entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID);
        self.0.entries().iter().filter(flagged).map(|entry| (to_path(entry.path(&self.0)), to_entry(entry)))
    }

    /// Whether `path` is, or lies in, a folder that a sparse index holds as one entry.
    fn is_in_sparse_folder(&self, path: &Path) -> bool {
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

/// A file's ctime, mtime, inode and size, of which an index keeps the low 32 bits.
struct StatData([u32; 6]);

impl From<&Metadata> for StatData {
    fn from(found: &Metadata) -> Self {
        Self([
            found.ctime() as u32,
            found.ctime_nsec() as u32,
            found.mtime() as u32,
            found.mtime_nsec() as u32,
            found.ino() as u32,
            found.len() as u32,
        ])
    }
}

impl From<&rustix::fs::Stat> for StatData {
    fn from(found: &rustix::fs::Stat) -> Self {
        Self([
            found.st_ctime as u32,
            found.st_ctime_nsec as u32,
            found.st_mtime as u32,
            found.st_mtime_nsec as u32,
            found.st_ino as u32,
            found.st_size as u32,
        ])
    }
}

impl StatData {
    /// Whether this is the very file that git wrote for `entry`.
    ///
    /// Any change to a file's bytes, mode, owner, links or attributes moves its ctime, which no process
    /// can set. A change within one clock tick would not, so the file must date from `before` anyone
    /// else could write to it.
    fn is_as_recorded(&self, entry: &gix::index::Entry, before: (i64, i64)) -> bool {
        let gix::index::entry::Stat { ctime, mtime, ino, size, .. } = entry.stat;
        self.0 == [ctime.secs, ctime.nsecs, mtime.secs, mtime.nsecs, ino, size]
            && (ctime.secs.into(), ctime.nsecs.into()) < before
    }
}

fn to_entry(entry: &gix::index::Entry) -> Entry {
    let kind = match entry.mode {
        Mode::FILE_EXECUTABLE => EntryKind::Executable,
        Mode::SYMLINK => EntryKind::Symlink,
        Mode::COMMIT => EntryKind::Submodule,
        Mode::DIR => EntryKind::Folder,
        _ => EntryKind::File,
    };
    Entry { kind, id: Oid(entry.id) }
}

/// Copies an index file together with its mtime, which git needs to find racily clean entries.
pub(crate) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    copy_opened(&File::open(from).doing("read", from)?, to)
}

/// Replaces the index in `git_dir` with a copy of `from`, which is synced before it is renamed into place.
pub(crate) fn install_index(repository: &Repository, from: &Path, git_dir: &Path) -> Result<()> {
    let new_index = git_dir.join("index.strawpot");
    strawpot_fs::remove_within(git_dir, &new_index)?;
    copy_index(from, &new_index)?;
    // `avoid_racy_rereads` may have dated the index in the future, which would hide the next edit from git.
    let now = SystemTime::now();
    let file = File::open(&new_index).doing("read", &new_index)?;
    if file.metadata().and_then(|found| found.modified()).is_ok_and(|written| written > now) {
        file.set_modified(now - Duration::from_secs(1)).doing("set the time of", &new_index)?;
    }
    permissions::make_shared(repository, [&new_index]);
    strawpot_fs::sync(&new_index)?;
    strawpot_fs::rename(&new_index, &git_dir.join("index"))?;
    Ok(strawpot_fs::sync(git_dir)?)
}

/// Content and mtime come from one descriptor, so they belong together even if git replaces the file.
fn copy_opened(mut source: &File, to: &Path) -> Result<()> {
    let mut copy = || {
        let mut copy = File::create(to)?;
        std::io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?)
    };
    Ok(copy().doing("write", to)?)
}
