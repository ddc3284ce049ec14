//! Whole sessions, each with a preset as it is shipped.

use std::sync::{Mutex, Once};

use serde_json::json;

use super::protocols::{Step, Turn, rewrite};
use super::sealed::sealed;
use super::stage::{KEY, Stage};
use crate::support::World;
use crate::support::server::{Reply, Server};

fn stage_an_edit(agent: &str) -> (Stage, Server) {
    let model = Server::serve(|request| rewrite(request, "notes.txt", "new\n"));
    (Stage::new(World::new(), agent, &model), model)
}

fn an_edit_lands(agent: &str) {
    let (stage, model) = stage_an_edit(agent);
    let world = &stage.world;
    world.configure("roles.poet.prompt = '- Answer in rhyme'");
    let flags = "--name s --role poet --task='--renew notes.txt' --merge-strategy squash";
    let ran = stage.run(&format!("strawpot -v start --agent {agent} {flags}")).exits(0);

    assert_eq!(world.state("s"), "landed");
    assert_eq!(world.sh("git log --format=%s"), "--renew notes.txt\nnotes\nfirst");
    assert_eq!(world.sh("git diff --name-status HEAD~; cat notes.txt"), "M\tnotes.txt\nnew");
    assert_eq!(world.sh("git status --short --ignored"), "");
    world.assert_nothing_left();
    for text in ["--renew notes.txt", "- Answer in rhyme", KEY] {
        model.assert_received(text);
    }
    assert!(!ran.stdout.contains(KEY) && !ran.stderr.contains(KEY));
    let leaks =
        format!("test -s ~/.strawpot/sessions/*/s/output.log; grep -rl {KEY} ~/.strawpot .git || true");
    assert_eq!(world.sh(&leaks), "");
}

fn its_commit_message_lands(agent: &str) {
    let answer = Step::Say("Done.\n<commit-message>\nfeat: add x\n\nCloses #12\n</commit-message>");
    let model = Server::serve(move |request| {
        Turn::of(request).map_or(Reply::NotFound, |turn| turn.take(&[Step::Write("x", "x"), answer]))
    });
    let stage = Stage::new(World::new(), agent, &model);
    stage.run(&format!("strawpot start --agent {agent} --name s --task Go --merge-strategy squash")).exits(0);

    model.assert_received(r"latest subjects:\n> notes\n> first");
    let message = stage.world.sh("git log -1 --format=%B");
    assert!(message.starts_with("feat: add x\n\nCloses #12"), "{message}");
    assert_eq!(stage.world.show("s")["last_message"], "Done.");
}

fn a_conflict_is_repaired(agent: &str) {
    let world = World::new();
    let mut user = world.command("sh");
    user.args(["-ec", "echo user > notes.txt; git commit -qam user"]);
    let (user, first_request) = (Mutex::new(user), Once::new());
    let model = Server::serve(move |request| {
        first_request.call_once(|| assert!(user.lock().unwrap().status().unwrap().success()));
        let is_repair = request.body.contains("These files conflict");
        rewrite(request, "notes.txt", if is_repair { "agent\nuser\n" } else { "agent\n" })
    });
    let stage = Stage::new(world, agent, &model);
    let world = &stage.world;
    world.configure("session.fix_attempts = 1");
    // Unlike a squash, a merge also shows what the agent committed on its way.
    stage
        .run(&format!(
            "strawpot start --agent {agent} --name s --task 'Sign notes.txt' --merge-strategy merge"
        ))
        .exits(0)
        .says("Fixing s, attempt 1 of 1");

    model.assert_received("<<<<<<<");
    assert_eq!(world.sh("git diff --name-status HEAD~; cat notes.txt"), "M\tnotes.txt\nagent\nuser");
    assert_eq!(world.sh("git grep '^<<<<<<<' $(git rev-list main) || true"), "");
    world.assert_nothing_left();
}

#[test]
#[ignore = "runs the real aider"]
fn aider_lands_its_edit_and_none_of_its_own_files() {
    sealed(|| an_edit_lands("aider"));
}

#[test]
#[ignore = "runs the real aider"]
fn aider_repairs_a_conflict() {
    sealed(|| a_conflict_is_repaired("aider"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_lands_its_edit() {
    sealed(|| an_edit_lands("claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_writes_the_commit_message() {
    sealed(|| its_commit_message_lands("claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_repairs_a_conflict() {
    sealed(|| a_conflict_is_repaired("claude"));
}

#[test]
#[ignore = "runs the real Claude Code"]
fn claude_gets_its_worktree_from_the_hook() {
    sealed(|| {
        let (stage, _model) = stage_an_edit("claude");
        let world = &stage.world;
        let hook = json!([{"hooks": [{"type": "command", "command": "strawpot hook claude"}]}]);
        let settings = json!({"hooks": {"WorktreeCreate": hook, "WorktreeRemove": hook}});
        world.write(world.home.join(".claude/settings.json"), settings.to_string());
        stage.run("claude --worktree my-fix -p 'Renew notes.txt' --permission-mode acceptEdits").exits(0);
        assert_eq!((world.state("my-fix").as_str(), world.sh("cat notes.txt").as_str()), ("open", "old"));

        world.sh("strawpot merge my-fix --merge-strategy squash");
        assert_eq!(world.sh("git diff --name-status HEAD~; cat notes.txt"), "M\tnotes.txt\nnew");
        world.assert_nothing_left();
    });
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_lands_its_edit() {
    sealed(|| an_edit_lands("codex"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_writes_the_commit_message() {
    sealed(|| its_commit_message_lands("codex"));
}

#[test]
#[ignore = "runs the real Codex"]
fn codex_takes_the_name_of_a_subcommand_as_a_task() {
    sealed(|| {
        let (stage, model) = stage_an_edit("codex");
        stage.run("strawpot start --agent codex --task review --merge-strategy squash").exits(0);
        model.assert_received(r#""text":"review""#);
        assert_eq!(stage.world.sh("cat notes.txt"), "new");
    });
}
