//! Merging several sessions in their order, and at the same time where their queue verifies several at once.

use std::collections::VecDeque;
use std::sync::Arc;

use strawpot_orchestrator::{MergeOptions, Orchestrator, Result, Session};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::failure::Failure;
use crate::ui::Ui;
use crate::ui::in_line::InLine;

/// So many wait in line behind those that are verified. Each holds a thread and some open files.
const READY_TO_FOLLOW: usize = 4;

/// Each merge begins once the one before it has its place in line, which keeps their order.
pub(super) struct Merges<'a> {
    strawpot: &'a Orchestrator,
    ui: &'a Arc<Ui>,
    options: MergeOptions,
    waiting: &'a [Session],
    begun: VecDeque<(&'a Session, JoinHandle<Result<Session>>)>,
    /// How many the queue of those that have begun verifies at once.
    jobs: usize,
}

impl<'a> Merges<'a> {
    pub(super) fn new(
        strawpot: &'a Orchestrator,
        ui: &'a Arc<Ui>,
        sessions: &'a [Session],
        options: MergeOptions,
    ) -> Self {
        Self { strawpot, ui, options, waiting: sessions, begun: VecDeque::new(), jobs: 1 }
    }

    /// The result for the next session. `None` if an interruption has come before its merge began.
    pub(super) async fn next(&mut self) -> Option<std::result::Result<Session, Failure>> {
        while let Some((session, rest)) = self.waiting.split_first().filter(|(next, _)| self.may_begin(next))
        {
            self.waiting = rest;
            self.begin(session).await;
        }
        let (_, merge) = self.begun.pop_front()?;
        Some(async { Ok(merge.await.map_err(std::io::Error::other)??) }.await)
    }

    /// One for another target may depend on those before it, as a parent does on its child.
    fn may_begin(&self, next: &Session) -> bool {
        let goes_along = |(other, _): &(&Session, _)| other.target == next.target && other.uid != next.uid;
        let most = if self.jobs > 1 { self.jobs.saturating_add(READY_TO_FOLLOW) } else { 1 };
        !self.ui.is_interrupted() && self.begun.len() < most && self.begun.iter().all(goes_along)
    }

    /// Returns once the session is in line, or its merge is over.
    async fn begin(&mut self, session: &'a Session) {
        let (tell, mut told) = mpsc::unbounded_channel();
        let is_one_of_several = !self.waiting.is_empty() || !self.begun.is_empty();
        let frontend = InLine::new(self.ui.clone(), is_one_of_several.then(|| session.label()), tell.clone());
        let strawpot = self.strawpot.with_frontend(Arc::new(frontend));
        let (name, options) = (session.handle().to_owned(), self.options.clone());
        let merge = tokio::spawn(async move {
            let merged = strawpot.merge(&name, options).await;
            let _ = tell.send(None);
            merged
        });
        let so_far = if self.begun.is_empty() { 1 } else { self.jobs };
        self.jobs = told.recv().await.flatten().unwrap_or(so_far);
        self.begun.push_back((session, merge));
    }
}
