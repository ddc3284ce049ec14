//! No isolation: the agent works in the project itself, which need not be a git repository.

#![warn(missing_docs)]

use std::ffi::OsString;

use async_trait::async_trait;
use strawpot_orchestrator::{
    Created, Environment, Export, IsolationStrategy, Project, Protection, StrategyResult, host,
};

/// The `none` strategy, which runs the agent in the project itself.
///
/// This strategy makes nothing, so it has nothing to export and never deletes anything.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct NoIsolation;

#[async_trait]
impl IsolationStrategy for NoIsolation {
    fn name(&self) -> &'static str {
        "none"
    }

    fn protection(&self) -> Protection {
        Protection::Nothing
    }

    async fn check(&self, _: &Project, _: &Environment, program: Option<&OsString>) -> StrategyResult<()> {
        host::require_program(program).await
    }

    async fn create(&self, _: &Project, _: &Environment) -> StrategyResult<Created> {
        Ok(Created::default())
    }

    async fn export(&self, _: &Project, _: &Environment) -> StrategyResult<Option<Export>> {
        Ok(None)
    }

    async fn destroy(&self, _: &Project, _: &Environment) -> StrategyResult<()> {
        Ok(())
    }
}
