//! Changes in an environment that are not the session's: what `setup` wrote, and what a power cut may have done.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use strawpot_fs::{changed_at, lstat_within};
use strawpot_git::{Authorship, Change, Oid, Repository, Snapshot, commit};

use crate::history::rewrite;
use crate::model::{Result, Warning};
use crate::store::Record;

/// The paths in which a snapshot does not show what is on the disk.
#[derive(Default)]
pub(super) struct LeftOut {
    only_by_setup: Vec<PathBuf>,
    /// Not left out, since someone has changed them further.
    also_by_setup: Vec<PathBuf>,
    pub(super) in_doubt: Vec<PathBuf>,
}

fn setups_changes(repository: &Repository, record: &Record) -> Result<Vec<Change>> {
    let Some(output) = record.setup.output else { return Ok(Vec::new()) };
    let output = commit::read(repository, output)?;
    let before = output.parents.first().map_or(Ok(output.tree), |parent| repository.tree_of(*parent))?;
    Ok(repository.diff_trees(before, output.tree)?)
}

/// The tree below the commits at the top of `commit`'s history that only hold uncommitted files.
fn committed_tree(repository: &Repository, record: &Record, mut commit: Oid) -> Result<Oid> {
    loop {
        let is_ours = record.captured.drafts.contains(&commit)
            || [record.start.snapshot, record.setup.output].contains(&Some(commit));
        let found = commit::read(repository, commit)?;
        match found.parents[..] {
            [parent] if is_ours => commit = parent,
            _ => return Ok(found.tree),
        }
    }
}

/// `head` without `setup`'s changes in its commits after `known`. An agent's `git commit -a` takes those along.
pub(super) fn without_setups_changes(
    repository: &Repository,
    record: &Record,
    head: Oid,
    known: &[Oid],
) -> Result<Oid> {
    let unwanted =
        setups_changes(repository, record)?.into_iter().map(|change| (change.path, vec![change.after]));
    rewrite::without_versions(repository, head, known, &unwanted.collect(), Authorship::Safekeeping)
}

/// Takes the changes that are not the session's out of the `snapshot` of the `files`, which are a change to `head`.
pub(super) fn remove_from(
    repository: &Repository,
    record: &Record,
    files: &Path,
    head: Oid,
    snapshot: &mut Snapshot,
) -> Result<LeftOut> {
    let mut left_out = LeftOut::default();
    // What the snapshot is to have in the place of what is on the disk.
    let mut entries = Vec::new();
    if let Some(output) = record.setup.output {
        let changed_since = repository.changed_paths(repository.tree_of(output)?, snapshot.on_disk)?;
        let committed_then = committed_tree(repository, record, output)?;
        let committed_since =
            repository.diff_trees(committed_then, committed_tree(repository, record, head)?)?;
        let committed_since =
            BTreeMap::from_iter(committed_since.into_iter().map(|change| (change.path, change.after)));
        for Change { path, before, after } in setups_changes(repository, record)? {
            // A merge may have brought a newer version than the one that `setup` replaced.
            let without_setup = committed_since.get(&path).copied().unwrap_or(before);
            if changed_since.contains(&path) {
                left_out.also_by_setup.push(path);
            } else if without_setup != after {
                left_out.only_by_setup.push(path.clone());
                entries.push((path, without_setup));
            }
        }
    }
    for doubt in &record.files.in_doubt {
        if lstat_within(files, &doubt.path)?.is_some_and(|found| changed_at(&found) <= doubt.since.into()) {
            left_out.in_doubt.push(doubt.path.clone());
            entries.push((doubt.path.clone(), doubt.sound));
        }
    }
    snapshot.leave_out(&entries)?;
    Ok(left_out)
}

impl LeftOut {
    /// For after a capture: warns of `setup`'s changes, and forgets the doubts that are over.
    pub(super) fn note_in(mut self, record: &mut Record) {
        self.also_by_setup.retain(|path| record.captured.files_changed.binary_search(path).is_ok());
        record.warn(Warning::LeftToSetup(self.only_by_setup));
        record.warn(Warning::AlsoBySetup(self.also_by_setup));
        let still_in_doubt = BTreeSet::from_iter(self.in_doubt);
        record.files.in_doubt.retain(|doubt| still_in_doubt.contains(&doubt.path));
    }
}
