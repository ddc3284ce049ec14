//! Finding where a checkout may differ from its index, on every core and without reading a file.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::index::entry::Mode;
use rustix::fs::{AtFlags, OFlags, statat};
use strawpot_fs::{Context, in_parallel};

use super::{FolderMarks, Index, StatData};
use crate::Result;
use crate::command::to_path;

pub(crate) struct Scan<'a> {
    pub(crate) index: &'a Index,
    pub(crate) work_tree: &'a Path,
    pub(crate) marks: &'a FolderMarks,
    /// Whether to compare each tracked file's stat data. If not, the file only has to exist.
    pub(crate) checks_files: bool,
    /// Asked about each folder that may have changed. A refused folder is reported whole.
    pub(crate) accepts: &'a (dyn Fn(&Path, &Metadata) -> Result<bool> + Sync),
}

/// A tracked folder, and the positions of the entries below it.
type Folder<'a> = (&'a [u8], Range<usize>);

#[derive(Default)]
struct Found<'a> {
    folders: Vec<Folder<'a>>,
    differences: Vec<PathBuf>,
}

impl<'a> Scan<'a> {
    /// The topmost paths that are untracked, missing, or touched in any way. No link is followed.
    pub(crate) fn differences(&self) -> Result<Vec<PathBuf>> {
        let mut differences = Vec::new();
        let mut level = vec![(&b""[..], 0..self.index.len())];
        while !level.is_empty() {
            for found in in_parallel(&std::mem::take(&mut level), |folder| self.scan_folder(folder)) {
                let found = found?;
                level.extend(found.folders);
                differences.extend(found.differences);
            }
        }
        differences.sort();
        differences.dedup();
        Ok(differences)
    }

    /// Compares one folder's own names with the index, and returns its tracked subfolders for later.
    fn scan_folder(&self, (folder, below): &Folder<'a>) -> Result<Found<'a>> {
        let here: PathBuf = self.work_tree.join(to_path(folder)).components().collect();
        let whole = || Found { folders: Vec::new(), differences: vec![to_path(folder)] };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = match rustix::fs::open(&here, flags, rustix::fs::Mode::empty()) {
            Err(_) if !folder.is_empty() => return Ok(whole()),
            opened => File::from(opened.doing("list", &here)?),
        };
        let metadata = opened.metadata().doing("inspect", &here)?;
        let is_marked = self.marks.is_unchanged(folder, &metadata);
        if !is_marked && !folder.is_empty() && !(self.accepts)(&here, &metadata)? {
            return Ok(whole());
        }

        let state = &self.index.0;
        // Where a child's name starts in its path.
        let start = if folder.is_empty() { 0 } else { folder.len() + 1 };
        let mut found = Found::default();
        // Each tracked child's name, and whether it is a folder.
        let mut tracked = Vec::new();
        let mut position = below.start;
        while let Some(entry) = state.entries()[..below.end].get(position) {
            let path = entry.path(state).as_bytes();
            if let Some((name, _)) = path[start..].split_once_str("/") {
                let inside = &path[..=start + name.len()];
                let rest = &state.entries()[position..below.end];
                let end = position + rest.partition_point(|entry| entry.path(state).starts_with(inside));
                found.folders.push((&path[..start + name.len()], position..end));
                tracked.push((name, true));
                position = end;
                continue;
            }
            let is_untouched = || {
                let stat = statat(&opened, &path[start..], AtFlags::SYMLINK_NOFOLLOW);
                stat.is_ok_and(|stat| {
                    StatData::from(&stat).is_as_recorded(entry, self.index.timestamp_parts())
                })
            };
            if entry.mode == Mode::COMMIT || (self.checks_files && !is_untouched()) {
                found.differences.push(to_path(path));
            }
            tracked.push((&path[start..], false));
            position += 1;
        }
        if !is_marked {
            tracked.sort_unstable();
            for child in fs::read_dir(&here).doing("list", &here)? {
                let child = child.doing("list", &here)?;
                let name = child.file_name();
                let is_folder = child.file_type().doing("inspect", &here)?.is_dir();
                if tracked.binary_search(&(name.as_bytes(), is_folder)).is_err() {
                    found.differences.push(to_path(folder).join(name));
                }
            }
        }
        Ok(found)
    }
}
