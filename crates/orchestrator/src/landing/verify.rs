//! The gate: the user's checks, run on exactly what is about to land.
//!
//! They run in a new environment of the session's strategy. So nothing that the agent left in
//! ignored files can make them pass, and nothing that they write can land.

use super::{Attempt, interrupted};
use crate::lifecycle::run::{Ending, Failed, Show, deadline_in};
use crate::lifecycle::{Hold, included};
use crate::session::Held;
use crate::{Environment, MergeOptions, Oid, Reason, Result, Step};

const LINES_SHOWN: usize = 20;

impl Held<'_> {
    pub(super) fn verify_commands(&self, options: &MergeOptions) -> Vec<String> {
        if options.verify.is_empty() {
            self.record.config.session.verify.clone()
        } else {
            options.verify.clone()
        }
    }

    pub(super) fn verify(&mut self, commit: Oid, commands: &[String]) -> Attempt<()> {
        let own = &self.record.environment;
        let mut environment = Environment {
            name: format!("{}-verify", self.record.uid),
            path: self.context.home.worktrees().join(format!("{}.verify", self.record.key)),
            commit: Some(commit),
            branch: None,
            // Changes outside the cone are checked too, if they are allowed to land.
            sparse: if self.record.out_of_scope().is_empty() { own.sparse.clone() } else { Vec::new() },
            ..own.clone()
        };
        environment.provisions.fresh_times = true;
        self.context.require_free(&environment)?;
        self.record.verify_environment = Some(environment.clone());
        let failed = self.save().and_then(|()| self.run_gate(&environment, commands));
        let removed = self.remove_verify_environment();
        self.context.tolerate(|| "remove the environment that verify ran in".to_owned(), removed);
        let failed = failed?;
        if failed.as_ref().is_none_or(|failed| failed.ending != Ending::Interrupted) {
            self.record.verified = Some((self.repository()?.tree_of(self.record.work()?)?, failed.is_none()));
        }
        Ok(match failed {
            None => Ok(()),
            Some(Failed { ending: Ending::Interrupted, .. }) => Err(interrupted()),
            Some(Failed { command, ending, output }) => {
                let lines: Vec<_> = output.trim_end().lines().collect();
                let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
                Err(Hold::new(
                    Reason::VerifyFailed,
                    format!("On the merged result, `{command}` {ending}\n{tail}").trim_end(),
                ))
            }
        })
    }

    fn run_gate(&mut self, environment: &Environment, commands: &[String]) -> Result<Option<Failed>> {
        let (context, began) = (self.context, std::time::SystemTime::now());
        let (environment, created) = self.check_out(environment)?;
        let environment = &environment;
        let copies = self.prepare(environment, created.provided, false)?;
        included::backdate(&environment.path, &copies, began)?;
        self.hand_over(environment)?;
        self.announce_variables(environment);
        let deadline = deadline_in(self.record.config.session.verify_timeout());
        let failed = match self.run_setup(environment, deadline, Show::Nothing)? {
            None => self.run_commands(
                environment,
                commands,
                |command| Step::Verifying(command),
                deadline,
                Show::Nothing,
            )?,
            failed => failed,
        };
        context.block_on(self.strategy()?.stop(environment))?;
        self.run_teardown(environment);
        self.warn_of_shared_git();
        Ok(failed)
    }

    pub(crate) fn remove_verify_environment(&mut self) -> Result<()> {
        let Some(environment) = &self.record.verify_environment else { return Ok(()) };
        self.destroy(environment)?;
        self.record.verify_environment = None;
        self.save()
    }
}
