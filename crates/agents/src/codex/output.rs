//! Reading `exec --json`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use strawpot_orchestrator::{Activity, AgentObserver, Invocation, Report, Usage};

use crate::progress::{action, event, items, say, since, step, text};

pub(super) struct Output {
    workdir: PathBuf,
    earlier_usage: Usage,
    /// The items that have started, and so have been shown.
    underway: BTreeSet<String>,
}

impl Output {
    pub(super) fn new(invocation: &Invocation) -> Self {
        Self {
            workdir: invocation.workdir.clone(),
            earlier_usage: invocation.earlier_usage,
            underway: BTreeSet::new(),
        }
    }

    /// What an item does, or `None` if it is of a kind that we do not know.
    fn actions(&self, item: &Value) -> Option<Vec<String>> {
        let doing =
            |tool: &str, subject: &Value| action(tool, subject.as_str().unwrap_or_default(), &self.workdir);
        let edit = |change: &Value| match change["kind"].as_str() {
            Some("add") => doing("Write", &change["path"]),
            Some("delete") => doing("Delete", &change["path"]),
            _ => doing("Edit", &change["path"]),
        };
        Some(match item["type"].as_str()? {
            "command_execution" => vec![doing("Run", &item["command"])],
            "file_change" => items(&item["changes"]).map(edit).collect(),
            "mcp_tool_call" | "collab_tool_call" => vec![doing("Call", &item["tool"])],
            "web_search" => vec![doing("Search", &item["query"])],
            "agent_message" | "reasoning" | "todo_list" | "error" => Vec::new(),
            _ => return None,
        })
    }

    fn completed(&mut self, item: &Value, report: &mut Report) -> Option<Vec<String>> {
        let actions = self.actions(item)?;
        if item["status"] == "declined" {
            report.refused.extend(actions.clone());
        }
        Some(match item["type"].as_str() {
            Some("agent_message") => say(text(&item["text"]), report),
            // Only a warning: what ends the turn is an event of its own.
            Some("error") => Vec::from_iter(text(&item["message"])),
            _ if self.underway.remove(&item["id"].to_string()) => Vec::new(),
            _ => actions.into_iter().map(step).collect(),
        })
    }
}

impl AgentObserver for Output {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let (kind, event) = event(line)?;
        match kind.as_str() {
            "thread.started" => {
                report.conversation = text(&event["thread_id"]);
                report.activity = Some(Activity::Working);
            }
            "item.started" => {
                let actions = self.actions(&event["item"])?;
                self.underway.insert(event["item"]["id"].to_string());
                return Some(actions.into_iter().map(step).collect());
            }
            "item.completed" => return self.completed(&event["item"], report),
            "turn.completed" => {
                let total = &event["usage"];
                let total = Usage::new(total["input_tokens"].as_u64(), total["output_tokens"].as_u64(), None);
                report.usage = since(total, self.earlier_usage);
                // It has got over any error, as when it reconnects.
                report.error = None;
            }
            "error" | "turn.failed" => {
                let error = error_in(&event);
                let is_news = report.error.replace(error.clone()).as_ref() != Some(&error);
                return Some(Vec::from_iter(is_news.then_some(error)));
            }
            "turn.started" | "item.updated" => {}
            _ => return None,
        }
        Some(Vec::new())
    }
}

/// The message is often the server's whole reply, in JSON.
fn error_in(event: &Value) -> String {
    let message = text(&event["error"]["message"]).or_else(|| text(&event["message"])).unwrap_or_default();
    let reply: Value = serde_json::from_str(&message).unwrap_or_default();
    text(&reply["error"]["message"]).unwrap_or(message)
}

#[cfg(test)]
mod tests {
    use super::super::Codex;
    use crate::arguments::fixture::invocation;
    use crate::progress::fixture::read;

    #[test]
    fn an_error_counts_unless_the_turn_completes_after_it() {
        let start = r#"{"type":"error","message":"Reconnecting"}
            {"type":"item.completed","item":{"id":"1","type":"command_execution","command":"rm x","status":"declined"}}"#;
        let (shown, report) = read(Codex, invocation("codex exec TASK"), start);
        assert_eq!(shown, "Reconnecting\n→ Run rm x");
        assert_eq!(
            (report.error, report.refused),
            (Some("Reconnecting".into()), vec!["Run rm x".to_owned()])
        );
        let whole = format!("{start}\n{{\"type\":\"turn.completed\"}}");
        assert_eq!(read(Codex, invocation("codex exec TASK"), &whole).1.error, None);
    }
}
