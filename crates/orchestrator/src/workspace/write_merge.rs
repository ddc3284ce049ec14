//! Putting the result of a merge in a session's environment.

use strawpot_git::{Marked, Oid, Repository, linked, markers, private};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use crate::environment::GitDirectory;
use crate::history::borrowed;
use crate::model::{Error, Result};
use crate::store::LockedSession;

/// Writes the `marked` files, and returns the commit that `commit` makes of their tree without the markers.
/// The environment's branch follows. `target` is the branch that was merged in, with its tip.
///
/// The files go first. Cut short, they look like the agent's own edits; HEAD alone would make
/// it look as if the agent had reverted the target.
pub(crate) fn write_merge(
    repository: &Repository,
    isolation: &Isolation<'_>,
    session: &mut LockedSession,
    marked: &Marked,
    target: (&str, Oid),
    commit: impl FnOnce(Oid) -> Result<Oid>,
) -> Result<Oid> {
    let record = &session.record;
    let branch = record.branch()?;
    let observed = observe::observe(repository, isolation, record, &session.scratch()?)?;
    let Some(Observed { export, snapshot: Some(snapshot), .. }) = observed else {
        return Err(Error::NoEnvironment(record.id.clone()));
    };
    let unmarked = markers::resolved_as(repository, marked, snapshot.tree)?;
    let merge = commit(unmarked)?;
    snapshot.switch(repository, marked.tree, unmarked)?;
    match &export.git {
        GitDirectory::Linked(git_dir) => {
            snapshot.install_index(repository, git_dir)?;
            linked::return_to_branch(repository, git_dir, branch)?;
        }
        GitDirectory::Private(git_dir) => {
            snapshot.install_index(repository, git_dir)?;
            private::advance(repository, git_dir, &[(branch, merge), target], record.base()?)?;
        }
        GitDirectory::None => {}
    }
    isolation.sync_to_environment(record, &record.environment)?;
    let (target_branch, target_tip) = target;
    borrowed::note(&mut session.record, [borrowed::from_branch(target_tip, target_branch)]);
    Ok(merge)
}
