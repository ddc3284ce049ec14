//! Resolving the commit that a session starts from, and checking what it asks for against that commit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use strawpot_git::{EntryKind, Oid, Repository, branch_ref, is_valid_branch_name, remote, status};

use crate::model::{Error, MergeStrategy, Notice, Reporter, Result, Step, nearest};
use crate::project::Project;
use crate::store::Record;

const FETCH_LIMIT: Duration = Duration::from_secs(10);

/// What `worktree.base_ref` came to.
#[derive(Clone)]
pub(crate) struct Base {
    pub(crate) commit: Oid,
    /// What to call the base in messages.
    pub(crate) name: String,
    /// The full name of the branch, local or remote, that the commit is the tip of.
    pub(crate) branch: Option<String>,
    /// The branch to land on, unless the user names another.
    pub(crate) target: Option<String>,
    /// Whether the user's uncommitted work comes on top.
    pub(crate) is_dirty: bool,
}

/// `wanted` is `head`, `dirty`, `fresh`, a branch or any other revision.
pub(crate) fn resolve(project: &Project, wanted: &str) -> Result<Base> {
    let repository = project.git()?;
    let current = project.current_branch()?;
    let keyword = wanted.to_lowercase();
    if keyword == "head" || keyword == "dirty" {
        let commit = project.head()?.ok_or(Error::NoCommits)?;
        return Ok(Base {
            commit,
            name: current.clone().unwrap_or_else(|| commit.short()),
            branch: current.as_deref().map(branch_ref),
            target: current,
            is_dirty: keyword == "dirty" && project.checkout().is_some(),
        });
    }
    if keyword == "fresh" {
        return fetch_fresh(repository, current, &project.reporter);
    }
    let branch = wanted.strip_prefix("refs/heads/").unwrap_or(wanted);
    if let Some(commit) = repository.branch_tip(branch)? {
        return Ok(Base {
            commit,
            name: branch.to_owned(),
            branch: Some(branch_ref(branch)),
            target: Some(branch.to_owned()),
            is_dirty: false,
        });
    }
    let Some(commit) = repository.resolve_commit(wanted)? else {
        return Err(if project.head()?.is_none() {
            Error::NoCommits
        } else {
            Error::UnknownRevision(wanted.to_owned())
        });
    };
    let remote = format!("refs/remotes/{}", wanted.trim_start_matches("refs/remotes/"));
    let is_remote = is_valid_branch_name(wanted) && repository.read_ref(&remote)? == Some(commit);
    Ok(Base {
        commit,
        name: wanted.to_owned(),
        branch: is_remote.then_some(remote),
        target: current,
        is_dirty: false,
    })
}

/// The tip of the remote's default branch. If the remote cannot be reached, that is as last fetched.
fn fetch_fresh(repository: &Repository, current: Option<String>, reporter: &Reporter) -> Result<Base> {
    let remote = remote::followed(repository, current.as_deref()).ok_or(Error::NoRemoteDefault)?;
    let fetched = {
        let _working = reporter.working(Step::Fetching);
        remote::fetch(repository, &remote, FETCH_LIMIT)
    };
    let default_branch = match &fetched {
        Ok(Some(branch)) => Some(branch.clone()),
        _ => remote::default_branch(repository, &remote)?,
    };
    let Some(branch) = default_branch else {
        return Err(fetched.err().map_or(Error::NoRemoteDefault, Error::from));
    };
    let name = format!("{remote}/{branch}");
    if let Err(cause) = fetched {
        reporter.notice(Notice::FetchFailed { base: name.clone(), cause: cause.to_string() });
    }
    let tracking = format!("refs/remotes/{name}");
    let commit = repository.read_ref(&tracking)?.ok_or(Error::NoRemoteDefault)?;
    let target = if repository.branch_tip(&branch)?.is_some() { Some(branch) } else { current };
    Ok(Base { commit, name, branch: Some(tracking), target, is_dirty: false })
}

/// The local branch that `name` means, which must exist.
pub(crate) fn existing_branch(repository: &Repository, name: &str) -> Result<String> {
    let name = name.strip_prefix("refs/heads/").unwrap_or(name);
    if repository.branch_tip(name)?.is_some() {
        return Ok(name.to_owned());
    }
    let branches = repository.list_refs(&branch_ref(""))?;
    let names = branches.iter().filter_map(|(full_name, _)| full_name.strip_prefix("refs/heads/"));
    Err(Error::UnknownBranch { name: name.to_owned(), nearest: nearest(name, names) })
}

/// Fails unless every path of the sparse `cone` is a folder in `commit`.
pub(crate) fn check_cone(project: &Project, cone: &[PathBuf], commit: Oid) -> Result<()> {
    let repository = project.git()?;
    for path in cone {
        let tree = repository.tree_of(commit)?;
        if repository.entry_at(tree, path)?.is_none_or(|entry| entry.kind != EntryKind::Folder) {
            let nearest = nearest_folder(repository, tree, path, project.subfolder())?;
            return Err(Error::BadSparsePath { path: path.clone(), nearest });
        }
    }
    Ok(())
}

/// Tries `path` from the caller's subfolder, and then corrects it name by name.
fn nearest_folder(
    repository: &Repository,
    root: Oid,
    path: &Path,
    subfolder: &Path,
) -> Result<Option<String>> {
    let from_subfolder = subfolder.join(path);
    if repository.entry_at(root, &from_subfolder)?.is_some_and(|entry| entry.kind == EntryKind::Folder) {
        return Ok(Some(from_subfolder.to_string_lossy().into_owned()));
    }
    let mut tree = root;
    let mut found = Vec::new();
    for name in path {
        let entries = repository.list_tree(tree)?;
        let is_file = entries.get(Path::new(name)).is_some_and(|entry| entry.kind != EntryKind::Folder);
        let folders = entries
            .iter()
            .filter(|(_, entry)| entry.kind == EntryKind::Folder)
            .filter_map(|(name, _)| name.to_str());
        let Some(best) = nearest(&name.to_string_lossy(), folders).filter(|_| !is_file) else { break };
        tree = entries.get(Path::new(&best)).map_or(tree, |entry| entry.id);
        found.push(best);
    }
    Ok((!found.is_empty()).then(|| found.join("/")))
}

/// What the user has that the session does not see. `is_fresh` says that the base is the remote's.
pub(crate) fn left_behind(project: &Project, record: &Record, is_fresh: bool) -> Result<Option<Notice>> {
    if record.has_dirty_base() {
        return Ok(None);
    }
    let repository = project.git()?;
    let uncommitted = project.checkout().map_or(Ok(0), status::count_uncommitted)?;
    let unpushed = match project.head()? {
        Some(head) if is_fresh => repository.commits_since(head, &[record.base()?])?.len(),
        _ => 0,
    };
    Ok((uncommitted + unpushed > 0).then_some(Notice::LeftBehind { uncommitted, unpushed }))
}

/// The commits of the base that the target lacks, and what the session's landing would do with them.
pub(crate) fn brought_along(repository: &Repository, record: &Record) -> Result<Option<Notice>> {
    let may_bring = !record.read_only && record.landings.published.is_none();
    let Some((target, tip)) = record.target_and_tip(repository)?.filter(|_| may_bring) else {
        return Ok(None);
    };
    let base = record.base()?;
    match (record.config.session.merge_strategy, remote::for_pull_requests(repository, &target)) {
        (MergeStrategy::Pr | MergeStrategy::Auto, Some(remote)) => {
            let upstream = format!("{remote}/{target}");
            let remote_tip = repository.read_ref(&format!("refs/remotes/{upstream}"))?.unwrap_or(tip);
            let commits = repository.commits_since(base, &[remote_tip])?.len();
            if commits > 0 && !repository.contains(tip, base)? && repository.is_published(base)? {
                return Ok(Some(Notice::BringsCommits { commits, target: upstream }));
            }
            Ok((commits > 0).then_some(Notice::UnpushedLeftOut { commits, base: upstream }))
        }
        (MergeStrategy::Ask | MergeStrategy::Merge | MergeStrategy::Branch, _) => {
            let commits = repository.commits_since(base, &[tip])?.len();
            Ok((commits > 0).then_some(Notice::BringsCommits { commits, target }))
        }
        _ => Ok(None),
    }
}
