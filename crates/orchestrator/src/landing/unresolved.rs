//! Finding the conflicts that are still in a session's work, so that no marker lands.

use std::path::PathBuf;

use strawpot_git::{Repository, commit, markers};

use crate::history::drafts;
use crate::history::refs::WorkRefs;
use crate::model::{Gap, Result};
use crate::store::format::Repair;
use crate::store::{LockedSession, Record};

/// The files of the work that have conflict markers. Once a merge that we handed to the agent has none
/// left, that merge and what followed become one commit, so that no marker reaches history either.
pub(crate) fn files_with_markers(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
) -> Result<Vec<PathBuf>> {
    let record = &session.record;
    if record.repair.marked.is_empty() {
        let own = markers_of_own_merge(repository, record)?;
        return if own.is_empty() { inherited_markers(repository, record) } else { Ok(own) };
    }
    let work = record.work()?;
    let merge = record.repair.merge.filter(|merge| repository.has_object(*merge));
    let sides = match merge {
        Some(merge) => commit::read(repository, merge)?.parents,
        None => vec![record.start_point()?],
    };
    let still_marked = markers::files_with_markers(repository, work, &sides, &record.repair.marked)?;
    if !still_marked.is_empty() {
        return Ok(still_marked);
    }
    if let Some(merge) = merge.filter(|merge| *merge != work)
        && repository.contains(work, merge)?
    {
        let message = commit::message(repository, merge)?;
        let whole =
            drafts::create(repository, &mut session.record, repository.tree_of(work)?, &sides, &message)?;
        work_refs.set_work(session, whole)?;
    }
    let repair = &mut session.record.repair;
    repair.marked.clear();
    repair.merge = None;
    repair.resolved = true;
    Ok(Vec::new())
}

/// Whoever merged or rebased in the environment may have committed the markers. Only files that
/// the target brought along count, since others may have such lines on purpose.
fn markers_of_own_merge(repository: &Repository, record: &Record) -> Result<Vec<PathBuf>> {
    let base = record.base()?;
    let work = record.work()?;
    let Some(tip) = record.target_tip(repository)? else { return Ok(Vec::new()) };
    let Some(merged_in) = repository.merge_base(tip, work)?.filter(|shared| ![base, work].contains(shared))
    else {
        return Ok(Vec::new());
    };
    let brought = repository.changed_paths(repository.tree_of(base)?, repository.tree_of(merged_in)?)?;
    let own = repository.diff_trees(repository.tree_of(merged_in)?, repository.tree_of(work)?)?;
    let may_be_renamed = own.iter().any(|change| change.after.is_none() && brought.contains(&change.path));
    let mut marked = markers::files_with_markers(repository, work, &[merged_in, base], &[])?;
    marked.retain(|path| may_be_renamed || brought.contains(path));
    Ok(marked)
}

/// The base may be the branch of a session that is parked amid its repair.
fn inherited_markers(repository: &Repository, record: &Record) -> Result<Vec<PathBuf>> {
    let base = record.base()?;
    let tip = record.target_tip(repository)?.filter(|tip| *tip != base);
    let (Some(tip), Some(work)) = (tip, record.own_work()) else { return Ok(Vec::new()) };
    match repository.merge_base(tip, work)? {
        Some(shared) if shared != base && !repository.contains(shared, base)? => {
            Ok(markers::files_with_our_markers(repository, shared, work)?)
        }
        _ => Ok(Vec::new()),
    }
}

/// The conflicts that no marker shows, as in a binary or deleted file, and that nobody has touched.
/// The work must be freshly captured.
pub(crate) fn untouched_without_markers(repository: &Repository, record: &Record) -> Result<Vec<PathBuf>> {
    let Repair { marked, written, .. } = &record.repair;
    let Some(written) = written.filter(|tree| !marked.is_empty() && repository.has_object(*tree)) else {
        return Ok(Vec::new());
    };
    let edited = repository.changed_paths(written, repository.tree_of(record.work()?)?)?;
    let with_markers = markers::files_with_markers(repository, written, &[record.start_point()?], marked)?;
    Ok(marked
        .iter()
        .filter(|path| !with_markers.contains(path) && !edited.contains(*path))
        .cloned()
        .collect())
}

/// For work that was captured amid a conflict: a new environment has the markers, but nothing
/// else that would tell of the conflict.
pub(crate) fn remember_markers(repository: &Repository, record: &mut Record) -> Result<()> {
    let work = record.work()?;
    if record.captured.gaps.iter().any(Gap::taints_work) && record.captured.drafts.contains(&work) {
        let marked =
            markers::files_with_markers(repository, work, &commit::read(repository, work)?.parents, &[])?;
        if !marked.is_empty() && record.repair.marked.is_empty() {
            record.repair.marked = marked;
            record.repair.merge = Some(work);
        }
    }
    Ok(())
}
