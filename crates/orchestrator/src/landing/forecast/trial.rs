//! Trial merges for the forecast. One is made only where changed paths overlap.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::lstat_within;
use strawpot_git::{Checkout, Merged, Oid, Repository, case, markers, merge, status};

use super::overlap::{Footprint, overlap, possible_clashes, touches};
use super::pairs;
use crate::history::landed;
use crate::model::{Error, Forecast, MergeStrategy, Result};
use crate::store::Record;

/// A session's own changes: from one tree to another, in these paths.
pub(super) struct Work {
    pub(super) from: Oid,
    pub(super) to: Oid,
    pub(super) paths: BTreeSet<PathBuf>,
    /// The tree that a landing would merge from. It is older than `from` if the base's commits come along.
    pub(super) merged_from: Oid,
}

/// A session that has work for the target, and the forecast that is filled in for it.
pub(super) struct Contender<'a> {
    pub(super) record: &'a Record,
    pub(super) work: &'a Work,
    pub(super) forecast: &'a mut Forecast,
}

impl Contender<'_> {
    fn footprint(&self) -> Footprint<'_> {
        let attempts = self.record.group.as_ref().filter(|_| self.record.is_attempt());
        Footprint { paths: &self.work.paths, attempt_at: attempts.map(|group| group.name.as_str()) }
    }
}

/// Fills in what each contender would conflict with.
pub(super) fn try_landings(
    repository: &Repository,
    target: &str,
    contenders: &mut [Contender<'_>],
) -> Result<()> {
    let Some(tip) = repository.branch_tip(target)?.filter(|_| !contenders.is_empty()) else { return Ok(()) };
    let committed = repository.tree_of(tip)?;
    against_commits(repository, tip, contenders)?;
    if let Some(checkout) = repository.checkouts_of(target)?.pop().filter(|found| found.work_tree.is_dir()) {
        against_checkout(repository, &checkout, committed, contenders)?;
    }
    against_each_other(repository, committed, contenders)
}

fn against_commits(repository: &Repository, tip: Oid, contenders: &mut [Contender<'_>]) -> Result<()> {
    let committed = repository.tree_of(tip)?;
    let mut trials = Vec::new();
    for (index, Contender { record, work, forecast }) in contenders.iter().enumerate() {
        // A session that starts from the user's edits is compared with the checkout alone.
        if record.has_dirty_base() || !forecast.conflicts_with_target.is_empty() {
            continue;
        }
        let brings_base_along = work.merged_from != work.from;
        if brings_base_along || overlap(&work.paths, &repository.changed_paths(work.from, committed)?) {
            trials.push((index, [work.merged_from, committed, work.to]));
        }
    }
    for (index, conflicts) in conflicts_of(repository, trials)? {
        let Contender { record, work, forecast } = &mut contenders[index];
        let changes = landed::Work::new(repository, work.from, work.to)?;
        if !conflicts.is_empty() && landed::before_later_edits(record, &changes, tip)?.is_some() {
            forecast.already_landed = true;
        } else {
            forecast.conflicts_with_target = conflicts;
        }
    }
    Ok(())
}

fn against_checkout(
    repository: &Repository,
    checkout: &Checkout,
    committed: Oid,
    contenders: &mut [Contender<'_>],
) -> Result<()> {
    // A paused merge has no tree, and blocks every landing anyway.
    if repository.paused_operation(&checkout.git_dir)?.is_some() {
        return Ok(());
    }
    let scratch = tempfile::tempdir().map_err(|error| Error::Internal(error.to_string()))?;
    let is_wanted = |path: &Path| contenders.iter().any(|contender| touches(&contender.work.paths, path));
    let (files, _) = status::working_tree(repository, checkout, committed, &is_wanted, scratch.path())?;
    let edited = repository.changed_paths(committed, files)?;

    let mut trials = Vec::new();
    for (index, Contender { record, work, forecast }) in contenders.iter_mut().enumerate() {
        if record.has_dirty_base() {
            trials.push((index, [work.from, files, work.to]));
        } else if overlap(&work.paths, &edited) {
            trials.push((index, [committed, files, moved_onto(repository, work, committed)?]));
        }
        // An ignored file is in no tree, but is in the way all the same. A landing that commits is
        // even blocked by an untracked copy of its own file.
        let is_local =
            record.has_dirty_base() || record.config.session.merge_strategy == MergeStrategy::Local;
        let known = if is_local { files } else { committed };
        let respelled = case::respelled(repository, &repository.diff_trees(work.from, work.to)?);
        for path in work.paths.iter().filter(|path| !respelled.contains_key(*path)) {
            if lstat_within(&checkout.work_tree, path)?.is_some()
                && repository.entry_at(known, path)?.is_none()
                && repository.entry_at(work.to, path)?.is_some()
            {
                forecast.conflicts_with_edits.push(path.clone());
            }
        }
    }
    for (index, conflicts) in conflicts_of(repository, trials)? {
        let Contender { record, forecast, .. } = &mut contenders[index];
        let paths = &mut forecast.conflicts_with_edits;
        paths.extend(conflicts.into_iter().filter(|path| record.has_dirty_base() || touches(&edited, path)));
        paths.sort();
        paths.dedup();
    }
    Ok(())
}

fn against_each_other(
    repository: &Repository,
    committed: Oid,
    contenders: &mut [Contender<'_>],
) -> Result<()> {
    let footprints: Vec<_> = contenders.iter().map(Contender::footprint).collect();
    let works: Vec<_> = contenders.iter().map(|contender| contender.work).collect();
    for [earlier, later] in
        pairs::that_conflict(repository, committed, &works, &possible_clashes(&footprints))?
    {
        for (one, other) in [(earlier, later), (later, earlier)] {
            let name = contenders[other].record.lookup_name().to_owned();
            contenders[one].forecast.conflicts_with.push(name);
        }
    }
    Ok(())
}

/// Makes each trial's three-way merge (base, ours, theirs), and returns its key with the conflicting paths.
fn conflicts_of<K>(repository: &Repository, trials: Vec<(K, [Oid; 3])>) -> Result<Vec<(K, Vec<PathBuf>)>> {
    let (keys, merges): (Vec<_>, Vec<_>) = trials.into_iter().unzip();
    let conflicts = merge::many(repository, &merges)?.into_iter().map(|merged| match merged {
        Merged::Conflict(paths) => paths,
        Merged::Clean(_) => Vec::new(),
    });
    Ok(keys.into_iter().zip(conflicts).collect())
}

/// `work`'s changes on top of the tree `onto`, so that two sessions from different bases can be compared.
fn moved_onto(repository: &Repository, work: &Work, onto: Oid) -> Result<Oid> {
    if work.from == onto {
        return Ok(work.to);
    }
    // Where that conflicts, the markers are as much in the way as the session's own lines.
    Ok(markers::merge(repository, Some(work.from), work.to, onto)?.tree)
}
