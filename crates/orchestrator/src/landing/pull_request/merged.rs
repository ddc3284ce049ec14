//! Whether a session's pull request has been merged: by what its forge says, or else by its base's commits.

use strawpot_git::{Oid, Repository, commit};

use super::route;
use crate::history::landed::Work;
use crate::model::{PullRequest, PullRequestState, Result};
use crate::store::Record;

/// The last of the pushed commits that was merged; `None` if the pull request was not.
/// `head` is the tip of its branch, if that is known. Its base counts as last fetched.
pub(crate) fn up_to(
    repository: &Repository,
    record: &Record,
    told: Option<&PullRequest>,
    head: Option<Oid>,
) -> Result<Option<Oid>> {
    let Some(published) = record.landings.published.filter(|id| repository.has_object(*id)) else {
        return Ok(None);
    };
    match told {
        Some(PullRequest { state: PullRequestState::Merged, head_commit, .. }) => {
            // It may have been merged just before our last push.
            return Ok(Some(match *head_commit {
                Some(merged) if repository.still_contains(published, merged)? => merged,
                _ => published,
            }));
        }
        Some(PullRequest { state: PullRequestState::Open, .. }) => return Ok(None),
        _ => {}
    }
    let Some(base) = repository.read_ref(&route::of(repository, record)?.tracking_ref())? else {
        return Ok(None);
    };
    // A branch that was reset to its base has not been merged.
    let with_published =
        head.filter(|head| *head != published && !repository.contains(base, *head).unwrap_or(true));
    for commit in with_published.into_iter().chain([published]) {
        if is_in(repository, record, base, commit)? {
            return Ok(Some(published));
        }
    }
    Ok(None)
}

/// Whether `base` has got `commit`, by a merge, a squash or a rebase.
fn is_in(repository: &Repository, record: &Record, base: Oid, commit: Oid) -> Result<bool> {
    let Some(shared) = repository.merge_base(base, commit)? else { return Ok(false) };
    if shared == commit || shared == base {
        return Ok(shared == commit);
    }
    let work = Work::new(repository, repository.tree_of(shared)?, repository.tree_of(commit)?)?;
    if work.is_absent_from(repository.tree_of(base)?)? {
        return Ok(false);
    }
    if work.landed_in(base, commit)?.is_some() {
        return Ok(true);
    }
    // A reviewer may have changed its lines before the squash, whose subject then still ends in its number.
    let Some(number) = record.landings.pull_request_url().and_then(|url| url.rsplit('/').next()) else {
        return Ok(false);
    };
    for later in work.later_commits(base, commit)? {
        let message = commit::message(repository, later)?;
        if message.lines().next().is_some_and(|subject| subject.ends_with(&format!("(#{number})"))) {
            return Ok(true);
        }
    }
    Ok(false)
}
