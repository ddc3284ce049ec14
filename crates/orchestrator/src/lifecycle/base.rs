//! Where a session starts from, where its work goes, and what it will not see.

use std::path::{Path, PathBuf};
use std::time::Duration;

use strawpot_git::{Authorship, EntryKind, Repository, branch_ref, in_cone, is_valid_branch_name};

use crate::context::Context;
use crate::session::{Borrowed, Record};
use crate::suggest::nearest;
use crate::{Error, MergeStrategy, Notice, Oid, Result, Step};

const FETCH_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Base {
    pub(super) commit: Oid,
    pub(super) name: String,
    /// The full name of the branch, local or remote, that the commit is the tip of.
    pub(super) branch: Option<String>,
    pub(super) target: Option<String>,
    pub(super) dirty: bool,
}

impl Context {
    pub(super) fn current_branch(&self) -> Result<Option<String>> {
        let repository = self.project.git()?;
        Ok(repository.head_branch(
            self.project.checkout().map_or(repository.common_dir(), |checkout| &checkout.git_dir),
        )?)
    }

    fn head(&self) -> Result<Option<Oid>> {
        let repository = self.project.git()?;
        Ok(repository.head_commit(
            self.project.checkout().map_or(repository.common_dir(), |checkout| &checkout.git_dir),
        )?)
    }

    pub(crate) fn resolve_base(&self, wanted: &str) -> Result<Base> {
        let repository = self.project.git()?;
        let current = self.current_branch()?;
        let keyword = wanted.to_lowercase();
        if keyword == "head" || keyword == "dirty" {
            let commit = self.head()?.ok_or(Error::NoCommits)?;
            let name = current.clone().unwrap_or_else(|| commit.short());
            return Ok(Base {
                commit,
                name,
                branch: current.as_deref().map(branch_ref),
                target: current,
                dirty: keyword == "dirty" && self.project.checkout().is_some(),
            });
        }
        if keyword == "fresh" {
            return self.fresh_base(repository, current);
        }
        let branch = wanted.strip_prefix("refs/heads/").unwrap_or(wanted);
        if let Some(commit) = repository.branch_tip(branch)? {
            return Ok(Base {
                commit,
                name: branch.to_owned(),
                branch: Some(branch_ref(branch)),
                target: Some(branch.to_owned()),
                dirty: false,
            });
        }
        match repository.resolve_commit(wanted)? {
            Some(commit) => {
                let remote = format!("refs/remotes/{}", wanted.trim_start_matches("refs/remotes/"));
                let is_remote = is_valid_branch_name(wanted) && repository.read_ref(&remote)? == Some(commit);
                Ok(Base {
                    commit,
                    name: wanted.to_owned(),
                    branch: is_remote.then_some(remote),
                    target: current,
                    dirty: false,
                })
            }
            None if self.head()?.is_none() => Err(Error::NoCommits),
            None => Err(Error::UnknownRevision(wanted.to_owned())),
        }
    }

    fn fresh_base(&self, repository: &Repository, current: Option<String>) -> Result<Base> {
        let remote = repository.followed_remote(current.as_deref()).ok_or(Error::NoRemoteDefault)?;
        let fetched = {
            let _working = self.working(Step::Fetching);
            repository.fetch(&remote, FETCH_LIMIT)
        };
        let told = fetched.as_ref().ok().cloned().flatten();
        let Some(branch) =
            told.map_or_else(|| repository.remote_default_branch(&remote), |told| Ok(Some(told)))?
        else {
            return Err(fetched.err().map_or(Error::NoRemoteDefault, Error::from));
        };
        let name = format!("{remote}/{branch}");
        if let Err(cause) = fetched {
            self.notice(Notice::FetchFailed { base: name.clone(), cause: cause.to_string() });
        }
        let tracking = format!("refs/remotes/{name}");
        let commit = repository.read_ref(&tracking)?.ok_or(Error::NoRemoteDefault)?;
        let target = if repository.branch_tip(&branch)?.is_some() { Some(branch) } else { current };
        Ok(Base { commit, name, branch: Some(tracking), target, dirty: false })
    }

    /// Notes whose commits the session starts with: those of its target, and those of the `branch` that is at `base`.
    pub(super) fn note_borrowed(&self, record: &mut Record, base: Oid, branch: Option<String>) -> Result<()> {
        let repository = self.project.git()?;
        let target = record.target.as_deref().map(branch_ref);
        if let Some((target, tip)) = target.clone().zip(record.target_tip(repository)?) {
            record.target_moves = repository.former_values(&target)?.len();
            record.borrow(repository.merge_base(tip, base)?.map(|shared| Borrowed::new(shared, target)));
        }
        let Some(from) = branch.filter(|branch| Some(branch) != target.as_ref()) else { return Ok(()) };
        let named = from.rsplit('/').next().and_then(|id| self.load(id).ok().flatten());
        let lender = named.filter(|other| other.branch().is_ok_and(|branch| branch_ref(branch) == from));
        record.borrow(lender.iter().flat_map(Record::all_borrowed));
        record.borrow([Borrowed { commit: base, from, outlives_branch: lender.is_none() }]);
        Ok(())
    }

    /// The local branch that `name` means, which must exist.
    pub(super) fn existing_branch(&self, name: &str) -> Result<String> {
        let repository = self.project.git()?;
        let name = name.strip_prefix("refs/heads/").unwrap_or(name);
        if repository.branch_tip(name)?.is_some() {
            return Ok(name.to_owned());
        }
        let branches = repository.list_refs(&branch_ref(""))?;
        let names = branches.iter().filter_map(|(full_name, _)| full_name.strip_prefix("refs/heads/"));
        Err(Error::UnknownBranch { name: name.to_owned(), nearest: nearest(name, names) })
    }

    /// Commits the user's uncommitted work inside `cone` on top of `base`, without touching it.
    pub(crate) fn snapshot_checkout(
        &self,
        base: Oid,
        cone: &[PathBuf],
        excluded: &[PathBuf],
        scratch: &Path,
    ) -> Result<Oid> {
        let repository = self.project.git()?;
        let Some(checkout) = self.project.checkout() else { return Ok(base) };
        if let Some(operation) = repository
            .paused_operation(&checkout.git_dir)?
            .filter(|operation| *operation != crate::Operation::Bisect)
        {
            return Err(Error::CheckoutPaused(operation));
        }
        let outside = std::cell::RefCell::new(Vec::new());
        let wanted = |path: &Path| {
            if !in_cone(cone, path) {
                outside.borrow_mut().push(path.to_owned());
            }
            in_cone(cone, path) && !excluded.iter().any(|excluded| path.starts_with(excluded))
        };
        let (tree, mut left_out) =
            repository.working_tree(checkout, repository.tree_of(base)?, &wanted, scratch)?;
        left_out.extend(outside.into_inner());
        left_out.extend(repository.hidden_edits(checkout, tree, scratch)?);
        left_out.sort();
        left_out.dedup();
        if !left_out.is_empty() {
            self.notice(Notice::NotInSnapshot(left_out));
        }
        Ok(repository.commit(
            tree,
            &[base],
            "Uncommitted work at the start of a session",
            Authorship::Safekeeping,
        )?)
    }

    /// Every folder of `cone` must be one in `tree`.
    pub(super) fn check_cone(&self, cone: &[PathBuf], commit: Oid) -> Result<()> {
        let repository = self.project.git()?;
        for path in cone {
            let tree = repository.tree_of(commit)?;
            if repository.entry_at(tree, path)?.is_none_or(|entry| entry.kind != EntryKind::Folder) {
                return Err(Error::BadSparsePath {
                    path: path.clone(),
                    nearest: nearest_folder(repository, tree, path, self.project.subfolder())?,
                });
            }
        }
        Ok(())
    }

    /// What the user has that the session does not, and what landing would bring along.
    pub(super) fn base_notices(&self, record: &Record, fresh: bool) -> Result<Vec<Notice>> {
        let (repository, base) = (self.project.git()?, record.base()?);
        let mut notices = Vec::new();
        let tip = record.target_tip(repository)?;
        if record.snapshot.is_none() {
            let uncommitted =
                self.project.checkout().map_or(Ok(0), |checkout| repository.count_uncommitted(checkout))?;
            let unpushed = self
                .head()?
                .filter(|_| fresh)
                .map_or(Ok(Vec::new()), |head| repository.commits_since(head, &[base]))?
                .len();
            if uncommitted + unpushed > 0 {
                notices.push(Notice::LeftBehind { uncommitted, unpushed });
            }
        }
        let (Some(target), Some(tip), false) = (&record.target, tip, record.read_only) else {
            return Ok(notices);
        };
        let (target, tip) = match (record.config.session.merge_strategy, repository.push_remote(target)) {
            (MergeStrategy::Pr | MergeStrategy::Auto, Some(remote)) => {
                let upstream = format!("{remote}/{target}");
                (upstream.clone(), repository.read_ref(&format!("refs/remotes/{upstream}"))?.unwrap_or(tip))
            }
            (MergeStrategy::Ask | MergeStrategy::Merge | MergeStrategy::Branch, _) => (target.clone(), tip),
            _ => return Ok(notices),
        };
        if let commits @ 1.. = repository.commits_since(base, &[tip])?.len() {
            notices.push(Notice::BringsCommits { commits, target });
        }
        Ok(notices)
    }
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
    let (mut tree, mut found) = (root, Vec::new());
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
