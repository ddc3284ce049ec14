//! An interactive agent's terminal: what it shows the agent to be doing, and typing messages into it.

use std::sync::Arc;

use super::translator::Known;
use crate::model::{Activity, Terminal, without_controls};
use crate::store::Mailbox;

/// How many looks in a row must agree before the screen overrules a report. A screen can be half drawn,
/// or a moment behind its hooks.
const LOOKS_TO_BELIEVE: u32 = 3;

pub(super) struct TerminalWatch {
    /// `None` if it can be neither read nor typed into.
    terminal: Option<Arc<dyn Terminal>>,
    /// `None` for an agent that messages are not meant for.
    mailbox: Option<Mailbox>,
    /// What the last look showed.
    shown: Option<Activity>,
    /// For how many looks in a row the screen has shown that, against the report.
    disagreed: u32,
    /// Whether the screen has shown the prompt that the agent waits at, and so will show its end.
    saw_prompt: bool,
}

impl TerminalWatch {
    pub(super) fn new(terminal: Option<Arc<dyn Terminal>>, mailbox: Option<Mailbox>) -> Self {
        Self { terminal, mailbox, shown: None, disagreed: 0, saw_prompt: false }
    }

    /// Corrects the report's activity by the screen.
    pub(super) fn look(&mut self, Known { report, observer }: &mut Known) {
        let Some(observer) = observer else { return };
        let shown = match self.terminal.as_ref().and_then(|terminal| terminal.screen()) {
            Some(screen) => observer.screen(&screen, report),
            None => observer.without_screen(report),
        };
        let has_news = shown != report.activity && (shown.is_some() || self.saw_prompt);
        self.disagreed = match (has_news, shown == self.shown) {
            (false, _) => 0,
            (true, true) => self.disagreed + 1,
            (true, false) => 1,
        };
        self.shown = shown;
        if shown == Some(Activity::Waiting) || self.disagreed >= LOOKS_TO_BELIEVE {
            report.activity = shown;
            self.disagreed = 0;
        }
        self.saw_prompt =
            report.activity == Some(Activity::Waiting) && (self.saw_prompt || shown == report.activity);
    }

    /// Types the oldest message, unless a prompt could take it for its answer. Call it right after [`Self::look`].
    pub(super) fn deliver(&mut self, Known { report, observer }: &mut Known) {
        let Some(terminal) = &self.terminal else { return };
        let tells_when_idle = observer.as_ref().is_some_and(|observer| observer.tells_when_idle());
        let is_safe = if tells_when_idle {
            // While it works, a prompt could open between our look and our Enter.
            report.activity == Some(Activity::Idle) && self.shown.is_none_or(|shown| shown == Activity::Idle)
        } else {
            report.activity != Some(Activity::Waiting)
        };
        let Some(message) = self.mailbox.as_ref().filter(|_| is_safe).and_then(Mailbox::oldest) else {
            return;
        };
        if terminal.enter(without_controls(&message.text).trim_end()).is_err() {
            return;
        }
        if message.remove().is_err() {
            // It would be typed again and again.
            self.mailbox = None;
        }
        if report.activity == Some(Activity::Idle) {
            // The next message waits for the turn that this one begins.
            report.activity = tells_when_idle.then_some(Activity::Working);
        }
    }
}
