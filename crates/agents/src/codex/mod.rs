//! Codex: `exec --json` when unattended; the title, the screen and `notify` at a terminal.

mod config;
mod output;
mod provider;
mod terminal;

use strawpot_orchestrator::{AgentDriver, AgentObserver, Enclosure, Invocation};

use self::output::Output;
use self::terminal::Terminal;
use crate::arguments::Arguments;
use crate::verbatim::verbatim_if;
use crate::{TOOL_SERVER, commit_message};

const CONFIG: [&str; 2] = ["-c", "--config"];
const SANDBOX: [&str; 2] = ["-s", "--sandbox"];
const INSTRUCTIONS: &str = "developer_instructions";
const NO_SANDBOX: &str = "sandbox_mode=danger-full-access";

pub(crate) struct Codex;

impl AgentDriver for Codex {
    fn program(&self) -> &'static str {
        "codex"
    }

    fn can_resume(&self) -> bool {
        true
    }

    fn prepare(&self, invocation: &mut Invocation) -> Box<dyn AgentObserver> {
        if invocation.enclosure != Enclosure::Open {
            leave_out_its_sandbox(invocation);
        }
        provider::point_at_proxy(invocation);
        add_tool_server(invocation);
        let has_json_flag = Arguments(invocation).has(&["--json", "--experimental-json"]);
        let observer: Box<dyn AgentObserver> = if invocation.interactive {
            terminal::add_notify(invocation);
            Box::new(Terminal)
        } else {
            verbatim_if(has_json_flag, Output::new(invocation))
        };
        if !invocation.interactive && !has_json_flag {
            ask_for_commit_message(invocation);
        }
        let (resume, has_unplaced_task) = (invocation.resume.clone(), invocation.unplaced_task.is_some());
        let mut arguments = Arguments(invocation);
        // `resume` has no such flag, and inherits no sandbox.
        if let Some(sandbox) = arguments.find(&SANDBOX).pop().filter(|_| resume.is_some()) {
            let setting = format!("sandbox_mode={}", sandbox.value);
            arguments.replace(sandbox, &[]);
            arguments.add(&["-c", &setting]);
        }
        if arguments.has(&["exec", "e"]) && !has_json_flag {
            arguments.add(&["--json"]);
        }
        match resume {
            // Behind the flags, since `resume` itself takes only some of them.
            Some(conversation) => arguments.end_with(&["resume", &conversation]),
            None if has_unplaced_task => arguments.end_with(&[]),
            None => {}
        }
        observer
    }
}

/// Unattended, Codex would refuse each tool that it has to ask about.
fn add_tool_server(invocation: &mut Invocation) {
    let Some(script) = invocation.tool_server.take() else { return };
    let script = toml::Value::from(&*script.to_string_lossy());
    let server = format!(
        r#"mcp_servers.{TOOL_SERVER}={{command="/bin/sh",args=[{script}],required=true,default_tools_approval_mode="approve"}}"#
    );
    Arguments(invocation).add(&["-c", &server]);
}

/// Codex has one text of instructions only. Where the user has one that is not on the command line, it stays.
fn ask_for_commit_message(invocation: &mut Invocation) {
    let arguments = Arguments(invocation);
    let start = format!("{INSTRUCTIONS}=");
    let own = arguments.find(&CONFIG).into_iter().rfind(|setting| setting.value.starts_with(&start));
    let has_profile = arguments.has(&["-p", "--profile"]);
    let has_none =
        |config: Option<toml::Table>| config.is_some_and(|config| !config.contains_key(INSTRUCTIONS));
    let projects = || config::read(&invocation.workdir.join(".codex"));
    if own.is_none() && (has_profile || !has_none(config::users()) || !has_none(projects())) {
        return;
    }
    // Codex reads the value as TOML, and else as it stands.
    let value = own.as_ref().map_or("", |own| &own.value[start.len()..]);
    let quoted = value.parse::<toml::Value>().ok();
    let instructions = quoted.as_ref().and_then(toml::Value::as_str).unwrap_or(value);
    if let Some(request) = commit_message::request(invocation, instructions) {
        Arguments(invocation).replace_or_add(own, &["-c", &format!("{start}{request}")]);
    }
}

/// Codex's sandbox is bubblewrap, which cannot start inside ours. The preset's mode gives way; a user's own holds.
fn leave_out_its_sandbox(invocation: &mut Invocation) {
    let mut arguments = Arguments(invocation);
    let flag = arguments.find(&SANDBOX).pop();
    let setting =
        arguments.find(&CONFIG).into_iter().rfind(|setting| setting.value.starts_with("sandbox_mode="));
    let is_off = arguments.has(&["--dangerously-bypass-approvals-and-sandbox", "--yolo"])
        || flag.as_ref().or(setting.as_ref()).is_some_and(|mode| mode.value.contains("danger-full-access"));
    const LEFT_OUT: &str = "Codex's own sandbox cannot start inside this session's, so it runs with the \
        session's alone, and asks for approval only where its rules say so";
    let notice = match (flag, setting) {
        _ if is_off => return,
        (None, Some(setting)) if setting.value == "sandbox_mode=workspace-write" => {
            arguments.replace(setting, &["-c", NO_SANDBOX]);
            LEFT_OUT
        }
        (None, None) => {
            arguments.add(&["-c", NO_SANDBOX]);
            LEFT_OUT
        }
        _ => "Your command gives Codex a sandbox of its own, which may not start inside this session's",
    };
    invocation.notices.push(notice.to_owned());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::fixture::{invocation, prepared};

    #[test]
    fn a_resume_keeps_the_users_flags_and_their_sandbox() {
        let mut resumed = invocation("codex exec TASK --sandbox read-only --profile p");
        resumed.resume = Some("c".into());
        assert_eq!(
            prepared(Codex, resumed),
            "codex exec --profile p -c sandbox_mode=read-only --json resume c -- TASK"
        );
    }

    #[test]
    fn in_a_container_only_the_presets_sandbox_gives_way() {
        for (given, run) in [
            ("-c sandbox_mode=workspace-write", "-c sandbox_mode=danger-full-access"),
            ("-m x", "-m x -c sandbox_mode=danger-full-access"),
            ("-s read-only", "-s read-only"),
            ("--yolo", "--yolo"),
        ] {
            let mut contained = invocation(&format!("codex exec {given} -- TASK"));
            contained.enclosure = Enclosure::Container;
            assert_eq!(prepared(Codex, contained), format!("codex exec {run} --json -- TASK"));
        }
    }
}
