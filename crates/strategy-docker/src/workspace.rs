//! The environment's folder on this host: a checkout with a private repository.

use std::path::PathBuf;

use strawpot_fs::Context as _;
use strawpot_git::{Files, PrivateRepository, Sharing};
use strawpot_orchestrator::{Environment, Project, StrategyResult, blocking};

use crate::settings::Transfer;

/// Returns the git directory.
pub(crate) async fn check_out(
    project: &Project,
    environment: &Environment,
    transfer: Transfer,
) -> StrategyResult<PathBuf> {
    let (repository, environment) = (project.require_repository()?, environment.clone());
    blocking(move || {
        let (git_dir, commit) = (environment.path.join(".git"), environment.require_commit()?);
        std::fs::create_dir_all(&git_dir).doing("create", &git_dir)?;
        let sharing = if transfer == Transfer::Bind { Sharing::Objects } else { Sharing::Nothing };
        let private = PrivateRepository::new(&repository, &environment.name, &git_dir);
        private.create(environment.branch.as_deref(), commit, !environment.sparse.is_empty(), sharing)?;
        let files = Files { work_tree: &environment.path, index_dir: &git_dir, cone: &environment.sparse };
        repository.check_out(files, None, commit)?;
        if let Some(times) = &environment.provisions.times {
            repository.date_files(files, times)?;
        }
        Ok(git_dir)
    })
    .await
}
