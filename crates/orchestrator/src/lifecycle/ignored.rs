//! Ignored files never land, so those that a session wrote are saved with its record.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{copy_file, lstat, lstat_within, remove_within, rename, sync_all, walk, write_synced};

use super::prepare::make_room;
use crate::session::Held;
use crate::{Gap, Oid, Result};

const MAX_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 10_000;

/// Folders that a tool makes again by itself.
const CACHE_FOLDERS: &[&str] = &[
    "node_modules",
    "target",
    ".venv",
    "venv",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".pnpm-store",
    ".cache",
    ".direnv",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "_build",
    "DerivedData",
    "Pods",
];
/// Files that mark their folder as such, whatever its name.
const CACHE_MARKS: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

fn is_cache(folder: &Path) -> bool {
    CACHE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || CACHE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

fn changed_at(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

fn written_at(file: &Metadata) -> (i64, i64) {
    (file.mtime(), file.mtime_nsec())
}

impl Held<'_> {
    fn saved_folder(&self) -> PathBuf {
        self.folder().join("ignored")
    }

    /// Notes, by the filesystem's own clock, that all files so far come from strawpot or `setup`.
    pub(super) fn mark_handover(&self) -> Result<()> {
        Ok(write_synced(&self.folder().join("handover"), b"")?)
    }

    /// Copies what the session wrote among `ignored` and the manifest, and is not in `tree`.
    pub(super) fn save_ignored(
        &mut self,
        root: &Path,
        ignored: &[PathBuf],
        tree: Oid,
    ) -> Result<Option<Gap>> {
        let (repository, manifest) = (self.repository()?, &self.record.manifest);
        let handover = lstat(&self.folder().join("handover"))?.map_or((0, 0), |mark| changed_at(&mark));
        let is_sessions = |path: &Path, file: &Metadata| {
            // A copy made in the clock's last tick before the handover still has its source's old time.
            let is_ours = manifest.iter().any(|placed| path.starts_with(placed))
                && (written_at(file) < handover
                    || manifest.iter().any(|placed| placed == path && !file.is_file()));
            changed_at(file) > handover || (changed_at(file) == handover && !is_ours)
        };
        let (mut files, mut caches, mut bytes, mut unreadable) =
            (BTreeSet::new(), BTreeSet::new(), 0, Vec::new());
        for start in
            ignored.iter().chain(manifest).filter(|start| matches!(lstat_within(root, start), Ok(Some(_))))
        {
            if let Some(cache) = start
                .ancestors()
                .skip(1)
                .filter(|folder| CACHE_FOLDERS.iter().any(|name| folder.ends_with(name)))
                .last()
            {
                // Its folder is only a cache if nothing in it is tracked: `src/target` can be code.
                if repository.entry_at(tree, cache)?.is_none() {
                    caches.insert(cache.to_owned());
                    continue;
                }
            }
            let walked = walk(&root.join(start), |file, metadata| {
                let path = file.strip_prefix(root).unwrap_or(file);
                if metadata.is_dir() && is_cache(file) {
                    caches.extend(is_sessions(path, metadata).then(|| path.to_owned()));
                    return Ok(false);
                }
                if (metadata.is_file() || metadata.is_symlink())
                    && is_sessions(path, metadata)
                    && files.insert(path.to_owned())
                {
                    bytes += metadata.len();
                }
                Ok(files.len() <= MAX_FILES)
            });
            unreadable.extend(
                walked.err().map(|error| error.path.strip_prefix(root).unwrap_or(&error.path).to_owned()),
            );
        }
        self.record.captured.ignored_caches = caches.into_iter().collect();
        if bytes > MAX_BYTES || files.len() > MAX_FILES {
            let paths = ignored
                .iter()
                .filter(|start| files.iter().any(|file| file.starts_with(start)))
                .take(100)
                .cloned()
                .collect();
            return Ok(Some(Gap::TooMuchIgnored {
                paths,
                limit: format!("{} MiB or {MAX_FILES} files", MAX_BYTES >> 20),
            }));
        }

        let mut to_sync = BTreeSet::new();
        let mut saved: BTreeSet<_> = self.record.captured.ignored_saved.iter().cloned().collect();
        for path in files {
            if repository.entry_at(tree, &path)?.is_some() {
                continue;
            }
            match self.save_copy(&root.join(&path), &path) {
                Ok(copy) => {
                    to_sync.extend(
                        copy.ancestors()
                            .take_while(|part| part.starts_with(self.folder()))
                            .filter(|part| !part.is_symlink())
                            .map(Path::to_owned),
                    );
                    saved.insert(path);
                }
                Err(crate::Error::File(error))
                    if error.cause.kind() == std::io::ErrorKind::PermissionDenied =>
                {
                    unreadable.push(path)
                }
                Err(error) => return Err(error),
            }
        }
        sync_all(&Vec::from_iter(to_sync))?;
        self.record.captured.ignored_saved = saved.into_iter().collect();
        Ok((!unreadable.is_empty()).then_some(Gap::Unreadable(unreadable)))
    }

    /// Replaces any earlier copy, or whatever has taken the place of a folder on the way to it.
    fn save_copy(&self, file: &Path, path: &Path) -> Result<PathBuf> {
        let (folder, draft) = (self.saved_folder(), self.scratch()?.join("ignored"));
        strawpot_fs::create_private_dir(&folder)?;
        remove_within(&self.folder(), &draft)?;
        copy_file(file, &draft)?;
        for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
            if lstat_within(&folder, part)?.is_some_and(|found| found.is_dir() == (part == path)) {
                remove_within(&folder, &folder.join(part))?;
            }
        }
        make_room(&folder, path)?;
        rename(&draft, &folder.join(path))?;
        Ok(folder.join(path))
    }

    /// Puts the saved files back into a rebuilt environment, where nothing else is in their place.
    pub(super) fn restore_ignored(&self) -> Result<()> {
        for path in &self.record.captured.ignored_saved {
            if lstat_within(&self.saved_folder(), path)?.is_some_and(|found| !found.is_dir())
                && make_room(self.path(), path)?
            {
                copy_file(&self.saved_folder().join(path), &self.path().join(path))?;
            }
        }
        Ok(())
    }
}
