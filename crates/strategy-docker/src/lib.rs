//! Each session gets a container.

use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_orchestrator::{
    Created, Environment, Export, IsolationStrategy, Project, Protection, StrategyError, StrategyResult,
};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Docker;

fn unavailable<T>() -> StrategyResult<T> {
    Err(StrategyError::Unavailable {
        problem: "This strawpot has no docker isolation".to_owned(),
        remedy: "Use `--isolation worktree`.".to_owned(),
    })
}

#[async_trait]
impl IsolationStrategy for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn protection(&self) -> Protection {
        Protection::Host
    }

    async fn check(&self, _: &Project, _: &Environment, _: Option<&OsString>) -> StrategyResult<()> {
        unavailable()
    }

    async fn create(&self, _: &Project, _: &Environment) -> StrategyResult<Created> {
        unavailable()
    }

    async fn export(&self, _: &Project, _: &Environment) -> StrategyResult<Option<Export>> {
        unavailable()
    }

    async fn destroy(&self, _: &Project, _: &Environment) -> StrategyResult<()> {
        Ok(())
    }
}
