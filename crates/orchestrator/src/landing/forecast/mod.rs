//! What sessions have changed so far, and what would happen if they landed now.

mod overlap;
mod pairs;
mod trial;

use std::collections::BTreeSet;
use std::path::PathBuf;

use derive_new::new;
use strawpot_fs::in_parallel;
use strawpot_git::{Oid, Repository};

use self::trial::{Contender, Work};
use super::choice;
use super::pull_request::route;
use crate::history::fork::{self, Fork, Purpose};
use crate::model::{Forecast, Result, State};
use crate::project::Project;
use crate::store::Record;
use crate::workspace::changes::{LiveChanges, Trees};

/// Measures sessions, and tries their landings. It locks and writes no checkout.
#[derive(new)]
pub(crate) struct Forecaster<'a> {
    project: &'a Project,
    changes: &'a LiveChanges<'a>,
}

/// Which sessions have their changes counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Measure {
    Unfinished,
    All,
}

/// The result for one session.
#[derive(Default)]
pub(crate) struct Outlook {
    /// As they are now; `None` if they were not counted.
    pub(crate) files_changed: Option<Vec<PathBuf>>,
    pub(crate) forecast: Forecast,
    /// Whether the files have changed since `verify` last ran.
    pub(crate) is_verdict_stale: bool,
}

impl Forecaster<'_> {
    /// One outlook for each record, in the same order.
    pub(crate) fn forecast(&self, records: &[Record], measure: Measure) -> Vec<Outlook> {
        let is_wanted = |record: &Record| {
            record.is_isolated() && (measure == Measure::All || !record.status.is_finished())
        };
        // What is tried here must not pile up in the user's repository.
        let Some(repository) = &self
            .project
            .repository()
            .filter(|_| records.iter().any(is_wanted))
            .map(Repository::with_scratch_objects)
        else {
            return records.iter().map(|_| Outlook::default()).collect();
        };
        let measure_one = |record: &Record| {
            if !is_wanted(record) {
                return None;
            }
            let live = self
                .changes
                .written_to(repository, record)
                .and_then(|trees| outlook(repository, record, trees));
            // An environment can go while we look at it.
            live.or_else(|_| outlook(repository, record, Trees::captured(repository, record)?)).ok()
        };
        let measured = in_parallel(records, measure_one).into_iter().map(Option::unzip);
        let (outlooks, works): (Vec<_>, Vec<_>) = measured.unzip();
        let mut outlooks: Vec<Outlook> = outlooks.into_iter().map(Option::unwrap_or_default).collect();

        let unfinished = records.iter().filter(|record| !record.status.is_finished());
        for target in BTreeSet::from_iter(unfinished.filter_map(|record| record.target.as_deref())) {
            let mut contenders = Vec::new();
            for ((record, work), outlook) in records.iter().zip(&works).zip(&mut outlooks) {
                if record.target.as_deref() != Some(target) {
                    continue;
                }
                let may_land = !record.status.is_finished() && !record.read_only;
                if let Some(work) = work.as_ref().filter(|work| may_land && !work.paths.is_empty()) {
                    contenders.push(Contender { record, work, forecast: &mut outlook.forecast });
                }
            }
            let tried = trial::try_landings(repository, target, &mut contenders);
            self.project.reporter.tolerate(format_args!("forecast the landings on {target}"), tried);
        }
        outlooks
    }
}

fn outlook(
    repository: &Repository,
    record: &Record,
    Trees { before, after }: Trees,
) -> Result<(Outlook, Work)> {
    let paths = repository.changed_paths(before, after)?;
    let stats = if paths.is_empty() { Vec::new() } else { repository.diffstat(before, after)? };
    let lines = || stats.iter().filter_map(|stat| stat.lines);
    let forecast = Forecast {
        lines_added: Some(lines().map(|(added, _)| added).sum()),
        lines_removed: Some(lines().map(|(_, removed)| removed).sum()),
        conflicts_with_target: record.repair.marked.clone(),
        behind: behind(repository, record)?,
        ..Forecast::default()
    };
    let is_verdict_stale =
        !record.status.is_finished() && record.landings.verified.is_some_and(|(tree, _)| tree != after);
    let outlook =
        Outlook { files_changed: Some(paths.iter().cloned().collect()), forecast, is_verdict_stale };
    let merged_from = merged_from(repository, record, after)?.unwrap_or(before);
    Ok((outlook, Work { from: before, to: after, paths, merged_from }))
}

/// How many commits the session lacks of what it is to land on. Its own landings do not count.
pub(crate) fn behind(repository: &Repository, record: &Record) -> Result<Option<usize>> {
    if !record.is_isolated() || (record.status.is_finished() && record.state() != State::Published) {
        return Ok(None);
    }
    let target = route::target_for(repository, record, choice::expected(repository, record))?;
    let Some((_, tip)) = target else { return Ok(None) };
    // An agent at work may have merged the target by itself.
    let branch = repository.branch_tip(record.branch()?)?.filter(|_| !record.status.is_closed());
    let known = Vec::from_iter(branch.into_iter().chain([record.work()?]));
    if repository.contains(known[0], tip)? {
        return Ok(Some(0));
    }
    let missing = repository.commits_since(tip, &known)?;
    Ok(Some(missing.into_iter().filter(|commit| !record.landings.made(*commit)).count()))
}

/// The tree that a landing would merge from. `None` where that depends on the history of `tree`, and it is not
/// that of the captured work.
fn merged_from(repository: &Repository, record: &Record, tree: Oid) -> Result<Option<Oid>> {
    let work = record.work()?;
    let Some(tip) = record.target_tip(repository)?.filter(|_| !record.status.is_finished()) else {
        return Ok(None);
    };
    if record.landings.published.is_some() {
        return Ok(Some(Fork::by_history(repository, record, tip)?.tree));
    } else if repository.tree_of(work).ok() != Some(tree) {
        return Ok(None);
    }
    let strategy = choice::for_merge(record);
    let purpose = if strategy.commits() { Purpose::Commit } else { Purpose::ChangeFiles };
    let fork = fork::find_for(repository, record, tip, work, purpose)?;
    Ok(Some(match repository.merge_base(tip, work)? {
        Some(shared) if fork.merges_by_history(strategy) => repository.tree_of(shared)?,
        _ => fork.tree,
    }))
}
