//! The merge strategy `pr`: push the branch, then run `pr_command`.

use std::process::{Command, Stdio};

use derive_new::new;
use strawpot_git::remote;

use super::catch_up::CatchUp;
use super::go_ahead::require_go_ahead;
use super::verify::{self, Verifier};
use crate::agent::runner::session_variables;
use crate::history::drafts;
use crate::history::message::Messages;
use crate::history::refs::{self, WorkRefs};
use crate::model::{
    Blocker, Error, Exit, LandingResult, MergeOptions, MergeStrategy, Reason, Result, Step, fill_placeholders,
};
use crate::project::Project;
use crate::store::{LockedSession, Record, Waiter};

const STDERR_SHOWN: usize = 2000;

/// Verifies a session's work, pushes it and opens its pull request.
#[derive(new)]
pub(crate) struct Publisher<'a> {
    project: &'a Project,
    work_refs: &'a WorkRefs<'a>,
    catch_up: &'a CatchUp<'a>,
    verifier: &'a Verifier<'a>,
    waiter: &'a Waiter,
}

impl Publisher<'_> {
    /// The work must have just been captured.
    pub(crate) fn publish(&self, session: &mut LockedSession, options: &MergeOptions) -> LandingResult<()> {
        let repository = self.project.git()?;
        let message = options.message.as_deref();
        let target =
            session.record.target.clone().ok_or_else(|| Error::NoTarget(session.record.id.clone()))?;
        let remote = remote::for_pushing(repository, &target).ok_or(Error::NoRemote)?;
        if session.record.status.is_closed() {
            refs::restore_branch(repository, &mut session.record)?;
            session.park(Blocker::new(Reason::Requested, "It was brought back"))?;
        }
        drafts::finish(repository, self.work_refs, session, message)?;
        self.catch_up.leave_withdrawn_behind(session, MergeStrategy::Pr, message)?;
        let work = session.record.work()?;
        let checks = verify::commands_for(&session.record, options);
        self.verifier.check(session, work, &checks)?;
        require_go_ahead(self.waiter, session)?;

        // Once pushed, drafts must never be remade, or the next push would not be a fast-forward.
        let drafts = std::mem::take(&mut session.record.captured.drafts);
        session.save()?;
        if let Err(error) = remote::push(repository, &remote, work, session.record.branch()?) {
            session.record.captured.drafts = drafts;
            return Err(error.into());
        }
        // A later push updates the pull request that is already open.
        if session.record.landings.pull_request.is_none() {
            let _working = session.reporter.working(Step::Landing);
            let url =
                open_pull_request(pr_command(self.project, &session.record, &target, message)?, &remote)?;
            session.record.landings.pull_request = Some(url);
        }
        session.record.landings.published = Some(work);
        Ok(())
    }
}

fn pr_command(project: &Project, record: &Record, target: &str, message: Option<&str>) -> Result<Command> {
    let message = message.map_or_else(|| Messages::new(record, None).for_draft(), str::to_owned);
    let values = [
        ("base_branch", target),
        ("session_branch", record.branch()?),
        ("session_id", &record.id),
        ("message", &message),
    ];
    let mut words = record.config.session.pr_command.iter().map(|word| fill_placeholders(word, &values));
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(record.source_folder(project)).stdin(Stdio::null());
    command.envs(session_variables(project, record, &record.environment));
    for variable in strawpot_git::REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
    Ok(command)
}

/// Returns the URL that the command printed, which is empty if it printed none.
fn open_pull_request(mut command: Command, remote: &str) -> LandingResult<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let failed = |how: String| {
        let detail = format!("Its branch is pushed to {remote}, but `{program}` {how}");
        Blocker::new(Reason::LandFailed, detail.trim_end())
    };
    let output = command.output().map_err(|error| failed(format!("cannot be run: {error}")))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(failed(format!("{}\n{stderr:.STDERR_SHOWN$}", Exit::from(output.status))).into());
    }
    let url = [&stdout, &stderr]
        .into_iter()
        .find_map(|text| text.split_whitespace().rfind(|word| word.contains("://")));
    Ok(url.unwrap_or_default().to_owned())
}
