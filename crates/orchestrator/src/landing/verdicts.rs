//! What the gate has said of a session's attempts, while the session is in line.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use strawpot_git::{Oid, Repository, commit};

use super::hooks::NewMessages;
use crate::model::{Halt, Result};

/// A run that did not pass.
pub(super) struct Failure {
    pub(super) halt: Halt,
    /// Whether no other gate of the queue ran meanwhile. Only then is it the work's own fault.
    pub(super) was_alone: bool,
    pub(super) took: Duration,
    pub(super) ended: Instant,
}

impl Failure {
    /// How long the runs that have started without this work may go on, before it is run again alone. They
    /// get as long as they have had, unless that is less than its own run needs.
    pub(super) fn grace_for_others(&self) -> Duration {
        Some(self.ended.elapsed()).filter(|had| *had > self.took).unwrap_or_default()
    }
}

/// All that the commit hooks see of a commit: its files, its first parent's, and its message.
type Likeness = (Oid, Option<Oid>, Vec<u8>);

#[derive(Default)]
pub(super) struct Verdicts {
    /// By the tree that was verified.
    pub(super) failures: BTreeMap<Oid, Failure>,
    /// The commits that the hooks have accepted, each with the new message that they gave it, if any.
    accepted: BTreeMap<Likeness, Option<String>>,
}

impl Verdicts {
    pub(super) fn accept(
        &mut self,
        repository: &Repository,
        commits: &[Oid],
        messages: &NewMessages,
    ) -> Result<()> {
        for id in commits {
            self.accepted.insert(likeness(repository, *id)?, messages.get(id).cloned());
        }
        Ok(())
    }

    /// Whether any hook has run and passed.
    pub(super) fn has_hooks(&self) -> bool {
        !self.accepted.is_empty()
    }

    /// Those of `commits` that the hooks have yet to see, and the new messages of the others.
    pub(super) fn sort(&self, repository: &Repository, commits: &[Oid]) -> Result<(Vec<Oid>, NewMessages)> {
        let (mut unseen, mut messages) = (Vec::new(), NewMessages::new());
        for id in commits {
            match self.accepted.get(&likeness(repository, *id)?) {
                None => unseen.push(*id),
                Some(message) => messages.extend(message.clone().map(|message| (*id, message))),
            }
        }
        Ok((unseen, messages))
    }
}

fn likeness(repository: &Repository, id: Oid) -> Result<Likeness> {
    let commit = commit::read(repository, id)?;
    let before = commit.parents.first().map(|parent| repository.tree_of(*parent)).transpose()?;
    Ok((commit.tree, before, commit.message))
}
