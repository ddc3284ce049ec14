//! Sessions that outlive the command that started them: `--detach`, `attach` and `logs`.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::sync::Arc;

use strawpot_orchestrator::{
    AgentOptions, MergeOptions, MergeStrategy, Orchestrator, Reason, RunOptions, Session, StartOptions, State,
};

use super::report::{replay_notes, report, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::supervisors::{adopt, hand_over, see_through};
use crate::ui::relay::{Collector, Journal, Relay};
use crate::ui::{self, CYAN, DIM, Ui, summary};
use crate::{foreground, tmux, transcript};

/// Whether a detached agent gets a terminal. One that has no task cannot do without.
pub(super) async fn wants_terminal(ui: &Ui, agent: &AgentOptions) -> Result<bool, Failure> {
    let has_command = !agent.command.is_empty();
    let has_work = agent.task.is_some() || (!ui.is_at_terminal() && (has_command || agent.role.is_some()));
    if has_work && !agent.interactive {
        return Ok(false);
    }
    let has_tmux = tmux::is_installed().await;
    if has_tmux || (has_command && !agent.interactive) { Ok(has_tmux) } else { Err(no_tmux()) }
}

fn no_tmux() -> Failure {
    Failure {
        exit: Code::Failure,
        hint: Some("Install tmux, or let the agent work unattended with `--task`.".to_owned()),
        ..Failure::usage("no_tmux", "An interactive agent needs tmux to run in the background")
    }
}

pub(super) async fn start_detached(strawpot: &Orchestrator, ui: &Ui, options: StartOptions) -> Outcome {
    let terminal = wants_terminal(ui, &options.agent).await?;
    detach_one(strawpot, ui, strawpot.enqueue(options).await?, terminal).await
}

pub(super) async fn resume_detached(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: &str,
    options: RunOptions,
) -> Outcome {
    let queued = strawpot.enqueue_resume(name, options).await?;
    let terminal = queued.interactive;
    if terminal && !tmux::is_installed().await {
        strawpot.stop(queued.handle()).await?;
        return Err(no_tmux());
    }
    detach_one(strawpot, ui, queued, terminal).await
}

async fn detach_one(strawpot: &Orchestrator, ui: &Ui, queued: Session, terminal: bool) -> Outcome {
    let (begun, code) = detach(strawpot, ui, &[queued], terminal).await?;
    if ui.json {
        begun.iter().for_each(ui::print_json);
    }
    Ok(code)
}

/// As [`hand_over`], and says where each stands.
pub(super) async fn detach(
    strawpot: &Orchestrator,
    ui: &Ui,
    queued: &[Session],
    terminal: bool,
) -> Result<(Vec<Session>, Code), Failure> {
    let mut begun = Vec::new();
    let mut code = Code::Done;
    for session in hand_over(strawpot, queued, terminal).await? {
        let session = strawpot.session(session.handle()).await?;
        // With no environment and no agent, it never started. Any other ending is for `wait` to tell.
        if session.state == State::Kept && !session.has_environment && session.agents.is_empty() {
            summarize(strawpot, ui, &session).await;
            code = Code::Failure;
        } else {
            ui.status(&summary::started(&session));
        }
        if !ui.json {
            ui::answer(session.handle());
        }
        begun.push(session);
    }
    let run = |command: &str| format!("{CYAN}strawpot {command}{CYAN:#}");
    let steps = match &begun[..] {
        [only] if terminal => format!("{} joins it", run(&format!("attach {}", only.label()))),
        [only] => format!(
            "{} follows it, {} waits for it",
            run(&format!("logs -f {}", only.label())),
            run(&format!("wait {}", only.label()))
        ),
        _ => format!("{} or {} shows how they are doing", run("watch"), run("sessions")),
    };
    if code == Code::Done {
        ui.status(&format!("{DIM}Next:{DIM:#} {steps}"));
    }
    Ok((begun, code))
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

pub(super) async fn attach(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = strawpot.session(name).await?;
    adopt(strawpot, &session).await?;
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
        foreground::run(tmux::attach(&session), &ui.interrupt()).await?;
        if tmux::is_open(&session).await {
            ui.status(&format!(
                "{} goes on. {CYAN}strawpot attach {0}{CYAN:#} joins it again.",
                session.label()
            ));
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
    let mut ended = see_through(strawpot, session.handle(), false).await?;
    let _ = strawpot.mark_seen(ended.handle()).await;
    replay_notes(ui, &ended).await;
    let is_undecided = ended.merge_strategy == MergeStrategy::Ask && ended.reason == Some(Reason::Requested);
    let was_underway = session.state.is_underway() || session.unsupervised;
    if was_underway && is_undecided && !ended.attempt && ui.is_at_terminal() {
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

/// Adds what a terminal shows to a session's log. tmux pipes the terminal's output into this command.
pub(super) async fn record_output(strawpot: &Orchestrator, name: &str, tty: Option<PathBuf>) -> Outcome {
    let (text, log) = std::io::pipe()?;
    let recording = tokio::task::spawn_blocking(move || transcript::record(tty.as_deref(), log));
    strawpot.record_output(name, text).await?;
    recording.await.map_err(std::io::Error::other)??;
    Ok(Code::Done)
}
