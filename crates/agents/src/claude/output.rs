//! Reading `--output-format stream-json`.

use std::path::PathBuf;

use serde_json::Value;
use strawpot_orchestrator::{Activity, AgentObserver, Invocation, Report, Usage};

use crate::progress::{event, items, say, since, step, text, tokens, tool_call};

pub(super) struct Output {
    workdir: PathBuf,
    earlier_usage: Usage,
}

impl Output {
    pub(super) fn new(invocation: &Invocation) -> Self {
        Self { workdir: invocation.workdir.clone(), earlier_usage: invocation.earlier_usage }
    }

    fn assistant(&self, event: &Value, report: &mut Report) -> Vec<String> {
        let is_subagent = event["parent_tool_use_id"].is_string();
        let show = |block: &Value| match block["type"].as_str() {
            Some("text") if !is_subagent => say(text(&block["text"]), report),
            Some("tool_use") => vec![step(tool_call(&block["name"], &block["input"], &self.workdir))],
            _ => Vec::new(),
        };
        items(&event["message"]["content"]).flat_map(show).collect()
    }

    fn result(&self, event: &Value, report: &mut Report) -> Vec<String> {
        let refusal = |denial: &Value| tool_call(&denial["tool_name"], &denial["tool_input"], &self.workdir);
        report.refused = items(&event["permission_denials"]).map(refusal).collect();
        report.usage = self.usage_of_this_run(event);
        let has_failed =
            event["is_error"] == true || text(&event["subtype"]).is_some_and(|it| it.starts_with("error"));
        report.error = has_failed.then(|| {
            let said = text(&event["result"]).or_else(|| items(&event["errors"]).find_map(text));
            said.or_else(|| text(&event["subtype"])).unwrap_or_default()
        });
        // A conversation that it could not find is named here too, but then it has taken no turn.
        if !has_failed || event["num_turns"].as_u64() > Some(0) {
            report.conversation = text(&event["session_id"]).or(report.conversation.take());
        }
        say(text(&event["result"]), report)
    }

    /// `usage` counts this run, without its subagents. `modelUsage` and the cost count those too and, in
    /// some versions, the conversation's earlier runs. Then they hold at least the earlier ones and this.
    fn usage_of_this_run(&self, event: &Value) -> Usage {
        let count = |counts: &Value, inputs: &[&str], output: &str| {
            Usage::new(tokens(counts, inputs), counts[output].as_u64(), None)
        };
        let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let own = count(&event["usage"], &inputs, "output_tokens");
        let inputs = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
        let models = event["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        let all =
            models.map(|model| count(model, &inputs, "outputTokens")).reduce(Usage::plus).unwrap_or(own);
        let total = Usage::new(all.input_tokens, all.output_tokens, event["total_cost_usd"].as_f64());

        let if_running = self.earlier_usage.plus(own);
        let is_running_total = own.input_tokens.is_some()
            && self.earlier_usage.input_tokens.is_some()
            && total.input_tokens >= if_running.input_tokens
            && total.output_tokens >= if_running.output_tokens;
        if is_running_total { since(total, self.earlier_usage) } else { total }
    }
}

impl AgentObserver for Output {
    fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
        let (kind, event) = event(line)?;
        Some(match (kind.as_str(), event["subtype"].as_str()) {
            ("system", Some("init")) => {
                report.conversation = text(&event["session_id"]);
                report.activity = Some(Activity::Working);
                Vec::new()
            }
            ("system", Some("permission_denied")) => vec!["  (not allowed)".to_owned()],
            ("system", Some("api_retry")) => vec!["(The model did not answer; trying again)".to_owned()],
            ("system", _) => Vec::from_iter(text(&event["content"])),
            ("assistant", _) => self.assistant(&event, report),
            ("result", _) => self.result(&event, report),
            ("user" | "stream_event" | "tool_progress" | "tool_use_summary" | "rate_limit_event", _) => {
                Vec::new()
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Claude;
    use super::*;
    use crate::arguments::fixture::invocation;
    use crate::progress::fixture::read;

    #[test]
    fn a_run_counts_once_whether_or_not_the_total_includes_earlier_ones() {
        for (total_tokens, total_cost) in [(30, 0.25), (130, 1.25)] {
            let mut resumed = invocation("claude -p TASK");
            resumed.earlier_usage = Usage::new(Some(100), Some(100), Some(1.0));
            let result = json!({
                "type": "result", "total_cost_usd": total_cost, "usage": { "input_tokens": 20, "output_tokens": 20 },
                "modelUsage": { "m": { "inputTokens": total_tokens, "outputTokens": total_tokens } },
            });
            let (_, report) = read(Claude, resumed, &result.to_string());
            assert_eq!(report.usage, Usage::new(Some(30), Some(30), Some(0.25)));
        }
    }

    #[test]
    fn a_subagent_does_not_answer_for_the_agent() {
        let output = r#"{"type":"assistant","message":{"content":[{"type":"text","text":"Mine"}]}}
            {"type":"assistant","parent_tool_use_id":"t","message":{"content":[{"type":"text","text":"Theirs"}]}}
            {"type":"new"}
            {"type":"result","subtype":"error_max_turns"}"#;
        let (shown, report) = read(Claude, invocation("claude -p TASK"), output);
        assert_eq!(shown, "Mine\n?{\"type\":\"new\"}");
        assert_eq!(
            (report.last_message, report.error),
            (Some("Mine".into()), Some("error_max_turns".into()))
        );
    }
}
