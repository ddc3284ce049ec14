//! Looking at an environment, without changing a ref or any of the agent's files.

use std::path::Path;

use strawpot_fs::lstat;
use strawpot_git::{
    Observer, Oid, Repository, Snapshot, SnapshotRequest, WorkState, attributes, linked, private,
};

use super::isolation::Isolation;
use super::left_out::{self, LeftOut};
use crate::environment::{Export, GitDirectory};
use crate::history::{borrowed, rewrite};
use crate::model::{Error, Result};
use crate::store::Record;
use crate::store::format::Borrowed;

/// An environment as it is now.
pub(super) struct Observed {
    pub(super) export: Export,
    /// What the environment's git directory says.
    pub(super) state: WorkState,
    pub(super) real_head: Oid,
    /// What the files are a change to: `real_head`, less what strawpot and `setup` put there.
    pub(super) head: Oid,
    /// `None` if the folder is gone.
    pub(super) snapshot: Option<Snapshot>,
    /// What has come into `head` from other branches since the last capture.
    pub(super) merged_in: Vec<Borrowed>,
    pub(super) left_out: LeftOut,
}

impl Observed {
    /// Whether the environment has a repository of its own.
    pub(super) fn is_private(&self) -> bool {
        matches!(self.export.git, GitDirectory::Private(_))
    }

    /// Whether the agent has switched to another branch than the session's, or to none.
    pub(super) fn has_left_branch(&self, record: &Record) -> bool {
        self.export.git.path().is_some() && self.state.branch != record.environment.branch
    }
}

/// `None` if the session has no environment, or that is lost.
pub(super) fn observe(
    repository: &Repository,
    isolation: &Isolation<'_>,
    record: &Record,
    scratch: &Path,
) -> Result<Option<Observed>> {
    let runs_on_host = isolation.runs_on_host(record)?;
    if !record.status.environment_is_ready() {
        return Ok(None);
    }
    let Some(export) = isolation.export(record)? else { return Ok(None) };
    let mut state = match &export.git {
        GitDirectory::Linked(git_dir) => linked::work_state(repository, git_dir)?,
        GitDirectory::Private(git_dir) => private::import(repository.lasting(), git_dir, scratch)?,
        GitDirectory::None => WorkState::default(),
    };
    state.worktrees.retain(|path| !runs_on_host || path.exists());
    let real_head =
        state.head.or(repository.branch_tip(record.branch()?)?).map_or_else(|| record.work(), Ok)?;

    // A private HEAD does not follow capture's commits, as a linked one does.
    let captured_head = record.captured.work.filter(|_| record.captured.private_head == Some(real_head));
    let (mut head, merged_in) = match captured_head {
        Some(work) => (work, Vec::new()),
        None => {
            let merged_in = borrowed::newly_in(repository, record, real_head, &state.made_here)?;
            (without_provided_files(repository, record, real_head, &merged_in)?, merged_in)
        }
    };

    let mut left_out = LeftOut::default();
    let mut snapshot = None;
    if lstat(&export.files)?.is_some_and(|found| found.is_dir()) {
        let mut taken = observer(repository, record, head)?
            .snapshot(&snapshot_request(&export, record, head, scratch))?;
        if matches!(export.git, GitDirectory::Private(_)) && captured_head.is_none() {
            // On this host a private repository has the project's filters, but its own store for Git LFS.
            let filters: Vec<_> = attributes::clean_filters(repository)
                .filter(|name| !runs_on_host || *name == "lfs")
                .collect();
            head = rewrite::with_filtered_files_of(repository, record, head, &taken, &filters)?;
        }
        taken.unreadable.extend(export.elsewhere.iter().flat_map(|it| it.unreadable.clone()));
        left_out = left_out::remove_from(repository, record, &export.files, head, &mut taken)?;
        snapshot = Some(taken);
    }
    Ok(Some(Observed { export, state, real_head, head, snapshot, merged_in, left_out }))
}

/// `head`, with its new commits remade so that they hold nothing that strawpot or `setup` put there.
fn without_provided_files(
    repository: &Repository,
    record: &Record,
    head: Oid,
    merged_in: &[Borrowed],
) -> Result<Oid> {
    let mut others = rewrite::others_commits(repository, record)?;
    others.extend(merged_in.iter().map(|borrowed| borrowed.commit));
    let head = rewrite::without_never_land(repository, record, head, &others)?;
    left_out::without_setups_changes(repository, record, head, &others)
}

pub(super) fn snapshot_request<'a>(
    export: &'a Export,
    record: &'a Record,
    head: Oid,
    scratch: &'a Path,
) -> SnapshotRequest<'a> {
    SnapshotRequest {
        work_tree: &export.files,
        head,
        agent_git_dir: export.git.path(),
        excluded: &record.files.never_land,
        touched: export.touched.as_deref(),
        elsewhere: export.elsewhere.as_ref().map(|it| &it.repositories),
        scratch,
    }
}

/// Our own index of the environment's files. If that is gone it starts anew, from the commit that was
/// checked out or else from `head`.
pub(super) fn observer(repository: &Repository, record: &Record, head: Oid) -> Result<Observer> {
    let environment = &record.environment;
    let observer = Observer::new(repository, &environment.name);
    if !observer.exists() {
        if !environment.sparse.is_empty() {
            return Err(Error::Internal("the record of the sparse checkout's files is gone".to_owned()));
        }
        observer.start(environment.commit.unwrap_or(head), None)?;
    }
    Ok(observer)
}
