//! `verify`: the user's checks and git hooks, run on exactly what is about to land.
//!
//! They run in a new environment of the session's strategy. So nothing that the agent left in
//! ignored files can make them pass, and nothing that they write can land.

use derive_new::new;
use strawpot_git::Oid;

use super::hooks::{self, Hooks, NewMessages, Shell};
use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::output::Show;
use crate::agent::runner::{Ending, Runner};
use crate::history::{drafts, rewrite};
use crate::model::{Blocker, LandingResult, MergeOptions, Reason, Result, last_lines};
use crate::project::Project;
use crate::store::{LockedSession, Record, deadline_in};
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;
use crate::workspace::shared_git;

const LINES_SHOWN: usize = 20;

/// The commands that were given for this landing, or else the session's own.
pub(crate) fn commands_for(record: &Record, options: &MergeOptions) -> Vec<String> {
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
    /// Blocks the landing unless `setup`, all `checks` and all `hooks` pass on `commit`. With none of the
    /// last two, nothing runs.
    pub(super) fn check(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        checks: &[String],
        hooks: &Hooks,
    ) -> LandingResult<NewMessages> {
        if checks.is_empty() && hooks.is_empty() {
            return Ok(NewMessages::new());
        }
        let ran = self.run_in_new_environment(session, commit, checks, hooks);
        let removed = self.provider.remove_verify_environment(session);
        session.reporter.tolerate("remove the environment that verify ran in", removed);
        let verdict = ran?;
        let blocker = verdict.as_ref().err();
        // Hooks that pass say nothing of `verify` commands that have not run.
        let is_whole_gate = !checks.is_empty() || session.record.config.session.verify.is_empty();
        if blocker.map_or(is_whole_gate, |blocker| blocker.reason == Reason::VerifyFailed) {
            let tree_of_work = self.project.git()?.tree_of(session.record.work()?)?;
            let landings = &mut session.record.landings;
            landings.verified = Some((tree_of_work, blocker.is_none()));
            landings.verify_failure = blocker.and_then(|blocker| blocker.detail.clone());
        }
        Ok(verdict?)
    }

    /// For work that leaves as a branch: runs `checks` on it, and the commit hooks on its drafts.
    /// Returns the work with the messages that the hooks have given those.
    pub(super) fn check_branch(
        &self,
        session: &mut LockedSession,
        checks: &[String],
        options: &MergeOptions,
    ) -> LandingResult<Oid> {
        let (repository, work) = (self.project.git()?, session.record.work()?);
        let ours = drafts::in_work(repository, &session.record)?;
        let hooks = Hooks::for_commits(self.project, &session.record, &ours, options)?;
        let messages = self.check(session, work, checks, &hooks)?;
        hooks::warn_if_skipped(self.project, &mut session.record, &ours)?;
        let others = rewrite::others_commits(repository, &session.record)?;
        Ok(rewrite::with_messages(repository, work, &others, &messages)?)
    }

    fn run_in_new_environment(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        checks: &[String],
        hooks: &Hooks,
    ) -> Result<std::result::Result<NewMessages, Blocker>> {
        let environment = self.provider.create_for_verify(session, commit, !hooks.is_empty())?;
        self.runner.announce_variables(&session.record, &environment);
        let deadline = deadline_in(session.record.config.session.verify_timeout());
        let mut failure = self.commands.run_setup(session, &environment, deadline, Show::Nothing)?;
        if failure.is_none() {
            failure = self.commands.run_verify(session, &environment, checks, deadline)?;
        }
        // Hooks come last, so that nothing they write can make a check pass.
        let shell = Shell {
            repository: self.project.git()?,
            commands: self.commands,
            session,
            environment: &environment,
            is_on_host: self.isolation.runs_on_host(&session.record)?,
            deadline,
        };
        let verdict = match failure {
            Some(failure) => Err(blocker_for("On the merged result,", failure)),
            None => hooks.run(&shell)?.map_err(|refusal| blocker_for("The git hook", refusal)),
        };
        self.isolation.stop(&session.record, &environment)?;
        self.commands.run_teardown(session, &environment);
        shared_git::warn_of_changes(self.project, self.isolation, session);
        Ok(verdict)
    }
}

fn blocker_for(lead: &str, FailedCommand { command, ending, output }: FailedCommand) -> Blocker {
    if ending == Ending::Interrupted {
        return Blocker::interrupted();
    }
    let detail = format!("{lead} `{command}` {ending}\n{}", last_lines(&output, LINES_SHOWN));
    Blocker::new(Reason::VerifyFailed, detail.trim_end())
}
