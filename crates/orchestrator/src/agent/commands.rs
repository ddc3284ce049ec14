//! Running the user's shell commands in an environment: `setup`, `verify` and `teardown`.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use derive_new::new;
use strawpot_git::hooks;

use super::launch::Launch;
use super::output::Show;
use super::runner::{Ending, Limit, Runner, Streams};
use crate::environment::Environment;
use crate::model::{Notice, Result, Step};
use crate::project::Project;
use crate::store::{LockedSession, Record, deadline_in};
use crate::workspace::isolation::Isolation;

const TEARDOWN_LIMIT: Duration = Duration::from_secs(600);

/// A shell command that did not succeed.
pub(crate) struct FailedCommand {
    pub(crate) command: String,
    pub(crate) ending: Ending,
    /// The end of what it printed.
    pub(crate) output: String,
}

/// Runs commands at the top of an environment, one after another.
#[derive(new)]
pub(crate) struct Commands<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    runner: &'a Runner<'a>,
}

impl Commands<'_> {
    /// Whether [`Self::run_setup`] would run anything in the session's own environment.
    pub(crate) fn has_setup(&self, record: &Record) -> Result<bool> {
        Ok(self.checkout_hook(record, &record.environment)?.is_some()
            || !record.config.session.setup.is_empty())
    }

    /// Runs the `post-checkout` hook, as after a clone, and then `setup`.
    pub(crate) fn run_setup(
        &self,
        session: &LockedSession,
        environment: &Environment,
        limit: Limit<'_>,
        show: Show,
    ) -> Result<Option<FailedCommand>> {
        if let Some(hook) = self.checkout_hook(&session.record, environment)? {
            let (ending, output) = self.run(&session.record, environment, &hook, limit, show)?;
            match ending {
                _ if ending.is_success() => {}
                Ending::Exited(_) => session.reporter.notice(Notice::CommandFailed {
                    what: "The post-checkout hook".to_owned(),
                    how: ending.to_string(),
                }),
                _ => return Ok(Some(FailedCommand { command: "post-checkout".to_owned(), ending, output })),
            }
        }
        self.run_until_failure(
            session,
            environment,
            &session.record.config.session.setup,
            |command| Step::Setup(command),
            limit,
            show,
        )
    }

    /// Runs the `commands` of `verify`. Their output goes only to the log.
    pub(crate) fn run_verify(
        &self,
        session: &LockedSession,
        environment: &Environment,
        commands: &[String],
        limit: Limit<'_>,
    ) -> Result<Option<FailedCommand>> {
        self.run_until_failure(
            session,
            environment,
            commands,
            |command| Step::Verifying(command),
            limit,
            Show::Nothing,
        )
    }

    /// Runs each `teardown` command. A failure is reported and changes nothing: the work is already safe.
    pub(crate) fn run_teardown(&self, record: &Record, environment: &Environment) {
        let reporter = self.project.reporter.about(record);
        for command in &record.config.session.teardown {
            let _working = reporter.working(Step::Teardown(command));
            let limit = deadline_in(Some(TEARDOWN_LIMIT)).into();
            let ran = self.run(record, environment, &["sh", "-c", command], limit, Show::AsStatus);
            if let Some((ending, _)) = reporter.tolerate("run teardown", ran)
                && !ending.is_success()
            {
                let what = format!("The teardown command `{command}`");
                reporter.notice(Notice::CommandFailed { what, how: ending.to_string() });
            }
        }
    }

    fn run_until_failure(
        &self,
        session: &LockedSession,
        environment: &Environment,
        commands: &[String],
        step: fn(&str) -> Step<'_>,
        limit: Limit<'_>,
        show: Show,
    ) -> Result<Option<FailedCommand>> {
        for command in commands {
            let _working = session.reporter.working(step(command));
            let (ending, output) =
                self.run(&session.record, environment, &["sh", "-c", command], limit, show)?;
            if !ending.is_success() {
                return Ok(Some(FailedCommand { command: command.clone(), ending, output }));
            }
        }
        Ok(None)
    }

    /// Returns how the command ended, and the end of its output.
    pub(crate) fn run(
        &self,
        record: &Record,
        environment: &Environment,
        command: &[impl AsRef<OsStr>],
        limit: Limit<'_>,
        show: Show,
    ) -> Result<(Ending, String)> {
        let launch = Launch { command: command.iter().map(OsString::from).collect(), ..Launch::default() };
        let streams = Streams::Pipes { show, inherit_stdin: false };
        let mut running = self.runner.spawn(record, environment, &launch, Path::new(""), streams, None)?;
        let ending = self.runner.wait_for_end(record, &mut running, limit, || ());
        if matches!(ending, Ok(Ending::Interrupted)) && (limit.is_called_off)() {
            self.isolation.wind_down(record, environment);
        }
        let ended = self.runner.end(record, running);
        ended.exit?;
        Ok((ending?, ended.output))
    }

    /// The command that runs the project's `post-checkout` hook. The hook is a program of this host's.
    fn checkout_hook(&self, record: &Record, environment: &Environment) -> Result<Option<Vec<String>>> {
        match environment.commit {
            Some(commit) if self.isolation.runs_on_host(record)? => {
                Ok(hooks::post_checkout(self.project.git()?, commit))
            }
            _ => Ok(None),
        }
    }
}
