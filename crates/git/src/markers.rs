//! Merges that keep their conflicts, for someone to resolve.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::merge::{MERGE_TREE, Marked, run_merge_tree};
use crate::{Entry, Oid, Repository, Result};

/// Larger files are not read into memory to look for markers.
const LARGEST_TEXT: u64 = 64 << 20;

#[doc(hidden)]
impl Repository {
    /// Merges two trees from the tree `base`, or without one, two commits from their merge base.
    pub fn merge_marked(&self, base: Option<Oid>, ours: Oid, theirs: Oid) -> Result<Marked> {
        let (ours, theirs) = match base {
            Some(base) => self.wrap_in_commits(&[[base, ours, theirs]])?[0],
            None => (ours, theirs),
        };
        Ok(run_merge_tree(self.git_with_attributes(MERGE_TREE), ours, theirs)?.0)
    }

    /// The merged tree, with each conflicting path as the tree `answer` has it.
    pub fn resolved_as(&self, marked: &Marked, answer: Oid) -> Result<Oid> {
        let answers = marked.paths.iter().map(|path| Ok((path.as_path(), self.entry_at(answer, path)?)));
        self.tree_with(marked.tree, answers.collect::<Result<Vec<_>>>()?)
    }

    /// The files of `result`, a commit or a tree, with more conflict markers than any of the commits `sides`
    /// has there. Outside `conflicted`, a line of `=` alone is taken for a heading's underline.
    pub fn files_with_markers(
        &self,
        result: Oid,
        sides: &[Oid],
        conflicted: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let tree = self.as_tree(result)?;
        let sides = sides.iter().map(|side| self.tree_of(*side)).collect::<Result<Vec<_>>>()?;
        let mut suspects: BTreeSet<_> = conflicted.iter().cloned().collect();
        if let Some(side) = sides.first() {
            suspects.extend(self.changed_paths(*side, tree)?);
        }
        let mut found = Vec::new();
        for path in suspects {
            let signs: &[u8] = if conflicted.contains(&path) { b"<>|=" } else { b"<>" };
            let now = self.count_markers(tree, &path, signs)?;
            if now == 0 {
                continue;
            }
            let mut most_before = 0;
            for side in &sides {
                most_before = most_before.max(self.count_markers(*side, &path, signs)?);
            }
            if now > most_before {
                found.push(path);
            }
        }
        Ok(found)
    }

    /// The files that differ between the commits `from` and `to`, and have a marker from
    /// [`Self::merge_marked`] in `to`. Such a marker's label is a commit of this repository, so an example
    /// in a document cannot pass for one.
    pub fn files_with_our_markers(&self, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
        let tree = self.tree_of(to)?;
        let mut found = Vec::new();
        for change in self.diff_trees(self.tree_of(from)?, tree)? {
            let is_ours = |line: &[u8]| {
                let label =
                    line.strip_prefix(b"<").and_then(|rest| label_after(rest.trim_start_with(|c| c == '<')));
                label.and_then(|label| Oid::parse(label).ok()).is_some_and(|id| self.has_object(id))
            };
            if self.text_at(tree, &change.path)?.lines().any(is_ours) {
                found.push(change.path);
            }
        }
        Ok(found)
    }

    /// The content of `path` in `tree`; empty unless it is a regular file small enough to read.
    pub fn text_at(&self, tree: Oid, path: &Path) -> Result<Vec<u8>> {
        let file = self.entry_at(tree, path)?.filter(|entry| entry.kind.is_regular());
        let is_small = |entry: &Entry| self.size_of(entry.id).is_none_or(|size| size <= LARGEST_TEXT);
        file.filter(is_small).map_or(Ok(Vec::new()), |entry| self.read_object(entry.id, "blob"))
    }

    fn count_markers(&self, tree: Oid, path: &Path, signs: &[u8]) -> Result<usize> {
        let is_marker = |line: &&[u8]| {
            let Some(sign) = line.first().filter(|sign| signs.contains(sign)) else { return false };
            let length = line.iter().take_while(|byte| *byte == sign).count();
            // The attribute `conflict-marker-size` can make markers longer than 7.
            if *sign == b'=' {
                line.len() == 7 && length == 7
            } else {
                // Or shorter: then only a commit id as the label shows a marker from our own merges.
                label_after(&line[length..]).is_some_and(|label| length >= 7 || Oid::parse(label).is_ok())
            }
        };
        Ok(self.text_at(tree, path)?.lines().filter(is_marker).count())
    }
}

/// What a marker calls its side, from the `rest` of its line.
fn label_after(rest: &[u8]) -> Option<&[u8]> {
    rest.strip_prefix(b" ")?.split_str(":").next()
}
