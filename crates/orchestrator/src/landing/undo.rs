//! Taking a landing back by applying its inverse, however much has happened since.

use strawpot_git::{Authorship, Merged, Oid, Repository, commit, merge};

use super::candidate::require_clean;
use super::destination::Locking;
use super::target::{self, TRIES, Targets, Update, UpdateKind, Updated, kept_moving};
use crate::model::{Error, LandingResult, Result};
use crate::store::format::{Landing, Since};
use crate::store::{LockedSession, Queues};

/// Takes back `landing`, which is the session's last. The record is changed but not saved.
pub(crate) fn take_back(
    repository: &Repository,
    queues: &Queues<'_>,
    targets: &Targets<'_>,
    session: &mut LockedSession,
    landing: &Landing,
) -> LandingResult<()> {
    let lost = || Error::UnknownRevision(landing.receipt.clone());
    let after = repository.read_ref(&landing.receipt)?.ok_or_else(lost)?;
    let before = commit::read(repository, after)?.parents.first().copied().ok_or_else(lost)?;
    let Restored { tree: restored, fork } = without_the_session(repository, landing, before)?;
    let _turn = queues.turn_to_land(&session.record, &landing.branch)?;

    for round in 0..TRIES {
        let locking = if round > 0 { Locking::Early } else { Locking::Late };
        let destination = targets.destination(&session.record, &landing.branch, landing.strategy, locking)?;
        let (from, to) = if let Some(landed) = landing.commit {
            let tip = destination.tip;
            let tip_tree = repository.tree_of(tip)?;
            let merged = merge::trees(repository, repository.tree_of(after)?, tip_tree, restored)?;
            let tree = require_clean(merged, &format!("later commits on {}", landing.branch))?;
            if tree == tip_tree {
                // Someone has already reverted or reset the landing.
                return Ok(target::mark_undone(
                    repository,
                    session,
                    Some(Since { commit: fork, until: tip }),
                )?);
            }
            let message = format!(
                "{}\n\nThis reverts {}..{}.",
                subject(&session.record.id),
                before.short(),
                landed.short()
            );
            (tip, commit::create(repository, tree, &[tip], &message, Authorship::User)?)
        } else {
            // A `local` landing committed nothing, so its receipt is reversed in the checkout's files.
            (after, before)
        };
        let update =
            Update { from, to, strategy: landing.strategy, fork, work: landing.work, kind: UpdateKind::Undo };
        if targets.update(session, destination, update)? == Updated::Done {
            return Ok(());
        }
    }
    Err(kept_moving(&landing.branch).into())
}

/// That of the commit which undoes a landing of the session `id`.
pub(super) fn subject(id: &str) -> String {
    format!("Undo session {id}")
}

struct Restored {
    /// What the landing would have left but for the session's own changes.
    tree: Oid,
    /// The commit that those changes count from.
    fork: Oid,
}

/// A merge also brings along the base's commits, which are not the session's and so stay.
fn without_the_session(repository: &Repository, landing: &Landing, before: Oid) -> Result<Restored> {
    let as_before = Restored { tree: repository.tree_of(before)?, fork: landing.fork };
    let Some(landed) = landing.commit else { return Ok(as_before) };
    let brought_base_along =
        repository.contains(landed, landing.fork)? && !repository.contains(before, landing.fork)?;
    if !brought_base_along {
        return Ok(as_before);
    }
    Ok(match merge::commits(repository, before, landing.fork)? {
        Merged::Clean(tree) => Restored { tree, ..as_before },
        // They cannot be told apart, so all goes now, and all comes back with the next landing.
        Merged::Conflict(_) => Restored {
            fork: repository.merge_base(before, landing.fork)?.unwrap_or(landing.fork),
            ..as_before
        },
    })
}
