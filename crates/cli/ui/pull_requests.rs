//! How sessions' pull requests stand.

use std::collections::BTreeSet;

use strawpot_orchestrator::{PullRequestState, PullRequestStatus, Session, Verdict};

use super::listing::{age, titled};
use super::style::{DIM, GREEN, RED, YELLOW};
use super::terminal::Ui;
use crate::text::{clipped, counted, lines, one_line};

const NAMES_WIDTH: usize = 24;

/// `None` if there are none.
pub(crate) fn table(sessions: &[Session]) -> Option<String> {
    let row = |session: &Session| {
        let status = session.pull_request_status.as_ref();
        [
            one_line(session.label()),
            status.map(checks).unwrap_or_default(),
            status.map(review).unwrap_or_default(),
            status.map(|status| age(status.checked_at)).unwrap_or_default(),
            one_line(session.pull_request.as_ref().or(session.pushed_to.as_ref()).map_or("", String::as_str)),
        ]
    };
    let titles = ["SESSION", "CHECKS", "REVIEW", "AS OF", "PULL REQUEST"];
    (!sessions.is_empty()).then(|| titled(titles, sessions.iter().map(row).collect()))
}

/// Such as `#12, 1 failed: lint, approved`; `None` if its forge has not told.
pub(crate) fn in_brief(session: &Session) -> Option<String> {
    let status = session.pull_request_status.as_ref()?;
    let parts = match status.state {
        PullRequestState::Open => vec![checks(status), review(status)],
        state => vec![state.to_string()],
    };
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    Some(format!("#{} {}", status.number, parts.join(", ")).trim_end().to_owned())
}

/// The same, with its age and with why that is not newer.
pub(crate) fn in_full(session: &Session) -> Option<String> {
    let known = in_brief(session).zip(session.pull_request_status.as_ref());
    let known = known.map(|(brief, status)| format!("{brief} {DIM}({} ago){DIM:#}", age(status.checked_at)));
    let parts: Vec<_> = known.into_iter().chain(session.forge_trouble.as_deref().map(one_line)).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// One line for each thing that kept a forge from answering.
pub(crate) fn note_trouble(ui: &Ui, sessions: &[Session]) {
    for trouble in BTreeSet::from_iter(sessions.iter().filter_map(|session| session.forge_trouble.as_ref())) {
        ui.status(&format!("{YELLOW}note:{YELLOW:#} Pull requests may be out of date: {}.", lines(trouble)));
    }
}

fn checks(status: &PullRequestStatus) -> String {
    match (&status.checks_failed[..], status.checks_pending, status.checks_passed) {
        ([], 0, 0) => String::new(),
        ([], 0, passed) => format!("{GREEN}{passed} passed{GREEN:#}"),
        ([], pending, _) => format!("{YELLOW}{pending} pending{YELLOW:#}"),
        (failed, ..) => {
            format!(
                "{RED}{} failed: {}{RED:#}",
                failed.len(),
                clipped(&one_line(&failed.join(", ")), NAMES_WIDTH)
            )
        }
    }
}

fn review(status: &PullRequestStatus) -> String {
    let verdict = match status.review {
        Some(Verdict::Approved) => Some(format!("{GREEN}approved{GREEN:#}")),
        Some(_) => Some(format!("{RED}changes requested{RED:#}")),
        None => status.draft.then(|| "draft".to_owned()),
    };
    let comments = (status.open_threads > 0).then(|| counted(status.open_threads, "comment"));
    let conflicts = status.conflicts.then(|| format!("{YELLOW}conflicts{YELLOW:#}"));
    [verdict, comments, conflicts].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
