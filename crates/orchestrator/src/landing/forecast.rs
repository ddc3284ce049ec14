//! What sessions have changed so far, and what would happen if they landed now.
//!
//! Only where changed paths overlap is a trial merge made. Nothing here locks or writes a checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::in_parallel;
use strawpot_git::{Merged, Repository};

use crate::context::Context;
use crate::session::Record;
use crate::{Error, Forecast, MergeStrategy, Oid, Result, Session};

/// A session's own changes: from one tree to another, in these paths.
struct Work {
    from: Oid,
    to: Oid,
    paths: BTreeSet<PathBuf>,
    /// The tree that a landing would merge from. It is older than `from` if the base's commits come along.
    merged_from: Oid,
}

/// Whether `path` is, lies in or holds one of `paths`.
fn touches(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let below = paths.range::<Path, _>((std::ops::Bound::Included(path), std::ops::Bound::Unbounded)).next();
    below.is_some_and(|other| other.starts_with(path)) || path.ancestors().any(|above| paths.contains(above))
}

fn overlap(one: &BTreeSet<PathBuf>, other: &BTreeSet<PathBuf>) -> bool {
    one.iter().any(|path| touches(other, path))
}

fn conflicts(merged: &Merged) -> &[PathBuf] {
    if let Merged::Conflict(paths) = merged { paths } else { &[] }
}

impl Context {
    /// Each record's view, with its forecast. Finished ones get their line counts if `count_all`.
    pub(crate) fn forecast(&self, records: &[Record], count_all: bool) -> Vec<Session> {
        let measure = |record: &Record| {
            let mut session = record.view(self);
            let wanted = record.is_isolated() && (count_all || !record.state.is_finished());
            // An environment can go while we look at it.
            let work = wanted.then(|| {
                self.measure(record, true, &mut session)
                    .or_else(|_| self.measure(record, false, &mut session))
            });
            let may_land = !record.state.is_finished() && !record.read_only;
            (session, work.and_then(Result::ok).filter(|work| may_land && !work.paths.is_empty()))
        };
        let (mut sessions, work): (Vec<_>, Vec<_>) = in_parallel(records, measure).into_iter().unzip();
        for target in records
            .iter()
            .filter(|record| !record.state.is_finished())
            .filter_map(|record| record.target.as_deref())
            .collect::<BTreeSet<_>>()
        {
            let queue = self.landing_queue(target).unwrap_or_default();
            let mut bound = Vec::new();
            for (session, work) in sessions
                .iter_mut()
                .zip(&work)
                .filter(|(session, _)| session.target.as_deref() == Some(target))
            {
                session.forecast.queue_position =
                    queue.iter().position(|id| *id == session.id && !session.archived);
                bound.extend(work.as_ref().map(|work| (session, work)));
            }
            self.tolerate(
                || format!("forecast the landings on {target}"),
                self.try_merges(target, &mut bound),
            );
        }
        sessions
    }

    fn measure(&self, record: &Record, live: bool, session: &mut Session) -> Result<Work> {
        let (repository, (from, to)) = (self.project.git()?, self.changed_trees(record, live)?);
        let paths = repository.changed_paths(from, to)?;
        let stats = if paths.is_empty() { Vec::new() } else { repository.diffstat(from, to)? };
        let lines = || stats.iter().filter_map(|stat| stat.lines);
        session.files_changed = paths.iter().cloned().collect();
        session.forecast = Forecast {
            lines_added: Some(lines().map(|(added, _)| added).sum()),
            lines_removed: Some(lines().map(|(_, removed)| removed).sum()),
            ..Forecast::default()
        };
        if !record.repair.marked.is_empty() {
            session.forecast.conflicts_with_target = record.repair.marked.clone();
        }
        Ok(Work { from, to, paths, merged_from: self.merged_from(record, to)?.unwrap_or(from) })
    }

    /// `None` unless the tree `to` is the captured work, whose history is known.
    fn merged_from(&self, record: &Record, to: Oid) -> Result<Option<Oid>> {
        let (repository, work) = (self.project.git()?, record.work()?);
        let tip = record.target_tip(repository)?;
        let Some(tip) =
            tip.filter(|_| !record.state.is_finished() && repository.tree_of(work).ok() == Some(to))
        else {
            return Ok(None);
        };
        let strategy = record.landing_strategy();
        let fork = self.fork_point_at(record, tip, work, strategy.commits())?;
        let shared = repository.merge_base(tip, work)?.filter(|_| fork.merges_by_history(strategy));
        Ok(Some(shared.map_or(Ok(fork.tree), |shared| repository.tree_of(shared))?))
    }

    fn try_merges(&self, target: &str, bound: &mut [(&mut Session, &Work)]) -> Result<()> {
        let repository = self.project.git()?;
        let Some(tip) = repository.branch_tip(target)?.filter(|_| !bound.is_empty()) else { return Ok(()) };
        let committed = repository.tree_of(tip)?;
        let mut asked = Vec::new();
        for (index, (session, work)) in bound.iter().enumerate() {
            // One that starts from the user's edits is compared with the checkout alone.
            let (from, is_known) = (work.merged_from, !session.forecast.conflicts_with_target.is_empty());
            if session.snapshot.is_none()
                && !is_known
                && (from != work.from || overlap(&work.paths, &repository.changed_paths(from, committed)?))
            {
                asked.push((index, [from, committed, work.to]));
            }
        }
        for (index, merged) in merge_all(repository, asked)? {
            bound[index].0.forecast.conflicts_with_target = conflicts(&merged).to_vec();
        }
        self.try_checkout(target, committed, bound)?;

        let mut asked = Vec::new();
        for (later, (session, work)) in bound.iter().enumerate() {
            for (earlier, (other, theirs)) in bound[..later].iter().enumerate() {
                let are_rivals = session.attempt && other.group == session.group;
                if !are_rivals && overlap(&work.paths, &theirs.paths) {
                    asked.push((
                        (earlier, later),
                        [work.from, caught_up(repository, theirs, work.from)?, work.to],
                    ));
                }
            }
        }
        for ((earlier, later), merged) in merge_all(repository, asked)? {
            if conflicts(&merged)
                .iter()
                .any(|path| touches(&bound[earlier].1.paths, path) || touches(&bound[later].1.paths, path))
            {
                for (one, other) in [(earlier, later), (later, earlier)] {
                    let id = bound[other].0.handle().to_owned();
                    bound[one].0.forecast.conflicts_with.push(id);
                }
            }
        }
        Ok(())
    }

    fn try_checkout(&self, target: &str, committed: Oid, bound: &mut [(&mut Session, &Work)]) -> Result<()> {
        let repository = self.project.git()?;
        let Some(checkout) = repository.checkouts_of(target)?.pop().filter(|found| found.work_tree.is_dir())
        else {
            return Ok(());
        };
        // A paused merge has no tree, and holds every landing anyway.
        if repository.paused_operation(&checkout.git_dir)?.is_some() {
            return Ok(());
        }
        let scratch = tempfile::tempdir().map_err(|error| Error::Internal(error.to_string()))?;
        let wanted = |path: &Path| bound.iter().any(|(_, work)| touches(&work.paths, path));
        let files = repository.working_tree(&checkout, committed, &wanted, scratch.path())?.0;
        let edited = repository.changed_paths(committed, files)?;
        let mut asked = Vec::new();
        for (index, (session, work)) in bound.iter_mut().enumerate() {
            if session.snapshot.is_some() {
                asked.push((index, [work.from, files, work.to]));
            } else if overlap(&work.paths, &edited) {
                asked.push((index, [committed, files, caught_up(repository, work, committed)?]));
            }
            // An ignored file is in no tree, but is in the way all the same. A commit is even held
            // by an untracked copy of its own file.
            let is_local = session.snapshot.is_some() || session.merge_strategy == MergeStrategy::Local;
            let respelled = repository.respelled(&repository.diff_trees(work.from, work.to)?);
            for path in work.paths.iter().filter(|path| !respelled.contains_key(*path)) {
                if strawpot_fs::lstat_within(&checkout.work_tree, path)?.is_some()
                    && repository.entry_at(if is_local { files } else { committed }, path)?.is_none()
                    && repository.entry_at(work.to, path)?.is_some()
                {
                    session.forecast.conflicts_with_edits.push(path.clone());
                }
            }
        }
        for (index, merged) in merge_all(repository, asked)? {
            let session = &mut bound[index].0;
            let is_dirty = session.snapshot.is_some();
            let ours = conflicts(&merged).iter().filter(|path| is_dirty || touches(&edited, path));
            let paths = &mut session.forecast.conflicts_with_edits;
            paths.extend(ours.cloned());
            paths.sort();
            paths.dedup();
        }
        Ok(())
    }
}

fn merge_all<K>(
    repository: &Repository,
    asked: Vec<(K, [Oid; 3])>,
) -> Result<impl Iterator<Item = (K, Merged)> + use<K>> {
    let (keys, merges): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
    Ok(keys.into_iter().zip(repository.merge_many(&merges)?))
}

/// `work`'s changes on top of the tree `onto`, so that two sessions from different bases can be compared.
fn caught_up(repository: &Repository, work: &Work, onto: Oid) -> Result<Oid> {
    if work.from == onto {
        return Ok(work.to);
    }
    // Where that conflicts, the markers are as much in the way as the session's own lines.
    Ok(repository.merge_marked(Some(work.from), work.to, onto)?.tree)
}
