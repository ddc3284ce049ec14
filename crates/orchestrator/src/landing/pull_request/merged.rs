//! Whether a session's pull request has been merged: by what its forge says, or else by its base's commits.

use strawpot_git::{Oid, Prompting, Repository, commit};

use super::head::Head;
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
    let base = repository.read_ref(&route::of(repository, record)?.tracking_ref())?;
    // The branch may have been merged just before our last push, or after a force-push that dropped that.
    let last_in = |tip: Oid| -> Result<Option<Oid>> {
        if repository.contains(published, tip)? {
            return Ok(Some(tip));
        }
        let (kept, _) = Head { repository, record, published, tip, base }.without_dropped()?;
        Ok(Some(kept))
    };
    match told {
        Some(PullRequest { state: PullRequestState::Merged, head_commit, .. }) => {
            return head_commit
                .filter(|tip| repository.has_object(*tip))
                .map_or(Ok(Some(published)), last_in);
        }
        Some(PullRequest { state: PullRequestState::Open, .. }) => return Ok(None),
        _ => {}
    }
    let Some(base) = base else { return Ok(None) };
    // A branch that was reset to its base has not been merged.
    if let Some(tip) = head.filter(|tip| *tip != published)
        && !repository.contains(base, tip)?
        && is_in(repository, record, base, tip)?
    {
        return last_in(tip);
    }
    Ok(is_in(repository, record, base, published)?.then_some(published))
}

/// Fetches the commit that the forge has merged, unless that is here, so that [`up_to`] can tell what it has.
pub(crate) fn fetch_head(repository: &Repository, record: &Record, told: &PullRequest) -> Result<()> {
    if told.state == PullRequestState::Merged
        && told.head_commit.is_some_and(|tip| !repository.has_object(tip))
    {
        route::of(repository, record)?.fetch_head(repository, record, Prompting::Never)?;
    }
    Ok(())
}

/// Whether `base` has got `commit`, by a merge, a squash or a rebase.
fn is_in(repository: &Repository, record: &Record, base: Oid, commit: Oid) -> Result<bool> {
    let Some(shared) = repository.merge_base(base, commit)? else { return Ok(false) };
    if shared == commit || shared == base {
        return Ok(shared == commit);
    }
    let work = Work::new(repository, repository.tree_of(shared)?, repository.tree_of(commit)?)?;
    if work.landed_in(base, commit)?.is_some() {
        return Ok(true);
    }
    // The squash may have a reviewer's changes, or have been reverted. Its subject still ends in the number.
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
