//! A read-only role that looks at another session. It gets a copy, so that nothing it writes can land.

use std::path::Path;

use derive_new::new;

use super::steps::admit::Admission;
use super::steps::finish::Finisher;
use super::steps::plan::{Plan, Planner, Worker};
use super::steps::run_agent::AgentSteps;
use super::steps::view::Viewer;
use crate::history::refs;
use crate::model::{
    AgentOptions, Exit, Notice, Outcome, Reason, Result, Session, StartOptions, Transition, name,
};
use crate::project::Project;
use crate::store::{LockedSession, Record, Store, agent_runs};
use crate::workspace::provider::Provider;

/// How a review ended.
pub(crate) enum Reviewed {
    Ran {
        exit: Exit,
        timed_out: bool,
    },
    /// The agent never ran, and this copy says why.
    Parked(Box<Session>),
}

#[derive(new)]
pub(crate) struct Reviewer<'a> {
    project: &'a Project,
    store: &'a Store,
    planner: &'a Planner<'a>,
    admission: &'a Admission<'a>,
    provider: &'a Provider<'a>,
    agent_steps: &'a AgentSteps<'a>,
    finisher: &'a Finisher<'a>,
    viewer: &'a Viewer<'a>,
}

impl Reviewer<'_> {
    /// Runs `agent` as if it were in `reviewed`. The copy is a session of its own, so that a crash is
    /// recovered like any other, and it leaves no trace unless the agent wrote something.
    pub(crate) fn review(
        &self,
        reviewed: Record,
        agent: &AgentOptions,
        subfolder: &Path,
    ) -> Result<Reviewed> {
        let plan = self.plan_copy(reviewed, agent, subfolder)?;
        let mut copy = self.admission.admit(&plan)?;
        let ran = self
            .provider
            .create(&mut copy)
            .and_then(|()| self.agent_steps.set_up_and_run(&mut copy, plan.launch.as_ref()));
        match (ran, copy.record.runs.exit) {
            (Err(error), _) if agent_runs::never_ran(&copy.record) => Err(self.provider.abandon(copy, error)),
            (Err(error), _) => Err(error),
            (Ok(_), None) => Ok(Reviewed::Parked(Box::new(self.viewer.view(&copy.record)))),
            (Ok(_), Some(exit)) => {
                let timed_out = copy.record.status.reason() == Some(Reason::Timeout);
                self.drop_copy(copy)?;
                Ok(Reviewed::Ran { exit, timed_out })
            }
        }
    }

    fn plan_copy(&self, reviewed: Record, agent: &AgentOptions, subfolder: &Path) -> Result<Plan> {
        let options = StartOptions {
            agent: agent.clone(),
            isolation: Some(reviewed.config.isolation.clone()),
            name: Some(format!("review-{}", name::new_uid())),
            ..StartOptions::default()
        };
        let worker = Worker::Agent { is_attended: self.project.reporter.frontend().is_attended() };
        let mut plan = self.planner.plan_under(Some(reviewed.clone()), &options, worker, None)?;
        plan.launch.iter_mut().for_each(|launch| launch.is_guest = true);
        plan.record.named = false;
        plan.record.review_of = Some(reviewed.key);
        plan.record.origin.checkout = reviewed.origin.checkout;
        plan.record.origin.subfolder = subfolder.to_owned();
        plan.record.guard_environment();
        Ok(plan)
    }

    fn drop_copy(&self, mut copy: LockedSession) -> Result<()> {
        if let Some(key) = &copy.record.review_of
            && let Some(reviewed) = self.store.load(key)?
        {
            agent_runs::copy(&copy.record, &reviewed)?;
        }
        let captured = &copy.record.captured;
        let has_written = !captured.files_changed.is_empty() || !captured.ignored_saved.is_empty();
        copy.change(Transition::Finish(Outcome::Discarded))?;
        self.finisher.remove_environment(&mut copy)?;
        if has_written || !copy.record.status.environment_is_gone() {
            copy.reporter.notice(Notice::ReviewWrote(copy.record.id.clone()));
            return Ok(());
        }
        refs::delete_all(self.project, &copy.record)?;
        copy.forget()
    }
}
