//! For a command that asks for structured output itself. A script of the user's may be waiting for that.

use strawpot_orchestrator::{AgentObserver, Report};

/// Reads the output as its observer does, and lets all of it pass through.
pub(crate) struct Verbatim<O>(pub(crate) O);

impl<O: AgentObserver> AgentObserver for Verbatim<O> {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        self.0.output(line, report);
        None
    }
}
