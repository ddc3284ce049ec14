//! `verify`: the user's checks, run on exactly what is about to land.
//!
//! They run in a new environment of the session's strategy. So nothing that the agent left in
//! ignored files can make them pass, and nothing that they write can land.

use derive_new::new;
use strawpot_git::Oid;

use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::output::Show;
use crate::agent::runner::{Ending, Runner};
use crate::model::{Blocker, LandingResult, MergeOptions, Reason, Result};
use crate::project::Project;
use crate::store::{LockedSession, Record, deadline_in};
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;
use crate::workspace::shared_git;

const LINES_SHOWN: usize = 20;

/// The commands that were given for this landing, or else the session's own.
pub(super) fn commands_for(record: &Record, options: &MergeOptions) -> Vec<String> {
    if options.verify.is_empty() { record.config.session.verify.clone() } else { options.verify.clone() }
}

/// Runs the checks on a commit.
#[derive(new)]
pub(crate) struct Verifier<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    provider: &'a Provider<'a>,
    runner: &'a Runner<'a>,
    commands: &'a Commands<'a>,
}

impl Verifier<'_> {
    /// Blocks the landing unless `setup` and all `checks` pass on `commit`. With no checks, nothing runs.
    pub(super) fn check(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        checks: &[String],
    ) -> LandingResult<()> {
        if checks.is_empty() {
            return Ok(());
        }
        let ran = self.run_in_new_environment(session, commit, checks);
        let removed = self.provider.remove_verify_environment(session);
        session.reporter.tolerate("remove the environment that verify ran in", removed);
        let failure = ran?;
        if failure.as_ref().is_some_and(|failure| failure.ending == Ending::Interrupted) {
            return Err(Blocker::interrupted().into());
        }
        let tree_of_work = self.project.git()?.tree_of(session.record.work()?)?;
        session.record.landings.verified = Some((tree_of_work, failure.is_none()));

        let Some(FailedCommand { command, ending, output }) = failure else { return Ok(()) };
        let lines: Vec<_> = output.trim_end().lines().collect();
        let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        let detail = format!("On the merged result, `{command}` {ending}\n{tail}");
        Err(Blocker::new(Reason::VerifyFailed, detail.trim_end()).into())
    }

    fn run_in_new_environment(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        checks: &[String],
    ) -> Result<Option<FailedCommand>> {
        let environment = self.provider.create_for_verify(session, commit)?;
        self.runner.announce_variables(&session.record, &environment);
        let deadline = deadline_in(session.record.config.session.verify_timeout());
        let mut failure = self.commands.run_setup(session, &environment, deadline, Show::Nothing)?;
        if failure.is_none() {
            failure = self.commands.run_verify(session, &environment, checks, deadline)?;
        }
        self.isolation.stop(&session.record, &environment)?;
        self.commands.run_teardown(session, &environment);
        shared_git::warn_of_changes(self.project, self.isolation, session);
        Ok(failure)
    }
}
