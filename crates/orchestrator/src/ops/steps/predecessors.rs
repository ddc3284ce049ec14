//! Starting a team's task from the work of those that it comes after.

use std::path::PathBuf;

use strawpot_git::{Authorship, Expect, Merged, Oid, RefUpdate, Repository, branch_ref, commit, merge};

use super::finish::STOPPED_EARLY;
use super::watch::Watcher;
use crate::history::{borrowed, refs};
use crate::model::{Error, Exit, MergeStrategy, Reason, Result, State, some_of};
use crate::project::Project;
use crate::store::format::Landing;
use crate::store::{Record, Waiter};

/// Waits for the sessions that this one comes after, and moves its base to their work.
///
/// Fails with [`Error::CannotFollow`] if one has not succeeded, if their work conflicts, or if the
/// session is stopped meanwhile.
pub(crate) fn follow(
    project: &Project,
    watcher: &Watcher<'_>,
    waiter: &Waiter,
    record: &mut Record,
) -> Result<()> {
    let id = record.id.clone();
    let cannot_follow = |why: String| Error::CannotFollow { id: id.clone(), why };
    let mut start: Option<Oid> = None;
    for (their_id, their_uid) in record.after.clone() {
        let earlier =
            match watcher.wait_for_end(waiter, &their_id, &their_uid, || waiter.fail_if_stopped(record)) {
                Err(Error::Interrupted) => return Err(cannot_follow(STOPPED_EARLY.to_owned())),
                ended => ended?,
            };
        if !has_succeeded(&earlier) {
            let how = earlier
                .status
                .reason()
                .map_or_else(|| earlier.state().to_string(), |reason| reason.to_string());
            return Err(cannot_follow(format!("It comes after {their_id}, which did not succeed ({how})")));
        }
        if earlier.read_only {
            continue;
        }
        let work = take_work_of(&earlier, record)?;
        start = Some(match join(project.git()?, start.unwrap_or(work), work, &id)? {
            Ok(commit) => commit,
            Err(paths) => {
                return Err(cannot_follow(format!(
                    "The work that it comes after conflicts in {}",
                    some_of(&paths)
                )));
            }
        });
    }
    match start {
        Some(start) => start_from(project.git()?, record, start),
        None => Ok(()),
    }
}

fn has_succeeded(record: &Record) -> bool {
    match record.state() {
        State::Skipped => false,
        // Under the merge strategy `discard`, that is how a success ends.
        State::Discarded => {
            record.config.session.merge_strategy == MergeStrategy::Discard
                && record.runs.exit.is_some_and(Exit::is_success)
        }
        _ => record.status.reason().is_none_or(|reason| reason == Reason::Requested),
    }
}

/// Returns the commit with the `earlier` session's work, and notes in `record` that it is borrowed.
fn take_work_of(earlier: &Record, record: &mut Record) -> Result<Oid> {
    let work = match earlier.landings.last() {
        Some(Landing { commit: Some(commit), branch, is_interim: false, .. }) => {
            borrowed::from_branch(*commit, branch)
        }
        _ => borrowed::from_branch(earlier.work()?, earlier.branch()?),
    };
    // Should that work be discarded or replaced later, it must not land with this session's.
    borrowed::note(record, borrowed::all(earlier));
    if work.commit != earlier.start_point()? && !earlier.has_dirty_base() {
        borrowed::note(record, [work.clone()]);
    }
    // Work that holds the user's uncommitted edits must stay as uncommitted as they are.
    if earlier.has_dirty_base() && !record.has_dirty_base() {
        record.start.snapshot = earlier.start.snapshot;
        record.config.session.merge_strategy = earlier.config.session.merge_strategy;
    }
    Ok(work.commit)
}

/// A commit with the changes of both, or the paths in which they conflict.
fn join(
    repository: &Repository,
    one: Oid,
    other: Oid,
    id: &str,
) -> Result<std::result::Result<Oid, Vec<PathBuf>>> {
    Ok(match repository.merge_base(one, other)? {
        Some(base) if base == one => Ok(other),
        Some(base) if base == other => Ok(one),
        _ => match merge::commits(repository, one, other)? {
            Merged::Conflict(paths) => Err(paths),
            Merged::Clean(tree) => {
                let message = format!("Join the work that session {id} starts from");
                Ok(commit::create(repository, tree, &[one, other], &message, Authorship::User)?)
            }
        },
    })
}

fn start_from(repository: &Repository, record: &mut Record, start: Oid) -> Result<()> {
    if record.has_dirty_base() {
        refs::pin(repository, record, "snapshot", start, "strawpot: start")?;
        record.start.snapshot = Some(start);
    } else {
        // A skipped session's branch is gone. One that has moved holds someone's commits.
        let expected = repository.branch_tip(record.branch()?)?.and(record.start.base);
        let updates = [
            RefUpdate::set(record.ref_name("base"), start, Expect::Anything),
            RefUpdate::set(branch_ref(record.branch()?), start, expected.into()),
        ];
        repository.update_refs(&updates, "strawpot: start")?;
        record.start.base = Some(start);
        record.start.base_name = Some(record.predecessor_ids().join(" + "));
        record.environment.commit = Some(start);
    }
    record.captured.work = None;
    record.captured.branch_at = None;
    Ok(())
}
