//! The user's uncommitted work, for a session with a `dirty` base. It must never be committed for them.

use std::path::{Path, PathBuf};

use strawpot_git::{Authorship, Change, Oid, Operation, Repository, commit, in_cone, status};

use crate::model::{Blocker, Error, MergeStrategy, Notice, Reason, Result, some_of};
use crate::project::Project;
use crate::store::format::Parent;
use crate::store::{LockedSession, Record};

/// Commits the uncommitted work of the caller's checkout on top of `base`, without touching it.
/// Only what is inside the sparse `cone` and not `excluded` is taken.
pub(crate) fn snapshot(
    project: &Project,
    base: Oid,
    cone: &[PathBuf],
    excluded: &[PathBuf],
    session: &LockedSession,
) -> Result<Oid> {
    let repository = project.git()?;
    let scratch = session.scratch()?;
    let Some(checkout) = project.checkout() else { return Ok(base) };
    let paused = repository.paused_operation(&checkout.git_dir)?;
    if let Some(operation) = paused.filter(|operation| *operation != Operation::Bisect) {
        return Err(Error::CheckoutPaused(operation));
    }
    let outside_cone = std::cell::RefCell::new(Vec::new());
    let is_wanted = |path: &Path| {
        if !in_cone(cone, path) {
            outside_cone.borrow_mut().push(path.to_owned());
            return false;
        }
        !excluded.iter().any(|excluded| path.starts_with(excluded))
    };
    let (tree, mut left_out) =
        status::working_tree(repository, checkout, repository.tree_of(base)?, &is_wanted, &scratch)?;
    left_out.extend(outside_cone.into_inner());
    left_out.extend(status::hidden_edits(repository, checkout, tree, &scratch)?);
    left_out.sort();
    left_out.dedup();
    if !left_out.is_empty() {
        session.reporter.notice(Notice::NotInSnapshot(left_out));
    }
    Ok(commit::create(
        repository,
        tree,
        &[base],
        "Uncommitted work at the start of a session",
        Authorship::Safekeeping,
    )?)
}

/// Fails if `strategy` would put the user's uncommitted work in history or on a remote.
pub(crate) fn refuse_to_commit(record: &Record, strategy: MergeStrategy) -> Result<()> {
    let leaves_parent =
        |parent: &Parent| strategy == MergeStrategy::Pr || record.target.as_ref() != Some(&parent.branch);
    let has_user_work = record.has_dirty_base()
        || record.parent.as_ref().is_some_and(|parent| parent.has_user_work && leaves_parent(parent));
    if strategy.commits() && has_user_work { Err(Error::WouldCommitUserWork(strategy)) } else { Ok(()) }
}

/// One of the uncommitted changes that the session started from.
struct UsersEdit {
    change: Change,
    /// What the session's work has at that path.
    now: Option<strawpot_git::Entry>,
}

impl UsersEdit {
    fn is_taken_back(&self) -> bool {
        self.now != self.change.after && (self.now.is_none() || self.now == self.change.before)
    }
}

fn users_edits(repository: &Repository, record: &Record) -> Result<Vec<UsersEdit>> {
    let Some(snapshot) = record.start.snapshot else { return Ok(Vec::new()) };
    let work = repository.tree_of(record.work()?)?;
    let changes =
        repository.diff_trees(repository.tree_of(record.base()?)?, repository.tree_of(snapshot)?)?;
    changes
        .into_iter()
        .map(|change| Ok(UsersEdit { now: repository.entry_at(work, &change.path)?, change }))
        .collect()
}

/// The paths in which the work takes back the user's uncommitted changes.
pub(crate) fn taken_back(repository: &Repository, record: &Record) -> Result<Vec<PathBuf>> {
    let edits = users_edits(repository, record)?;
    Ok(edits.into_iter().filter(UsersEdit::is_taken_back).map(|edit| edit.change.path).collect())
}

/// An agent that wants a clean tree runs `git stash`, `reset` or `clean`. It does not mean to have
/// that done to the user's checkout, so work that looks like that does not land by itself.
pub(crate) fn swept_aside(repository: &Repository, record: &Record) -> Result<Option<Blocker>> {
    let edits = users_edits(repository, record)?;
    let (tracked, new): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.change.before.is_some());
    let was_reset = !tracked.is_empty() && tracked.iter().all(|edit| edit.now == edit.change.before);
    let was_cleaned = new.len() > 1 && new.iter().all(|edit| edit.is_taken_back());
    if !was_reset && !was_cleaned {
        return Ok(None);
    }
    let detail =
        format!("It takes back your uncommitted changes to {}", some_of(&taken_back(repository, record)?));
    Ok(Some(Blocker::new(Reason::TakesBackEdits, detail)))
}
