//! How a model tells each agent to rewrite a file.

use serde_json::{Value, json};

use super::model::{Reply, Request};

/// The next step towards `file` holding `content`. The conversation shows which steps are done.
pub(super) fn rewrite(request: &Request, file: &str, content: &str) -> Reply {
    let Ok(body) = serde_json::from_str(&request.body) else { return Reply::NotFound };
    match request.path.as_str() {
        "/v1/messages" => for_claude(&body, file, content),
        "/v1/responses" => for_codex(&body, file, content),
        "/v1/chat/completions" => for_aider(&body, file, content),
        _ => Reply::NotFound,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn for_claude(body: &Value, file: &str, content: &str) -> Reply {
    // It overwrites only a file that it has read.
    let calls =
        [("Read", json!({"file_path": file})), ("Write", json!({"file_path": file, "content": content}))];
    let blocks = items(&body["messages"]).flat_map(|message| items(&message["content"]));
    let done = blocks.filter(|block| block["type"] == "tool_result").count();
    let (block, delta, stop_reason) = match calls.get(done) {
        Some((name, input)) => (
            json!({"type": "tool_use", "id": format!("call_{done}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Done."}), "end_turn")
        }
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": format!("message_{done}"), "role": "assistant", "model": body["model"], "content": [], "usage": usage,
    });
    Reply::Events(vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn for_codex(body: &Value, file: &str, content: &str) -> Reply {
    let item = if items(&body["input"]).any(|item| item["type"] == "function_call_output") {
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
    } else {
        let arguments = json!({"cmd": format!("printf %s '{content}' > {file}"), "login": false});
        json!({"type": "function_call", "call_id": "call", "name": "exec_command", "arguments": arguments.to_string()})
    };
    Reply::Events(vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "response"}}),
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
