//! What the presets' drivers do around a program. tests/real_agent has their recorded output.

use serde_json::{Value, json};

use crate::support::{Venue, World};

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"c"}"#;

/// An agent that notes its arguments, one to a line, and then runs `script`.
fn install(world: &World, agent: &str, script: &str) {
    world.install(agent, &format!("printf '%s\\n' \"$@\" > \"$SIGNALS/arguments\"; {script}"));
}

fn prints(lines: &[&str]) -> String {
    format!("cat << 'END'\n{}\nEND", lines.join("\n"))
}

#[test]
fn progress_goes_to_stderr_and_the_answer_and_unknown_output_to_stdout() {
    let world = World::new();
    let tool = json!({"type": "tool_use", "name": "Bash", "input": {"command": "make test"}});
    let said =
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Testing."}, tool]}});
    let denial = json!({"tool_name": "Bash", "tool_input": {"command": "make test"}});
    let result = json!({"type": "result", "result": "I may not.", "total_cost_usd": 1.5, "permission_denials": [denial]});
    install(
        &world,
        "claude",
        &prints(&[INIT, "Plain", &said.to_string(), r#"{"type":"new"}"#, &result.to_string()]),
    );
    let ran = world.run("strawpot start --name s --agent claude --task Test").exits(0);
    assert_eq!(ran.stdout, "Plain\n{\"type\":\"new\"}\nI may not.\n");
    ran.says("→ Bash make test")
        .says("│ I may not.")
        .says("Refused permission: Bash make test")
        .says("Used $1.50");
    assert_eq!(
        world.sh("strawpot logs s"),
        "Plain\nTesting.\n→ Bash make test\n{\"type\":\"new\"}\nI may not."
    );
}

#[test]
fn an_agent_that_reports_an_error_has_failed_though_it_exits_0() {
    for (agent, error) in [
        ("claude", r#"{"type":"result","subtype":"success","is_error":true,"result":"No credit"}"#),
        ("codex", r#"{"type":"turn.failed","error":{"message":"{\"error\":{\"message\":\"No credit\"}}"}}"#),
        ("gemini", r#"{"type":"result","status":"error","error":{"message":"No credit"}}"#),
        ("opencode", r#"{"type":"error","error":{"data":{"message":"No credit"}}}"#),
        ("aider", "litellm.RateLimitError: No credit"),
    ] {
        let world = World::new();
        install(&world, agent, &format!("touch half; {}", prints(&[error])));
        world
            .run(&format!("strawpot start --name s --agent {agent} --task Go --merge-strategy merge"))
            .exits(4);
        assert_eq!(world.state("s"), "kept/agent_failed");
        assert!(world.show("s")["detail"].as_str().unwrap().ends_with("No credit"));
        world.run(&format!("strawpot exec s --agent {agent} --task Go")).exits(1);
    }
}

#[test]
fn a_users_own_flags_stay_on_resume_under_any_name() {
    let world = World::new();
    install(&world, "claude", &prints(&[INIT]));
    for (name, wrapper) in [("claude", ""), ("opus", ""), ("claude", "'env', '--', 'A=b', ")] {
        world.configure(&format!(
            "agents.{name}.task_command = [{wrapper}'claude', '--model', 'opus', '-p', '{{task}}']"
        ));
        world.sh(&format!(
            "strawpot start --name s --agent {name} -m M --task One; strawpot resume s --task Two"
        ));
        let arguments = world.noted("arguments").replace('\n', " ");
        assert_eq!(arguments, "--model opus -p Two --resume c --output-format stream-json --verbose ");
    }
}

#[test]
fn a_conversation_that_cannot_be_restored_is_retold() {
    let forgets = format!(r#"case "$*" in *--resume*) exit 1;; esac; {}"#, prints(&[INIT]));
    for (agent, script) in [("claude", forgets.as_str()), ("copilot", "true")] {
        let world = World::new();
        install(&world, agent, script);
        world
            .sh(&format!("strawpot start --name s --agent {agent} --task One; strawpot resume s --task Two"));
        world.run("strawpot send s Three; strawpot wait s").exits(0).says("cannot be restored");
        assert!(
            world.noted("arguments").contains("> One\n\n> Two\n\nNow:\n\nThree\n"),
            "{}",
            world.noted("arguments")
        );
        let fresh = world.run("strawpot resume s --task Four --fresh").exits(0);
        assert!(!fresh.stderr.contains("restored") && world.noted("arguments").contains("-p\nFour\n"));
    }
}

#[test]
fn a_message_stays_if_the_agent_cannot_even_start() {
    let world = World::new();
    install(&world, "claude", &format!("test ! -e \"$SIGNALS/broken\" || exit 1; {}", prints(&[INIT])));
    world.sh("strawpot start --name s --agent claude --task One; signal broken; strawpot send s Two");
    world.run("strawpot wait s").exits(4).says("yet to get 1 message");
    world.sh(r#"rm "$SIGNALS/broken"; strawpot resume s"#);
    assert!(
        world.noted("arguments").starts_with("-p\nTwo\n")
            && world.noted("arguments").contains("--resume\nc\n")
    );
    assert_eq!(world.show("s")["agents"].as_array().unwrap().len(), 4);
}

#[test]
fn the_text_of_an_agent_without_structured_output_is_its_answer() {
    let world = World::new();
    install(&world, "copilot", "echo 'Red or blue?'");
    assert_eq!(world.sh("strawpot start --name s --agent copilot --task Paint"), "Red or blue?");
    assert_eq!(world.show("s")["last_message"], "Red or blue?");
}

#[test]
fn a_resumed_agent_that_fails_in_its_conversation_is_not_run_again() {
    let world = World::new();
    install(&world, "claude", &format!("{}\ntest $STRAWPOT_TASK = One", prints(&[INIT])));
    world.run("strawpot start --name s --agent claude --task One; strawpot resume s --task Two").exits(4);
    assert_eq!(world.show("s")["agents"].as_array().unwrap().len(), 2);
}

#[test]
fn a_failed_resume_is_not_run_again_in_any_output_format_of_the_users() {
    let gave_up = r#"{"type":"result","subtype":"error_max_turns","num_turns":9,"session_id":"c"}"#;
    for (format, output) in [("stream-json", INIT), ("json", gave_up), ("text", "I gave up")] {
        let world = World::new();
        world.configure(&format!(
            "agents.claude.task_command = ['claude', '-p', '{{task}}', '--output-format', '{format}']"
        ));
        let script = format!(
            "[ $STRAWPOT_TASK != One ] || {{ report '{{\"conversation\": \"c\"}}'; exit; }}\n{}\nexit 1",
            prints(&[output])
        );
        install(&world, "claude", &script);
        world.run("strawpot start --name s --agent claude --task One; strawpot resume s --task Two").exits(4);
        assert_eq!(world.show("s")["agents"].as_array().unwrap().len(), 2, "{format}");
    }
}

#[test]
fn structured_output_that_a_users_command_asks_for_stays_on_stdout_and_is_read_too() {
    for (agent, flags, output) in [
        ("claude", "'-p', '--output-format', 'stream-json'", INIT),
        ("codex", "'exec', '--json'", r#"{"type":"thread.started","thread_id":"c"}"#),
        ("gemini", "'-o', 'stream-json', '-p'", r#"{"type":"init","session_id":"c"}"#),
        ("opencode", "'run', '--format=json'", r#"{"type":"step_start","sessionID":"c"}"#),
    ] {
        let world = World::new();
        world.configure(&format!("agents.{agent}.task_command = ['{agent}', {flags}, '{{task}}']"));
        install(&world, agent, &prints(&[output]));
        assert_eq!(world.sh(&format!("strawpot start --name s --agent {agent} --task Go")), output);
        assert_eq!(world.show("s")["conversation"], "c");
    }
}

#[test]
fn claude_gets_the_rules_and_codex_one_sandbox_under_every_isolation() {
    for venue in Venue::all() {
        venue.write(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(ls)"]}}"#);
        venue.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["WebFetch"]}}"#);
        install(&venue, "claude", "true");
        venue.sh("strawpot start --agent claude --task Go --verify 'make test'");
        let settings: Value =
            serde_json::from_str(venue.noted("arguments").lines().find(|it| it.starts_with('{')).unwrap())
                .unwrap();
        assert_eq!(
            settings,
            json!({"permissions": {"allow": ["Bash(ls)", "Bash(make test)"], "deny": ["WebFetch"]}})
        );

        install(&venue, "codex", "true");
        let ran = venue.run("strawpot start --agent codex --task Go").exits(0);
        let is_enclosed = !matches!(venue, Venue::Worktree(_));
        assert_eq!(venue.noted("arguments").contains("danger-full-access"), is_enclosed);
        assert_eq!(ran.stderr.contains("Codex's own sandbox"), is_enclosed);
    }
}
