//! From a prepared environment to the session's end: `setup`, the agent, capture, and the work's fate.

use std::time::Instant;

use super::Hold;
use super::run::{Ending, Failed, Show, deadline_in};
use crate::agent::Launch;
use crate::session::Held;
use crate::{Exit, MergeStrategy, Reason, Result, State};

const SIGINT: i32 = nix::sys::signal::Signal::SIGINT as i32;

impl Held<'_> {
    /// Without an agent to `launch`, the session is left open.
    pub(super) fn run_to_end(&mut self, launch: Option<&Launch>, strategy: MergeStrategy) -> Result<()> {
        let deadline = deadline_in(self.record.launched.timeout);
        if launch.is_some() || !self.record.config.session.setup.is_empty() {
            self.announce_variables(&self.record.environment.clone());
        }
        if !self.set_up(deadline)? {
            return Ok(());
        }
        let Some(launch) = launch else {
            self.record.set_state(State::Open, None);
            return self.save();
        };
        if self.run_agent(launch, deadline)? {
            self.settle(strategy)?;
            self.repair_while_needed(self.record.config.session.fix_attempts, None)?;
        }
        Ok(())
    }

    /// Runs `setup` unless it has run. If it fails, the session is kept and this returns false.
    pub(super) fn set_up(&mut self, deadline: Option<Instant>) -> Result<bool> {
        if !self.record.is_isolated() || self.record.setup_done {
            return Ok(true);
        }
        let has_any = self.checkout_hook(&self.record.environment)?.is_some()
            || !self.record.config.session.setup.is_empty();
        let failed = if has_any { self.run_setup_and_note_it(deadline)? } else { None };
        if let Some(Failed { command, ending, .. }) = failed {
            self.stop_and_capture()?;
            let hold = Hold::new(
                ending.reason(Reason::SetupFailed),
                format!("The setup command `{command}` {ending}"),
            );
            return self.keep(hold).map(|()| false);
        }
        self.record.setup_done = true;
        Ok(true)
    }

    fn run_setup_and_note_it(&mut self, deadline: Option<Instant>) -> Result<Option<Failed>> {
        self.record.setting_up = true;
        self.save()?;
        let failed = self.run_setup(&self.record.environment, deadline, Show::AsStatus);
        self.record.setting_up = false;
        let failed = failed?;
        self.context.tolerate(|| "list the files that setup wrote".to_owned(), self.note_setups_changes());
        self.context.sync_commits();
        self.warn_of_shared_git();
        Ok(failed)
    }

    /// Runs the agent and captures its work. Returns whether that may go on to land; if not, the
    /// session has been brought to rest.
    pub(super) fn run_agent(&mut self, launch: &Launch, deadline: Option<Instant>) -> Result<bool> {
        let (context, subfolder, began) = (self.context, self.record.subfolder.clone(), Instant::now());
        let inherit_stdin = self.record.review_of.is_some() && !self.record.launched.command.is_empty();
        let (mut running, entry) = context.spawn_agent(&self.record, launch, &subfolder, inherit_stdin)?;
        let ending = context.supervise(&self.record, &mut *running.process, deadline);
        self.record.ran_for += began.elapsed();
        let stopped = self.stop_processes();
        self.record.exit = context.end_process(&mut *running.process).ok();
        let postmortem = running.process.postmortem().map(|cause| format!(": {cause}")).unwrap_or_default();
        running.finish();
        if let Some((entry, exit)) = entry.zip(self.record.exit) {
            context.tolerate(|| "record the agent's exit".to_owned(), entry.end(exit));
        }
        let hold = match ending {
            Ok(ending) if ending.is_success() => None,
            // Ctrl-C went to the agent alone, since it had the terminal.
            Ok(Ending::Exited(Exit::Signal(SIGINT))) if launch.interactive => {
                Some(Hold::new(Reason::Interrupted, "The agent was interrupted"))
            }
            Ok(ending) => {
                Some(Hold::new(ending.reason(Reason::AgentFailed), format!("The agent {ending}{postmortem}")))
            }
            Err(error) => Some(Hold::new(Reason::Crashed, format!("The agent was lost. {error}"))),
        };
        if !self.record.is_isolated() {
            self.record.set_state(State::Done, hold.map(|hold| hold.reason));
            return self.remove_environment().map(|()| false);
        }
        self.capture_after(stopped)?;
        hold.map_or(Ok(true), |hold| self.keep(hold).map(|()| false))
    }

    /// Concludes a run. One of several attempts is only tried against its target, and waits to be picked.
    pub(super) fn settle(&mut self, strategy: MergeStrategy) -> Result<()> {
        let is_rival = self.record.group.as_ref().is_some_and(|group| group.rivals);
        if is_rival {
            return self.rehearse();
        }
        let lands_unseen = matches!(strategy, MergeStrategy::Local | MergeStrategy::Auto)
            && !self.record.read_only
            && self.record.captured.gaps.is_empty();
        match lands_unseen.then(|| self.swept_edits_aside()).transpose()?.flatten() {
            Some(hold) => self.keep(hold),
            None => self.conclude(strategy, &Default::default()),
        }
    }

    /// Whether no agent was ever started here, so that the environment can hold no one's work.
    pub(super) fn never_ran(&self) -> bool {
        self.record.state == State::Running
            && self.record.exit.is_none()
            && self.record.captured.work.is_none()
            && !self.folder().join("agents").exists()
    }
}
