//! The plays, acted by the real Claude Code and Codex.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::play;
use super::sealed::{RECORD, sealed};
use super::stage::{KEY, Stage, codex_config, point_at};
use crate::docker::fixture::Named;
use crate::support::server::Server;
use crate::support::{Venue, World, poll};

fn serve(world: &World) -> Server {
    let signals = world.root.join("signals");
    Server::serve(move |request| play::model(&signals, request))
}

pub(super) fn recordings(agent: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real_agent/recordings").join(agent)
}

/// If the recordings are to be rewritten, saves `text` without the folder that it was made in.
fn record(world: &World, agent: &str, name: &str, text: &str) {
    if std::env::var_os(RECORD).is_some() {
        let folder = world.root.file_name().unwrap().to_str().unwrap();
        let text = text.replace(world.root.to_str().unwrap(), "/test").replace(&folder[1..], "test");
        world.write(recordings(agent).join(name), text);
    }
}

/// A play, given the agent and the variables that point that at the model.
type Play = fn(&Venue, &str, &str);

fn on_the_host(venue: Option<Venue>, agent: &str, play: Play) {
    let venue = venue.unwrap();
    let model = serve(&venue);
    play(&venue, agent, &point_at(&venue, agent, &model));
}

/// The container has only loopback too. A socket in a shared folder joins that to the model's.
fn in_a_container(agent: &str, play: Play) {
    let image = Named::image_with(&format!("bash mktemp socat uname {agent}"));
    let venue = Venue::docker(&format!("image = '{}'", image.name)).unwrap();
    let model = serve(&venue);
    let (variables, address) = (point_at(&venue, agent, &model), model.address());
    let _bridge = venue.spawn_with(r#"exec socat UNIX-LISTEN:"$SIGNALS/model",fork TCP:"$1""#, &[address]);
    venue.wait_for("model");
    venue.write(venue.root.join("signals/codex/config.toml"), codex_config(&model));
    let script = format!(
        r#"socat TCP-LISTEN:{},fork,reuseaddr UNIX:/signals/model > /dev/null 2>&1 &
        until socat -u /dev/null TCP:{address} 2> /dev/null; do sleep 0.02; done
        mkdir -p ~/.codex; cp -R /signals/codex/* ~/.codex; exec /usr/bin/{agent} "$@""#,
        address.rsplit(':').next().unwrap()
    );
    venue.install(agent, &script);
    play(&venue, agent, &variables);
}

/// The unattended play, with what the agent prints in each run saved.
fn unattended_and_recorded(venue: &Venue, agent: &str, variables: &str) {
    let real = venue.sh(&format!("command -v {agent}"));
    venue.install(
        agent,
        &format!(r#"echo >> "$SIGNALS/runs"; {real} "$@" | tee "$SIGNALS/$(wc -l < "$SIGNALS/runs").jsonl""#),
    );
    play::unattended(venue, agent, variables);
    for name in ["1.jsonl", "2.jsonl", "3.jsonl"] {
        record(venue, agent, name, &venue.noted(name));
    }
}

/// Stops the session `s` however the test ends, since a real agent at a terminal never ends by itself.
pub(super) struct Stop<'a>(pub(super) &'a World);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.run("strawpot stop s");
    }
}

/// Sets the agents up as for a user who has worked in the project before.
pub(super) fn settle_in(venue: &Venue) {
    let project = venue.project.to_str().unwrap();
    let claude = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": [KEY[KEY.len() - 20..]] },
        "projects": { project: { "hasTrustDialogAccepted": true } },
    });
    venue.write(venue.home.join(".claude.json"), claude.to_string());
    venue.also_configure("agents.claude.command = ['claude', '--permission-mode', 'manual']");
    let notify = r#"notify = ['sh', '-c', 'touch "$SIGNALS/users-notify"']"#;
    let file = venue.home.join(".codex/config.toml");
    let provider = std::fs::read_to_string(&file).unwrap_or_default();
    venue.write(file, format!("{notify}\n{provider}\nprojects.'{project}'.trust_level = 'trusted'"));
    if !matches!(venue, Venue::Worktree(_)) {
        // With no sandbox of its own to leave, Codex asks only where a rule tells it to.
        for folder in [venue.home.join(".codex"), venue.root.join("signals/codex")] {
            venue.write(
                folder.join("rules/default.rules"),
                "prefix_rule(pattern=['make'], decision='prompt')",
            );
        }
    }
}

fn at_a_terminal(venue: &Venue, agent: &str, variables: &str) {
    let variables = format!("LC_ALL=C.UTF-8 {variables}");
    settle_in(venue);
    let _stop = Stop(venue);
    play::at_a_terminal(venue, agent, &variables, |scene| {
        if !matches!(venue, Venue::Worktree(_)) {
            return;
        }
        record(venue, agent, &format!("{scene}.txt"), &format!("{}\n", venue.sh(play::SHOW_SCREEN)));
        if scene == "answered" {
            let reports =
                venue.sh("grep -E 'Stop|turn-complete' ~/.strawpot/sessions/*/s/*.report | tail -n 1");
            record(venue, agent, "turn-ended.json", &format!("{reports}\n"));
        }
    });
    assert_eq!(venue.signalled("users-notify"), agent == "codex" && !matches!(venue, Venue::Docker(..)));

    venue.sh(&format!("{variables} strawpot resume s --detach"));
    venue.sh("strawpot send s 'And again'");
    play::answer_first_questions(venue, "And again");
    poll("the conversation to go on", || venue.noted("request").contains("And again"));
    assert!(venue.noted("request").contains("Red or blue?"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_in_a_worktree() {
    sealed(|| on_the_host(Venue::worktree(), "claude", unattended_and_recorded));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "claude", play::unattended));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_in_a_container() {
    sealed(|| in_a_container("claude", play::unattended));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_at_a_terminal() {
    sealed(|| on_the_host(Venue::worktree(), "claude", at_a_terminal));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_at_a_terminal_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "claude", at_a_terminal));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_at_a_terminal_in_a_container() {
    sealed(|| in_a_container("claude", at_a_terminal));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_in_a_worktree() {
    sealed(|| on_the_host(Venue::worktree(), "codex", unattended_and_recorded));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "codex", play::unattended));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_in_a_container() {
    sealed(|| in_a_container("codex", play::unattended));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_at_a_terminal() {
    sealed(|| on_the_host(Venue::worktree(), "codex", at_a_terminal));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_at_a_terminal_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "codex", at_a_terminal));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_at_a_terminal_in_a_container() {
    sealed(|| in_a_container("codex", at_a_terminal));
}

fn a_lost_conversation_is_retold(agent: &str) {
    let world = World::new();
    let model = serve(&world);
    let stage = Stage::new(world, agent, &model);
    stage.run(&format!("strawpot start --name s --agent {agent} --task 'Have a look'")).exits(0);
    stage.world.sh("rm -rf ~/.claude/projects ~/.codex/sessions ~/.codex/*.sqlite*");
    stage.run("strawpot resume s --task 'Look again'").exits(0).says("cannot be restored");
    let request = stage.world.noted("request");
    assert!(request.contains("> Have a look") && request.contains("Look again"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_is_retold_a_lost_conversation() {
    sealed(|| a_lost_conversation_is_retold("claude"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_is_retold_a_lost_conversation() {
    sealed(|| a_lost_conversation_is_retold("codex"));
}
