//! What is known about one run of an agent so far.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::Report;
use crate::strategy::AgentObserver;

/// A run's report, and the observer that fills it in.
pub(super) struct Knowledge {
    pub(super) report: Report,
    /// `None` for a program that has no driver.
    pub(super) observer: Option<Box<dyn AgentObserver>>,
}

impl Knowledge {
    pub(super) fn tells_when_idle(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.tells_when_idle())
    }
}

/// Both the run's follower and the thread that reads its output add to it.
#[derive(Clone)]
pub(super) struct SharedKnowledge(Arc<Mutex<Knowledge>>);

impl SharedKnowledge {
    pub(super) fn new(observer: Option<Box<dyn AgentObserver>>) -> Self {
        Self(Arc::new(Mutex::new(Knowledge { report: Report::default(), observer })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
