//! The merge strategy `pr`: push the branch, then run `pr_command`.

use std::process::{Command, Stdio};

use super::{Attempt, interrupted, unless_held};
use crate::agent::fill_placeholders;
use crate::lifecycle::Hold;
use crate::session::Held;
use crate::{Error, Exit, MergeOptions, MergeStrategy, Reason, State, Step};

impl Held<'_> {
    pub(crate) fn publish(&mut self, options: &MergeOptions) -> Attempt<State> {
        let repository = self.repository()?;
        let target = self.record.target.clone().ok_or_else(|| Error::NoTarget(self.record.id.clone()))?;
        let remote = repository.push_remote(&target).ok_or(Error::NoRemote)?;
        if self.record.state.is_finished() && self.record.stage == crate::session::Stage::Gone {
            self.keep(Hold::new(Reason::Requested, "It was brought back"))?;
        }
        self.finish_drafts(options.message.as_deref())?;
        unless_held!(self.leave_withdrawn_behind(MergeStrategy::Pr, options));
        let (work, gate) = (self.record.work()?, self.verify_commands(options));
        if !gate.is_empty() {
            unless_held!(self.verify(work, &gate));
        }
        if self.context.should_stop(&self.record) {
            return Ok(Err(interrupted()));
        }
        // Once pushed they must never be remade, or the next push would not be a fast-forward.
        let drafts = std::mem::take(&mut self.record.captured.drafts);
        self.save()?;
        if let Err(error) = repository.push(&remote, work, self.record.branch()?) {
            self.record.captured.drafts = drafts;
            return Err(error.into());
        }
        // A later push updates the pull request that is already open.
        if self.record.pull_request.is_none() {
            self.record.pull_request = Some(unless_held!(self.open_pull_request(&target, &remote, options)));
        }
        self.record.published = Some(work);
        Ok(Ok(State::Published))
    }

    /// Returns the URL that the command printed, or nothing if it printed none.
    fn open_pull_request(&self, target: &str, remote: &str, options: &MergeOptions) -> Attempt<String> {
        let (record, _working) = (&self.record, self.context.working(Step::Landing));
        let message = options.message.clone().unwrap_or_else(|| record.draft_message());
        let values = [
            ("base_branch", target),
            ("session_branch", record.branch()?),
            ("session_id", &record.id),
            ("message", &message),
        ];
        let mut words = record.config.session.pr_command.iter().map(|word| fill_placeholders(word, &values));
        let program = words.next().unwrap_or_default();
        let mut command = Command::new(&program);
        let directory = if record.origin.is_dir() { &record.origin } else { self.context.project.root() };
        command
            .args(words)
            .current_dir(directory)
            .stdin(Stdio::null())
            .envs(self.context.session_variables(record, &record.environment));
        for variable in strawpot_git::REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        let failed = |how: String| {
            Ok(Err(Hold::new(
                Reason::LandFailed,
                format!("Its branch is pushed to {remote}, but `{program}` {how}").trim_end(),
            )))
        };
        let output = match command.output() {
            Ok(output) => output,
            Err(error) => return failed(format!("cannot be run: {error}")),
        };
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            return failed(format!(
                "{}\n{}",
                Exit::from(output.status),
                stderr.chars().take(2000).collect::<String>()
            ));
        }
        let url = [&stdout, &stderr]
            .into_iter()
            .find_map(|text| text.split_whitespace().rfind(|word| word.contains("://")));
        Ok(Ok(url.unwrap_or_default().to_owned()))
    }
}
