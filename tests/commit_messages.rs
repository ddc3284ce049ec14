//! Where the messages of strawpot's commits, and the text of a pull request, come from.

use crate::pull_requests::add_remote;
use crate::support::World;

const COMMITS: &str = "touch x; git add x; git commit -qm 'fix(parser): accept x' -m 'Closes #12'; touch y";
const PROPOSES: &str = r#"touch x; report '{"commit_message": "feat: add x\n\nWhy"}'"#;

fn last_message(world: &World) -> String {
    world.sh("git log -1 --format=%B")
}

#[test]
fn a_given_message_comes_first_then_the_agents_then_the_task() {
    for strategy in ["merge", "squash", "rebase"] {
        for (flags, agent, message) in
            [("-m Given", PROPOSES, "Given"), ("", PROPOSES, "feat: add x\n\nWhy"), ("", "touch x", "Do it")]
        {
            let world = World::new();
            world.start(&format!("--task 'Do it' --merge-strategy {strategy} {flags}"), agent).exits(0);
            assert_eq!(last_message(&world), message, "{strategy}");
        }
    }
}

#[test]
fn a_proposal_lasts_until_its_work_has_landed() {
    let world = World::new();
    world.start("--name s --task First", PROPOSES).exits(0);
    world.sh("strawpot resume s --task Second -- touch y; strawpot merge s");
    assert_eq!(last_message(&world), "feat: add x\n\nWhy");
    world.sh("strawpot resume s --task Third --merge-strategy squash -- touch z");
    assert_eq!(last_message(&world), "Third");
}

#[test]
fn a_squash_keeps_the_agents_messages_in_its_body() {
    let world = World::new();
    world.start("--name s --task 'Do it' --merge-strategy squash --keep", COMMITS).exits(0);
    assert_eq!(last_message(&world), "Do it\n\nfix(parser): accept x\n\nCloses #12");
    world.sh("strawpot undo s; strawpot merge s");
    assert_eq!(last_message(&world), "Do it\n\nfix(parser): accept x\n\nCloses #12");
}

#[test]
fn a_presets_own_commits_are_its_proposal() {
    for agent in ["claude", "codex", "gemini", "opencode", "aider", "copilot"] {
        let world = World::new();
        world.install(agent, COMMITS);
        world.sh(&format!("strawpot start --agent {agent} --task 'Do it' --merge-strategy squash"));
        assert_eq!(last_message(&world), "fix(parser): accept x\n\nCloses #12", "{agent}");
    }
}

#[test]
fn claude_and_codex_are_asked_for_one_in_the_style_of_the_log() {
    let said = r"Done.\n<commit-message>\nparser: add x\n</commit-message>";
    for (agent, output) in [
        ("claude", format!(r#"{{"type": "result", "result": "{said}"}}"#)),
        (
            "codex",
            format!(r#"{{"type": "item.completed", "item": {{"type": "agent_message", "text": "{said}"}}}}"#),
        ),
    ] {
        let world = World::new();
        world.install(
            agent,
            &format!(r#"echo "$*" > "$SIGNALS/told"; date +%N > x; printf '%s\n' '{output}'"#),
        );
        let start = format!(
            "strawpot start --agent {agent} --role implementer --task 'Do it' --merge-strategy merge"
        );
        assert_eq!(world.sh(&format!("git commit -q --allow-empty -m 'lexer: go faster'; {start}")), "Done.");
        assert_eq!(last_message(&world), "parser: add x");
        let told = world.noted("told");
        assert!(
            told.contains("Carry out the task") && told.contains("> lexer: go faster\n> first"),
            "{told}"
        );
        world.sh(&format!("{start} -m Given"));
        assert!(!world.noted("told").contains("commit-message"));
    }
}

#[test]
fn the_users_own_instructions_for_codex_are_not_displaced() {
    let world = World::new();
    world.install("codex", r#"echo "$*" > "$SIGNALS/told""#);
    world.write(world.home.join(".codex/config.toml"), "developer_instructions = 'Mine'");
    world.sh("strawpot start --agent codex --task 'Do it'");
    assert!(world.noted("told").contains("Do it") && !world.noted("told").contains("developer_instructions"));
}

#[test]
fn a_pull_requests_title_and_body_are_those_of_a_squash() {
    for (command, agent, call) in [
        ("", PROPOSES, "[--title][feat: add x][--body][Why]"),
        ("", COMMITS, "[--title][Do it][--body][fix(parser): accept x\n\nCloses #12]"),
        ("session.pr_command = 'gh {title} {body} {head}'", PROPOSES, "[feat: add x][Why][strawpot/s]"),
    ] {
        let world = World::new();
        add_remote(&world);
        world.configure(command);
        world.start("--name s --task 'Do it' --merge-strategy pr", agent).exits(0);
        assert!(world.sh("cat ~/gh-calls").ends_with(call), "{}", world.sh("cat ~/gh-calls"));
        world.sh("strawpot resume s --task 'Also z' -- touch z");
        assert_eq!(world.sh("git -C ../remote log -1 --format=%B strawpot/s"), "Also z");
    }
}
