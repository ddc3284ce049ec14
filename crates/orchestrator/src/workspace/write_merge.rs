//! Putting the result of a merge in a session's environment.

use std::path::Path;

use strawpot_git::{Merged, Oid, Repository, Snapshot, linked, merge, private};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use crate::environment::{Export, GitDirectory};
use crate::model::{Error, Result};
use crate::store::Record;
use crate::store::format::Arrival;

/// What is to be written in an environment.
pub(crate) struct MergeWriter {
    export: Export,
    snapshot: Snapshot,
    files: Oid,
    /// The commit that the environment was at.
    pub(crate) head: Oid,
}

impl MergeWriter {
    /// Edits that were made since the work was captured are kept. `None` if they are in the way of the `arrival`.
    pub(crate) fn prepare(
        repository: &Repository,
        isolation: &Isolation<'_>,
        record: &Record,
        scratch: &Path,
        arrival: &Arrival,
    ) -> Result<Option<Self>> {
        let observed = observe::observe(repository, isolation, record, scratch)?;
        let Some(Observed { export, snapshot: Some(snapshot), head, .. }) = observed else {
            return Err(Error::NoEnvironment(record.id.clone()));
        };
        let captured = repository.tree_of(arrival.from)?;
        Ok(match merge::around_edits(repository, captured, snapshot.tree, arrival.files)? {
            Merged::Clean(files) => Some(Self { export, snapshot, files, head }),
            Merged::Conflict(_) => None,
        })
    }

    /// Writes the files, and moves the environment's branch.
    ///
    /// The files go first: HEAD alone would make it look as if the agent had reverted the target.
    pub(crate) fn write(
        &self,
        repository: &Repository,
        isolation: &Isolation<'_>,
        record: &Record,
        arrival: &Arrival,
    ) -> Result<()> {
        let branch = record.branch()?;
        let changed = repository.changed_paths(self.snapshot.tree, self.files)?;
        isolation.fill_in(record, &record.environment, &Vec::from_iter(changed))?;
        self.snapshot.switch(repository, self.files, repository.tree_of(arrival.commit)?)?;
        match &self.export.git {
            GitDirectory::Linked(git_dir) => {
                self.snapshot.install_index(repository, git_dir)?;
                linked::return_to_branch(repository, git_dir, branch)?;
            }
            GitDirectory::Private(git_dir) => {
                self.snapshot.install_index(repository, git_dir)?;
                let target = arrival.local.iter().map(|(name, tip)| (name.as_str(), *tip));
                let branches = Vec::from_iter([(branch, arrival.commit)].into_iter().chain(target));
                private::advance(repository, git_dir, &branches, record.base()?)?;
            }
            GitDirectory::None => {}
        }
        isolation.sync_to_environment(record, &record.environment)
    }
}
