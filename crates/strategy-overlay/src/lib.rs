//! Each session gets a copy-on-write view of a frozen checkout.

use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_orchestrator::{
    Created, Environment, Export, IsolationStrategy, Project, Protection, StrategyError, StrategyResult,
};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overlay;

fn unavailable<T>() -> StrategyResult<T> {
    Err(StrategyError::Unavailable {
        problem: "This strawpot has no overlay isolation".to_owned(),
        remedy: "Use `--isolation worktree`.".to_owned(),
    })
}

#[async_trait]
impl IsolationStrategy for Overlay {
    fn name(&self) -> &'static str {
        "overlay"
    }

    fn protection(&self) -> Protection {
        Protection::Repository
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
