//! Where a session stands, in the word or two that tables have room for.

use anstyle::Style;
use strawpot_orchestrator::{Activity, Attention, QueueStage, Reason, Session, State};

use super::queue;
use super::style::{CYAN, DIM, GREEN, RED, YELLOW};

pub(crate) struct Standing {
    pub(crate) words: String,
    pub(crate) style: Style,
}

impl Standing {
    pub(crate) fn of(session: &Session) -> Self {
        if let Some(words) = queue::place(session) {
            let is_suspended = session.forecast.queue_stage == Some(QueueStage::Suspended);
            return Self { words, style: if is_suspended { YELLOW } else { GREEN } };
        }
        let (words, style) = match (session.state, session.reason, session.activity) {
            (_, _, Some(activity)) if session.attention == Some(Attention::Waiting) => {
                (activity.to_string(), YELLOW.bold())
            }
            (State::Running, _, Some(activity @ (Activity::Working | Activity::Idle))) => {
                (activity.to_string(), CYAN)
            }
            (State::Published, ..) if session.attention == Some(Attention::Held) => {
                ("needs work".to_owned(), YELLOW)
            }
            (State::Published, ..) if session.attention == Some(Attention::Ready) => {
                ("approved".to_owned(), GREEN)
            }
            (State::Kept, None | Some(Reason::Requested), _) => ("ready".to_owned(), GREEN),
            (State::Kept, Some(Reason::Undone), _) => ("ready (undone)".to_owned(), GREEN),
            (_, Some(Reason::AgentFailed), _) => ("failed".to_owned(), RED),
            (_, Some(Reason::VerifyFailed), _) => ("failed (verify)".to_owned(), RED),
            (_, Some(Reason::SetupFailed), _) => ("failed (setup)".to_owned(), RED),
            (_, Some(reason @ (Reason::Timeout | Reason::Crashed | Reason::Interrupted)), _) => {
                (format!("failed ({reason})"), RED)
            }
            (_, Some(reason), _) => (format!("held ({reason})"), YELLOW),
            (State::Unchanged, ..) if session.answer().is_some() => ("replied".to_owned(), Style::new()),
            (state @ (State::Running | State::Open), ..) => (state.to_string(), CYAN),
            (state @ (State::Landed | State::Published), ..) => (state.to_string(), GREEN),
            (state, ..) => (state.to_string(), DIM),
        };
        Self { words, style }
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{0}{1}{0:#}", self.style, self.words)
    }
}
