//! Commands that land, end or clear up sessions: `merge`, `sync`, `undo`, `discard`, `stop` and `gc`.

use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::Value;
use strawpot_orchestrator::{Attention, MergeOptions, Orchestrator, QueueStage, Reason, Session, State};

use super::lookup::look_up;
use super::merges::Merges;
use super::report::{report, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::{counted, one_line, table};
use crate::ui::{self, DIM, GREEN, Ui, summary};

pub(super) async fn merge(
    strawpot: &Orchestrator,
    ui: &Arc<Ui>,
    names: &[String],
    options: MergeOptions,
) -> Outcome {
    let sessions = look_up(strawpot, names).await?;
    let mut merges = Merges::new(strawpot, ui, &sessions, options);
    tell_of_each(strawpot, ui, &sessions, async |_| merges.next().await, tell).await
}

/// The sessions that `merge --all` takes. It names those that it leaves for the user to decide on.
pub(super) async fn ready_to_land(strawpot: &Orchestrator, ui: &Ui) -> Result<Vec<String>, Failure> {
    let mut ready = strawpot.sessions(false).await?;
    let is_in_line = |it: &Session| it.forecast.queue_stage.is_some();
    ready.retain(|it| {
        is_in_line(it) || (it.attention == Some(Attention::Ready) && it.work.is_some() && !it.read_only)
    });
    let mut taken = Vec::new();
    for session in ready {
        let why = if session.forecast.queue_stage == Some(QueueStage::Suspended) {
            "another strawpot is landing, and that is suspended"
        } else if is_in_line(&session) {
            "is in line already"
        } else if session.attempt {
            "is an attempt, for `strawpot pick`"
        } else if session.reason == Some(Reason::Undone) {
            "was undone"
        } else if session.exit_code.is_some_and(|code| code != 0) || session.signal.is_some() {
            "has a run that did not finish"
        } else {
            taken.push(session.handle().to_owned());
            continue;
        };
        ui.status(&format!("{DIM}Leaving {}, which {why}{DIM:#}", session.label()));
    }
    if taken.is_empty() {
        ui.status("No session is ready to land.");
    }
    Ok(taken)
}

pub(super) async fn sync(strawpot: &Orchestrator, ui: &Ui, names: &[String]) -> Outcome {
    let tell_of_sync = async |strawpot: &Orchestrator, ui: &Ui, before: &Session, session: &Session| {
        if session.reason == Some(Reason::Conflict) && !session.conflicts_with_checkout
            || session.state == State::Landed && before.state != State::Landed
        {
            summarize(strawpot, ui, session).await;
            return Code::of(session);
        }
        ui.status(&summary::synced(before, session));
        Code::Done
    };
    each(strawpot, ui, names, async |name| strawpot.sync(name).await, tell_of_sync).await
}

pub(super) async fn undo(strawpot: &Orchestrator, ui: &Ui, name: Option<&str>) -> Outcome {
    let session = strawpot.undo(name).await?;
    report(strawpot, ui, &session).await
}

pub(super) async fn discard(strawpot: &Orchestrator, ui: &Ui, names: &[String], force: bool) -> Outcome {
    let tell_of_discard = async |strawpot: &Orchestrator, ui: &Ui, before: &Session, session: &Session| {
        let code = tell(strawpot, ui, before, session).await;
        if session.state == State::Published {
            ui.status("  Its pull request stays open, and is no longer listed");
        }
        code
    };
    each(strawpot, ui, names, async |name| strawpot.discard(name, force).await, tell_of_discard).await
}

/// Stops the sessions all at once, since each may take a while to end politely.
pub(super) async fn stop(strawpot: &Orchestrator, ui: &Ui, names: &[String]) -> Outcome {
    let stopping = look_up(strawpot, names).await?.into_iter().map(|session| {
        let strawpot = strawpot.clone();
        tokio::spawn(async move { strawpot.stop(session.handle()).await })
    });
    let mut stopped = Vec::new();
    for result in stopping.collect::<Vec<_>>() {
        let session = result.await.map_err(std::io::Error::other)??;
        summarize(strawpot, ui, &session).await;
        stopped.push(session);
    }
    match &stopped[..] {
        [only] if ui.json && names.len() == 1 => ui::print_json(only),
        _ if ui.json => ui::print_json(&stopped),
        _ => {}
    }
    Ok(Code::Done)
}

/// Says what has become of a session, and returns the exit code for that.
async fn tell(strawpot: &Orchestrator, ui: &Ui, before: &Session, session: &Session) -> Code {
    let standing =
        |it: &Session| (it.state, it.landed_at, it.work, it.pull_request.clone(), it.target.clone());
    if standing(session) == standing(before) && before.state.is_finished() {
        ui.status(&format!("Session {} is already {}", session.id, session.state));
    } else if session.agents.iter().any(|run| run.running) {
        ui.status(&summary::landed_so_far(before, session));
        return Code::Done;
    } else {
        summarize(strawpot, ui, session).await;
    }
    Code::of(session)
}

/// Applies `act` to each named session in turn, and has `tell` speak of it. A failure with one session does not stop the rest.
async fn each(
    strawpot: &Orchestrator,
    ui: &Ui,
    names: &[String],
    act: impl AsyncFn(&str) -> strawpot_orchestrator::Result<Session>,
    tell: impl AsyncFn(&Orchestrator, &Ui, &Session, &Session) -> Code,
) -> Outcome {
    let sessions = look_up(strawpot, names).await?;
    let next = async |before: &Session| match ui.is_interrupted() {
        true => None,
        false => Some(act(before.handle()).await.map_err(Failure::from)),
    };
    tell_of_each(strawpot, ui, &sessions, next, tell).await
}

/// Has `tell` speak of each session's result, until `next` has no more.
async fn tell_of_each(
    strawpot: &Orchestrator,
    ui: &Ui,
    sessions: &[Session],
    mut next: impl AsyncFnMut(&Session) -> Option<Result<Session, Failure>>,
    tell: impl AsyncFn(&Orchestrator, &Ui, &Session, &Session) -> Code,
) -> Outcome {
    let (mut worst, mut reports) = (Code::Done, Vec::new());
    for before in sessions {
        let Some(result) = next(before).await else { break };
        match result {
            Ok(session) => {
                worst = worst.max(tell(strawpot, ui, before, &session).await);
                reports.push(serde_json::json!(session));
            }
            Err(failure) if sessions.len() == 1 => return Err(failure),
            Err(failure) => {
                ui.complain(&failure);
                worst = worst.max(failure.exit);
                let mut report = serde_json::json!(before);
                report["error"] = failure.to_json()["error"].take();
                reports.push(report);
            }
        }
    }
    if ui.json {
        ui::print_json(&Value::from(reports));
    }
    Ok(worst)
}

pub(super) async fn gc(strawpot: &Orchestrator, ui: &Ui, dry_run: bool) -> Outcome {
    let report = strawpot.gc(dry_run).await?;
    if ui.json {
        ui::print_json(&report);
        return Ok(Code::Done);
    }
    let verb = if dry_run { "Would free" } else { "Freed" };
    let freed = report.freed.iter().map(|freed| {
        vec![
            format!("{GREEN}{verb}{GREEN:#}"),
            one_line(&freed.id),
            format!("its {}, {}: {}", freed.what, HumanBytes(freed.bytes), one_line(&freed.why)),
        ]
    });
    let kept = report
        .kept
        .iter()
        .map(|kept| vec![format!("{DIM}Kept{DIM:#}"), one_line(&kept.id), one_line(&kept.why)]);
    let rows: Vec<_> = freed.chain(kept).collect();
    if !rows.is_empty() {
        ui::answer(&table(&rows));
    }
    let bytes = HumanBytes(report.freed.iter().map(|freed| freed.bytes).sum());
    ui::answer(&format!(
        "{verb} {bytes} in {}; kept {}",
        counted(report.freed.len(), "item"),
        report.kept.len()
    ));
    Ok(Code::Done)
}
