//! Putting the result of a merge in a session's environment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::lstat;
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
    /// Where `files` differs from the snapshot.
    changed: BTreeSet<PathBuf>,
    /// The commit that the environment was at.
    pub(crate) head: Oid,
    /// Whether that is on the session's branch, with no merge or the like half done.
    pub(crate) is_settled: bool,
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
        let is_settled =
            observed.as_ref().is_some_and(|it| !it.has_left_branch(record) && it.state.paused.is_none());
        let Some(Observed { export, snapshot: Some(snapshot), head, .. }) = observed else {
            return Err(Error::NoEnvironment(record.id.clone()));
        };
        let captured = repository.tree_of(arrival.from)?;
        Ok(match merge::around_edits(repository, captured, snapshot.tree, arrival.files)? {
            Merged::Clean(files) => {
                let changed = repository.changed_paths(snapshot.tree, files)?;
                Some(Self { export, snapshot, files, changed, head, is_settled })
            }
            Merged::Conflict(_) => None,
        })
    }

    /// The ignored files and folders that [`Self::write`] would overwrite.
    pub(crate) fn in_the_way(&self) -> Result<Vec<PathBuf>> {
        let changed = &self.changed;
        let mut found = BTreeSet::new();
        for ignored in &self.snapshot.ignored {
            found.extend(ignored.ancestors().skip(1).any(|it| changed.contains(it)).then_some(ignored));
            for path in changed.range(ignored.clone()..).take_while(|path| path.starts_with(ignored)) {
                if self.export.elsewhere.is_some() || !is_free(&self.export.files, path)? {
                    found.insert(path);
                }
            }
        }
        Ok(found.into_iter().cloned().collect())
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
        isolation.fill_in(record, &record.environment, &Vec::from_iter(self.changed.clone()))?;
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

/// Whether a file can be made at `path` without replacing anything.
fn is_free(root: &Path, path: &Path) -> Result<bool> {
    let mut at = root.to_owned();
    for part in path {
        at.push(part);
        match lstat(&at)? {
            Some(found) if found.is_dir() => {}
            found => return Ok(found.is_none()),
        }
    }
    Ok(false)
}
