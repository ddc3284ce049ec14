//! Commands that make a session or run something in one: `start`, `create`, `exec` and `resume`.

use serde_json::json;
use strawpot_orchestrator::{AgentOptions, Executed, Exit, Orchestrator, RunOptions, StartOptions, State};

use super::report::report;
use super::{background, group};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::ui::{self, Ui, summary};

/// Starts one session, or a group of attempts. Naming several agents asks for one attempt by each.
pub(super) async fn start(
    strawpot: &Orchestrator,
    ui: &Ui,
    options: StartOptions,
    attempts: Option<usize>,
    detach: bool,
) -> Outcome {
    if !detach {
        require_terminal(ui, &options.agent)?;
    }
    let agents = group::agents_in(&options);
    let one_for_each_agent = (agents.len() > 1).then_some(agents.len());
    match attempts.or(one_for_each_agent) {
        Some(count) => group::attempts(strawpot, ui, options, count, agents, detach).await,
        None if detach => background::start_detached(strawpot, ui, options).await,
        None => {
            let session = strawpot.start(options).await?;
            report(strawpot, ui, &session).await
        }
    }
}

pub(super) async fn create(strawpot: &Orchestrator, ui: &Ui, options: StartOptions) -> Outcome {
    let session = strawpot.create(options).await?;
    if session.state != State::Open || ui.json {
        return report(strawpot, ui, &session).await;
    }
    ui.status(&summary::next_steps(&session).unwrap_or_default());
    ui::print_path(&session.path);
    Ok(Code::Done)
}

pub(super) async fn exec(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: Option<&str>,
    options: AgentOptions,
) -> Outcome {
    require_terminal(ui, &options)?;
    let (exit, timed_out) = match strawpot.exec(name, options).await? {
        Executed::Child(session) => return report(strawpot, ui, &session).await,
        Executed::Shared { exit, timed_out } => (exit, timed_out),
        _ => return Ok(Code::Done),
    };
    if ui.json {
        ui::print_json(&json!({ "exit_code": exit.code(), "signal": exit.signal(), "timed_out": timed_out }));
    }
    if timed_out {
        ui.status("The command ran out of time, and was stopped");
        return Ok(Code::AgentFailed);
    }
    Ok(match exit {
        Exit::Code(code) => Code::Passed(code),
        Exit::Signal(signal) => Code::Signal(signal),
    })
}

pub(super) async fn resume(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: &str,
    options: RunOptions,
    detach: bool,
) -> Outcome {
    if detach {
        return background::resume_detached(strawpot, ui, name, options).await;
    }
    require_terminal(ui, &options.agent)?;
    let session = strawpot.resume(name, options).await?;
    report(strawpot, ui, &session).await
}

fn require_terminal(ui: &Ui, agent: &AgentOptions) -> Result<(), Failure> {
    if agent.interactive && !ui.is_at_terminal() {
        return Err(Failure {
            hint: Some("With `--detach`, a session gets a terminal of its own.".to_owned()),
            ..Failure::usage("no_terminal", "`--interactive` needs a terminal")
        });
    }
    Ok(())
}
