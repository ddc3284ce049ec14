//! Looking at an environment, without changing a ref or any of the agent's files.

use std::path::Path;

use strawpot_git::{Observer, Snapshot, SnapshotRequest, WorkState};

use super::left_out::{self, LeftOut};
use crate::context::Context;
use crate::landing::{borrowed, rewrite};
use crate::session::{Borrowed, Record, Stage};
use crate::{Error, Export, GitDirectory, Oid, Protection, Result};

/// A look at a private repository fails if the agent's `git gc` moves its objects just then.
const MOST_GLANCES: usize = 5;

/// An environment as it is now.
pub(crate) struct Observed {
    pub(crate) export: Export,
    pub(super) state: WorkState,
    pub(super) real_head: Oid,
    /// What the files are a change to: that HEAD, less what strawpot and `setup` put there.
    pub(super) head: Oid,
    /// `None` if the folder is gone.
    pub(crate) snapshot: Option<Snapshot>,
    pub(super) merged_in: Vec<Borrowed>,
    pub(super) left_out: LeftOut,
}

impl Export {
    pub(super) fn request<'a>(
        &'a self,
        record: &'a Record,
        head: Oid,
        scratch: &'a Path,
    ) -> SnapshotRequest<'a> {
        SnapshotRequest {
            work_tree: &self.files,
            head,
            agent_git_dir: self.git.path(),
            excluded: &record.manifest,
            touched: self.touched.as_deref(),
            scratch,
        }
    }
}

impl Context {
    pub(crate) fn observe(&self, record: &Record, scratch: &Path) -> Result<Option<Observed>> {
        let (repository, environment) = (self.project.git()?, &record.environment);
        let strategy = self.strategy(&record.config.isolation)?;
        let export = if record.stage == Stage::Ready {
            self.block_on(strategy.export(&self.project, environment))?
        } else {
            None
        };
        let Some(export) = export else { return Ok(None) };
        let mut state = match &export.git {
            GitDirectory::Linked(git_dir) => repository.work_state(git_dir)?,
            GitDirectory::Private(git_dir) => repository.import_private(git_dir, scratch)?,
            GitDirectory::None => WorkState::default(),
        };
        let head =
            state.head.or(repository.branch_tip(record.branch()?)?).map_or_else(|| record.work(), Ok)?;
        let real_head = head;
        // A private HEAD does not follow capture's commits, as a linked one does.
        let known = record.captured.work.filter(|_| record.captured.seen == Some(real_head));
        let mut head = known.unwrap_or(real_head);
        let mut merged_in = Vec::new();
        if known.is_none() {
            merged_in = borrowed::newly_in(repository, record, head, &state.made_here)?;
            let mut others = rewrite::others_commits(repository, record)?;
            others.extend(merged_in.iter().map(|found| found.commit));
            head = rewrite::without_manifest(repository, record, head, &others)?;
            head = left_out::without_setups_changes(repository, record, head, &others)?;
        }
        let mut snapshot = None;
        if strawpot_fs::lstat(&export.files)?.is_some_and(|found| found.is_dir()) {
            snapshot = Some(self.observer(record, head)?.snapshot(&export.request(record, head, scratch))?);
        }
        let is_on_host = strategy.protection() < Protection::Host;
        if let (GitDirectory::Private(_), Some(snapshot), None) = (&export.git, &snapshot, known) {
            // On this host it has the project's filters, but a store of its own for Git LFS.
            let filters: Vec<_> =
                repository.clean_filters().filter(|name| !is_on_host || *name == "lfs").collect();
            head = rewrite::with_filtered_files_of(repository, record, head, snapshot, &filters)?;
        }
        state.worktrees.retain(|path| !is_on_host || path.exists());
        let left_out = match &mut snapshot {
            Some(snapshot) => left_out::apply(repository, record, &export.files, head, snapshot)?,
            None => LeftOut::default(),
        };
        Ok(Some(Observed { export, state, real_head, head, snapshot, merged_in, left_out }))
    }

    /// One that is gone starts anew, from the commit that was checked out or else from `head`.
    pub(super) fn observer(&self, record: &Record, head: Oid) -> Result<Observer> {
        let environment = &record.environment;
        let observer = Observer::new(self.project.git()?, &environment.name);
        if !observer.exists() {
            if !environment.sparse.is_empty() {
                return Err(Error::Internal("the record of the sparse checkout's files is gone".to_owned()));
            }
            observer.start(environment.commit.unwrap_or(head), None)?;
        }
        Ok(observer)
    }

    /// The HEAD and the tree of an environment whose agent may be at work, and what it has merged in.
    fn glance(&self, record: &Record) -> Result<Option<(Oid, Oid, Vec<Borrowed>)>> {
        if record.stage == Stage::Ready && record.is_from_another_boot() {
            self.mend_environment(&record.key);
            let mended = self.load(&record.key)?.filter(|now| !now.is_from_another_boot());
            return mended.map_or(Ok(None), |mended| self.glance(&mended));
        }
        let scratch = tempfile::tempdir().map_err(|error| Error::Internal(error.to_string()))?;
        let mut observed = self.observe(record, scratch.path());
        for _ in 1..MOST_GLANCES {
            if matches!(observed, Err(Error::Git(_) | Error::File(_))) {
                observed = self.observe(record, scratch.path());
            }
        }
        Ok(observed?.and_then(|observed| Some((observed.head, observed.snapshot?.tree, observed.merged_in))))
    }

    /// The two trees whose difference is the session's own work. With `live`, as it is right now.
    pub(crate) fn changed_trees(&self, record: &Record, live: bool) -> Result<(Oid, Oid)> {
        let (repository, work) = (self.project.git()?, record.work()?);
        let observed = if live { self.glance(record) } else { Ok(None) };
        // A folder that was being removed looks as if the agent had deleted its files.
        let is_intact = |now: &Record| now.uid == record.uid && now.stage == Stage::Ready;
        if live && record.stage == Stage::Ready && !self.load(&record.key)?.is_some_and(|now| is_intact(&now))
        {
            return self.changed_trees(&self.find(&record.uid)?, false);
        }
        match observed? {
            Some((head, tree, merged_in)) if (head, tree) != (work, repository.tree_of(work)?) => {
                let record =
                    Record { borrowed: [record.borrowed.clone(), merged_in].concat(), ..record.clone() };
                Ok((self.fork_point(&record, head)?.tree, tree))
            }
            _ => {
                // The target may have been rewritten since the last capture.
                let may_have_moved = live && !record.state.is_finished() && work != record.start_point()?;
                let fork = may_have_moved.then(|| self.fork_point(record, work)).transpose()?;
                let from = fork.filter(|fork| fork.commit != work).map(|fork| fork.tree);
                let from = from.or(record.captured.counted_from);
                Ok((from.unwrap_or(repository.tree_of(record.start_point()?)?), repository.tree_of(work)?))
            }
        }
    }
}
