//! Claude Code: `stream-json` when unattended; hooks and the screen at a terminal.

mod output;
mod settings;
mod status_file;
mod terminal;

use std::ffi::OsString;

use serde_json::json;
use strawpot_orchestrator::{AgentDriver, AgentObserver, Enclosure, Invocation};

use self::output::Output;
use self::terminal::Terminal;
use crate::arguments::Arguments;
use crate::plain::Plain;
use crate::verbatim::verbatim_if;
use crate::{TOOL_SERVER, commit_message};

const ADD_TO_PROMPT: &str = "--append-system-prompt";

/// In a container's empty HOME, Claude would show its login wizard even though it has a key, and then ask
/// whether to use that key. It knows one by its last twenty characters.
const SKIP_ONBOARDING: &str = r#"file=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json
    end=${ANTHROPIC_API_KEY#"${ANTHROPIC_API_KEY%????????????????????}"}
    [ -e "$file" ] || { mkdir -p "${file%/*}"
        printf '{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":["%s"]}}' "${end:-$ANTHROPIC_API_KEY}" > "$file"
    } 2> /dev/null; exec "$@""#;

pub(crate) struct Claude;

impl AgentDriver for Claude {
    fn program(&self) -> &'static str {
        "claude"
    }

    fn can_resume(&self) -> bool {
        true
    }

    fn prepare(&self, invocation: &mut Invocation) -> Box<dyn AgentObserver> {
        settings::add(invocation);
        if let Some(script) = invocation.tool_server.take() {
            let server = json!({ "command": "/bin/sh", "args": [script.to_string_lossy()] });
            // In one word, since the flag would take all that follow it.
            let flag = format!("--mcp-config={}", json!({ "mcpServers": { TOOL_SERVER: server } }));
            Arguments(invocation).add(&[&flag]);
        }
        if let Some(conversation) = invocation.resume.clone() {
            let mut arguments = Arguments(invocation);
            // It refuses a new id together with a conversation to resume.
            if let Some(id) = arguments.find(&["--session-id"]).pop() {
                arguments.replace(id, &[]);
            }
            arguments.add(&["--resume", &conversation]);
        }
        if invocation.interactive {
            prepare_for_terminal(invocation);
            return Box::new(Terminal::new(invocation));
        }
        let mut arguments = Arguments(invocation);
        let users_format = arguments.find(&["--output-format"]).pop().map(|found| found.value);
        if users_format.as_deref() == Some("text") {
            return Box::new(Plain(self.program()));
        }
        if users_format.is_none() && arguments.has(&["-p", "--print"]) {
            arguments.add(&["--output-format", "stream-json", "--verbose"]);
            ask_for_commit_message(invocation);
        }
        verbatim_if(users_format.is_some(), Output::new(invocation))
    }
}

/// Claude takes one addition to its system prompt, as text or as a file.
fn ask_for_commit_message(invocation: &mut Invocation) {
    let arguments = Arguments(invocation);
    if arguments.has(&["--append-system-prompt-file"]) {
        return;
    }
    let own = arguments.find(&[ADD_TO_PROMPT]).pop();
    if let Some(request) = commit_message::request(invocation, own.as_ref().map_or("", |own| &own.value)) {
        Arguments(invocation).replace_or_add(own, &[ADD_TO_PROMPT, &request]);
    }
}

fn prepare_for_terminal(invocation: &mut Invocation) {
    if let Some(task) = &mut invocation.unplaced_task {
        // Even behind `--`, the task "update" would be a subcommand.
        if !task.contains(' ') && !task.starts_with('/') {
            task.push(' ');
        }
        Arguments(invocation).end_with(&[]);
    }
    if invocation.enclosure == Enclosure::Container {
        invocation.command.splice(..0, ["/bin/sh", "-c", SKIP_ONBOARDING, "sh"].map(OsString::from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::{invocation, prepared};

    #[test]
    fn the_users_flags_stay_and_their_choice_of_format_holds() {
        let mut resumed = invocation("claude -p TASK --session-id x --allowedTools A B");
        resumed.resume = Some("c".into());
        assert_eq!(
            prepared(Claude, resumed),
            "claude -p TASK --allowedTools A B --resume c --output-format stream-json --verbose"
        );
        let chosen = "claude -p TASK --output-format=json";
        assert_eq!(prepared(Claude, invocation(chosen)), chosen);
    }

    #[test]
    fn a_task_for_the_terminal_is_no_subcommand() {
        let mut at_terminal = invocation("claude --model opus");
        at_terminal.unplaced_task = Some("update".into());
        assert!(prepared(Claude, at_terminal).ends_with("} -- update "));
    }
}
