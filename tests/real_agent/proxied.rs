//! The real Claude Code and Codex under an allow-list, with their keys outside.

use super::play;
use super::protocols::{Step, Turn};
use super::sealed::sealed;
use super::stage::KEY;
use crate::docker::fixture::Named;
use crate::support::server::{Reply, Server};
use crate::support::{Venue, World};

/// Notes every place that has the key, and that the search has been made.
const SEARCH: &str = r#"{ grep -rslE 'sk-made-up-for-this-tes[t]|api03-x{9}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/ .
    env | grep 'sk-made-up'; echo searched; } > found; :"#;

/// Returns the image too, which must outlast it.
pub(super) fn container(agent: &str) -> (Option<Venue>, Named) {
    let image = Named::image_with(&format!("bash mktemp uname {agent}"));
    (Venue::docker(&format!("image = '{}'\nnetwork = 'bridge'", image.name)), image)
}

/// The user has the key in a file that an agent's shell reads, and has saved logins.
fn closed(venue: Option<Venue>) -> Venue {
    let venue = venue.unwrap();
    venue.install("search", SEARCH);
    // Claude may run the commands of `verify` unasked.
    venue.also_configure("network.access = 'allowlist'\nsession.verify = ['search']");
    venue.write(venue.home.join(".bashrc"), format!("export MY_KEY={KEY}"));
    for login in [".claude/.credentials.json", ".codex/auth.json"] {
        venue.write(venue.home.join(login), r#"{"OPENAI_API_KEY": "sk-saved-login"}"#);
    }
    let console_login = format!(r#"{{"primaryApiKey": "sk-ant-api03-{}"}}"#, "x".repeat(95));
    for file in [".claude.json", ".claude/backups/.claude.json.backup.1"] {
        venue.write(venue.home.join(file), &console_login);
    }
    venue
}

/// The variables that point `agent` at `model`, with its key in `key_variable`.
pub(super) fn variables(agent: &str, key_variable: &str, model: &Server) -> String {
    let base_url = if agent == "claude" { "ANTHROPIC_BASE_URL=URL" } else { "OPENAI_BASE_URL=URL/v1" };
    format!("LC_ALL=C.UTF-8 {key_variable}={KEY} {}", base_url.replace("=URL", &format!("={}", model.url)))
}

fn searching_model() -> Server {
    Server::serve(|request| {
        Turn::of(request)
            .map_or(Reply::NotFound, |turn| turn.take(&[Step::Run("search"), Step::Say("All done.")]))
    })
}

#[track_caller]
fn assert_only_the_model_had_the_key(world: &World, model: &Server, header: &str) {
    assert_eq!(world.sh("git show main:found"), "searched");
    model.assert_received(&format!("{header}{KEY}\r\n"));
    let places = "~/.strawpot ~/.claude* ~/.codex .git ../../logs";
    assert_eq!(world.sh(&format!("grep -rsl {KEY} {places} || :")), "");
}

fn finishes_a_task(agent: &str, key_variable: &str, header: &str) {
    let (container, _image) = container(agent);
    for venue in [Venue::worktree(), Venue::overlay(), container].map(closed) {
        let model = searching_model();
        let start = format!("timeout 300 strawpot -v start --name s --agent {agent} --task Search");
        venue.run(&format!("{} {start}", variables(agent, key_variable, &model))).exits(0).says("Landed");
        assert_only_the_model_had_the_key(&venue, &model, header);
    }
}

/// In a HOME that has never seen the agent.
fn starts_at_a_terminal_in_a_container(agent: &str, key_variable: &str, header: &str) {
    let (container, _image) = container(agent);
    let venue = &closed(container);
    let model = searching_model();
    let start = format!("strawpot start --detach --interactive --name s --agent {agent} --task Search");
    venue.sh(&format!("{} {start}", variables(agent, key_variable, &model)));
    let _stop = super::conversations::Stop(venue);
    let asked = play::answer_first_questions(venue, "All done.");
    assert!(asked.iter().all(|question| question.to_lowercase().contains("trust")), "{asked:?}");
    venue.sh("strawpot stop s; strawpot merge s");
    assert_only_the_model_had_the_key(venue, &model, header);
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_finishes_a_task_with_its_key_outside() {
    sealed(|| finishes_a_task("claude", "ANTHROPIC_API_KEY", "x-api-key: "));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_finishes_a_task_with_its_subscription_token_outside() {
    sealed(|| finishes_a_task("claude", "CLAUDE_CODE_OAUTH_TOKEN", "Bearer "));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_starts_in_a_container_with_no_login_wizard() {
    sealed(|| starts_at_a_terminal_in_a_container("claude", "ANTHROPIC_API_KEY", "x-api-key: "));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_finishes_a_task_with_its_key_outside() {
    sealed(|| finishes_a_task("codex", "CODEX_API_KEY", "Bearer "));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_starts_in_a_container_with_no_login_wizard() {
    sealed(|| starts_at_a_terminal_in_a_container("codex", "OPENAI_API_KEY", "Bearer "));
}
