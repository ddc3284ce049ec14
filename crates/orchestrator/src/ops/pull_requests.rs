//! The project's open pull requests: listing them from the cache, asking their forges, and ending those merged.

use std::time::Duration;

use derive_new::new;
use strawpot_fs::{in_parallel, write_synced};

use super::steps::notify::Notifier;
use super::steps::view::Viewer;
use crate::history::refs;
use crate::landing::pull_request::ask::Asker;
use crate::landing::pull_request::merged;
use crate::model::{Blocker, Outcome, Reason, Result, Session, State, Transition};
use crate::project::Project;
use crate::store::{ForgeCache, Locks, Record, Store};

/// The sessions whose pull requests are open, as far as is known.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenPullRequests {
    /// Oldest first.
    pub sessions: Vec<Session>,
    /// Whether [`Orchestrator::refresh_pull_requests`](crate::Orchestrator::refresh_pull_requests) would ask about any.
    pub are_stale: bool,
}

#[derive(new)]
pub(crate) struct PullRequests<'a> {
    project: &'a Project,
    store: &'a Store,
    locks: &'a Locks<'a>,
    asker: &'a Asker<'a>,
    notifier: &'a Notifier<'a>,
    viewer: &'a Viewer<'a>,
}

impl PullRequests<'_> {
    /// It reaches no network.
    pub(crate) fn list(&self, max_age: Duration) -> Result<OpenPullRequests> {
        let mut open = OpenPullRequests::default();
        for record in self.store.current()?.iter().filter(|record| record.has_pull_request()) {
            let has_ended = self
                .project
                .reporter
                .about(record)
                .tolerate("end a merged session", self.end_if_merged(record));
            if has_ended != Some(true) && ForgeCache::may_be_open(record) {
                open.are_stale |= self.is_due(record, max_age);
                open.sessions.push(self.viewer.view(record));
            }
        }
        Ok(open)
    }

    /// Asks about those whose last answer is older than `max_age`.
    pub(crate) fn refresh(&self, max_age: Duration) -> Result<OpenPullRequests> {
        let mut due = self.store.current()?;
        // One that was closed can be opened again, which only a user who insists hears of.
        due.retain(|it| {
            it.has_pull_request()
                && (ForgeCache::may_be_open(it) || max_age.is_zero())
                && self.is_due(it, max_age)
        });
        let needs_work =
            |record: &Record| ForgeCache::of(record).status(record).is_some_and(|it| it.needs_work());
        let before: Vec<_> = due.iter().map(needs_work).collect();
        for record in &due {
            let _ = ForgeCache::note_question(record);
        }
        let (asker, repository) = (self.asker, self.project.repository());
        in_parallel(&due, |record| {
            if let (Some(Ok(told)), Some(repository)) = (asker.ask(record), repository) {
                // A branch that is gone or out of reach counts as merged with all that we pushed.
                let _ = merged::fetch_head(repository, record, &told);
            }
        });
        for (record, _) in due.iter().zip(before).filter(|(record, did)| !did && needs_work(record)) {
            self.notifier.notify(record);
        }
        self.list(Duration::MAX)
    }

    fn is_due(&self, record: &Record, max_age: Duration) -> bool {
        self.asker.can_ask(record) && ForgeCache::of(record).is_due(max_age)
    }

    /// A session with work that the merge lacks is kept for a new pull request. One that is in use is left alone.
    fn end_if_merged(&self, record: &Record) -> Result<bool> {
        if record.state() != State::Published {
            return Ok(false);
        }
        let (repository, cache) = (self.project.git()?, ForgeCache::of(record));
        // What the user has fetched since is later news than an answer that cannot be renewed.
        let told = cache.pull_request().filter(|_| cache.trouble.is_none());
        let Some(merged) = merged::up_to(repository, record, told, None)? else { return Ok(false) };
        let unchanged =
            self.locks.try_open(&record.key)?.filter(|now| now.record.updated_at == record.updated_at);
        let Some(mut session) = unchanged else { return Ok(false) };
        if merged == record.work()? {
            write_synced(&record.unseen_file(), b"")?;
            session.change_and_save(Transition::Finish(Outcome::Landed))?;
        } else {
            refs::restore_branch(repository, &mut session.record)?;
            let detail = "Its pull request was merged without its last commits";
            session.park(Blocker::new(Reason::Requested, detail))?;
        }
        self.notifier.notify(&session.record);
        Ok(true)
    }
}
