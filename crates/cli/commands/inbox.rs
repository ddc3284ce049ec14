//! `strawpot inbox`: what needs the user, in every project.

use std::path::Path;

use strawpot_orchestrator::{Attention, Builder, Error, Orchestrator, Result, Session, State};

use super::pull_requests;
use crate::failure::Outcome;
use crate::outcome::Code;
use crate::text::{counted, lines, short_path};
use crate::ui::{self, CYAN, DIM, Ui, YELLOW, listing};

pub(super) async fn inbox(builder: Builder, directory: &Path, ui: &Ui, clear: bool) -> Outcome {
    // The caller's own folder need not be a project, or even be there.
    let strawpot = &builder.open("/").await?;
    if let Ok(here) = strawpot.with_project(directory).await {
        // Any operation lets a project that has been moved take its sessions over.
        let _ = here.finished_unseen().await;
    }
    if clear {
        strawpot.dismiss_missing_projects().await?;
    }
    let (mut sessions, mut under_review, mut cleared) = (Vec::new(), Vec::new(), 0);
    for root in strawpot.active_projects().await? {
        match of_project(strawpot, &root, clear).await {
            Ok(found) => {
                sessions.extend(found.in_need);
                under_review.extend(found.under_review);
                cleared += found.cleared;
            }
            // One project that is gone or damaged must not hide the others.
            Err(error) => note_left_out(ui, &root, &error).await,
        }
    }
    sessions.sort_by_key(|session| (session.attention, session.created_at));
    if clear {
        ui.status(&format!("Cleared {}.", counted(cleared, "finished session")));
    }
    if ui.json {
        ui::print_json(&sessions);
    } else if sessions.is_empty() {
        ui.status("Nothing needs you.");
    } else {
        ui::answer(&listing::inbox(&sessions));
    }
    if let Some(table) = ui::pull_requests::table(&under_review).filter(|_| !ui.json) {
        ui::answer(&format!("\n{table}"));
    }
    ui::pull_requests::note_trouble(ui, &under_review);
    if let Some(first) = sessions.first().filter(|_| !ui.json) {
        suggest(ui, &tokio::fs::canonicalize(directory).await.unwrap_or_default(), first);
    }
    Ok(Code::Done)
}

/// One project's part of the inbox.
struct Found {
    in_need: Vec<Session>,
    under_review: Vec<Session>,
    cleared: usize,
}

async fn of_project(strawpot: &Orchestrator, root: &Path, clear: bool) -> Result<Found> {
    let project = strawpot.with_project(root).await?;
    if project.project().root() != root {
        return Err(Error::NotARepository(root.to_owned()));
    }
    let under_review = pull_requests::from_cache(&project, pull_requests::FRESH).await?;
    let is_cleared = |session: &Session| clear && session.attention == Some(Attention::Finished);
    let (cleared, left): (Vec<_>, _) = project.inbox().await?.into_iter().partition(is_cleared);
    for session in &cleared {
        project.mark_seen(session.handle()).await?;
    }
    Ok(Found { in_need: left, under_review, cleared: cleared.len() })
}

async fn note_left_out(ui: &Ui, root: &Path, error: &Error) {
    let why = if tokio::fs::metadata(root).await.is_ok() {
        format!(". {}.", lines(&error.to_string()))
    } else {
        ", since it is gone. Run strawpot where it is now, or end this note with `strawpot inbox --clear`."
            .to_owned()
    };
    ui.status(&format!("{YELLOW}note:{YELLOW:#} The sessions of {} are left out{why}", short_path(root)));
}

fn suggest(ui: &Ui, here: &Path, first: &Session) {
    let place = if here.starts_with(&first.project) {
        String::new()
    } else {
        format!("-C {} ", short_path(&first.project))
    };
    let name = first.label();
    let (command, does) = match &first.pull_request_status {
        Some(status) if status.needs_work() => (format!("resume {name} --fix"), "hands it to the agent"),
        _ if first.state == State::Landed => {
            ("inbox --clear".to_owned(), "takes out those that have finished")
        }
        _ => (format!("send {name} TEXT"), "replies"),
    };
    ui.status(&format!(
        "{DIM}Next:{DIM:#} {CYAN}strawpot {place}show {name}{CYAN:#} tells more, {CYAN}strawpot {place}{command}{CYAN:#} {does}"
    ));
}
