//! Ending a session: `teardown`, and removing its environment once that holds nothing to lose.

use derive_new::new;

use super::readiness;
use crate::agent::commands::Commands;
use crate::model::{Blocker, Gap, Notice, Outcome, Reason, Result, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Store};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;
use crate::workspace::{files, later_edits, shared_git};

/// The detail of a session that is skipped because someone stopped it.
pub(crate) const STOPPED_EARLY: &str = "It was stopped before it started";

/// Ends sessions whose work is where it was meant to go.
#[derive(new)]
pub(crate) struct Finisher<'a> {
    project: &'a Project,
    store: &'a Store,
    isolation: &'a Isolation<'a>,
    provider: &'a Provider<'a>,
    capturer: &'a Capturer<'a>,
    commands: &'a Commands<'a>,
}

impl Finisher<'_> {
    /// The work is safe, so a failure to clean up is only reported.
    pub(crate) fn finish(&self, session: &mut LockedSession, outcome: Outcome) -> Result<()> {
        session.change(Transition::Finish(outcome))?;
        if session.record.status.environment_is_gone() {
            // Until the branch is gone too, recovery has work to do.
            session.change(Transition::BeginRemoving)?;
        } else if session.record.keep_environment {
            return session.save();
        }
        session.save()?;
        let removed = self.remove_environment(session);
        let id = &session.record.id;
        session
            .reporter
            .tolerate(format_args!("clean up after session {id}; the next command tries again"), removed);
        Ok(())
    }

    /// For work that has just landed. That can take long enough for someone to edit the environment.
    pub(crate) fn finish_after_landing(&self, session: &mut LockedSession, outcome: Outcome) -> Result<()> {
        let record = &session.record;
        if record.keep_environment || !later_edits::are_possible(self.project.git()?, self.isolation, record)
        {
            return self.finish(session, outcome);
        }
        session.change_and_save(Transition::Finish(outcome))?;
        self.remove_unless_edited(session)
    }

    /// Removes a finished session's environment. If that has changed since it was captured, parks the new work.
    pub(crate) fn remove_unless_edited(&self, session: &mut LockedSession) -> Result<()> {
        let Some(outcome) = session.record.status.outcome().cloned() else { return Ok(()) };
        let earlier_work = session.record.work()?;
        self.capturer.stop_and_capture(session)?;
        let record = &session.record;
        // A capture that failed shows no edit. The session has landed, and that gap keeps its environment.
        let has_new_gap = record.captured.gaps.iter().any(|gap| !matches!(gap, Gap::Failed(_)));
        if record.work()? == earlier_work && !has_new_gap {
            return self.finish(session, outcome);
        }
        session.reporter.notice(Notice::ChangedMeanwhile(record.id.clone()));
        let blocker = readiness::incomplete(self.store, record, false)?;
        session.park(blocker.unwrap_or_else(Blocker::requested))
    }

    /// Ends a session that ran without isolation. `failure` says why it did not succeed.
    pub(crate) fn finish_in_place(&self, session: &mut LockedSession, failure: Option<Reason>) -> Result<()> {
        session.change(Transition::Finish(Outcome::done(failure)))?;
        self.remove_environment(session)
    }

    /// Ends a queued session that never got an environment. One that was being resumed is as it was before.
    pub(crate) fn skip(&self, session: &mut LockedSession, why: &str) -> Result<()> {
        if let Some(resumption) = session.record.runs.resumption.take() {
            return session.change_and_save(Transition::ReturnTo(resumption.at_rest));
        }
        session.change(Transition::Finish(Outcome::Skipped { why: Some(why.to_owned()) }))?;
        session.change_and_save(Transition::BeginRemoving)?;
        self.provider.finish_removing(session)
    }

    /// Removes a freshly captured environment, unless it holds what no commit does.
    pub(crate) fn remove_environment(&self, session: &mut LockedSession) -> Result<()> {
        let record = &mut session.record;
        if record.status.environment_is_ready() && !record.captured.gaps.is_empty() {
            record.keep_environment = true;
            return session.save();
        }
        self.remove_environment_despite_gaps(session)
    }

    pub(crate) fn remove_environment_despite_gaps(&self, session: &mut LockedSession) -> Result<()> {
        if session.record.status.environment_is_ready() {
            session.change_and_save(Transition::BeginRemoving)?;
            if session.record.is_isolated() && files::exist(&session.record) {
                self.commands.run_teardown(&session.record, &session.record.environment);
                shared_git::warn_of_changes(self.project, self.isolation, session);
            }
        }
        self.provider.finish_removing(session)
    }
}
