//! The environment's folder on this host: a checkout with a private repository.

use std::path::{Path, PathBuf};

use strawpot_fs::Context as _;
use strawpot_git::{EntryKind, Files, PrivateRepository, Repository, Sharing};
use strawpot_orchestrator::{Environment, Oid, Project, StrategyError, StrategyResult, blocking};

use crate::settings::Transfer;

pub(crate) fn repository_of(project: &Project) -> StrategyResult<Repository> {
    project.repository().cloned().ok_or_else(|| StrategyError::other("a container needs a git repository"))
}

fn commit_of(environment: &Environment) -> StrategyResult<Oid> {
    environment.commit.ok_or_else(|| StrategyError::other("a container needs a commit to check out"))
}

/// Returns the git directory.
pub(crate) async fn check_out(
    project: &Project,
    environment: &Environment,
    transfer: Transfer,
) -> StrategyResult<PathBuf> {
    let (repository, environment) = (repository_of(project)?, environment.clone());
    blocking(move || {
        let (git_dir, commit) = (environment.path.join(".git"), commit_of(&environment)?);
        std::fs::create_dir_all(&git_dir).doing("create", &git_dir)?;
        let sharing = if transfer == Transfer::Bind { Sharing::Objects } else { Sharing::Nothing };
        let private = PrivateRepository::new(&repository, &environment.name, &git_dir);
        private.create(environment.branch.as_deref(), commit, !environment.sparse.is_empty(), sharing)?;
        let files = Files { work_tree: &environment.path, index_dir: &git_dir, cone: &environment.sparse };
        repository.check_out(files, None, commit)?;
        Ok(git_dir)
    })
    .await
}

pub(crate) async fn remove(project: &Project, environment: &Environment) -> StrategyResult<()> {
    let (repository, environment) = (repository_of(project)?, environment.clone());
    blocking(move || {
        environment.remove_files()?;
        Ok(PrivateRepository::new(&repository, &environment.name, &environment.path.join(".git"))
            .release()?)
    })
    .await
}

/// The outermost tracked folders that the sparse cone leaves out. This blocks.
pub(crate) fn outside_the_cone(
    repository: &Repository,
    environment: &Environment,
) -> StrategyResult<Vec<PathBuf>> {
    let (cone, mut outside) = (&environment.sparse, Vec::new());
    if cone.is_empty() {
        return Ok(outside);
    }
    let mut pending = vec![(Path::new("").to_owned(), repository.tree_of(commit_of(environment)?)?)];
    while let Some((parent, tree)) = pending.pop() {
        for (name, entry) in repository.list_tree(tree)? {
            let folder = parent.join(name);
            if entry.kind != EntryKind::Folder || cone.iter().any(|inside| folder.starts_with(inside)) {
                continue;
            }
            if cone.iter().any(|inside| inside.starts_with(&folder)) {
                pending.push((folder, entry.id));
            } else {
                outside.push(folder);
            }
        }
    }
    Ok(outside)
}
