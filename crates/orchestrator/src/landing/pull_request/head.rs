//! What has become of a pull request's branch, and how the work is joined with it. Nothing here changes a session.

use std::collections::BTreeSet;

use strawpot_git::{Oid, Repository, commit, reflog};

use crate::history::fork::{Fork, ForkKind};
use crate::history::landed::Work;
use crate::model::Result;
use crate::store::Record;

/// A branch that was at `published` when the work last had all of it, and is at `tip` now.
pub(super) struct Head<'a> {
    pub(super) repository: &'a Repository,
    pub(super) record: &'a Record,
    pub(super) published: Oid,
    pub(super) tip: Oid,
    /// The tip of the pull request's base, if the remote has that.
    pub(super) base: Option<Oid>,
}

impl Head<'_> {
    /// Where the work and the branch part; `None` if the work can be pushed over it as it is.
    pub(super) fn fork(&self) -> Result<Option<Fork>> {
        let Self { repository, record, published, tip, .. } = *self;
        let work = record.work()?;
        let has_published = repository.contains(work, published)?;
        if !repository.contains(tip, published)? {
            // Someone has rewritten the branch. What they took out stays out, unless the agent has followed them.
            let has_followed = !has_published && repository.contains(work, tip)?;
            let kept = self.without_dropped()?.0;
            return (!has_followed).then(|| Fork::without(repository, record, Some(kept))).transpose();
        }
        if repository.contains(work, tip)? {
            return Ok(None);
        }
        if has_published || !self.work_has_others_commits()? {
            return Fork::by_history(repository, record, tip).map(Some);
        }
        // The agent has rewritten commits that were pushed, and has lost nobody else's.
        let tree = repository.tree_of(published)?;
        let fork = Fork { commit: published, tree, kind: ForkKind::Recorded, has_withdrawn: false };
        Ok((tip != published).then_some(fork))
    }

    /// `published`, less those of the session's last commits of which the branch has no trace; and their count.
    /// That is what a force-push from a stale clone leaves.
    pub(super) fn without_dropped(&self) -> Result<(Oid, usize)> {
        let Self { repository, published, tip, .. } = *self;
        let on_branch = lineages(repository, tip, &[published])?;
        let (mut kept, mut count) = (published, 0);
        let mut dropped = (kept, count);
        loop {
            let commit = commit::read(repository, kept)?;
            let [parent] = commit.parents[..] else { break };
            let is_own = !self.others().contains(&kept) && !self.is_in_base(kept)?;
            if !is_own || repository.contains(tip, kept)? || on_branch.contains(&commit.lineage()) {
                break;
            }
            (kept, count) = (parent, count + 1);
            // A squash has none of the commits either, but it has their changes.
            let changes = Work::new(repository, repository.tree_of(kept)?, repository.tree_of(published)?)?;
            if changes.is_absent_from(repository.tree_of(tip)?)? {
                dropped = (kept, count);
            }
        }
        Ok(dropped)
    }

    /// The commits on the branch that others have made.
    pub(super) fn others_commits(&self) -> Result<Vec<Oid>> {
        let Self { repository, record, published, tip, base } = *self;
        let mut own = BTreeSet::new();
        for id in repository
            .commits_since(record.work()?, &Vec::from_iter(base.into_iter().chain(record.start.base)))?
        {
            own.extend((!self.others().contains(&id)).then_some(commit::read(repository, id)?.lineage()));
        }
        let mut others = Vec::new();
        for id in self.others() {
            others.extend(repository.still_contains(tip, *id)?.then_some(*id));
        }
        for id in repository.commits_since(tip, &Vec::from_iter(base.into_iter().chain([published])))? {
            let commit = commit::read(repository, id)?;
            // One of the session's that they have amended or rebased is still the session's.
            others.extend((commit.parents.len() == 1 && !own.contains(&commit.lineage())).then_some(id));
        }
        Ok(others)
    }

    fn work_has_others_commits(&self) -> Result<bool> {
        let (repository, work) = (self.repository, self.record.work()?);
        let in_work = lineages(repository, work, &[self.published])?;
        for id in self.others().iter().filter(|id| repository.has_object(**id)) {
            if !repository.contains(work, *id)?
                && !in_work.contains(&commit::read(repository, *id)?.lineage())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn others(&self) -> &[Oid] {
        self.record.landings.publication.as_ref().map_or(&[], |publication| &publication.others)
    }

    fn is_in_base(&self, commit: Oid) -> Result<bool> {
        for tip in self.base.into_iter().chain(self.record.start.base) {
            if self.repository.contains(tip, commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn lineages(repository: &Repository, tip: Oid, known: &[Oid]) -> Result<BTreeSet<Vec<u8>>> {
    let commits = repository.commits_since(tip, known)?;
    commits.into_iter().map(|id| Ok(commit::read(repository, id)?.lineage())).collect()
}

/// For a branch that we have never pushed to: the last of its commits that the session's agent has made.
pub(super) fn pushed_by_agent(
    repository: &Repository,
    record: &Record,
    tip: Oid,
    base: Option<Oid>,
) -> Result<Option<Oid>> {
    let mut made_here = Vec::new();
    // After a merge the branch's reflog also tells of the pull request that is over.
    if !record.landings.are_any() {
        made_here = reflog::made_on(repository, record.branch()?)?;
    }
    let known = Vec::from_iter(base.into_iter().chain(record.start.base));
    for id in repository.commits_since(tip, &known)?.into_iter().rev() {
        if made_here.contains(&id) || repository.contains(record.work()?, id)? {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

/// The commits of a branch that has just been claimed which the session is not known to have made.
/// Its agent may have pulled them.
pub(super) fn not_made_here(repository: &Repository, record: &Record, base: Option<Oid>) -> Result<Vec<Oid>> {
    let Some(published) = record.landings.published else { return Ok(Vec::new()) };
    let made_here = reflog::made_on(repository, record.branch()?)?;
    let mut commits =
        repository.commits_since(published, &Vec::from_iter(base.into_iter().chain(record.start.base)))?;
    commits.retain(|id| !made_here.contains(id));
    Ok(commits)
}
