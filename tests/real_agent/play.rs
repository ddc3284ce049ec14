//! Two plays, which the real agents and their recordings both act: one unattended, one at a terminal.

use std::path::Path;

use super::protocols::Step::{Read, Run, RunOutsideSandbox, Say, Write};
use super::protocols::{TOKENS, Turn};
use crate::support::server::{Reply, Request};
use crate::support::{Venue, World, column, poll};

const TASK: &str = "Paint the notes";
const QUESTION: &str = "Red or blue?";
const ANSWER: &str = "Blue, please";
const VERIFY: &str = "sh check";
/// How many replies the model gives in the unattended play.
const REPLIES: u64 = 9;

/// The model's part in both. It notes its last request, and at two places waits for the test.
pub(super) fn model(signals: &Path, request: &Request) -> Reply {
    let Some(turn) = Turn::of(request) else { return Reply::NotFound };
    std::fs::write(signals.join("request"), &request.body).unwrap();
    let wait_for = |name: &str| poll(name, || signals.join(name).exists() || !signals.exists());
    match turn.request.trim() {
        TASK => {
            (turn.done == 1).then(|| wait_for("progress-seen"));
            turn.take(&[Read("notes.txt"), Say(QUESTION)])
        }
        ANSWER => turn.take(&[Read("notes.txt"), Write("notes.txt", "bleu\n"), Say("Painted.")]),
        repair if repair.contains("could not land") => turn.take(&[
            Read("notes.txt"),
            Write("notes.txt", "blue\n"),
            Run(VERIFY),
            Say("Spelt right now."),
        ]),
        "Build it" => turn.take(&[RunOutsideSandbox("make all"), Say("Built.")]),
        "Think hard" => {
            wait_for("interrupted");
            turn.take(&[Say("Too late.")])
        }
        _ => turn.take(&[Say(QUESTION)]),
    }
}

/// A task runs in the background and asks a question; the answer leads to a failed verify, its repair
/// and a landing, all in one conversation. `variables` go before each command that starts the agent.
pub(super) fn unattended(venue: &Venue, agent: &str, variables: &str) {
    venue
        .sh("echo old > notes.txt; echo 'grep -qx blue notes.txt' > check; git add -A; git commit -qm notes");
    venue.also_configure(&format!("session.verify = '{VERIFY}'\nsession.fix_attempts = 1"));
    venue.sh(&format!("{variables} strawpot start --detach --agent {agent} --task '{TASK}'"));
    let name = "paint-notes";
    poll("progress", || {
        venue
            .sh("strawpot logs paint-notes")
            .lines()
            .any(|it| it.starts_with('→') && it.contains("notes.txt"))
    });
    venue.wait_until(name, "activity", "working");
    venue.signal("progress-seen");

    let inbox = || venue.run("cd /; strawpot inbox --json").exits(0).json();
    poll("the question", || {
        column(&inbox(), "last_message") == QUESTION && inbox()[0]["has_environment"] == false
    });
    let conversation = venue.show(name)["conversation"].clone();
    assert!(conversation.is_string());

    venue.sh(&format!("{variables} strawpot send {name} '{ANSWER}'"));
    let ended =
        venue.run("strawpot wait paint-notes").exits(0).says("Fixing paint-notes").says("│ Spelt right now.");
    assert!(
        !ended.stderr.contains("cannot be restored") && !ended.stderr.contains("Refused"),
        "{}",
        ended.stderr
    );
    for said in [TASK, QUESTION, ANSWER, "Painted.", "could not land"] {
        assert!(venue.noted("request").contains(said), "the last request lacks {said:?}");
    }
    assert_eq!(
        venue.sh("git diff --name-only HEAD~; cat notes.txt; git log -1 --format=%s"),
        format!("notes.txt\nblue\n{TASK}")
    );
    let session = venue.show(name);
    assert_eq!((&session["state"], &session["conversation"]), (&"landed".into(), &conversation));
    assert_eq!(
        [&session["usage"]["input_tokens"], &session["usage"]["output_tokens"]],
        TOKENS.map(|each| each * REPLIES).each_ref()
    );
    assert_eq!(session["usage"]["cost_usd"].is_number(), agent == "claude");
    assert!(!venue.sh("strawpot logs paint-notes").contains("\"type\""));
    assert_eq!(column(&inbox(), "id"), "");
    venue.assert_nothing_left();
}

/// Prints the title and the rows of the session `s`.
pub(super) const SHOW_SCREEN: &str =
    "cd ~/.strawpot/sessions/*/s; tmux -u -S ./terminal display -p '#T' ';' capture-pane -p";

/// Presses a key in the terminal of the session `s`.
fn press(world: &World, key: &str) {
    world.sh(&format!("cd ~/.strawpot/sessions/*/s; tmux -S ./terminal send-keys {key}"));
}

/// Answers what an agent asks in a folder or a HOME that is new to it, until its screen shows `goal`.
/// Returns the questions.
pub(super) fn answer_first_questions(world: &World, goal: &str) -> Vec<&'static str> {
    let mut asked = Vec::new();
    let mut answers = vec![
        ("Yes, I trust this folder", "Down Enter"),
        ("Do you want to use this API key?", "Up Enter"),
        ("Trust and continue", "Enter"),
    ];
    poll(goal, || {
        let screen = world.sh(SHOW_SCREEN);
        for (question, keys) in answers.extract_if(.., |(question, _)| screen.contains(*question)) {
            asked.push(question);
            world.wait_until("s", "activity", "waiting");
            // Claude passes over keys that come just as a dialog opens.
            std::thread::sleep(std::time::Duration::from_secs(1));
            press(world, keys);
        }
        screen.contains(goal)
    });
    asked
}

/// A permission prompt, a message that must wait for it, an interrupt, and a turn that ends.
/// `at_scene` is called with the name of each screen that the play rests on.
pub(super) fn at_a_terminal(world: &World, agent: &str, variables: &str, at_scene: impl Fn(&str)) {
    world.sh(&format!(
        "{variables} strawpot start --detach --interactive --name s --agent {agent} --task 'Build it'"
    ));
    answer_first_questions(world, "1. Yes");
    world.wait_until("s", "activity", "waiting");
    poll("the prompt in the log", || world.sh("strawpot logs s").contains("1. Yes"));
    at_scene("prompt");
    assert_eq!(column(&world.run("strawpot inbox --json").json(), "attention"), "waiting");
    assert_eq!(world.run("strawpot send s 'Think hard' --json").exits(0).json()["delivery"], "queued");
    assert_eq!(world.show("s")["activity"], "waiting");

    press(world, "Escape");
    poll("the message to reach the model", || world.noted("request").contains("Think hard"));
    world.wait_until("s", "activity", "working");
    at_scene("working");
    press(world, "Escape");
    world.wait_until("s", "activity", "idle");
    at_scene("interrupted");
    world.signal("interrupted");

    world.sh("strawpot send s ', and then ask'");
    world.wait_until("s", "last_message", QUESTION);
    world.wait_until("s", "attention", "waiting");
    poll("the answer in the log", || world.sh("strawpot logs s").contains(QUESTION));
    at_scene("answered");
    assert!(world.show("s")["conversation"].is_string());
    assert!(!world.sh("strawpot stop s; strawpot logs s").contains('\x1b'));
}
