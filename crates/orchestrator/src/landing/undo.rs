//! Taking a landing back by applying its inverse, however much has happened since.

use strawpot_git::{Authorship, Merged};

use super::result::clean;
use super::{Attempt, TRIES, interrupted, kept_moving, unless_held};
use crate::context::Context;
use crate::session::{Held, Landing, Pending, Since, Stage};
use crate::{Error, Oid, Reason, Result, Session, State};

impl Context {
    /// Without a name, the most recent landing of any session.
    pub(crate) fn undo(&self, name: Option<&str>) -> Result<Session> {
        let newest = || {
            let landed = self
                .records()?
                .into_iter()
                .filter_map(|record| Some((record.landings.last()?.at, record.uid)));
            landed.max().map(|(_, uid)| uid).ok_or(Error::NothingToUndo)
        };
        let mut held = self.hold(&name.map_or_else(newest, |name| Ok(name.to_owned()))?)?;
        let Some(landing) = held.record.landings.last().cloned() else {
            let record = &held.record;
            let namesake = self
                .records()?
                .into_iter()
                .rfind(|other| other.id == record.id && !other.landings.is_empty());
            return Err(match namesake {
                _ if record.reason == Some(Reason::Undone) => Error::AlreadyUndone(record.id.clone()),
                Some(earlier) => Error::NamesakeLanded { id: earlier.id, uid: earlier.uid },
                None if record.state == State::Landed => Error::NothingToUndo,
                None => held.wrong_state("undone"),
            });
        };
        held.clear_stop_request()?;
        let undone = held.take_back(&landing);
        held.save()?;
        match undone? {
            Ok(()) => {
                if held.record.stage == Stage::Ready {
                    self.tolerate(|| "bring the undo into the environment".to_owned(), held.move_past_undo());
                }
                Ok(held.view())
            }
            Err(hold) => Err(Error::UndoBlocked {
                id: held.record.id.clone(),
                why: hold.detail.unwrap_or_default(),
                paths: hold.conflicts,
            }),
        }
    }
}

impl Held<'_> {
    fn take_back(&mut self, landing: &Landing) -> Attempt<()> {
        let repository = self.repository()?;
        let lost = || Error::UnknownRevision(landing.receipt.clone());
        let after = repository.read_ref(&landing.receipt)?.ok_or_else(lost)?;
        let before = repository.read_commit(after)?.parents.first().copied().ok_or_else(lost)?;
        let (restored, fork) = self.without_the_session(landing, before)?;
        let Some(_turn) = self.take_turn(&landing.branch, true)? else { return Ok(Err(interrupted())) };
        for attempt in 0..TRIES {
            let destination =
                unless_held!(self.destination(&landing.branch, landing.commit.is_none(), attempt > 0));
            let (from, to) = match landing.commit {
                None => (after, before),
                Some(landed) => {
                    let tip_tree = repository.tree_of(destination.tip)?;
                    let merged = repository.merge_trees(repository.tree_of(after)?, tip_tree, restored)?;
                    let tree = unless_held!(clean(merged, &format!("later commits on {}", landing.branch)));
                    if tree == tip_tree {
                        // Someone has already reverted or reset it.
                        return self
                            .mark_undone(Some(Since { commit: fork, until: destination.tip }))
                            .map(Ok);
                    }
                    let message = format!(
                        "Undo session {}\n\nThis reverts {}..{}.",
                        self.record.id,
                        before.short(),
                        landed.short()
                    );
                    (
                        destination.tip,
                        repository.commit(tree, &[destination.tip], &message, Authorship::User)?,
                    )
                }
            };
            let inverse = self.new_landing(
                landing.strategy,
                &landing.branch,
                landing.commit.map(|_| to),
                fork,
                landing.work,
            );
            if unless_held!(self.carry(destination, from, to, Pending { landing: inverse, undo: true })) {
                return Ok(Ok(()));
            }
        }
        Ok(Err(kept_moving(&landing.branch)))
    }

    /// The tree that the landing would have left but for the session's own changes, and the commit
    /// that those count from. A merge also brings along the base's commits, which are not the session's.
    fn without_the_session(&self, landing: &Landing, before: Oid) -> Result<(Oid, Oid)> {
        let repository = self.repository()?;
        let brought_along = match landing.commit {
            Some(landed) => {
                repository.contains(landed, landing.fork)? && !repository.contains(before, landing.fork)?
            }
            None => false,
        };
        Ok(match brought_along.then(|| repository.merge_commits(before, landing.fork)).transpose()? {
            Some(Merged::Clean(tree)) => (tree, landing.fork),
            // They cannot be told apart, so all goes now, and all comes back with the next landing.
            Some(Merged::Conflict(_)) => (
                repository.tree_of(before)?,
                repository.merge_base(before, landing.fork)?.unwrap_or(landing.fork),
            ),
            None => (repository.tree_of(before)?, landing.fork),
        })
    }

    pub(super) fn mark_undone(&mut self, since: Option<Since>) -> Result<()> {
        if self.record.stage == Stage::Gone && self.record.state.is_finished() {
            self.restore_branch()?;
        }
        self.record.landings.pop();
        self.record.since = since.or(self.record.since);
        self.record.set_state(State::Kept, Some(Reason::Undone));
        Ok(())
    }
}
