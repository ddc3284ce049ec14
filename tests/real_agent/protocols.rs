//! How a model talks to each agent.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::server::{Reply, Request};

/// Each reply counts this many tokens in and out.
pub(super) const TOKENS: [u64; 2] = [1000, 50];

/// What the model does next.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Read(&'a str),
    Write(&'a str, &'a str),
    Run(&'a str),
    /// A command that Codex, too, must ask about.
    RunOutsideSandbox(&'a str),
    /// One of strawpot's tools, and its arguments in JSON.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Call(&'a str, &'a str),
    Say(&'a str),
}

/// Where a conversation stands.
pub(super) struct Turn {
    /// The last thing that the user said.
    pub(super) request: String,
    /// How many tools have been called since.
    pub(super) done: usize,
    is_for_claude: bool,
    model: Value,
}

impl Turn {
    /// `None` unless it is a request of Claude's or Codex's main conversation.
    pub(super) fn of(request: &Request) -> Option<Self> {
        let body: Value = serde_json::from_str(&request.body).ok()?;
        let is_for_claude = request.path == "/v1/messages";
        let mut turn = Self { request: String::new(), done: 0, is_for_claude, model: body["model"].clone() };
        for item in items(&body["messages"]).chain(items(&body["input"])) {
            turn.done += usize::from(item["type"] == "function_call_output");
            let plain = json!({ "text": item["content"] });
            for block in items(&item["content"]).chain([&plain]).filter(|_| item["role"] == "user") {
                turn.done += usize::from(block["type"] == "tool_result");
                if let Some(text) = block["text"].as_str().filter(|text| !text.starts_with('<')) {
                    (turn.request, turn.done) = (text.to_owned(), 0);
                }
            }
        }
        (request.path == "/v1/responses" || items(&body["tools"]).count() > 0).then_some(turn)
    }

    /// The next of `steps`, or else the last.
    pub(super) fn take(&self, steps: &[Step<'_>]) -> Reply {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let (step, id) = (steps[self.done.min(steps.len() - 1)], CALLS.fetch_add(1, Ordering::Relaxed));
        if self.is_for_claude { for_claude(step, id, &self.model) } else { for_codex(step, id) }
    }
}

/// The next step towards `file` holding `content`. The conversation shows which steps are done.
pub(super) fn rewrite(request: &Request, file: &str, content: &str) -> Reply {
    match (Turn::of(request), serde_json::from_str(&request.body)) {
        (_, Ok(body)) if request.path == "/v1/chat/completions" => for_aider(&body, file, content),
        // Claude overwrites only a file that it has read.
        (Some(turn), _) => turn.take(&[Step::Read(file), Step::Write(file, content), Step::Say("Done.")]),
        _ => Reply::NotFound,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn for_claude(step: Step<'_>, id: usize, model: &Value) -> Reply {
    let call = |name: &str, input: Value| {
        let block = json!({"type": "tool_use", "id": format!("call_{id}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match step {
        Step::Read(file) => call("Read", json!({"file_path": file})),
        Step::Write(file, content) => call("Write", json!({"file_path": file, "content": content})),
        Step::Run(command) | Step::RunOutsideSandbox(command) => call("Bash", json!({"command": command})),
        Step::Call(tool, arguments) => call(&format!("mcp__strawpot__{tool}"), arguments.parse().unwrap()),
        Step::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
    };
    let usage = json!({"input_tokens": TOKENS[0], "output_tokens": TOKENS[1]});
    let message = json!({"id": format!("message_{id}"), "role": "assistant", "model": model, "content": [], "usage": usage});
    Reply::Events(vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn for_codex(step: Step<'_>, id: usize) -> Reply {
    let call = |command: &str, permissions: &str| {
        let arguments =
            json!({"cmd": command, "login": false, "sandbox_permissions": permissions}).to_string();
        json!({"type": "function_call", "call_id": format!("call_{id}"), "name": "exec_command", "arguments": arguments})
    };
    let item = match step {
        Step::Read(file) => call(&format!("cat {file}"), "use_default"),
        Step::Write(file, content) => call(&format!("printf %s '{content}' > {file}"), "use_default"),
        Step::Run(command) => call(command, "use_default"),
        Step::RunOutsideSandbox(command) => call(command, "require_escalated"),
        Step::Call(tool, arguments) => json!({
            "type": "function_call", "call_id": format!("call_{id}"), "namespace": "mcp__strawpot", "name": tool,
            "arguments": arguments,
        }),
        Step::Say(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
    };
    let usage =
        json!({"input_tokens": TOKENS[0], "output_tokens": TOKENS[1], "total_tokens": TOKENS[0] + TOKENS[1]});
    Reply::Events(vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("response_{id}"), "usage": usage}}),
    ])
}

fn for_aider(body: &Value, file: &str, content: &str) -> Reply {
    // Only its request for a commit message is not streamed.
    if body["stream"] != true {
        let message = json!({"role": "assistant", "content": "Edit a file"});
        return Reply::Json(json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}));
    }
    let delta = json!({"content": format!("{file}\n```\n{content}```\n")});
    Reply::Events(vec![json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})])
}
