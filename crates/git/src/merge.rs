//! Three-way merges in the object database. No checkout is written.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::command::{Git, records, to_path};
use crate::{Oid, Repository, Result, commit};

/// The result of a merge that stops at a conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merged {
    /// The merged tree.
    Clean(Oid),
    /// The paths that conflict.
    Conflict(Vec<PathBuf>),
}

/// A merged tree, in which the files at `paths` have conflict markers if they are text.
#[derive(Clone, Debug)]
pub struct Marked {
    /// The result, conflicts included.
    pub tree: Oid,
    /// The paths that conflict.
    pub paths: Vec<PathBuf>,
}

pub(crate) const MERGE_TREE: &str = "merge-tree --write-tree -z --name-only --no-messages";
const MERGE_BY_LINES: &str = "git merge-file -q %A %O %B || exit 1";

/// Merges two commits from their real merge base.
pub fn commits(repository: &Repository, ours: Oid, theirs: Oid) -> Result<Merged> {
    match repository.merge_base(ours, theirs)? {
        Some(base) if base == ours => Ok(Merged::Clean(repository.tree_of(theirs)?)),
        Some(base) if base == theirs => Ok(Merged::Clean(repository.tree_of(ours)?)),
        _ => run_merge(repository.git_with_attributes(MERGE_TREE), ours, theirs),
    }
}

/// Merges two trees from a chosen base tree.
pub fn trees(repository: &Repository, base: Oid, ours: Oid, theirs: Oid) -> Result<Merged> {
    trees_with(repository, repository.git_with_attributes(MERGE_TREE), base, ours, theirs)
}

/// Like [`trees`], for a side that is someone's uncommitted work: a file that they
/// have added stays where they put it, even if its folder has been renamed.
pub fn around_edits(repository: &Repository, base: Oid, edited: Oid, theirs: Oid) -> Result<Merged> {
    let git = repository.git_with_attributes(MERGE_TREE).config("merge.directoryRenames=false");
    // A custom driver may drop one side, and history has no copy of uncommitted work.
    let drivers =
        repository.config_keys().filter(|key| key.starts_with("merge.") && key.ends_with(".driver"));
    let git = drivers.map(|key| format!("{key}={MERGE_BY_LINES}")).fold(git, Git::config);
    trees_with(repository, git, base, edited, theirs)
}

fn trees_with(repository: &Repository, git: Git, base: Oid, ours: Oid, theirs: Oid) -> Result<Merged> {
    if let Some(tree) = trivial([base, ours, theirs]) {
        return Ok(Merged::Clean(tree));
    }
    let (ours, theirs) = commit::wrap_in_commits(repository, &[[base, ours, theirs]])?[0];
    run_merge(git, ours, theirs)
}

/// Many merges of trees, each given as base, ours and theirs, in one git process.
pub fn many(repository: &Repository, merges: &[[Oid; 3]]) -> Result<Vec<Merged>> {
    Ok(many_marked(repository, merges)?.into_iter().map(|(_, merged)| merged).collect())
}

/// As [`many`], each with its tree, in which any conflicts are marked.
pub fn many_marked(repository: &Repository, merges: &[[Oid; 3]]) -> Result<Vec<(Oid, Merged)>> {
    let open: Vec<_> = merges.iter().copied().filter(|merge| trivial(*merge).is_none()).collect();
    let pairs = commit::wrap_in_commits(repository, &open)?;
    let input = pairs.iter().flat_map(|(ours, theirs)| format!("{ours} {theirs}\n").into_bytes()).collect();
    let git = || repository.git_with_attributes(MERGE_TREE);
    let output = if pairs.len() > 1 {
        git().arg("--stdin").input(input).run().unwrap_or_default()
    } else {
        Vec::new()
    };
    let mut fields = output.split(|byte| *byte == 0);
    // Each merge gives its status (1 if clean), its tree, its conflicting paths and an empty field.
    let mut results = pairs.into_iter().map(|(ours, theirs)| {
        let (marked, is_clean) = match (fields.next(), fields.next().map(Oid::parse)) {
            (Some(status), Some(Ok(tree))) => {
                let paths = fields.by_ref().take_while(|field| !field.is_empty()).map(to_path).collect();
                (Marked { tree, paths }, status == b"1")
            }
            // `--stdin` needs git 2.39.
            _ => run_merge_tree(git(), ours, theirs)?,
        };
        Ok((marked.tree, outcome(&marked, is_clean, ours, theirs)))
    });
    let result = |merge: &[Oid; 3]| {
        trivial(*merge).map(|tree| Ok((tree, Merged::Clean(tree)))).or_else(|| results.next())
    };
    merges.iter().filter_map(result).collect()
}

/// The result, if one side has changed nothing or both are the same.
fn trivial([base, ours, theirs]: [Oid; 3]) -> Option<Oid> {
    if ours == base || ours == theirs { Some(theirs) } else { (theirs == base).then_some(ours) }
}

fn run_merge(git: Git, ours: Oid, theirs: Oid) -> Result<Merged> {
    let (marked, is_clean) = run_merge_tree(git, ours, theirs)?;
    Ok(outcome(&marked, is_clean, ours, theirs))
}

fn outcome(marked: &Marked, is_clean: bool, ours: Oid, theirs: Oid) -> Merged {
    if is_clean {
        Merged::Clean(marked.tree)
    } else {
        Merged::Conflict(real_paths(&marked.paths, ours, theirs))
    }
}

/// Returns the merge, and whether it was clean: a conflict need not lie in any one path.
pub(crate) fn run_merge_tree(git: Git, ours: Oid, theirs: Oid) -> Result<(Marked, bool)> {
    let mut git = git.oid(ours).oid(theirs);
    let output = git.output()?;
    let mut records = records(&output.stdout);
    // Exit code 1 also means a bad revision, so only a tree id shows that a merge was made.
    match (output.status.code(), records.next().map(Oid::parse)) {
        (Some(code @ (0 | 1)), Some(Ok(tree))) => {
            Ok((Marked { tree, paths: records.map(to_path).collect() }, code == 0))
        }
        _ => Err(git.failure(&output)),
    }
}

/// Strips the suffix from `name~<commit>`, which is how git reports a file that conflicts with a folder.
fn real_paths(reported: &[PathBuf], ours: Oid, theirs: Oid) -> Vec<PathBuf> {
    let suffixes = [format!("~{ours}"), format!("~{theirs}")];
    let real = |path: &PathBuf| {
        let mut bytes = path.as_os_str().as_encoded_bytes().to_vec();
        for suffix in &suffixes {
            bytes = bytes.replace(suffix, "");
        }
        to_path(&bytes)
    };
    BTreeSet::from_iter(reported.iter().map(real)).into_iter().collect()
}
