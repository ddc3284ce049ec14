//! Gemini CLI: `stream-json` when unattended, and the title at a terminal. Written from its documentation.

use std::path::PathBuf;

use strawpot_orchestrator::{Activity, AgentDriver, AgentObserver, Invocation, Report, Screen, Usage};

use crate::arguments::Arguments;
use crate::progress::{event, step, text, tool_call};
use crate::screen::shows_menu;
use crate::verbatim::verbatim_if;

/// The most of one message that is put together from its pieces.
const LONGEST_MESSAGE: usize = 1 << 20;

pub(crate) struct Gemini;

impl AgentDriver for Gemini {
    fn program(&self) -> &'static str {
        "gemini"
    }

    fn can_resume(&self) -> bool {
        true
    }

    fn prepare(&self, invocation: &mut Invocation) -> Box<dyn AgentObserver> {
        let (resume, interactive) = (invocation.resume.clone(), invocation.interactive);
        let mut arguments = Arguments(invocation);
        let has_format = arguments.has(&["-o", "--output-format"]);
        if !interactive && !has_format {
            arguments.add(&["--output-format", "stream-json"]);
        }
        if let Some(conversation) = resume {
            arguments.add(&["--resume", &conversation]);
        }
        let observer = Observer { workdir: invocation.workdir.clone(), message: String::new(), shown: 0 };
        verbatim_if(has_format && !interactive, observer)
    }
}

struct Observer {
    workdir: PathBuf,
    /// What it has said since its last tool call. The text comes in pieces.
    message: String,
    /// How many bytes of that have been shown.
    shown: usize,
}

impl Observer {
    /// Returns the lines that `piece` completes.
    fn add_piece(&mut self, piece: &str, report: &mut Report) -> Vec<String> {
        let mut lines = if self.message.len() > LONGEST_MESSAGE { self.end_message() } else { Vec::new() };
        if self.message.is_empty() {
            report.last_message = None;
        }
        report.last_message.get_or_insert_default().push_str(piece);
        self.message += piece;
        if let Some(at) = piece.rfind('\n') {
            let end = self.message.len() - piece.len() + at;
            lines.push(self.message[self.shown..end].to_owned());
            self.shown = end + 1;
        }
        lines
    }

    fn end_message(&mut self) -> Vec<String> {
        let rest = std::mem::take(&mut self.message).split_off(std::mem::take(&mut self.shown));
        Vec::from_iter((!rest.is_empty()).then_some(rest))
    }
}

impl AgentObserver for Observer {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let (kind, event) = event(line)?;
        Some(match kind.as_str() {
            "init" => {
                report.conversation = text(&event["session_id"]);
                report.activity = Some(Activity::Working);
                Vec::new()
            }
            "message" if event["role"] == "assistant" => self.add_piece(event["content"].as_str()?, report),
            "message" | "tool_result" => Vec::new(),
            "tool_use" => {
                let call = step(tool_call(&event["tool_name"], &event["parameters"], &self.workdir));
                [self.end_message(), vec![call]].concat()
            }
            "error" => Vec::from_iter(text(&event["message"])),
            "result" => {
                let stats = &event["stats"];
                report.usage =
                    Usage::new(stats["input_tokens"].as_u64(), stats["output_tokens"].as_u64(), None);
                report.error = (event["status"] == "error")
                    .then(|| text(&event["error"]["message"]).unwrap_or_default());
                [self.end_message(), Vec::from_iter(report.error.clone())].concat()
            }
            _ => return None,
        })
    }

    fn screen(&mut self, screen: &Screen, _: &mut Report) -> Option<Activity> {
        match screen.title.chars().next() {
            Some('✋') => Some(Activity::Waiting),
            Some('✦' | '⏲') => Some(Activity::Working),
            _ if shows_menu(screen) => Some(Activity::Waiting),
            Some('◇') => Some(Activity::Idle),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::invocation;
    use crate::progress::fixture::read;

    #[test]
    fn pieces_of_text_become_lines_and_the_last_message_is_the_answer() {
        let output = r#"{"type":"init","session_id":"g"}
            {"type":"message","role":"user","content":"Go"}
            {"type":"message","role":"assistant","content":"I will ","delta":true}
            {"type":"message","role":"assistant","content":"edit.","delta":true}
            {"type":"tool_use","tool_name":"write_file","parameters":{"file_path":"f"}}
            {"type":"message","role":"assistant","content":"Do","delta":true}
            {"type":"message","role":"assistant","content":"ne.\nMore?","delta":true}
            {"type":"result","status":"success","stats":{"input_tokens":7,"output_tokens":2}}"#;
        let (shown, report) = read(Gemini, invocation("gemini -p TASK"), output);
        assert_eq!(shown, "I will edit.\n→ write_file f\nDone.\nMore?");
        assert_eq!(
            (report.last_message, report.conversation),
            (Some("Done.\nMore?".into()), Some("g".into()))
        );
        assert_eq!((report.usage, report.error), (Usage::new(Some(7), Some(2), None), None));
    }
}
