//! Sessions that outlive the command that started them: `--detach`, `attach`, `logs` and `wait`.

use std::io::{IsTerminal, stdout};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use strawpot_orchestrator::{
    AgentOptions, MergeOptions, MergeStrategy, Orchestrator, Reason, Session, StartOptions, State,
};

use super::lookup::look_up;
use super::report::{replay_notes, report, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::tmux;
use crate::ui::relay::{Collector, Journal, Relay};
use crate::ui::{self, CYAN, DIM, Ui, summary};

/// Whether a detached agent gets a terminal. One that has no task cannot do without.
pub(super) async fn wants_terminal(ui: &Ui, agent: &AgentOptions) -> Result<bool, Failure> {
    let attended = ui.is_at_terminal();
    let has_command = !agent.command.is_empty();
    if agent.task.is_some() || (!attended && (has_command || agent.role.is_some())) {
        return Ok(false);
    }
    match (tmux::is_installed().await, has_command) {
        (true, _) => Ok(true),
        (false, true) => Ok(false),
        (false, false) => Err(Failure {
            exit: Code::Failure,
            hint: Some("Install tmux, or let the agent work unattended with `--task`.".to_owned()),
            ..Failure::usage("no_tmux", "An interactive agent needs tmux to run in the background")
        }),
    }
}

pub(super) async fn start_detached(strawpot: &Orchestrator, ui: &Ui, options: StartOptions) -> Outcome {
    let terminal = wants_terminal(ui, &options.agent).await?;
    let queued = strawpot.enqueue(options).await?;
    let (begun, code) = detach(strawpot, ui, &[queued], terminal).await?;
    if ui.json {
        begun.iter().for_each(ui::print_json);
    }
    Ok(code)
}

/// Gives each queued session a supervisor in the background, and says where each stands.
pub(super) async fn detach(
    strawpot: &Orchestrator,
    ui: &Ui,
    queued: &[Session],
    terminal: bool,
) -> Result<(Vec<Session>, Code), Failure> {
    let program = std::env::current_exe()?;
    let caller = strawpot.clone();
    let supervisor = move |session: &Session| {
        if terminal {
            tmux::supervisor(session, &program, &caller)
        } else {
            own_command(&program, &caller, &["supervise", &session.id])
        }
    };
    let mut begun = Vec::new();
    let mut code = Code::Done;
    for session in strawpot.detach(queued, supervisor).await? {
        let session = strawpot.session(session.handle()).await?;
        // With no environment and no agent, it never started. Any other ending is for `wait` to tell.
        if session.state == State::Kept && !session.has_environment && session.agents.is_empty() {
            summarize(strawpot, ui, &session).await;
            code = Code::Failure;
        } else {
            ui.status(&summary::started(&session));
        }
        if !ui.json {
            ui::answer(&session.id);
        }
        begun.push(session);
    }
    let run = |command: &str| format!("{CYAN}strawpot {command}{CYAN:#}");
    let steps = match &begun[..] {
        [only] if terminal => format!("{} joins it", run(&format!("attach {}", only.id))),
        [only] => format!(
            "{} follows it, {} waits for it",
            run(&format!("logs -f {}", only.id)),
            run(&format!("wait {}", only.id))
        ),
        _ => format!("{} or {} shows how they are doing", run("watch"), run("sessions")),
    };
    if code == Code::Done {
        ui.status(&format!("{DIM}Next:{DIM:#} {steps}"));
    }
    Ok((begun, code))
}

/// One of our own commands, for the same project and home, wherever it is run from.
fn own_command(program: &Path, strawpot: &Orchestrator, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.arg("-C").arg(strawpot.project().root()).args(arguments).current_dir("/");
    command.env("STRAWPOT_HOME", strawpot.home());
    command
}

/// Runs one of our own commands, holding none of the caller's streams open.
pub(super) fn in_background(strawpot: &Orchestrator, arguments: &[&str]) -> std::io::Result<()> {
    let mut command =
        tokio::process::Command::from(own_command(&std::env::current_exe()?, strawpot, arguments));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

pub(super) async fn supervise(strawpot: &Orchestrator, name: &str, terminal: bool) -> Outcome {
    let journal = Arc::new(Journal::of(&strawpot.session(name).await?, terminal));
    match strawpot.with_frontend(journal.clone()).run_queued(name).await {
        Ok(session) => Ok(Code::of(&session)),
        Err(error) => {
            let failure = Failure::from(error);
            journal.write(&ui::complaint(&failure));
            Err(failure)
        }
    }
}

pub(super) async fn logs(strawpot: &Orchestrator, ui: &Ui, name: &str, follow: bool) -> Outcome {
    let session = strawpot.session(name).await?;
    if ui.json {
        let collector = Arc::new(Collector::default());
        strawpot.with_frontend(collector.clone()).replay_log(session.handle(), follow).await?;
        ui::print_json(&serde_json::json!({ "id": session.id, "output": collector.take_output() }));
    } else {
        let relay = Arc::new(Relay::new(stdout().is_terminal(), ui.interrupt()));
        strawpot.with_frontend(relay).replay_log(session.handle(), follow).await?;
    }
    Ok(Code::Done)
}

pub(super) async fn wait(strawpot: &Orchestrator, ui: &Ui, names: &[String]) -> Outcome {
    let mut ended = Vec::new();
    for session in look_up(strawpot, names).await? {
        let session = strawpot.wait(session.handle()).await?;
        replay_notes(ui, &session).await;
        summarize(strawpot, ui, &session).await;
        ended.push(session);
    }
    if ui.json {
        ui::print_json(&ended);
    }
    Ok(ended.iter().map(Code::of).max().unwrap_or(Code::Done))
}

pub(super) async fn attach(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = strawpot.session(name).await?;
    if !tmux::is_open(&session).await {
        if session.state.is_underway() {
            ui.status(&format!(
                "{DIM}{} has no terminal to join. This is its output; Ctrl-C leaves it running.{DIM:#}",
                session.id
            ));
        }
        if !ui.json {
            logs(strawpot, ui, session.handle(), true).await?;
        }
    } else if ui.is_at_terminal() {
        tmux::attach(&session, &ui.interrupt()).await?;
        if tmux::is_open(&session).await {
            ui.status(&format!("{} goes on. {CYAN}strawpot attach {0}{CYAN:#} joins it again.", session.id));
            return Ok(Code::Done);
        }
    } else {
        return Err(Failure {
            hint: Some(format!("`strawpot logs -f {}` follows its output.", session.id)),
            ..Failure::usage("no_terminal", "Attaching needs a terminal")
        });
    }
    if ui.is_interrupted() {
        return Ok(Code::Done);
    }
    let mut ended = strawpot.wait(session.handle()).await?;
    replay_notes(ui, &ended).await;
    let is_undecided = ended.merge_strategy == MergeStrategy::Ask && ended.reason == Some(Reason::Requested);
    if session.state.is_underway() && is_undecided && !ended.attempt && ui.is_at_terminal() {
        let mut options = MergeOptions::default();
        options.merge_strategy = Some(MergeStrategy::Ask);
        ended = strawpot.merge(ended.handle(), options).await?;
    }
    report(strawpot, ui, &ended).await
}

/// Does the maintenance that other commands left for later, at a low priority.
pub(super) async fn run_maintenance(strawpot: &Orchestrator) -> Outcome {
    let _ = rustix::process::nice(10);
    strawpot.do_chores().await?;
    Ok(Code::Done)
}

/// Adds stdin to a session's log. tmux pipes the session's terminal into this command.
pub(super) async fn record_output(strawpot: &Orchestrator, name: &str) -> Outcome {
    strawpot.record_output(name, std::io::stdin()).await?;
    Ok(Code::Done)
}
