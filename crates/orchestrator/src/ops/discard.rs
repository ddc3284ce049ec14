//! `discard`: dropping a session's work, so that `merge` can still bring it back.

use derive_new::new;

use super::steps::finish::Finisher;
use super::steps::idle::IdleSessions;
use super::steps::readiness;
use super::steps::view::Viewer;
use crate::model::{Error, Outcome, Result, Session, State, Transition};
use crate::project::Project;
use crate::store::Store;
use crate::workspace::capture::Capturer;

#[derive(new)]
pub(crate) struct Discarder<'a> {
    project: &'a Project,
    store: &'a Store,
    idle_sessions: &'a IdleSessions<'a>,
    capturer: &'a Capturer<'a>,
    finisher: &'a Finisher<'a>,
    viewer: &'a Viewer<'a>,
}

impl Discarder<'_> {
    /// With `force`, what no commit can hold is destroyed.
    pub(crate) fn discard(&self, name: &str, force: bool) -> Result<Session> {
        let mut session = self.idle_sessions.lock(name)?;
        let _span = session.record.enter_span();
        if !session.record.is_isolated() && session.record.state() == State::Open {
            self.finisher.finish_in_place(&mut session, None)?;
            return Ok(self.viewer.view(&session.record));
        }
        session.record.require_isolated()?;
        let id = session.record.id.clone();
        let children = self.store.outstanding_children(&session.record)?;
        if !children.is_empty() {
            return Err(Error::HasChildren { id, children });
        }
        session.take_over()?;
        session.record.runs.awaits_delivery_since = None;
        self.capturer.stop_and_capture(&mut session)?;
        let gaps = session.record.captured.gaps.clone();
        if !gaps.is_empty() && !force && session.record.status.environment_is_ready() {
            session.save()?;
            return Err(Error::WouldLoseWork { id, gaps });
        }

        // A session that had ended, and has no new work, only loses its environment.
        let record = &mut session.record;
        let keeps_outcome = record.status.is_finished()
            && (record.status.environment_is_gone()
                || readiness::settled_outcome(self.project.git()?, record)?.is_some());
        record.captured.strays.clear();
        record.keep_environment = false;
        if record.landings.published.is_some() {
            record.landings.publication_mut().is_dismissed = true;
        }
        if !keeps_outcome {
            session.change(Transition::Finish(Outcome::Discarded))?;
        }
        self.finisher.remove_environment_despite_gaps(&mut session)?;
        Ok(self.viewer.view(&session.record))
    }
}
