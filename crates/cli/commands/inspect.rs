//! Commands that only look.

use std::time::Duration;

use strawpot_orchestrator::{AgentRun, Error, Orchestrator, Session, State};

use super::pull_requests;
use super::report::replay_notes;
use crate::failure::Outcome;
use crate::outcome::Code;
use crate::text::{clipped, counted, one_line, paths, short_path, table};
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

pub(super) async fn sessions(strawpot: &Orchestrator, ui: &Ui, all: bool, refresh: bool) -> Outcome {
    // First, since it ends the sessions that were merged.
    let under_review = match refresh {
        true => strawpot.refresh_pull_requests(Duration::ZERO).await?.sessions,
        false => pull_requests::from_cache(strawpot, pull_requests::FRESH).await?,
    };
    let sessions = strawpot.forecast(all).await?;
    if ui.json {
        ui::print_json(&sessions);
    } else if sessions.is_empty() && under_review.is_empty() {
        let which = if all { "" } else { " are unfinished" };
        ui.status(&format!("No sessions{which}. `strawpot start` begins one."));
    } else {
        let tables = [
            (!sessions.is_empty()).then(|| listing::sessions(&sessions)),
            ui::pull_requests::table(&under_review),
        ];
        ui::answer(&tables.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
    }
    ui::pull_requests::note_trouble(ui, &under_review);
    if !ui.json && !all {
        let finished = strawpot.finished_unseen().await?.iter().filter(|it| it.attention.is_some()).count();
        if finished > 0 {
            ui.status(&format!(
                "{DIM}{finished} finished in the background; `strawpot inbox` has more.{DIM:#}"
            ));
        }
    }
    Ok(Code::Done)
}

pub(super) async fn show(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let mut session = strawpot.session(name).await?;
    if session.state == State::Published {
        pull_requests::from_cache(strawpot, pull_requests::FRESH).await?;
        session = strawpot.session(session.handle()).await?;
    }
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
        ("its state", ui::pull_requests::in_full(&session)),
        ("behind", session.forecast.behind.filter(|count| *count > 0).map(|count| counted(count, "commit"))),
        (
            "queue",
            ui::queue::place(&session)
                .zip(ui::queue::footing(&session))
                .map(|(place, footing)| format!("{place}, {footing}")),
        ),
        ("verify", listing::verdict(&session)),
        ("commit message", text(&session.commit_message).map(|message| clipped(&message, 200))),
        ("sparse", list(&session.sparse_paths)),
        ("conflicts", list(&session.conflicts)),
        ("group", text(&session.group)),
        ("lead", text(&session.lead)),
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

/// `cd "$(strawpot path x)"` must fail rather than lead somewhere else.
pub(super) async fn with_folder(strawpot: &Orchestrator, name: &str) -> Result<Session, Error> {
    let session = strawpot.session(name).await?;
    if !session.has_environment && session.base.is_some() {
        return Err(Error::NoEnvironment(session.handle().to_owned()));
    }
    strawpot.fill_in(session.handle()).await?;
    Ok(session)
}

pub(super) async fn path(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = with_folder(strawpot, name).await?;
    if ui.json {
        ui::print_json(&session)
    } else {
        ui::print_path(&session.path)
    }
    Ok(Code::Done)
}
