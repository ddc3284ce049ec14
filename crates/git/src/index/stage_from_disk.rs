//! Recording files in a scratch index, while their owner may be writing, moving or deleting them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use strawpot_fs::{Context, lstat_within};

use super::scratch::{ScratchIndex, refused_paths};
use crate::command::Git;
use crate::private::is_partial;
use crate::{Entry, EntryKind, Error, Result};

/// More than this go into a pack, since a file for each object costs far more than hashing it.
const FEW_FILES: usize = 1000;
/// git compares each object of such a pack with all before it.
const FILES_IN_A_PACK: usize = 10_000;

enum Found {
    File(File),
    Link,
    /// The path is missing, or is something that git does not record, such as a folder.
    Nothing,
    Unreadable,
}

impl ScratchIndex {
    /// Makes the entries for `paths` match the disk. Returns the paths that could not be recorded.
    pub(crate) fn stage_from_disk(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
        let mut present = Vec::new();
        let mut gone = Vec::new();
        let mut unreadable = Vec::new();
        for path in paths {
            match find(self.work_tree(), &path) {
                Found::File(_) | Found::Link => present.push(path),
                Found::Nothing => gone.push(path),
                Found::Unreadable => unreadable.push(path),
            }
        }
        self.set(gone.iter().map(|path| (path.as_path(), None)))?;
        for batch in present.chunks(FILES_IN_A_PACK) {
            unreadable.extend(self.add(batch)?);
        }
        Ok(unreadable)
    }

    /// Records files as they are on disk, through the repository's filters. Returns those git refuses.
    ///
    /// git gives up on all of them if one shrinks or vanishes while it is read, and cannot always say
    /// which. Halving the list finds that file, which is then recorded from a copy that holds still.
    pub(crate) fn add(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // A partial clone would ask its remote for each object before it packs it.
        let is_packed = paths.len() > FEW_FILES && !is_partial(self.repository());
        let in_place = || {
            let add = |git: Git| {
                // git writes what it takes for large files into one pack, unless they go through a filter.
                let packed = |git: Git| {
                    git.config("core.bigFileThreshold=0").config("pack.compression=1").without_syncing()
                };
                let git = if is_packed { packed(git) } else { git };
                git.input_paths(paths).checked()
            };
            let listed = paths.iter().map(PathBuf::as_path);
            let output = self.edit("update-index --add --remove --replace -z --stdin", listed, add)?;
            Ok(refused_paths(&output.stderr).collect())
        };
        match (in_place(), paths) {
            (Err(failure @ Error::Failed { .. }), [path]) => {
                in_place().or_else(|_: Error| self.add_from_copy(path)).map_err(|_| failure)
            }
            (Err(Error::Failed { .. }), _) => {
                let (first, second) = paths.split_at(paths.len() / 2);
                Ok([self.add(first)?, self.add(second)?].concat())
            }
            (result, _) => result,
        }
    }

    fn add_from_copy(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let entry = match find(self.work_tree(), path) {
            Found::File(file) => {
                let found = file.metadata().doing("inspect", path)?;
                let copy = self.temp_file("copy");
                File::create(&copy)
                    .and_then(|mut created| io::copy(&mut file.take(found.len()), &mut created))
                    .doing("copy", path)?;
                let id = self.git_without_entries("hash-object -w --path").arg(path).arg(copy).run_oid()?;
                Some(Entry { kind: self.kind_of(path, found.mode()), id })
            }
            Found::Nothing => None,
            Found::Link | Found::Unreadable => return Ok(vec![path.to_owned()]),
        };
        self.set([(path, entry)]).map(|()| Vec::new())
    }

    fn kind_of(&self, path: &Path, mode: u32) -> EntryKind {
        let is_executable = if self.repository().trusts_modes() {
            mode & 0o100 != 0
        } else {
            self.original.get(path).is_some_and(|entry| entry.kind == EntryKind::Executable)
        };
        if is_executable { EntryKind::Executable } else { EntryKind::File }
    }
}

fn find(work_tree: &Path, path: &Path) -> Found {
    match lstat_within(work_tree, path) {
        Ok(Some(found)) if found.is_symlink() => return Found::Link,
        Ok(Some(found)) if found.is_file() => {}
        Ok(_) => return Found::Nothing,
        Err(_) => return Found::Unreadable,
    }
    // The file may have become a pipe by now, and opening a pipe would block.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match rustix::fs::open(work_tree.join(path), flags, Mode::empty()).map(File::from) {
        Ok(file) if file.metadata().is_ok_and(|found| !found.is_file()) => Found::Nothing,
        Ok(file) => Found::File(file),
        Err(Errno::NOENT | Errno::NOTDIR) => Found::Nothing,
        Err(Errno::LOOP) => Found::Link,
        Err(_) => Found::Unreadable,
    }
}
