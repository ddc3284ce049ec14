//! Each session gets a linked git worktree.
//!
//! That keeps agents out of the user's files, as long as they use relative paths. Refs, config,
//! hooks and the stash are shared with the project.

#![warn(missing_docs)]

mod occupied;
mod spares;

use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_git::{Files, LinkedWorktree, Repository};
use strawpot_orchestrator::{
    Collected, Created, Environment, Export, GitDirectory, IsolationStrategy, Project, Protection,
    Sensitivity, Setting, SettingKind, StrategyResult, Sweep, blocking, host,
};

use self::spares::Spares;

/// The `worktree` isolation strategy, which gives each session a linked git worktree.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Worktree;

fn linked(repository: &Repository, environment: &Environment) -> LinkedWorktree {
    LinkedWorktree::new(repository, &format!("strawpot-{}", environment.name), &environment.path)
}

#[async_trait]
impl IsolationStrategy for Worktree {
    fn name(&self) -> &'static str {
        "worktree"
    }

    fn protection(&self) -> Protection {
        Protection::Files
    }

    fn closes_networks(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<Setting> {
        vec![
            Setting::new("spares", SettingKind::Count, Sensitivity::Never)
                .about("How many finished checkouts to keep for reuse; 0 turns reuse off.")
                .with_default(2),
        ]
    }

    async fn check(&self, _: &Project, _: &Environment, program: Option<&OsString>) -> StrategyResult<()> {
        host::require_program(program).await
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let (repository, environment) = (project.require_repository()?, environment.clone());
        let commit = environment.require_commit()?;
        blocking(move || {
            let (worktree, branch) = (linked(&repository, &environment), environment.branch.as_deref());
            if environment.sparse.is_empty() {
                let spares = Spares::new(&repository, &environment);
                spares.check_out(commit)?;
                worktree.register(branch, commit)?;
                worktree.take_index(&spares.own)?;
            } else {
                worktree.register(branch, commit)?;
                worktree.populate(&environment.sparse)?;
                if let Some(times) = &environment.provisions.times {
                    let cone = &environment.sparse;
                    let files = Files { work_tree: &environment.path, index_dir: worktree.git_dir(), cone };
                    repository.date_files(files, times)?;
                }
            }
            Ok(Created::with_git_dir(worktree.git_dir().to_owned()))
        })
        .await
    }

    async fn export(&self, project: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        let git =
            GitDirectory::Linked(linked(&project.require_repository()?, environment).git_dir().to_owned());
        Ok(Some(Export::new(environment.path.clone(), git)))
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let (repository, environment) = (project.require_repository()?, environment.clone());
        blocking(move || {
            linked(&repository, &environment).unregister()?;
            Spares::new(&repository, &environment).retire()
        })
        .await
    }

    async fn relocate(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let worktree = linked(&project.require_repository()?, environment);
        blocking(move || Ok(worktree.repair()?)).await
    }

    async fn collect(&self, _: &Project, sweep: &Sweep) -> StrategyResult<Collected> {
        let (store, dry_run) = (sweep.store.clone(), sweep.dry_run);
        let mut folders = blocking(move || spares::listed(&store)).await?;
        let (store, in_use) = (sweep.store.clone(), sweep.environments().await?);
        folders.retain(|(name, _)| !in_use.contains(name));
        blocking(move || spares::free(&store, folders, dry_run)).await
    }
}
