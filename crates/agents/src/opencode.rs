//! opencode: `run --format json` when unattended, and the screen at a terminal. Written from its documentation.

use std::path::PathBuf;

use strawpot_orchestrator::{Activity, AgentDriver, AgentObserver, Invocation, Report, Screen, Usage};

use crate::arguments::Arguments;
use crate::progress::{event, say, step, text, tokens, tool_call};
use crate::screen::last_rows_have;
use crate::verbatim::verbatim_if;

/// Its dialog for a permission has the command or a diff between its title and its buttons.
const DIALOG_ROWS: usize = 30;

pub(crate) struct Opencode;

impl AgentDriver for Opencode {
    fn program(&self) -> &'static str {
        "opencode"
    }

    fn can_resume(&self) -> bool {
        true
    }

    fn prepare(&self, invocation: &mut Invocation) -> Box<dyn AgentObserver> {
        let resume = invocation.resume.clone();
        let mut arguments = Arguments(invocation);
        let has_format = arguments.has(&["--format"]);
        if arguments.has(&["run"]) && !has_format {
            arguments.add(&["--format", "json"]);
        }
        if let Some(conversation) = resume {
            arguments.add(&["--session", &conversation]);
        }
        verbatim_if(has_format, Observer { workdir: invocation.workdir.clone() })
    }
}

struct Observer {
    workdir: PathBuf,
}

impl AgentObserver for Observer {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let (kind, event) = event(line)?;
        let part = &event["part"];
        let shown = match kind.as_str() {
            "text" => say(text(&part["text"]), report),
            "tool_use" => vec![step(tool_call(&part["tool"], &part["state"]["input"], &self.workdir))],
            "step_finish" => {
                let counts = &part["tokens"];
                let cached = Usage::new(tokens(&counts["cache"], &["read", "write"]), None, None);
                let output = tokens(counts, &["output", "reasoning"]);
                let uncached = Usage::new(counts["input"].as_u64(), output, part["cost"].as_f64());
                report.usage = report.usage.plus(uncached).plus(cached);
                Vec::new()
            }
            "error" => {
                let error = &event["error"];
                report.error = Some(
                    text(&error["data"]["message"]).or_else(|| text(&error["name"])).unwrap_or_default(),
                );
                Vec::from_iter(report.error.clone())
            }
            "step_start" | "reasoning" => Vec::new(),
            _ => return None,
        };
        report.conversation = text(&event["sessionID"]).or(report.conversation.take());
        report.activity = Some(Activity::Working);
        Some(shown)
    }

    fn screen(&mut self, screen: &Screen, _: &mut Report) -> Option<Activity> {
        last_rows_have(screen, DIALOG_ROWS, "permission required").then_some(Activity::Waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::invocation;
    use crate::progress::fixture::read;

    #[test]
    fn the_steps_add_up() {
        let step = r#"{"type":"step_finish","part":{"cost":0.5,"tokens":{"input":5,"output":2,"cache":{"read":1}}}}"#;
        let tool = r#"{"type":"tool_use","sessionID":"ses_1","part":{"tool":"edit","state":{"input":{"filePath":"f"}}}}"#;
        let output = [tool, step, r#"{"type":"text","part":{"text":"Done."}}"#, step].join("\n");
        let (shown, report) = read(Opencode, invocation("opencode run TASK"), &output);
        assert_eq!(shown, "→ edit f\nDone.");
        assert_eq!(
            (report.usage, report.conversation),
            (Usage::new(Some(12), Some(4), Some(1.0)), Some("ses_1".into()))
        );
    }
}
