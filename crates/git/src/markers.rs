//! Merges that keep their conflicts, for someone to resolve.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::merge::{MERGE_TREE, Marked, run_merge_tree};
use crate::{Entry, Oid, Repository, Result, commit};

/// Larger files are not read into memory to look for markers.
const LARGEST_TEXT: u64 = 64 << 20;

/// Merges two trees from the tree `base`, or without one, two commits from their merge base.
pub fn merge(repository: &Repository, base: Option<Oid>, ours: Oid, theirs: Oid) -> Result<Marked> {
    let (ours, theirs) = match base {
        Some(base) => commit::wrap_in_commits(repository, &[[base, ours, theirs]])?[0],
        None => (ours, theirs),
    };
    Ok(run_merge_tree(repository.git_with_attributes(MERGE_TREE), ours, theirs)?.0)
}

/// The merged tree, with each conflicting path as the tree `answer` has it.
pub fn resolved_as(repository: &Repository, marked: &Marked, answer: Oid) -> Result<Oid> {
    let answers = marked.paths.iter().map(|path| Ok((path.as_path(), repository.entry_at(answer, path)?)));
    repository.tree_with(marked.tree, answers.collect::<Result<Vec<_>>>()?)
}

/// The files of `result`, a commit or a tree, with more conflict markers than any of the commits `sides`
/// has there. Outside `conflicted`, a line of `=` alone is taken for a heading's underline.
pub fn files_with_markers(
    repository: &Repository,
    result: Oid,
    sides: &[Oid],
    conflicted: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let tree = repository.as_tree(result)?;
    let sides = sides.iter().map(|side| repository.tree_of(*side)).collect::<Result<Vec<_>>>()?;
    let mut suspects: BTreeSet<_> = conflicted.iter().cloned().collect();
    if let Some(side) = sides.first() {
        suspects.extend(repository.changed_paths(*side, tree)?);
    }
    let mut found = Vec::new();
    for path in suspects {
        let signs: &[u8] = if conflicted.contains(&path) { b"<>|=" } else { b"<>" };
        let now = count_markers(repository, tree, &path, signs)?;
        if now == 0 {
            continue;
        }
        let mut most_before = 0;
        for side in &sides {
            most_before = most_before.max(count_markers(repository, *side, &path, signs)?);
        }
        if now > most_before {
            found.push(path);
        }
    }
    Ok(found)
}

/// The files that differ between the commits `from` and `to`, and have a marker from
/// [`merge`] in `to`. Such a marker's label is a commit of this repository, so an example
/// in a document cannot pass for one.
pub fn files_with_our_markers(repository: &Repository, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
    let tree = repository.tree_of(to)?;
    let mut found = Vec::new();
    for change in repository.diff_trees(repository.tree_of(from)?, tree)? {
        let is_ours = |line: &[u8]| {
            let label =
                line.strip_prefix(b"<").and_then(|rest| label_after(rest.trim_start_with(|c| c == '<')));
            label.and_then(|label| Oid::parse(label).ok()).is_some_and(|id| repository.has_object(id))
        };
        if text_at(repository, tree, &change.path)?.lines().any(is_ours) {
            found.push(change.path);
        }
    }
    Ok(found)
}

/// The content of `path` in `tree`; empty unless it is a regular file small enough to read.
pub(crate) fn text_at(repository: &Repository, tree: Oid, path: &Path) -> Result<Vec<u8>> {
    let file = repository.entry_at(tree, path)?.filter(|entry| entry.kind.is_regular());
    let is_small = |entry: &Entry| repository.size_of(entry.id).is_none_or(|size| size <= LARGEST_TEXT);
    file.filter(is_small).map_or(Ok(Vec::new()), |entry| repository.read_object(entry.id, "blob"))
}

fn count_markers(repository: &Repository, tree: Oid, path: &Path, signs: &[u8]) -> Result<usize> {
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
    Ok(text_at(repository, tree, path)?.lines().filter(is_marker).count())
}

/// What a marker calls its side, from the `rest` of its line.
fn label_after(rest: &[u8]) -> Option<&[u8]> {
    rest.strip_prefix(b" ")?.split_str(":").next()
}
