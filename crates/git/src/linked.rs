//! Linked worktrees, registered and unregistered by a single rename.
//!
//! `git worktree add` writes its files one by one: a neighbour that reads them half-written fails,
//! and a kill in between breaks `git branch` for the whole repository.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, children, kill_point, remove_within, rename, sync_all, write_synced};

use crate::command::Git;
use crate::tool_data::{self, unknown_data};
use crate::worktree_config::WorktreeConfig;
use crate::{
    Checkout, Expect, Oid, Operation, RefUpdate, Repository, Result, branch_ref, permissions, ref_storage,
    reflog,
};

/// The state of an environment's git directory, read as data.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkState {
    /// The commit that HEAD is at; `None` on a branch with no commit yet.
    pub head: Option<Oid>,
    /// The branch that HEAD names; `None` if it is detached.
    pub branch: Option<String>,
    /// What the agent has left unfinished.
    pub paused: Option<Operation>,
    /// Commits that HEAD has been moved away from, or that only this environment's refs hold.
    pub left_behind: Vec<Oid>,
    /// The worktrees that were added to a private repository, by the paths that its agent saw.
    pub worktrees: Vec<PathBuf>,
    /// The commits that were made in the environment, as far as its reflog tells.
    pub made_here: BTreeSet<Oid>,
    /// The branches that HEAD has been switched to.
    pub visited: BTreeSet<String>,
    /// What other tools have stored in its git directory, and when they last did.
    pub tool_data: Vec<(PathBuf, std::time::SystemTime)>,
}

/// A worktree that strawpot owns, registered or not.
#[derive(Clone, Debug)]
pub struct LinkedWorktree {
    repository: Repository,
    checkout: Checkout,
    /// Where the git directory is put together, and taken apart, out of git's sight.
    draft: PathBuf,
}

impl LinkedWorktree {
    /// Names a worktree at `path` without creating it. `name` is its folder under `.git/worktrees`, and
    /// must never be used twice.
    pub fn new(repository: &Repository, name: &str, path: &Path) -> Self {
        let git_dir = repository.common_dir().join("worktrees").join(name);
        let draft = repository.strawpot_dir().join(format!("{name}.draft"));
        Self {
            repository: repository.clone(),
            checkout: Checkout { work_tree: path.to_owned(), git_dir },
            draft,
        }
    }

    /// The worktree's folder under `.git/worktrees`, which exists only while it is registered.
    pub fn git_dir(&self) -> &Path {
        &self.checkout.git_dir
    }

    /// Makes the folder, new or not, a worktree on `branch`, or detached at `commit`. The worktree is
    /// locked, so that `git worktree prune` spares it when its folder is out of sight.
    pub fn register(&self, branch: Option<&str>, commit: Oid) -> Result<()> {
        fs::create_dir_all(&self.checkout.work_tree).doing("create", &self.checkout.work_tree)?;
        make_git_dir(&self.repository, &self.draft, branch, commit)?;
        let link = self.checkout.work_tree.join(".git");
        write_line(&self.draft.join("locked"), "", Path::new("in use by strawpot"))?;
        write_line(&self.draft.join("gitdir"), "", &link)?;
        write_line(&link, "gitdir: ", self.git_dir())?;
        let repository = &self.repository;
        finish_git_dir(repository, &self.draft, &[link, self.checkout.work_tree.clone()])?;
        let own_refs = ref_storage::refs_dir_of(repository, &self.draft);
        if own_refs != self.draft {
            rename(&own_refs, &ref_storage::refs_dir_of(repository, self.git_dir()))?;
        }
        // git removes the `worktrees` folder whenever it is empty.
        retry_if_parent_vanishes(repository, self.git_dir(), || rename(&self.draft, self.git_dir()))?;
        sync_git_dir_path(self.git_dir())
    }

    /// Makes the folder and its git directory name each other again, after either was moved.
    pub fn repair(&self) -> Result<()> {
        let is_intact = self.git_dir().is_dir() && self.checkout.work_tree.join(".git").is_file();
        if is_intact {
            let link = self.checkout.work_tree.join(".git");
            write_synced(&self.git_dir().join("gitdir"), &line("", &link))?;
            write_synced(&link, &line("gitdir: ", self.git_dir()))?;
        }
        Ok(())
    }

    /// Writes the files of HEAD that lie in the folders of `cone`, or directly in their parents.
    pub fn populate(&self, cone: &[PathBuf]) -> Result<()> {
        WorktreeConfig::lock(&self.repository)?.set_cone(&self.checkout, cone)?;
        let git = self
            .checkout
            .git("read-tree --reset -u --no-recurse-submodules HEAD")
            .config("core.splitIndex=false");
        self.repository.with_checkout_workers(git).config("core.ignoreStat=false").run()?;
        let written =
            ["index", "config.worktree", "info/sparse-checkout"].map(|name| self.git_dir().join(name));
        Ok(sync_all(&written)?)
    }

    /// Takes a copy of the index in `index_dir`, which describes files that are already there.
    pub fn take_index(&self, index_dir: &Path) -> Result<()> {
        crate::index::FolderMarks::copy(index_dir, self.git_dir());
        crate::index::install_index(&self.repository, &index_dir.join("index"), self.git_dir())
    }

    /// Makes git forget the worktree, if it is registered. Its files and its branch stay.
    pub fn unregister(&self) -> Result<()> {
        let strawpot_dir = self.repository.strawpot_dir();
        remove_within(&strawpot_dir, &self.draft)?;
        if self.git_dir().exists() {
            retry_if_parent_vanishes(&self.repository, &self.draft, || rename(self.git_dir(), &self.draft))?;
            remove_within(&strawpot_dir, &self.draft)?;
        }
        ref_storage::remove_refs_of(&self.repository, &self.draft)?;
        ref_storage::remove_refs_of(&self.repository, self.git_dir())?;
        WorktreeConfig::release(&self.repository)?;
        // These folders go only if they are empty.
        let _ = fs::remove_dir(self.repository.common_dir().join("worktrees"));
        let _ = fs::remove_dir(strawpot_dir);
        Ok(())
    }
}

/// Makes a git directory, two levels below the common one, that shares all but HEAD and the index.
/// [`finish_git_dir`] must follow.
pub(crate) fn make_git_dir(
    repository: &Repository,
    git_dir: &Path,
    branch: Option<&str>,
    commit: Oid,
) -> Result<()> {
    let common_dir = Path::new("../..");
    retry_if_parent_vanishes(repository, git_dir, || fs::create_dir(git_dir).doing("create", git_dir))?;
    write_line(&git_dir.join("commondir"), "", common_dir)?;
    tool_data::link_filter_folders(repository, git_dir, common_dir)?;
    if !ref_storage::is_plain(repository) {
        write_line(&git_dir.join("HEAD"), "ref: ", Path::new("refs/heads/.invalid"))?;
    }
    let head = ref_storage::make_refs_dir(repository, git_dir)?.join("HEAD");
    let git = match (branch, ref_storage::is_reftable(repository)) {
        (Some(branch), false) => return write_line(&head, "ref: ", branch_ref(branch).as_ref()),
        (None, false) => return write_line(&head, "", commit.to_string().as_ref()),
        (Some(branch), true) => Git::new(git_dir, "symbolic-ref HEAD").arg(branch_ref(branch)),
        (None, true) => Git::new(git_dir, "update-ref --no-deref HEAD").oid(commit),
    };
    git.env("GIT_DIR", git_dir).run().map(drop)
}

/// Gives a new git directory the permissions that git would, and syncs it together with `others`.
pub(crate) fn finish_git_dir(repository: &Repository, git_dir: &Path, others: &[PathBuf]) -> Result<()> {
    let own_refs = children(&ref_storage::refs_dir_of(repository, git_dir))?;
    let mut paths = BTreeSet::from_iter([children(git_dir)?, own_refs, vec![git_dir.to_owned()]].concat());
    paths.retain(|path| !path.is_symlink());
    permissions::make_shared(repository, &paths);
    ref_storage::sync_reftables(repository, &[git_dir.to_owned()])?;
    Ok(sync_all(&[Vec::from_iter(paths), others.to_vec()].concat())?)
}

/// Creates the parent of `path` and runs `action`, again if another process removes the empty parent.
pub(crate) fn retry_if_parent_vanishes<T>(
    repository: &Repository,
    path: &Path,
    action: impl Fn() -> strawpot_fs::Result<T>,
) -> Result<T> {
    let mut tries = 0;
    loop {
        // If the parent cannot be made, the action reports why.
        let _ = path.parent().map(fs::create_dir);
        permissions::make_shared(repository, path.parent());
        match action() {
            Err(error) if error.cause.kind() == std::io::ErrorKind::NotFound && tries < 20 => tries += 1,
            result => return Ok(result?),
        }
    }
}

/// Puts the HEAD of a linked worktree on `branch`, leaving its files and index alone.
pub fn return_to_branch(repository: &Repository, git_dir: &Path, branch: &str) -> Result<()> {
    if repository.head_branch(git_dir)?.as_deref() != Some(branch) {
        Git::new(git_dir, "symbolic-ref HEAD").env("GIT_DIR", git_dir).arg(branch_ref(branch)).run()?;
        ref_storage::sync_reftables(repository, &[git_dir.to_owned()])?;
    }
    Ok(())
}

/// Reads the state of the linked worktree with this `git_dir`.
pub fn work_state(repository: &Repository, git_dir: &Path) -> Result<WorkState> {
    let log = reflog::read(repository, git_dir, "HEAD")?;
    Ok(WorkState {
        head: repository.head_commit(git_dir)?,
        branch: repository.head_branch(git_dir)?,
        paused: repository.paused_operation(git_dir)?,
        left_behind: log.detached_commits_left().filter(|id| repository.has_object(*id)).collect(),
        worktrees: Vec::new(),
        made_here: log.made_here().collect(),
        visited: log.visited().collect(),
        tool_data: unknown_data(git_dir)?,
    })
}

/// Deletes `branch` if it is still at `expected` and checked out nowhere. Returns whether it is gone.
pub fn delete_branch(repository: &Repository, branch: &str, expected: Oid) -> Result<bool> {
    match repository.branch_tip(branch)? {
        None => Ok(true),
        Some(tip) if tip != expected || !repository.checkouts_of(branch)?.is_empty() => Ok(false),
        Some(tip) => repository
            .update_refs(&[RefUpdate::delete(branch_ref(branch), Expect::At(tip))], "strawpot")
            .map(|()| true),
    }
}

/// Syncs a git directory, and the folders above it up to the common one. Syncing the session's record
/// does not do that, since the record may be on another disk.
pub(crate) fn sync_git_dir_path(git_dir: &Path) -> Result<()> {
    Ok(sync_all(&Vec::from_iter(git_dir.ancestors().take(3).map(Path::to_owned)))?)
}

fn line(prefix: &str, value: &Path) -> Vec<u8> {
    [prefix.as_bytes(), value.as_os_str().as_bytes(), b"\n"].concat()
}

/// For a folder that nothing reads yet. The caller syncs its files together.
fn write_line(file: &Path, prefix: &str, value: &Path) -> Result<()> {
    kill_point("write");
    Ok(fs::write(file, line(prefix, value)).doing("write", file)?)
}
