//! The user's commits that a session's work builds on and the remote lacks. No pull request may have them.

use std::collections::BTreeSet;

use strawpot_git::{Oid, Repository};

use crate::history::borrowed;
use crate::landing::incoming::Incoming;
use crate::model::{Blocker, LandingResult, Reason, Result, counted, some_of};
use crate::store::Record;

pub(super) struct Unpushed {
    pub(super) commits: usize,
    /// Whether the work has commits that their branch has since dropped.
    pub(super) has_withdrawn: bool,
}

/// `remote_base` is the tip of the pull request's base, if the remote has that. A base that is pushed, or is another
/// session's work, does not count.
pub(super) fn find(repository: &Repository, record: &Record, remote_base: Option<Oid>) -> Result<Unpushed> {
    let (base, work) = (record.base()?, record.work()?);
    let (mut users_latest, mut has_withdrawn) = (Vec::new(), false);
    if let Some(tip) = record.target_tip(repository)? {
        users_latest = borrowed::withdrawn(repository, record, tip, work)?;
        has_withdrawn = !users_latest.is_empty();
        users_latest.extend(repository.merge_base(tip, work)?);
    }
    let is_sessions = !record.after.is_empty()
        || record.start.borrowed.iter().any(|lent| lent.commit == base && !lent.outlives_branch);
    if !is_sessions && !repository.is_published(base)? {
        users_latest.extend(repository.merge_base(base, work)?);
    }
    let on_remote = Vec::from_iter(remote_base.into_iter().chain(record.landings.published));
    let mut commits = BTreeSet::new();
    for commit in users_latest {
        if remote_base.is_some() || !repository.is_published(commit)? {
            commits.extend(repository.commits_since(commit, &on_remote)?);
        }
    }
    Ok(Unpushed { commits: commits.len(), has_withdrawn })
}

/// Blocks work that conflicts where the user's unpushed commits have changed it. An agent that resolved
/// that would push their lines as its own.
pub(super) fn require_independent(
    repository: &Repository,
    record: &Record,
    remote: &Incoming,
    unpushed: usize,
) -> LandingResult<()> {
    let Some(shared) = repository.merge_base(remote.tip, remote.fork.commit)? else { return Ok(()) };
    let users = repository.changed_paths(repository.tree_of(shared)?, remote.fork.tree)?;
    let mut paths = remote.merge(repository, record.work()?)?.paths;
    paths.retain(|path| users.contains(path));
    if paths.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "It conflicts with {} in {}, where it builds on {} of yours. Push first",
        remote.name,
        some_of(&paths),
        counted(unpushed, "unpushed commit")
    );
    Err(Blocker::new(Reason::LandFailed, detail).into())
}
