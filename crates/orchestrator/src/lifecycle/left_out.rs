//! Changes in an environment that are not the session's: what `setup` wrote, and what a power cut may have done.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use strawpot_fs::{changed_at, lstat_within};
use strawpot_git::{Authorship, Change, Expect, RefUpdate, Repository, Snapshot};

use super::observe::Observed;
use crate::landing::rewrite::without_versions;
use crate::session::{Held, Record, Warning};
use crate::{Oid, Result};

#[derive(Default)]
pub(super) struct LeftOut {
    only_by_setup: Vec<PathBuf>,
    /// Not left out, since someone has changed them further.
    also_by_setup: Vec<PathBuf>,
    pub(super) in_doubt: Vec<PathBuf>,
}

fn setups_changes(repository: &Repository, record: &Record) -> Result<Vec<Change>> {
    let Some(output) = record.setup_output else { return Ok(Vec::new()) };
    let output = repository.read_commit(output)?;
    let before = output.parents.first().map_or(Ok(output.tree), |parent| repository.tree_of(*parent))?;
    Ok(repository.diff_trees(before, output.tree)?)
}

/// The tree below the commits at the top of `commit`'s history that only hold uncommitted files.
fn committed_tree(repository: &Repository, record: &Record, mut commit: Oid) -> Result<Oid> {
    loop {
        let is_ours = record.captured.drafts.contains(&commit)
            || [record.snapshot, record.setup_output].contains(&Some(commit));
        let found = repository.read_commit(commit)?;
        match found.parents[..] {
            [parent] if is_ours => commit = parent,
            _ => return Ok(found.tree),
        }
    }
}

/// An agent's `git commit -a` takes them along.
pub(super) fn without_setups_changes(
    repository: &Repository,
    record: &Record,
    head: Oid,
    known: &[Oid],
) -> Result<Oid> {
    let unwanted =
        setups_changes(repository, record)?.into_iter().map(|change| (change.path, vec![change.after]));
    without_versions(repository, head, known, &unwanted.collect(), Authorship::Safekeeping)
}

/// Takes them out of the `snapshot` of the `files`, which are a change to `head`.
pub(super) fn apply(
    repository: &Repository,
    record: &Record,
    files: &Path,
    head: Oid,
    snapshot: &mut Snapshot,
) -> Result<LeftOut> {
    let (mut left_out, mut entries) = (LeftOut::default(), Vec::new());
    if let Some(output) = record.setup_output {
        let changed_since = repository.changed_paths(repository.tree_of(output)?, snapshot.on_disk)?;
        let [then, now] = [output, head].map(|commit| committed_tree(repository, record, commit));
        let committed_since = repository.diff_trees(then?, now?)?;
        let committed_since = BTreeMap::from_iter(committed_since.into_iter().map(|it| (it.path, it.after)));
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
    for doubt in &record.in_doubt {
        if lstat_within(files, &doubt.path)?.is_some_and(|found| changed_at(&found) <= doubt.since.into()) {
            left_out.in_doubt.push(doubt.path.clone());
            entries.push((doubt.path.clone(), doubt.sound));
        }
    }
    snapshot.leave_out(&entries)?;
    Ok(left_out)
}

impl Held<'_> {
    /// Notes all that the environment has beyond the work as `setup`'s. The work must have been
    /// captured just before `setup` ran, unless the environment was new.
    pub(super) fn note_setups_changes(&mut self) -> Result<()> {
        let (repository, work, began) =
            (self.repository()?, self.record.work()?, std::time::SystemTime::now());
        let Some(Observed { export, snapshot: Some(snapshot), .. }) =
            self.context.observe(&self.record, &self.scratch()?)?
        else {
            return Ok(());
        };
        self.take_inventory(&export.files, &snapshot.ignored)?;
        self.record.setup_output = None;
        // On a later run, what is older may be an agent's.
        self.record.setup_ended = self.record.setup_ended.or(jiff::Timestamp::try_from(began).ok());
        if snapshot.on_disk != repository.tree_of(work)? {
            let output = repository.commit(
                snapshot.on_disk,
                &[work],
                "What setup changed",
                Authorship::Safekeeping,
            )?;
            let pin = RefUpdate::set(self.record.ref_name("setup"), output, Expect::Anything);
            repository.update_refs(&[pin], "strawpot: setup")?;
            self.record.setup_output = Some(output);
        }
        self.note_files(&export.files, snapshot.on_disk, began);
        self.save()
    }

    /// For after a capture.
    pub(super) fn note_left_out(&mut self, LeftOut { only_by_setup, mut also_by_setup, in_doubt }: LeftOut) {
        let record = &mut self.record;
        also_by_setup.retain(|path| record.captured.files_changed.binary_search(path).is_ok());
        record.warn(Warning::LeftToSetup(only_by_setup));
        record.warn(Warning::AlsoBySetup(also_by_setup));
        let in_doubt = BTreeSet::from_iter(in_doubt);
        record.in_doubt.retain(|doubt| in_doubt.contains(&doubt.path));
    }
}
