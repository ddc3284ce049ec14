//! A session's git directory after a power cut.
//!
//! An agent's git syncs what it writes, but the user's git, run in the session, may not.

use std::path::Path;

use strawpot_fs::{remove_within, write_synced};

use crate::command::Git;
use crate::index::{Index, install_index};
use crate::ref_storage::{self, clear_stale_locks, locks_in};
use crate::reflog::{self, Reflog};
use crate::{
    EntryKind, Expect, Observer, Oid, RefUpdate, Repository, Result, SnapshotRequest, branch_ref, linked,
};

/// Whether all of `commit` can be read, given that all of `known_good` can.
fn is_complete(repository: &Repository, commit: Oid, known_good: Oid) -> Result<bool> {
    let git = repository.git("rev-list --quiet --objects --missing=allow-promisor");
    let is_complete =
        commit == known_good || git.oid(commit).arg(format!("^{known_good}")).output()?.status.success();
    Ok(is_complete && repository.has_object(commit))
}

/// Clears the locks in a session's git directory, which no process from before a restart can still hold.
pub fn clear_locks_of(repository: &Repository, git_dir: &Path) -> Result<()> {
    let own_refs = ref_storage::refs_dir_of(repository, git_dir);
    clear_stale_locks(&own_refs, [locks_in(&own_refs)?, locks_in(&own_refs.join("reftable"))?].concat())?;
    clear_stale_locks(git_dir, locks_in(git_dir)?)
}

/// Puts a linked worktree's `branch`, or its HEAD, back at `known_good` if the commit that it names
/// is lost. Returns whether either was.
pub fn mend_linked(repository: &Repository, git_dir: &Path, branch: &str, known_good: Oid) -> Result<bool> {
    let name = branch_ref(branch);
    let is_lost = |tip: Result<Option<Oid>>| match tip {
        Ok(Some(tip)) => Ok(!is_complete(repository, tip, known_good)?),
        Ok(None) => Ok(false),
        Err(_) if ref_storage::is_plain(repository) => Ok(true),
        Err(error) => Err(error),
    };
    let branch_is_lost = is_lost(repository.read_ref(&name))?;
    if branch_is_lost {
        if repository.read_ref(&name).is_err() {
            remove_within(repository.common_dir(), &repository.common_dir().join(&name))?;
        }
        repository.update_refs(&[RefUpdate::set(&name, known_good, Expect::Anything)], "strawpot: mend")?;
    }
    let head_is_blank =
        repository.head_branch(git_dir)?.is_none() && repository.head_commit(git_dir)?.is_none();
    let head_is_lost = head_is_blank || is_lost(repository.head_commit(git_dir))?;
    if head_is_lost && ref_storage::is_reftable(repository) {
        linked::return_to_branch(repository, git_dir, branch)?;
    } else if head_is_lost {
        write_synced(
            &ref_storage::refs_dir_of(repository, git_dir).join("HEAD"),
            format!("ref: {name}\n").as_bytes(),
        )?;
    }
    let names_lost_commit =
        |log: Reflog| log.values().any(|id| id != repository.null_id() && !repository.has_object(id));
    if branch_is_lost
        || head_is_lost
        || names_lost_commit(reflog::read(repository, git_dir, "HEAD")?)
        || names_lost_commit(reflog::read(repository, repository.common_dir(), &name)?)
    {
        let git = Git::new(git_dir, "reflog expire --stale-fix --expire=never --expire-unreachable=never");
        // This only spares `git fsck` a complaint, so its exit code does not matter.
        git.env("GIT_DIR", git_dir).args(["HEAD", &name]).output()?;
    }
    Ok(branch_is_lost || head_is_lost)
}

impl Observer {
    /// Whether the index in a linked worktree's `git_dir` names a file that is lost.
    pub fn stages_lost_files(&self, git_dir: &Path) -> Result<bool> {
        let Ok(staged) = Index::read(&self.repository, &git_dir.join("index")) else { return Ok(false) };
        let checked_out = Index::read(&self.repository, &self.git_dir.join("index"))?;
        Ok(staged.entries().any(|(path, entry)| {
            entry.kind != EntryKind::Submodule
                && checked_out.get(&crate::command::to_path(path)) != Some(entry)
                && !entry.id.0.is_empty_blob()
                && !self.repository.has_object(entry.id)
        }))
    }

    /// Gives the agent's git a new index with nothing staged, if its own is `stale` or cannot be read.
    pub fn mend_index(&self, request: &SnapshotRequest<'_>, stale: bool) -> Result<()> {
        let Some(git_dir) = request.agent_git_dir else { return Ok(()) };
        let repository = &self.repository;
        let file = git_dir.join("index");
        if !git_dir.is_dir() || (!stale && file.is_file() && Index::read(repository, &file).is_ok()) {
            return Ok(());
        }
        let index = self.scratch_index(request.work_tree, request.scratch)?;
        let changes = repository.diff_trees(index.write_tree()?, repository.tree_of(request.head)?)?;
        index.set(changes.iter().map(|change| (change.path.as_path(), change.after)))?;
        install_index(repository, &index.flush()?, git_dir)
    }
}
