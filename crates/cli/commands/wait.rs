//! `strawpot wait`.

use std::cell::RefCell;
use std::collections::BTreeSet;

use strawpot_orchestrator::{Attention, EventKind, Events, Orchestrator, Session};
use tokio::task::JoinSet;

use super::lookup::look_up;
use super::report::{replay_notes, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::supervisors::{adopt, see_through};
use crate::ui::alert::alert;
use crate::ui::{self, Ui, listing, summary};
use crate::unseen::unfinished_or_unseen;

pub(super) async fn wait(strawpot: &Orchestrator, ui: &Ui, names: &[String], any: bool) -> Outcome {
    let sessions =
        if names.is_empty() { outstanding(strawpot).await? } else { look_up(strawpot, names).await? };
    if sessions.is_empty() {
        ui.status("No session is running.");
    }
    for session in &sessions {
        adopt(strawpot, session).await?;
    }
    let ended =
        if any { first_of(strawpot, ui, &sessions).await? } else { all_of(strawpot, ui, &sessions).await? };
    if ui.json {
        ui::print_json(&ended);
    }
    Ok(ended.iter().map(Code::of).max().unwrap_or(Code::Done))
}

/// The sessions that run, and those that have ended unseen: one that failed just before the wait began counts too.
async fn outstanding(strawpot: &Orchestrator) -> strawpot_orchestrator::Result<Vec<Session>> {
    let mut sessions = unfinished_or_unseen(strawpot, strawpot.sessions(false).await?).await?;
    sessions.retain(|session| session.state.is_underway() || session.unseen || session.unsupervised);
    // An agent that waits for all would wait for itself.
    if let Ok(id) = std::env::var("STRAWPOT_SESSION_ID")
        && let Ok(caller) = strawpot.session(&id).await
    {
        sessions.retain(|session| session.parent.as_ref() == Some(&caller.uid));
    } else {
        // How a delegate ends is for its lead to judge.
        let running = sessions.iter().filter(|session| session.state.is_underway());
        let leads = BTreeSet::from_iter(running.map(|session| Some(session.uid.clone())));
        sessions.retain(|session| session.lead.is_none() || !leads.contains(&session.parent));
    }
    sessions.sort_by_key(|session| session.created_at);
    Ok(sessions)
}

async fn first_of(strawpot: &Orchestrator, ui: &Ui, sessions: &[Session]) -> Result<Vec<Session>, Failure> {
    // One that has ended is reported only once, so it comes before one that will still be waiting next time.
    let ended = sessions.iter().find(|session| !session.state.is_underway() && session.unseen);
    let mut waits = JoinSet::new();
    for session in ended.map_or(sessions, std::slice::from_ref) {
        let (strawpot, name) = (strawpot.clone(), session.handle().to_owned());
        waits.spawn(async move { see_through(&strawpot, &name, true).await });
    }
    let Some(first) = waits.join_next().await else { return Ok(Vec::new()) };
    let first = first.map_err(std::io::Error::other)??;
    alert(&first);
    tell(strawpot, ui, &first).await;
    Ok(vec![first])
}

/// Reports them in order. Meanwhile it calls the user for each as soon as that needs them.
async fn all_of(strawpot: &Orchestrator, ui: &Ui, sessions: &[Session]) -> Result<Vec<Session>, Failure> {
    let underway = sessions.iter().filter(|session| session.state.is_underway());
    let yet_to_end = RefCell::new(underway.map(|session| session.uid.as_str()).collect::<BTreeSet<_>>());
    let call_user = |session: &Session| {
        if session.attention == Some(Attention::Waiting) && yet_to_end.borrow().contains(session.uid.as_str())
        {
            alert(session);
            ui.status(&format!("{}\n  {}", summary::outcome(session), listing::gist(session)));
            summary::next_steps(session).inspect(|steps| ui.status(steps));
        } else if !session.state.is_underway() && yet_to_end.borrow_mut().remove(session.uid.as_str()) {
            alert(session);
        }
    };
    let mut events = strawpot.events().await?;
    for session in sessions.iter().filter(|session| session.state.is_underway()) {
        call_user(&strawpot.session(session.handle()).await?);
    }
    let calling = async {
        while let Some(session) = next_in_need(strawpot, &mut events).await {
            call_user(&session);
        }
        std::future::pending().await
    };
    let waiting = async {
        let mut ended = Vec::new();
        for session in sessions {
            let session = see_through(strawpot, session.handle(), false).await?;
            call_user(&session);
            tell(strawpot, ui, &session).await;
            ended.push(session);
        }
        Ok(ended)
    };
    tokio::select! {
        ended = waiting => ended,
        never = calling => never,
    }
}

/// The next session that comes to need its user. `None` once the events cannot be followed any more.
pub(super) async fn next_in_need(strawpot: &Orchestrator, events: &mut Events) -> Option<Session> {
    loop {
        let event = events.next().await.ok()??;
        if matches!(event.kind, EventKind::NeedsUser { .. })
            && let Ok(session) = strawpot.session(&event.session).await
        {
            return Some(session);
        }
    }
}

async fn tell(strawpot: &Orchestrator, ui: &Ui, session: &Session) {
    replay_notes(ui, session).await;
    summarize(strawpot, ui, session).await;
    // A caller that cannot write in the home, being confined, leaves it in the inbox.
    let _ = strawpot.mark_seen(session.handle()).await;
}
