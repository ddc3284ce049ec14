//! Whether captured work has anything to land, and whether anything forbids that.

use strawpot_git::Repository;

use crate::history::fork;
use crate::history::refs::WorkRefs;
use crate::landing::{unresolved, warnings};
use crate::model::{Blocker, Gap, MergeOptions, MergeStrategy, Outcome, Reason, Result, State, some_of};
use crate::store::{LockedSession, Record, Store};

pub(crate) enum Readiness {
    Ready,
    Blocked(Blocker),
    /// There is nothing to land, so the session ends like this.
    Settled(Outcome),
}

/// Judges freshly captured work that `strategy` is about to be applied to.
pub(crate) fn judge(
    repository: &Repository,
    store: &Store,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
    strategy: MergeStrategy,
    options: &MergeOptions,
) -> Result<Readiness> {
    if let Some(blocker) = incomplete(store, &session.record, options.allow_incomplete)? {
        return Ok(Readiness::Blocked(blocker));
    }
    let may_land = strategy != MergeStrategy::Discard;
    if may_land {
        warnings::announce_dropped_commits(repository, session)?;
        let marked = unresolved::files_with_markers(repository, work_refs, session)?;
        if !marked.is_empty() {
            let detail = format!("It still has conflict markers in {}", some_of(&marked));
            return Ok(Readiness::Blocked(Blocker::new(Reason::Conflict, detail).in_paths(marked)));
        }
    }
    let record = &session.record;
    let outside_cone = record.out_of_scope();
    Ok(match settled_outcome(repository, record)? {
        // Whoever keeps an environment may yet work in it.
        Some(Outcome::Unchanged) if record.keep_environment => Readiness::Blocked(Blocker::requested()),
        Some(outcome) => Readiness::Settled(outcome),
        None if may_land && !outside_cone.is_empty() && !options.allow_out_of_scope => {
            let detail = format!("It changed files outside its sparse cone: {}", some_of(&outside_cone));
            Readiness::Blocked(Blocker::new(Reason::OutOfScope, detail))
        }
        None => Readiness::Ready,
    })
}

/// Blocks work whose agent has passed over a conflict that no marker shows. Only the user may accept that.
pub(crate) fn conflict_without_markers(
    repository: &Repository,
    record: &Record,
    strategy: MergeStrategy,
) -> Result<Option<Blocker>> {
    let untouched = unresolved::untouched_without_markers(repository, record)?;
    if untouched.is_empty() || strategy == MergeStrategy::Discard {
        return Ok(None);
    }
    let detail = format!(
        "It left the conflict in {} as it was. No marker shows it; `merge` would accept that version",
        some_of(&untouched)
    );
    Ok(Some(Blocker::new(Reason::Conflict, detail).in_paths(untouched)))
}

/// Blocks work that is not all there: capture left a gap, or a child has yet to land on it.
pub(crate) fn incomplete(store: &Store, record: &Record, allow_gaps: bool) -> Result<Option<Blocker>> {
    let allow_gaps = allow_gaps || record.status.environment_is_gone();
    let gaps = record.captured.gaps.iter().filter(|gap| gap.taints_work() || !allow_gaps);
    let gaps: Vec<_> = gaps.map(Gap::to_string).collect();
    if !gaps.is_empty() {
        return Ok(Some(Blocker::new(Reason::IncompleteCapture, format!("It has {}", gaps.join("; and ")))));
    }
    let children = store.outstanding_children(record)?;
    let blocker =
        || Blocker::new(Reason::ChildOutstanding, format!("It waits for its child {}", children.join(", ")));
    Ok((!children.is_empty()).then(blocker))
}

/// How the session ends if it has nothing left to land.
pub(crate) fn settled_outcome(repository: &Repository, record: &Record) -> Result<Option<Outcome>> {
    let work = record.work()?;
    if record.state() == State::Published && record.landings.published == Some(work) {
        return Ok(Some(Outcome::Published));
    }
    if fork::find(repository, record, work)?.commit != work {
        return Ok(None);
    }
    let has_changed_nothing = record.landings.done.is_empty() && record.captured.files_changed.is_empty();
    Ok(Some(if has_changed_nothing { Outcome::Unchanged } else { Outcome::Landed }))
}
