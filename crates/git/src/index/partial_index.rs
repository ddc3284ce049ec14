//! The part of an index that git needs for a command on a few paths.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use gix::index::entry::Flags;

use super::Index;
use crate::Entry;

/// Some of an index's entries, and where they came from.
pub(super) struct PartialIndex {
    pub(super) index: Index,
    /// For each position in the whole index, whether that entry is here.
    taken: Vec<bool>,
}

impl Index {
    /// The entries at and below `paths`, and those that decide what git does with them.
    pub(super) fn partial_index<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> PartialIndex {
        // When git writes an index, it checks the "racily clean" files: those from the old index's second.
        let second = self.0.timestamp().unix_seconds();
        let is_always_needed = |entry: &gix::index::Entry| {
            let path = entry.path(&self.0);
            i64::from(entry.stat.mtime.secs) >= second
                || path.ends_with(b".gitattributes")
                || path.ends_with(b".gitignore")
        };
        let mut taken: Vec<_> = self.0.entries().iter().map(is_always_needed).collect();
        let inside = |folder: &Path| self.below(folder.join("").as_os_str().as_bytes());
        let mut seen = HashSet::new();
        for path in paths {
            let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
            taken[inside(&path)].fill(true);
            for step in path.ancestors().take_while(|step| seen.insert(step.to_path_buf())) {
                // A file that is in the way, or one that shows the folder to be tracked.
                let file = self.position(step.as_os_str().as_bytes());
                for position in file.into_iter().chain(inside(step).next()) {
                    taken[position] = true;
                }
            }
        }
        let mut index = Self(gix::index::State::new(self.0.object_hash()));
        index.0.set_timestamp(self.0.timestamp());
        for (entry, _) in self.0.entries().iter().zip(&taken).filter(|(_, taken)| **taken) {
            index.push(entry, self);
        }
        PartialIndex { index, taken }
    }

    /// Replaces the entries of `partial` with `edited`, which is what git has made of them.
    pub(super) fn put_back(&mut self, partial: &PartialIndex, edited: &Self) {
        for (one, other) in [(&partial.index, edited), (edited, &partial.index)] {
            for entry in one.0.entries() {
                let path = entry.path(&one.0).as_bytes();
                let content = |entry: &gix::index::Entry| (entry.id, entry.mode, entry.flags);
                if other.find(path).map(content) != Some(content(entry)) {
                    self.invalidate_trees_above(path);
                }
            }
        }
        self.0.remove_entries(|position, _, _| partial.taken[position]);
        for entry in edited.0.entries() {
            self.push(entry, edited);
        }
        self.0.sort_entries();
        self.0.set_timestamp(edited.0.timestamp());
    }

    /// Gives other content to regular files that the index has, for which no git is needed. If any of
    /// `entries` asks for more than that, it does nothing and returns false.
    pub(super) fn replace_files(&mut self, entries: &[(&Path, Option<Entry>)]) -> bool {
        let place = |(path, new): &(&Path, Option<Entry>)| {
            let new = new.filter(|new| {
                self.get(path).is_some_and(|old| old.kind == new.kind && new.kind.is_regular())
            });
            self.position(path.as_os_str().as_bytes()).zip(new)
        };
        let Some(places) = entries.iter().map(place).collect::<Option<Vec<_>>>() else { return false };
        for ((path, _), (position, new)) in entries.iter().zip(places) {
            let entry = &mut self.0.entries_mut()[position];
            (entry.id, entry.stat, entry.flags) = (new.id.0, Default::default(), Flags::empty());
            self.invalidate_trees_above(path.as_os_str().as_bytes());
        }
        true
    }

    fn push(&mut self, entry: &gix::index::Entry, source: &Self) {
        self.0.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, entry.path(&source.0));
    }
}
