//! Commands that land, end or clear up sessions: `merge`, `undo`, `discard`, `stop` and `gc`.

use indicatif::HumanBytes;
use serde_json::Value;
use strawpot_orchestrator::{MergeOptions, Orchestrator, Session};

use super::lookup::look_up;
use super::report::{report, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::{counted, one_line, table};
use crate::ui::{self, DIM, GREEN, Ui};

pub(super) async fn merge(
    strawpot: &Orchestrator,
    ui: &Ui,
    names: &[String],
    options: MergeOptions,
) -> Outcome {
    each(strawpot, ui, names, async |name| strawpot.merge(name, options.clone()).await).await
}

pub(super) async fn undo(strawpot: &Orchestrator, ui: &Ui, name: Option<&str>) -> Outcome {
    let session = strawpot.undo(name).await?;
    report(strawpot, ui, &session).await
}

pub(super) async fn discard(strawpot: &Orchestrator, ui: &Ui, names: &[String], force: bool) -> Outcome {
    each(strawpot, ui, names, async |name| strawpot.discard(name, force).await).await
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

/// Applies `act` to each named session in turn. A failure with one session does not stop the rest.
async fn each(
    strawpot: &Orchestrator,
    ui: &Ui,
    names: &[String],
    act: impl AsyncFn(&str) -> strawpot_orchestrator::Result<Session>,
) -> Outcome {
    let sessions = look_up(strawpot, names).await?;
    let (mut worst, mut reports) = (Code::Done, Vec::new());
    for before in sessions.iter().take_while(|_| !ui.is_interrupted()) {
        match act(before.handle()).await.map_err(Failure::from) {
            Ok(session) => {
                if session.state == before.state
                    && before.state.is_finished()
                    && session.landed_at == before.landed_at
                    && session.work == before.work
                {
                    ui.status(&format!("Session {} is already {}", session.id, session.state));
                } else {
                    summarize(strawpot, ui, &session).await;
                }
                worst = worst.max(Code::of(&session));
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
