//! Ignored files never land, so those that a session wrote are saved with its record.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{
    copy_file, lstat_within, make_room, read_if_exists, remove_within, rename, sync_all, walk, write_synced,
};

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

pub(super) fn is_cache(folder: &Path) -> bool {
    CACHE_FOLDERS.iter().any(|name| folder.ends_with(name))
        || CACHE_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// Tells a file from any later version of it, and from another that is moved into its place.
fn identity(path: &Path, file: &Metadata) -> String {
    let facts = format!(
        "{path:?} {:?}",
        (file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
    );
    crate::project::short_hash(facts.as_bytes())
}

/// What lies at and below some ignored paths.
#[derive(Default)]
struct Found {
    files: BTreeMap<PathBuf, Metadata>,
    caches: BTreeMap<PathBuf, Metadata>,
    unreadable: Vec<PathBuf>,
}

impl Held<'_> {
    pub(super) fn saved_folder(&self) -> PathBuf {
        self.folder().join("ignored")
    }

    /// Looks through `ignored` and the manifest for what is `wanted`, up to one file past `limit`.
    fn find_ignored(
        &self,
        root: &Path,
        ignored: &[PathBuf],
        limit: usize,
        wanted: impl Fn(&Path, &Metadata) -> bool,
    ) -> Found {
        let mut found = Found::default();
        for start in ignored
            .iter()
            .chain(&self.record.manifest)
            .filter(|start| matches!(lstat_within(root, start), Ok(Some(_))))
        {
            // Under a rule such as `*.pyc` git lists the files. Other names can be code: `src/target`.
            let start = start.parent().filter(|folder| folder.ends_with("__pycache__")).unwrap_or(start);
            let walked = walk(&root.join(start), |file, metadata| {
                let (path, is_cache) =
                    (file.strip_prefix(root).unwrap_or(file), metadata.is_dir() && is_cache(file));
                if (is_cache || metadata.is_file() || metadata.is_symlink()) && wanted(path, metadata) {
                    if is_cache { &mut found.caches } else { &mut found.files }
                        .insert(path.to_owned(), metadata.clone());
                }
                Ok(!is_cache && found.files.len() <= limit)
            });
            found.unreadable.extend(
                walked.err().map(|error| error.path.strip_prefix(root).unwrap_or(&error.path).to_owned()),
            );
        }
        found
    }

    /// Notes the files in the manifest and `ignored` as provided, by strawpot or by `setup`.
    pub(super) fn take_inventory(&self, root: &Path, ignored: &[PathBuf]) -> Result<()> {
        let found = self.find_ignored(root, ignored, usize::MAX, |_, _| true);
        let lines: String =
            found.files.iter().chain(&found.caches).map(|(path, file)| identity(path, file) + "\n").collect();
        let inventory = self.folder().join("provided");
        if !lines.is_empty() || inventory.exists() {
            write_synced(&inventory, lines.as_bytes())?;
        }
        Ok(())
    }

    /// Notes `paths` as provided too.
    pub(super) fn add_to_inventory(&self, root: &Path, paths: &[PathBuf]) -> Result<()> {
        let inventory = self.folder().join("provided");
        let mut lines = read_if_exists(&inventory)?.unwrap_or_default();
        for path in paths {
            lines.extend(
                lstat_within(root, path)?.iter().flat_map(|file| (identity(path, file) + "\n").into_bytes()),
            );
        }
        if paths.is_empty() { Ok(()) } else { Ok(write_synced(&inventory, &lines)?) }
    }

    /// Copies what the session wrote among `ignored` and the manifest, and is not in `tree`.
    pub(super) fn save_ignored(
        &mut self,
        root: &Path,
        ignored: &[PathBuf],
        tree: Oid,
    ) -> Result<Option<Gap>> {
        let repository = self.repository()?;
        let inventory = read_if_exists(&self.folder().join("provided"))?.unwrap_or_default();
        let provided: BTreeSet<_> = inventory.split(|byte| *byte == b'\n').collect();
        let Found { files, caches, mut unreadable } =
            self.find_ignored(root, ignored, MAX_FILES, |path, file| {
                !provided.contains(identity(path, file).as_bytes())
            });
        let bytes: u64 = files.values().map(Metadata::len).sum();
        let files: Vec<_> = files.into_keys().collect();
        self.record.captured.ignored_caches = caches.into_keys().collect();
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
            // A power cut empties files, and the earlier copy is then the only one.
            let is_empty =
                |root: &Path| lstat_within(root, &path).map(|found| found.map(|file| file.len() == 0));
            let would_erase = is_empty(root)? == Some(true) && is_empty(&self.saved_folder())? == Some(false);
            if would_erase || repository.entry_at(tree, &path)?.is_some() {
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

    /// Puts the saved files back into a rebuilt environment: over our own copies, but over nothing else.
    pub(super) fn restore_ignored(&self) -> Result<()> {
        for path in &self.record.captured.ignored_saved {
            if lstat_within(&self.saved_folder(), path)?.is_none_or(|found| found.is_dir()) {
                continue;
            }
            let is_our_copy = self.record.manifest.iter().any(|placed| path.starts_with(placed));
            if is_our_copy && lstat_within(self.path(), path)?.is_some_and(|found| found.is_file()) {
                remove_within(self.path(), &self.path().join(path))?;
            }
            if make_room(self.path(), path)? {
                copy_file(&self.saved_folder().join(path), &self.path().join(path))?;
            }
        }
        Ok(())
    }
}
