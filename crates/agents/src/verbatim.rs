//! For a command that asks for structured output itself. A script of the user's may be waiting for that.

use strawpot_orchestrator::{AgentObserver, Report};

/// If the user has chosen the output's format, `observer` still reads it, but all of it passes through.
pub(crate) fn verbatim_if(
    is_users_format: bool,
    observer: impl AgentObserver + 'static,
) -> Box<dyn AgentObserver> {
    if is_users_format { Box::new(Verbatim(observer)) } else { Box::new(observer) }
}

struct Verbatim<O>(O);

impl<O: AgentObserver> AgentObserver for Verbatim<O> {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        self.0.output(line, report);
        None
    }
}
