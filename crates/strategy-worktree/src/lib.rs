//! Each session gets a linked git worktree.
//!
//! That keeps agents out of the user's files, as long as they use relative paths. Refs, config,
//! hooks and the stash are shared with the project.

use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_git::LinkedWorktree;
use strawpot_orchestrator::{
    Created, Environment, Export, GitDirectory, IsolationStrategy, Project, Protection, StrategyError,
    StrategyResult, blocking, host,
};

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Worktree;

fn linked(project: &Project, environment: &Environment) -> StrategyResult<LinkedWorktree> {
    let repository =
        project.repository().ok_or_else(|| StrategyError::other("a worktree needs a git repository"))?;
    Ok(LinkedWorktree::new(repository, &format!("strawpot-{}", environment.name), &environment.path))
}

#[async_trait]
impl IsolationStrategy for Worktree {
    fn name(&self) -> &'static str {
        "worktree"
    }

    fn protection(&self) -> Protection {
        Protection::Files
    }

    async fn check(&self, _: &Project, _: &Environment, program: Option<&OsString>) -> StrategyResult<()> {
        host::require_program(program).await
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let (worktree, environment) = (linked(project, environment)?, environment.clone());
        let commit = environment.commit.ok_or_else(|| StrategyError::other("a worktree needs a commit"))?;
        blocking(move || {
            worktree.register(environment.branch.as_deref(), commit)?;
            worktree.populate(&environment.sparse)?;
            Ok(Created::with_git_dir(worktree.git_dir().to_owned()))
        })
        .await
    }

    async fn export(&self, project: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        let git = GitDirectory::Linked(linked(project, environment)?.git_dir().to_owned());
        Ok(Some(Export::new(environment.path.clone(), git)))
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (worktree, environment) = (linked(project, environment)?, environment.clone());
        blocking(move || {
            worktree.unregister()?;
            environment.remove_files()
        })
        .await
    }
}
