//! The one way in which the library tells what happens.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use tracing::span::EnteredSpan;

use super::error::Result;
use super::event::{EventKind, SessionEvent, StepKind};
use super::frontend::{Event, Frontend, Step};
use super::notice::Notice;

/// Tells the frontend what happens. One that is [`about`](Self::about) a session writes the event log too.
#[derive(Clone)]
pub(crate) struct Reporter {
    frontend: Arc<dyn Frontend>,
    log: Option<Arc<dyn EventSink>>,
    subject: Option<Subject>,
}

/// The session that a reporter's events name.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) id: String,
    pub(crate) uid: String,
}

/// Where session events are kept.
pub(crate) trait EventSink: Send + Sync {
    fn append(&self, event: &SessionEvent);
}

/// A step that is under way. Dropping it tells the frontend that the step is over.
pub(crate) struct Working {
    frontend: Arc<dyn Frontend>,
    began: Instant,
    _span: EnteredSpan,
}

impl Drop for Working {
    fn drop(&mut self) {
        tracing::info!(elapsed = ?self.began.elapsed(), "done");
        self.frontend.event(&Event::Idle);
    }
}

impl Reporter {
    pub(crate) fn new(frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, log: None, subject: None }
    }

    pub(crate) fn logging_to(&self, log: Arc<dyn EventSink>) -> Self {
        Self { log: Some(log), ..self.clone() }
    }

    pub(crate) fn with_frontend(&self, frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend, ..self.clone() }
    }

    /// A reporter whose events name `session`.
    pub(crate) fn about(&self, session: impl Into<Subject>) -> Self {
        Self { subject: Some(session.into()), ..self.clone() }
    }

    /// For asking the user, and for passing output on.
    pub(crate) fn frontend(&self) -> &Arc<dyn Frontend> {
        &self.frontend
    }

    pub(crate) fn event(&self, event: &Event<'_>) {
        if let Some(kind) = EventKind::of(event) {
            self.log(kind);
        }
        self.frontend.event(event);
    }

    /// For what only the event log tells.
    pub(crate) fn log(&self, kind: EventKind) {
        if let (Some(log), Some(Subject { id, uid })) = (&self.log, self.subject.clone()) {
            log.append(&SessionEvent { at: Timestamp::now(), session: id, uid, kind });
        }
    }

    pub(crate) fn notice(&self, notice: Notice) {
        self.event(&Event::Notice(&notice));
    }

    pub(crate) fn notices(&self, notices: impl IntoIterator<Item = Notice>) {
        notices.into_iter().for_each(|notice| self.notice(notice));
    }

    /// Reports a failure that must not stop what is under way, as "Cannot `action`".
    pub(crate) fn tolerate<T>(&self, action: impl std::fmt::Display, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| {
                self.notice(Notice::Trouble { action: action.to_string(), cause: error.to_string() })
            })
            .ok()
    }

    /// Announces a step, which lasts as long as the returned guard.
    pub(crate) fn working(&self, step: Step<'_>) -> Working {
        let span = tracing::info_span!("step", name = %StepKind::from(step)).entered();
        tracing::info!("begun");
        self.event(&Event::Working(step));
        Working { frontend: self.frontend.clone(), began: Instant::now(), _span: span }
    }
}
