//! A session's place in a landing queue, in words.

use strawpot_orchestrator::{QueueStage, Session};

use crate::text::one_line;

/// How many of those that a session is built on are named.
const NAMED: usize = 3;

/// Such as `#2 verifying`, if the session is in a queue.
pub(crate) fn place(session: &Session) -> Option<String> {
    let stage = match session.forecast.queue_stage? {
        QueueStage::Verifying | QueueStage::VerifyingAlone => "verifying",
        QueueStage::Passed => "passed",
        QueueStage::Landing => "landing",
        QueueStage::Suspended => "suspended",
        _ => "in line",
    };
    Some(session.forecast.queue_position.map_or(stage.to_owned(), |ahead| format!("#{} {stage}", ahead + 1)))
}

/// What it is being verified on, such as `on main + a + b`, or else what it waits for.
pub(crate) fn footing(session: &Session) -> Option<String> {
    let ahead: Vec<_> = session.forecast.on_top_of.iter().map(String::as_str).collect();
    let ahead = match ahead.len() {
        0..=NAMED => ahead.iter().map(|name| format!(" + {name}")).collect(),
        count => format!(" + {} + {} more + {}", ahead[0], count - 2, ahead[count - 1]),
    };
    let base = one_line(&format!("{}{ahead}", session.target.as_deref().unwrap_or("your checkout")));
    Some(match session.forecast.queue_stage? {
        QueueStage::Verifying | QueueStage::Passed | QueueStage::Landing => format!("on {base}"),
        QueueStage::VerifyingAlone => format!("on {base}, alone"),
        QueueStage::Failed => format!("failed on {base}, not yet confirmed"),
        QueueStage::Conflicting => format!("conflicts with {base}"),
        QueueStage::Suspended => "until `fg` continues its strawpot".to_owned(),
        _ => format!("for {base}"),
    })
}
