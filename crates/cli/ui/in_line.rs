//! The frontend of a merge that may share the terminal with others in its queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use strawpot_orchestrator::{Choice, ConfigValue, Event, Frontend, Review, Stream};
use tokio::sync::mpsc::UnboundedSender;

use super::messages::describe;
use super::style::DIM;
use super::terminal::Ui;
use crate::text::one_line;

/// As [`Ui`], but its lines carry the session's name, and it shows no spinner once others may be at work beside it.
pub(crate) struct InLine {
    ui: Arc<Ui>,
    /// `None` if it is the only session of the command.
    name: Option<String>,
    has_company: AtomicBool,
    /// Gets the queue's number of jobs, when the session has taken its place.
    on_place: UnboundedSender<Option<usize>>,
}

impl InLine {
    pub(crate) fn new(ui: Arc<Ui>, name: Option<&str>, on_place: UnboundedSender<Option<usize>>) -> Self {
        Self { ui, name: name.map(one_line), has_company: AtomicBool::new(false), on_place }
    }
}

impl Frontend for InLine {
    fn event(&self, event: &Event<'_>) {
        if let Event::InLine { jobs, .. } = *event {
            self.has_company.store(jobs > 1, Ordering::Relaxed);
            let _ = self.on_place.send(Some(jobs));
        }
        let prefix = self.name.as_ref().map(|name| format!("{DIM}{name} |{DIM:#} "));
        match prefix {
            Some(prefix) if self.has_company.load(Ordering::Relaxed) => {
                // The user has named them all, and knows that they wait for each other.
                let text = describe(event).filter(|_| !matches!(event, Event::Waiting { ahead: 2.., .. }));
                text.inspect(|text| self.ui.status(&format!("{prefix}{text}")));
            }
            prefix => self.ui.tell_of(event, &prefix.unwrap_or_default()),
        }
    }

    fn output(&self, stream: Stream, bytes: &[u8]) {
        self.ui.output(stream, bytes);
    }

    fn is_attended(&self) -> bool {
        self.ui.is_attended()
    }

    fn choose(&self, review: &Review<'_>) -> Choice {
        self.ui.choose(review)
    }

    fn consent(&self, settings: &[ConfigValue]) -> bool {
        self.ui.consent(settings)
    }
}
