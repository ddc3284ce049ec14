//! A session that goes on after it has landed, and has no environment in between.

use strawpot_git::{Authorship, Repository, commit, markers};

use super::message::Messages;
use super::refs::{self, WorkRefs};
use super::{borrowed, fork};
use crate::model::{Result, State};
use crate::store::format::Landing;
use crate::store::{LockedSession, Record};

/// Makes the target's tip a landed session's work, so that what it is asked next starts from the files
/// as they are now. The record is changed but not saved.
pub(crate) fn move_to_target(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
) -> Result<()> {
    let record = &session.record;
    let landed = record.landings.last().and_then(|landing| landing.commit);
    let Some(landed) =
        landed.filter(|_| record.state() == State::Landed && !record.landings.go_by_pull_request())
    else {
        return Ok(());
    };
    let Some((target, tip)) = record.target_and_tip(repository)? else { return Ok(()) };
    if !repository.still_contains(tip, landed)? {
        return Ok(());
    }
    borrowed::note(&mut session.record, [borrowed::from_branch(tip, &target)]);
    work_refs.set_captured(session, tip, None, &[])?;
    refs::count_from(repository, &mut session.record, repository.tree_of(tip)?)
}

/// Whether the session has landed as a commit that its branch no longer has.
pub(crate) fn was_reset(repository: &Repository, record: &Record) -> Result<bool> {
    let Some(Landing { branch, commit: Some(commit), .. }) = record.landings.last() else { return Ok(false) };
    match repository.branch_tip(branch)? {
        Some(tip) => Ok(!repository.still_contains(tip, *commit)?),
        None => Ok(false),
    }
}

/// For an undo of `landing`, after which the work counts from before that. The target's later commits would
/// then count as the session's, so its later changes are put on the work that landed, without those.
pub(crate) fn move_back_to(repository: &Repository, record: &mut Record, landing: &Landing) -> Result<()> {
    let Some(landed) = landing.commit else { return Ok(()) };
    let work = record.work()?;
    let fork = fork::find(repository, record, work)?;
    if fork.commit == landing.work || !repository.still_contains(fork.commit, landed)? {
        return Ok(());
    }
    let (as_landed, as_it_is) = (repository.tree_of(landing.work)?, repository.tree_of(work)?);
    let merged = markers::merge(repository, Some(fork.tree), as_landed, as_it_is)?;
    let tree = markers::resolved_as(repository, &merged, as_it_is)?;
    let mut moved = landing.work;
    if tree != as_landed {
        let message = Messages::new(record, None).for_draft();
        moved = commit::create(repository, tree, &[landing.work], &message, Authorship::Safekeeping)?;
        record.captured.drafts.push(moved);
    }
    refs::replace_work(repository, record, moved)?;
    refs::count_from(repository, record, repository.tree_of(landing.fork)?)
}
