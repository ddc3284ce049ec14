//! The real Claude Code and Codex as leads, with delegates of their own kind.

use super::conversations::{Stop, settle_in};
use super::play;
use super::protocols::Step::{Call, Read, Say, Write};
use super::protocols::{TOKENS, Turn};
use super::proxied::{container, variables};
use super::sealed::sealed;
use super::stage::point_at;
use crate::support::server::{Reply, Request, Server};
use crate::support::{Venue, World, column};

const QUESTION: &str = "Red or blue?";
/// How many replies the model gives to the lead, and to all three.
const REPLIES: [u64; 2] = [11, 17];

/// The lead only answers the question, and only ends, if the tools have told it what they should.
fn model(request: &Request) -> Reply {
    let Some(turn) = Turn::of(request) else { return Reply::NotFound };
    let if_told =
        |text: &str, step| if request.body.contains(text) { step } else { Say("The tools have failed.") };
    match turn.request.trim() {
        "Build the shed" => turn.take(&[
            Write("plan.txt", "four walls\n"),
            Call("start", r#"{"name": "walls", "task": "Build the walls"}"#),
            Call("start", r#"{"name": "paint", "task": "Paint it"}"#),
            Call("wait", r#"{"ids": ["walls", "paint"]}"#),
            if_told(QUESTION, Call("send", r#"{"id": "paint", "text": "Blue, please"}"#)),
            Call("wait", r#"{"ids": ["paint"]}"#),
            Call("diff", r#"{"id": "paint"}"#),
            if_told("+deep blue", Call("merge", r#"{"id": "paint"}"#)),
            Call("merge", r#"{"id": "walls"}"#),
            Read("walls.txt"),
            if_told("oak boards", Say("The shed stands.")),
        ]),
        "Build the walls" => turn.take(&[
            Read("plan.txt"),
            if_told("four walls", Write("walls.txt", "oak boards\n")),
            Say("Built."),
        ]),
        "Paint it" => turn.take(&[Say(QUESTION)]),
        _ => turn.take(&[if_told(QUESTION, Write("colour.txt", "deep blue\n")), Say("Painted.")]),
    }
}

fn leads(agent: &str, key_variable: &str) {
    let (container, _image) = container(agent);
    let closed = "network.access = 'allowlist'";
    for (venue, settings) in
        [(Venue::worktree(), "confine = true"), (Venue::overlay(), closed), (container, closed)]
    {
        let (venue, model) = (venue.unwrap(), Server::serve(model));
        venue.also_configure(&format!("{settings}\nsession.verify = 'test -s plan.txt'"));
        let start = format!(
            "timeout 300 strawpot start --name shed --role lead --agent {agent} --task 'Build the shed'"
        );
        let variables = match settings == closed {
            true => variables(agent, key_variable, &model),
            false => point_at(&venue, agent, &model),
        };
        let ran = venue.run(&format!("{variables} {start}"));
        ran.exits(0).says("│ The shed stands.").says("Landed shed on main");

        assert_eq!(
            venue.sh("git status --short; cat plan.txt walls.txt colour.txt"),
            "four walls\noak boards\ndeep blue"
        );
        let sessions = venue.run("strawpot sessions --all --json").json();
        assert_eq!(column(&sessions, "state"), "landed landed landed");
        assert_eq!(column(&sessions, "target"), "main strawpot/shed strawpot/shed");
        let used = ["usage", "total_usage"].map(|key| sessions[0][key]["output_tokens"].as_u64());
        assert_eq!(used, REPLIES.map(|count| Some(count * TOKENS[1])));
        venue.assert_nothing_left();
    }
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_leads_two_delegates() {
    sealed(|| leads("claude", "ANTHROPIC_API_KEY"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_leads_two_delegates() {
    sealed(|| leads("codex", "CODEX_API_KEY"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_leads_at_a_terminal_and_is_asked_about_no_tool() {
    sealed(|| {
        let (world, model) = (Venue::worktree().unwrap(), Server::serve(model));
        settle_in(&world);
        let manual = "['claude', '--permission-mode', 'manual', ['--append-system-prompt', '{prompt}']]";
        world.also_configure(&format!("agents.claude.command = {manual}"));
        world.write(".claude/settings.json", r#"{"permissions": {"allow": ["Write"]}}"#);
        let start =
            "strawpot start -d -i --name s --role lead --confine --agent claude --task 'Build the shed'";
        world.sh(&format!("LC_ALL=C.UTF-8 {} {start}", point_at(&world, "claude", &model)));
        let _stop = Stop(&world);
        play::answer_first_questions(&world, "The shed stands.");
        world.wait_until("s", "activity", "idle");
        assert_eq!(world.sh("strawpot merge s --keep; cat walls.txt colour.txt"), "oak boards\ndeep blue");
    });
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_in_the_users_checkout_has_the_tools_after_one_command() {
    sealed(|| {
        let (world, model) = (World::new(), Server::serve(model));
        world.sh("echo four walls > plan.txt; git add -A; git commit -qm plan; claude mcp add strawpot -- strawpot mcp");
        let ask = "timeout 300 claude -p 'Build the shed' --allowedTools mcp__strawpot";
        let said = world.sh(&format!("{} {ask}", point_at(&world, "claude", &model)));
        assert_eq!(said, "The shed stands.");
        assert_eq!(world.sh("git show main:walls.txt main:colour.txt"), "oak boards\ndeep blue");
    });
}
