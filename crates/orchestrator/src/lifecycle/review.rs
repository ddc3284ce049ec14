//! A read-only role that looks at another session. It gets a copy, so that nothing it writes can land.

use std::path::Path;

use strawpot_git::{Authorship, in_cone};

use super::base::Base;
use super::exec::Executed;
use super::plan::Worker;
use super::run::deadline_in;
use crate::context::Context;
use crate::session::{Held, Record, Stage, name};
use crate::{AgentOptions, Error, Notice, Reason, Result, StartOptions, State};

impl Context {
    /// Has the `reviewer` start where the changes of `session` begin, with all of those uncommitted.
    pub(super) fn show_change_of(&self, session: &Record, reviewer: &mut Record) -> Result<Base> {
        let (repository, (before, after)) = (self.project.git()?, self.changed_trees(session, true)?);
        let mut fork = self.fork_point(session, session.work()?)?;
        fork.tree = before;
        let commit = fork.to_commit(repository)?;
        reviewer.snapshot =
            Some(repository.commit(after, &[commit], "The changes under review", Authorship::Safekeeping)?);
        let cone = &mut reviewer.config.worktree.sparse_paths;
        if !repository.changed_paths(before, after)?.iter().all(|path| in_cone(cone, path)) {
            cone.clear();
        }
        Ok(Base { commit, name: session.branch()?.to_owned(), branch: None, target: None, dirty: false })
    }

    /// Runs `agent` as if it were in `session`. The copy is a session of its own, so that a crash is
    /// recovered like any other, and it leaves no trace unless the agent wrote something.
    pub(super) fn review(&self, session: Record, agent: &AgentOptions, subfolder: &Path) -> Result<Executed> {
        let options = StartOptions {
            agent: agent.clone(),
            isolation: Some(session.config.isolation.clone()),
            name: Some(format!("review-{}", name::new_uid())),
            ..Default::default()
        };
        let (key, origin) = (session.key.clone(), session.origin.clone());
        let worker = Worker::Agent { attended: self.frontend.is_attended() };
        let mut plan = self.plan_under(Some(session), &options, worker, None)?;
        let record = &mut plan.record;
        (record.review_of, record.named) = (Some(key), false);
        (record.origin, record.subfolder) = (origin, subfolder.to_owned());
        let launch = plan.launch.as_ref().ok_or(Error::SessionNeeded)?;

        let (mut held, deadline) = (self.admit(&plan)?, deadline_in(agent.timeout));
        let ran = held.create_environment().and_then(|()| {
            held.announce_variables(&held.record.environment.clone());
            Ok(held.set_up(deadline)? && held.run_agent(launch, deadline)?)
        });
        match (ran, held.record.exit) {
            (Err(error), _) if held.never_ran() => Err(held.abandon(error)),
            (Err(error), _) => Err(error),
            (Ok(_), None) => Ok(Executed::Child(Box::new(held.view()))),
            (Ok(_), Some(exit)) => {
                let timed_out = held.record.reason == Some(Reason::Timeout);
                held.end_review()?;
                Ok(Executed::Shared { exit, timed_out })
            }
        }
    }

    /// They are the session's agents too.
    pub(super) fn stop_reviews_of(&self, session: &Record) -> Result<()> {
        for child in crate::session::store::names_in(&self.folder_of(session).join("children"))? {
            if self.load(&child)?.is_some_and(|child| child.review_of.is_some() && child.state.is_underway())
            {
                self.stop(&child)?;
            }
        }
        Ok(())
    }
}

impl Held<'_> {
    fn end_review(mut self) -> Result<()> {
        crate::session::copy_agents_to_reviewed(self.context, &self.record)?;
        let captured = &self.record.captured;
        let has_written = !captured.files_changed.is_empty() || !captured.ignored_saved.is_empty();
        self.record.set_state(State::Discarded, None);
        self.remove_environment()?;
        if has_written || self.record.stage != Stage::Gone {
            self.context.notice(Notice::ReviewWrote(self.record.id.clone()));
            return Ok(());
        }
        self.delete_refs()?;
        self.forget()
    }
}
