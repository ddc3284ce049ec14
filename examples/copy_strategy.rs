//! A strategy of your own: each session gets a plain folder with a private repository in it.
//!
//! `cargo run --example copy_strategy -- COMMAND...` runs a command that way in the current
//! repository and keeps its work on a branch. `cargo test --example copy_strategy` runs the
//! conformance suite on it.

use std::ffi::OsString;
use std::io::Write;

use async_trait::async_trait;
use strawpot_git::{Files, PrivateRepository, Repository, Sharing};
use strawpot_orchestrator::{
    Builder, Created, Environment, Export, GitDirectory, IsolationStrategy, MergeStrategy, Orchestrator,
    Project, Protection, StartOptions, StrategyResult, blocking, host,
};

struct PrivateCopy;

fn parts(project: &Project, environment: &Environment) -> StrategyResult<(Repository, PrivateRepository)> {
    let repository = project.require_repository()?;
    let private = PrivateRepository::new(&repository, &environment.name, &environment.path.join(".git"));
    Ok((repository, private))
}

// Processes run on this host, so the default `spawn`, `is_alive` and `stop` will do.
#[async_trait]
impl IsolationStrategy for PrivateCopy {
    fn name(&self) -> &'static str {
        "copy"
    }

    fn protection(&self) -> Protection {
        Protection::Repository
    }

    async fn check(&self, _: &Project, _: &Environment, program: Option<&OsString>) -> StrategyResult<()> {
        host::require_program(program).await
    }

    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created> {
        let ((repository, private), environment) = (parts(project, environment)?, environment.clone());
        let commit = environment.require_commit()?;
        blocking(move || {
            let (git_dir, cone) = (environment.path.join(".git"), &environment.sparse);
            private.create(environment.branch.as_deref(), commit, !cone.is_empty(), Sharing::Host)?;
            repository.check_out(
                Files { work_tree: &environment.path, index_dir: &git_dir, cone },
                None,
                commit,
            )?;
            Ok(Created::with_git_dir(git_dir))
        })
        .await
    }

    async fn export(&self, _: &Project, environment: &Environment) -> StrategyResult<Option<Export>> {
        Ok(Some(Export::new(environment.path.clone(), GitDirectory::Private(environment.path.join(".git")))))
    }

    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        let ((_, private), environment) = (parts(project, environment)?, environment.clone());
        blocking(move || {
            private.release()?;
            environment.remove_files()
        })
        .await
    }
}

fn builder() -> Builder {
    Orchestrator::builder().strategy(PrivateCopy)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = StartOptions::default();
    options.agent.command = std::env::args_os().skip(1).collect();
    options.merge_strategy = Some(MergeStrategy::Branch);
    let session = builder().open(".").await?.start(options).await?;
    Ok(writeln!(
        std::io::stdout(),
        "{} is {}; it changed {:?}",
        session.id,
        session.state,
        session.files_changed
    )?)
}

/// The suite runs git, so the test starts itself again with a HOME of its own.
#[tokio::test]
async fn it_conforms() {
    let Some(folder) = std::env::var_os("CONFORMANCE_FOLDER") else {
        let home = tempfile::tempdir().unwrap();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        let output = again.env("HOME", home.path()).env("CONFORMANCE_FOLDER", home.path()).output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    };
    let report = strawpot_orchestrator::conformance::run(builder, folder.as_ref()).await;
    assert!(report.failed.is_empty() && report.passed.len() > 25, "{report:#?}");
}
