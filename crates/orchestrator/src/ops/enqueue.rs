//! Admitting sessions, and leaving them queued for any process to run.

use std::collections::BTreeSet;

use derive_new::new;

use super::steps::admit::{self, Admission};
use super::steps::plan::{Plan, Planner, Worker};
use super::steps::view::Viewer;
use crate::model::{Error, Result, Session, StartOptions, Transition};
use crate::project::Project;
use crate::store::{LockedSession, Waiter};
use crate::workspace::provider::Provider;

#[derive(new)]
pub(crate) struct Enqueuer<'a> {
    project: &'a Project,
    waiter: &'a Waiter,
    planner: &'a Planner<'a>,
    admission: &'a Admission<'a>,
    provider: &'a Provider<'a>,
    viewer: &'a Viewer<'a>,
}

impl Enqueuer<'_> {
    pub(crate) fn enqueue(&self, options: &StartOptions) -> Result<Session> {
        let plan = self.planner.plan(options, Worker::for_queued(options), None)?;
        self.enqueue_all(vec![plan])?.pop().ok_or(Error::SessionNeeded)
    }

    /// Queues all of `plans`, or none.
    pub(crate) fn enqueue_all(&self, plans: Vec<Plan>) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        if let Err(error) = self.admit_and_queue(&plans, &mut sessions) {
            return Err(sessions
                .into_iter()
                .fold(error, |error, session| self.provider.abandon(session, error)));
        }
        // The members of a group mostly have the same notices, which are said once.
        let mut said = BTreeSet::new();
        for (plan, session) in plans.into_iter().zip(&sessions) {
            session
                .reporter
                .notices(plan.notices.into_iter().filter(|notice| said.insert(notice.to_string())));
        }
        Ok(sessions.iter().map(|session| self.viewer.view(&session.record)).collect())
    }

    fn admit_and_queue(&self, plans: &[Plan], admitted: &mut Vec<LockedSession>) -> Result<()> {
        for plan in plans {
            let _span = plan.record.enter_span();
            admitted.push(self.admission.admit(plan)?);
        }
        if let Some((session, plan)) = admitted.first().zip(plans.first()) {
            session.reporter.notices(admit::base_notices(self.project, plan, &session.record));
        }
        if self.waiter.is_interrupted() {
            return Err(Error::Interrupted);
        }
        admitted.iter_mut().try_for_each(|session| session.change_and_save(Transition::Enqueue))
    }
}
