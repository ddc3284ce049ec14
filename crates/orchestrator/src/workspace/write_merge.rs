//! Putting the result of a merge in a session's environment.

use strawpot_git::{Marked, Oid, Repository, linked, private};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use crate::environment::GitDirectory;
use crate::model::{Error, Result};
use crate::store::LockedSession;

/// Writes the `marked` files, and moves the environment's branch to `merge`, which has them without markers.
/// `target` is the local branch that was merged in, if any, with its tip.
///
/// The files go first. Cut short, they look like the agent's own edits; HEAD alone would make
/// it look as if the agent had reverted the target.
pub(crate) fn write_merge(
    repository: &Repository,
    isolation: &Isolation<'_>,
    session: &LockedSession,
    marked: &Marked,
    target: Option<(&str, Oid)>,
    merge: Oid,
) -> Result<()> {
    let record = &session.record;
    let branch = record.branch()?;
    let observed = observe::observe(repository, isolation, record, &session.scratch()?)?;
    let Some(Observed { export, snapshot: Some(snapshot), .. }) = observed else {
        return Err(Error::NoEnvironment(record.id.clone()));
    };
    snapshot.switch(repository, marked.tree, repository.tree_of(merge)?)?;
    match &export.git {
        GitDirectory::Linked(git_dir) => {
            snapshot.install_index(repository, git_dir)?;
            linked::return_to_branch(repository, git_dir, branch)?;
        }
        GitDirectory::Private(git_dir) => {
            snapshot.install_index(repository, git_dir)?;
            let branches = Vec::from_iter([(branch, merge)].into_iter().chain(target));
            private::advance(repository, git_dir, &branches, record.base()?)?;
        }
        GitDirectory::None => {}
    }
    isolation.sync_to_environment(record, &record.environment)
}
