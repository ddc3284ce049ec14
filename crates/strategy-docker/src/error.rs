//! The error for what the engine, the image or the container cannot do.

use strawpot_orchestrator::StrategyError;

/// An error that states a problem and what the user can do about it.
pub(crate) fn unavailable(problem: impl Into<String>, remedy: impl Into<String>) -> StrategyError {
    StrategyError::Unavailable { problem: problem.into(), remedy: remedy.into() }
}
