//! The plays, acted by the real Claude Code and Codex.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::model::Model;
use super::play;
use super::sealed::{RECORD, sealed};
use super::stage::{KEY, Stage, codex_config, point_at};
use crate::docker::fixture::Named;
use crate::support::{Venue, World, poll};

fn serve(world: &World) -> Model {
    let signals = world.root.join("signals");
    Model::serve(move |request| play::model(&signals, request))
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

fn on_the_host(venue: Option<Venue>, agent: &str) {
    let venue = venue.unwrap();
    let model = serve(&venue);
    let variables = point_at(&venue, agent, &model);
    let real = venue.sh(&format!("command -v {agent}"));
    venue.install(
        agent,
        &format!(r#"echo >> "$SIGNALS/runs"; {real} "$@" | tee "$SIGNALS/$(wc -l < "$SIGNALS/runs").jsonl""#),
    );
    play::unattended(&venue, agent, &variables);
    for name in ["1.jsonl", "2.jsonl", "3.jsonl"].into_iter().filter(|_| matches!(venue, Venue::Worktree(_)))
    {
        record(&venue, agent, name, &venue.noted(name));
    }
}

/// The container has only loopback too. A socket in a shared folder joins that to the model's.
fn in_a_container(agent: &str) {
    let image = Named::image_with(&format!("bash mktemp socat uname {agent}"));
    let venue = Venue::docker(&format!("image = '{}'", image.name)).unwrap();
    let model = serve(&venue);
    let (variables, address) = (point_at(&venue, agent, &model), model.url.trim_start_matches("http://"));
    let _bridge = venue.spawn_with(r#"exec socat UNIX-LISTEN:"$SIGNALS/model",fork TCP:"$1""#, &[address]);
    venue.wait_for("model");
    venue.write(venue.root.join("signals/codex.toml"), codex_config(&model));
    let script = format!(
        r#"socat TCP-LISTEN:{},fork,reuseaddr UNIX:/signals/model > /dev/null 2>&1 &
        until socat -u /dev/null TCP:{address} 2> /dev/null; do sleep 0.02; done
        mkdir -p ~/.codex; cp /signals/codex.toml ~/.codex/config.toml; exec /usr/bin/{agent} "$@""#,
        address.rsplit(':').next().unwrap()
    );
    venue.install(agent, &script);
    play::unattended(&venue, agent, &variables);
}

/// Stops the session `s` however the test ends, since a real agent at a terminal never ends by itself.
struct Stop<'a>(&'a World);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.run("strawpot stop s");
    }
}

fn at_a_terminal(agent: &str) {
    let world = World::new();
    let model = serve(&world);
    let variables = format!("LC_ALL=C.UTF-8 {}", point_at(&world, agent, &model));
    // As for a user who has worked in the project before.
    let project = world.project.to_str().unwrap();
    let claude = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": [KEY[KEY.len() - 20..]] },
        "projects": { project: { "hasTrustDialogAccepted": true } },
    });
    world.write(world.home.join(".claude.json"), claude.to_string());
    world.configure("agents.claude.command = ['claude', '--permission-mode', 'manual']");
    let notify = r#"notify = ['sh', '-c', 'touch "$SIGNALS/users-notify"']"#;
    let codex = format!("{notify}\n{}\nprojects.'{project}'.trust_level = 'trusted'", codex_config(&model));
    world.write(world.home.join(".codex/config.toml"), codex);

    let _stop = Stop(&world);
    play::at_a_terminal(&world, agent, &variables, |scene| {
        let screen = world
            .sh("cd ~/.strawpot/sessions/*/s; tmux -u -S ./terminal display -p '#T' ';' capture-pane -p");
        record(&world, agent, &format!("{scene}.txt"), &format!("{screen}\n"));
        if scene == "answered" {
            let reports =
                world.sh("grep -E 'Stop|turn-complete' ~/.strawpot/sessions/*/s/*.report | tail -n 1");
            record(&world, agent, "turn-ended.json", &format!("{reports}\n"));
        }
    });
    assert_eq!(world.signalled("users-notify"), agent == "codex");

    world.sh(&format!("{variables} strawpot resume s --detach"));
    world.sh("strawpot send s 'And again'");
    poll("the conversation to go on", || world.noted("request").contains("And again"));
    assert!(world.noted("request").contains("Red or blue?"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_in_a_worktree() {
    sealed(|| on_the_host(Venue::worktree(), "claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_in_a_container() {
    sealed(|| in_a_container("claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_converses_at_a_terminal() {
    sealed(|| at_a_terminal("claude"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_in_a_worktree() {
    sealed(|| on_the_host(Venue::worktree(), "codex"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_on_an_overlay() {
    sealed(|| on_the_host(Venue::overlay(), "codex"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_in_a_container() {
    sealed(|| in_a_container("codex"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_converses_at_a_terminal() {
    sealed(|| at_a_terminal("codex"));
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
