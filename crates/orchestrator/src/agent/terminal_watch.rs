//! What an interactive agent's terminal shows it to be doing.

use std::sync::Arc;

use super::knowledge::Knowledge;
use crate::model::{Activity, Terminal};

/// How many looks in a row must agree before the screen overrules a report. A screen can be half drawn,
/// or a moment behind its hooks.
const LOOKS_TO_BELIEVE: u32 = 3;

pub(super) struct TerminalWatch {
    /// `None` if it cannot be read.
    terminal: Option<Arc<dyn Terminal>>,
    /// What the last look showed.
    shown: Option<Activity>,
    /// For how many looks in a row the screen has shown that, against the report.
    disagreed: u32,
    /// Whether the screen has shown the prompt that the agent waits at. If it then shows nothing, that is over.
    saw_prompt: bool,
}

impl TerminalWatch {
    pub(super) fn new(terminal: Option<Arc<dyn Terminal>>) -> Self {
        Self { terminal, shown: None, disagreed: 0, saw_prompt: false }
    }

    /// Corrects the report's activity by the screen. A prompt is believed at once.
    pub(super) fn look(&mut self, Knowledge { report, observer }: &mut Knowledge) {
        let Some(observer) = observer else { return };
        let shown = match self.terminal.as_ref().and_then(|terminal| terminal.screen()) {
            Some(screen) => observer.screen(&screen, report),
            None => observer.without_screen(report),
        };
        let shows_prompt = shown == Some(Activity::Waiting);
        let disagrees = shown != report.activity && (shown.is_some() || self.saw_prompt);
        let earlier_looks = if shown == self.shown { self.disagreed } else { 0 };
        self.disagreed = if disagrees { earlier_looks + 1 } else { 0 };
        self.shown = shown;
        if shows_prompt || self.disagreed >= LOOKS_TO_BELIEVE {
            report.activity = shown;
            self.disagreed = 0;
        }
        self.saw_prompt = shows_prompt || (self.saw_prompt && report.activity == Some(Activity::Waiting));
    }

    /// Whether, as of the last look, no prompt could take typed text for its answer.
    pub(super) fn is_safe_to_type(&self, known: &Knowledge) -> bool {
        if known.tells_when_idle() {
            // While it works, a prompt could open between our look and our Enter.
            known.report.activity == Some(Activity::Idle)
                && self.shown.is_none_or(|shown| shown == Activity::Idle)
        } else {
            known.report.activity != Some(Activity::Waiting)
        }
    }
}
