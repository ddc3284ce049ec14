//! Telling the user how a session ended.

use strawpot_orchestrator::{Orchestrator, Session, State};

use crate::failure::Outcome;
use crate::outcome::Code;
use crate::text::{lines, one_line};
use crate::ui::relay::Journal;
use crate::ui::{self, Ui, summary};

/// Tells a person how the session ended. The URL of a pull request is an answer, so it goes to stdout.
pub(super) async fn summarize(strawpot: &Orchestrator, ui: &Ui, session: &Session) {
    let shows_changes = session.work.is_some() && session.state != State::Discarded && !ui.json;
    let changes = if shows_changes {
        strawpot.diffstat(session.handle(), false).await.unwrap_or_default()
    } else {
        Vec::new()
    };
    ui.status(&summary::ended(session, &changes));
    if session.state == State::Published
        && !ui.json
        && let Some(url) = &session.pull_request
    {
        ui::answer(&one_line(url));
    }
}

/// Ends a command that acted on one session: prints the summary and any JSON, and picks the exit code.
pub(super) async fn report(strawpot: &Orchestrator, ui: &Ui, session: &Session) -> Outcome {
    summarize(strawpot, ui, session).await;
    if ui.json {
        ui::print_json(session);
    }
    Ok(Code::of(session))
}

/// Prints what a background supervisor would have said.
pub(super) async fn replay_notes(ui: &Ui, session: &Session) {
    if let Ok(notes) = tokio::fs::read(Journal::path(session)).await {
        ui.status(lines(&String::from_utf8_lossy(&notes)).trim_end());
    }
}
