//! Commands that only look.

use std::io::{IsTerminal, stdout};

use serde_json::json;
use strawpot_orchestrator::{AgentRun, Error, Orchestrator};

use super::report::replay_notes;
use crate::failure::Outcome;
use crate::outcome::Code;
use crate::text::{clipped, one_line, paths, short_path, table};
use crate::ui::listing::{self, age};
use crate::ui::{self, BOLD, DIM, Ui, diff, summary};

fn agent(run: &AgentRun) -> String {
    let state = match (run.running, run.exit_code, run.signal) {
        (true, ..) => "running".to_owned(),
        (_, Some(code), _) => format!("exited with code {code}"),
        (_, _, Some(signal)) => format!("ended by signal {signal}"),
        _ => "ended".to_owned(),
    };
    let role = run.role.as_ref().map(|role| format!(" as {role}")).unwrap_or_default();
    one_line(&format!("{}{role}, started {} ago, {state}", run.name, age(run.started_at)))
}

pub(super) async fn sessions(strawpot: &Orchestrator, ui: &Ui, all: bool) -> Outcome {
    let sessions = strawpot.forecast(all).await?;
    if ui.json {
        ui::print_json(&sessions);
    } else if sessions.is_empty() {
        let which = if all { "" } else { " are unfinished" };
        ui.status(&format!("No sessions{which}. `strawpot start` begins one."));
    } else {
        ui::answer(&listing::sessions(&sessions));
    }
    if !ui.json && !all {
        let finished = strawpot.finished_unseen().await?.len();
        if finished > 0 {
            ui.status(&format!(
                "{DIM}{finished} finished in the background; `strawpot inbox` has more.{DIM:#}"
            ));
        }
    }
    Ok(Code::Done)
}

pub(super) async fn show(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = strawpot.session(name).await?;
    if ui.json {
        ui::print_json(&session);
        return Ok(Code::Done);
    }
    let text = |value: &Option<String>| value.as_deref().map(one_line);
    let list = |all: &[_]| (!all.is_empty()).then(|| paths(all));
    let log = session.record.join("output.log");
    let fields = [
        ("name", text(&session.name)),
        ("activity", session.activity.map(|activity| activity.to_string())),
        ("conversation", text(&session.conversation)),
        ("isolation", Some(summary::isolation(&session))),
        ("path", session.has_environment.then(|| short_path(&session.path))),
        ("branch", text(&session.branch).filter(|_| session.has_environment || !session.state.is_finished())),
        ("base", summary::base(&session)),
        ("target", text(&session.target)),
        (
            "merge strategy",
            session.base.map(|_| session.landed_by.unwrap_or(session.merge_strategy).to_string()),
        ),
        ("work", session.work.map(|work| work.short())),
        ("landed as", session.landed_commit.map(|commit| commit.short())),
        ("pull request", text(&session.pull_request)),
        ("sparse", list(&session.sparse_paths)),
        ("conflicts", list(&session.conflicts)),
        ("group", text(&session.group)),
        ("role", text(&session.role)),
        ("task", text(&session.task).map(|task| clipped(&task, 200))),
        (
            "free ports",
            session
                .port
                .filter(|_| session.has_environment)
                .map(|port| format!("ten from {port} ($STRAWPOT_PORT)")),
        ),
        ("started", Some(format!("{} ago", age(session.created_at)))),
        ("output", log.exists().then(|| short_path(&log))),
    ];
    let agents = session.agents.iter().map(|run| ("agent", Some(agent(run))));
    let rows: Vec<_> = fields
        .into_iter()
        .chain(session.environment.iter().map(|(label, value)| (label.as_str(), Some(one_line(value)))))
        .chain(agents)
        .filter_map(|(label, value)| Some(vec![format!("  {DIM}{label}{DIM:#}"), value?]))
        .collect();
    let mut parts = vec![format!("{BOLD}{}{BOLD:#}: {}", one_line(&session.id), summary::state(&session))];
    parts.extend(summary::detail(&session));
    parts.push(table(&rows));
    parts.extend(summary::conversation(&session, session.last_message.as_deref(), usize::MAX));
    let changes = strawpot.diffstat(session.handle(), true).await.unwrap_or_default();
    parts.extend((!changes.is_empty()).then(|| diff::short_stat(&changes)));
    parts.extend(summary::side_effects(&session).iter().map(|line| format!("  {line}")));
    parts.extend(summary::next_steps(&session));
    replay_notes(ui, &session).await;
    ui::answer(&parts.join("\n"));
    Ok(Code::Done)
}

pub(super) async fn diff(strawpot: &Orchestrator, ui: &Ui, name: &str, stat: bool) -> Outcome {
    let session = strawpot.session(name).await?;
    let changes = if stat || ui.json { strawpot.diffstat(session.handle(), true).await? } else { Vec::new() };
    let patch = if stat { None } else { Some(strawpot.patch(session.handle()).await?) };
    if ui.json {
        let files = changes.iter().map(|change| {
            let from = change.renamed_from.as_deref().map(|from| from.to_string_lossy());
            json!({ "path": change.path.to_string_lossy(), "renamed_from": from, "added": change.lines.map(|lines| lines.0), "removed": change.lines.map(|lines| lines.1) })
        });
        ui::print_json(
            &json!({ "id": session.id, "files": files.collect::<Vec<_>>(), "patch": patch.as_deref().map(String::from_utf8_lossy) }),
        );
        return Ok(Code::Done);
    }
    match patch {
        Some(patch) if stdout().is_terminal() && !patch.is_empty() => ui::answer(&diff::patch(&patch)),
        Some(patch) => ui::print_bytes(&patch),
        None if changes.is_empty() => {}
        None => ui::answer(&diff::stat(&changes)),
    }
    Ok(Code::Done)
}

pub(super) async fn path(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = strawpot.session(name).await?;
    // `cd "$(strawpot path x)"` must fail rather than lead somewhere else.
    if !session.has_environment && session.base.is_some() {
        return Err(Error::NoEnvironment(session.handle().to_owned()).into());
    }
    if ui.json {
        ui::print_json(&session)
    } else {
        ui::print_path(&session.path)
    }
    Ok(Code::Done)
}
