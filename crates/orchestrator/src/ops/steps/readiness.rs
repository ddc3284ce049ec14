//! Whether captured work has anything to land, and whether anything forbids that.

use strawpot_git::Repository;

use crate::history::refs::WorkRefs;
use crate::history::{fork, landed};
use crate::landing::{unresolved, warnings};
use crate::model::{
    Blocker, Gap, LandingResult, MergeOptions, MergeStrategy, Outcome, Reason, Result, State, some_of,
};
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
        if let Some(blocker) = markers(repository, work_refs, session)? {
            return Ok(Readiness::Blocked(blocker));
        }
    }
    if strategy.commits()
        && let Some(blocker) = uncommitted_part(repository, &session.record)?
    {
        return Ok(Readiness::Blocked(blocker));
    }
    if may_land && strategy != MergeStrategy::Pr {
        landed::note_if_squashed(repository, &mut session.record)?;
    }
    let record = &session.record;
    let outside_cone = record.out_of_scope();
    let settled = match settled_outcome(repository, record)? {
        // Only the remote knows what has become of a pull request.
        _ if strategy == MergeStrategy::Pr && record.landings.published.is_some() => None,
        Some(Outcome::Published) if strategy.commits() || strategy == MergeStrategy::Local => None,
        settled => settled,
    };
    Ok(match settled {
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

/// A commit would also have what has landed uncommitted, which `diff` no longer shows.
fn uncommitted_part(repository: &Repository, record: &Record) -> Result<Option<Blocker>> {
    let (Some(part), Some(tip)) = (record.landings.uncommitted_part(), record.target_tip(repository)?) else {
        return Ok(None);
    };
    let changes =
        landed::Work::new(repository, repository.tree_of(part.fork)?, repository.tree_of(part.work)?)?;
    let detail =
        "A part of it has landed uncommitted. Commit or undo that first, or land the rest by `local` too";
    Ok(changes.is_absent_from(repository.tree_of(tip)?)?.then(|| Blocker::new(Reason::LandFailed, detail)))
}

/// Blocks freshly captured work that nothing can be merged into, because it is in the middle of a merge.
pub(crate) fn require_sound(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
) -> LandingResult<()> {
    if let Some(gap) = session.record.captured.gaps.iter().find(|gap| gap.taints_work()) {
        return Err(Blocker::new(Reason::IncompleteCapture, format!("It has {gap}")).into());
    }
    markers(repository, work_refs, session)?.map_or(Ok(()), |blocker| Err(blocker.into()))
}

fn markers(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
) -> Result<Option<Blocker>> {
    let marked = unresolved::files_with_markers(repository, work_refs, session)?;
    let detail = format!("It still has conflict markers in {}", some_of(&marked));
    Ok((!marked.is_empty()).then(|| Blocker::new(Reason::Conflict, detail).in_paths(marked)))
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
    let has_changed_nothing = !record.landings.are_any() && record.captured.files_changed.is_empty();
    Ok(Some(if has_changed_nothing { Outcome::Unchanged } else { Outcome::Landed }))
}
