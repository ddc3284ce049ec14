//! `verify`: the user's checks and git hooks, run on exactly what is about to land.
//!
//! They run in a new environment of the session's strategy. So nothing that the agent left in
//! ignored files can make them pass, and nothing that they write can land. Only the caches of
//! earlier runs are brought in: see [`bay`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use derive_new::new;
use strawpot_git::Oid;

use super::hooks::{self, Hooks, NewMessages, Shell};
use super::leftovers::Leftovers;
use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::output::Show;
use crate::agent::runner::{Ending, Limit, Runner};
use crate::config::{ConfigSources, Pace, frozen};
use crate::environment::Environment;
use crate::history::{drafts, rewrite};
use crate::model::name::short_hash;
use crate::model::{Blocker, Halt, LandingResult, MergeOptions, Notice, Reason, Result, last_lines};
use crate::project::{Home, Project};
use crate::store::passes::{self, Pass};
use crate::store::{LockedSession, Record, deadline_in};
use crate::workspace::gate_provider::{Caches, Conditions, GateProvider};
use crate::workspace::isolation::Isolation;
use crate::workspace::{bay, shared_git};

const LINES_SHOWN: usize = 20;

/// The commands that were given for this landing, or else the session's own.
pub(crate) fn commands_for(record: &Record, options: &MergeOptions) -> Vec<String> {
    if options.verify.is_empty() { record.config.session.verify.clone() } else { options.verify.clone() }
}

/// A session's checks, with all else that decides what they say of a tree.
pub(super) struct Gate {
    checks: Vec<String>,
    /// As they were at the last run, or else at the start.
    conditions: RefCell<Conditions>,
    pub(super) pace: Pace,
    /// Whether it is to build on nothing that an earlier run has found or built.
    is_fresh: bool,
    /// The trees that have passed it in this operation.
    passed: RefCell<BTreeSet<Oid>>,
    /// Whether the user has seen it run, or been told why it does not.
    is_explained: Cell<bool>,
}

impl Gate {
    pub(super) fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }
}

/// One run of a gate.
pub(super) struct Run<'a> {
    pub(super) commit: Oid,
    pub(super) with_checks: bool,
    pub(super) hooks: &'a Hooks,
    /// Whether `commit` has no other session's work that has yet to land.
    pub(super) is_own: bool,
    /// A yes ends the run as interrupted.
    pub(super) is_called_off: &'a dyn Fn() -> bool,
}

/// Runs the checks on a commit.
#[derive(new)]
#[allow(clippy::too_many_arguments, reason = "`new` takes one for each field")]
pub(crate) struct Verifier<'a> {
    project: &'a Project,
    home: &'a Home,
    config_sources: ConfigSources<'a>,
    isolation: &'a Isolation<'a>,
    gate_provider: &'a GateProvider<'a>,
    leftovers: &'a Leftovers<'a>,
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
        options: &MergeOptions,
    ) -> LandingResult<NewMessages> {
        if checks.is_empty() && hooks.is_empty() {
            return Ok(NewMessages::new());
        }
        let gate = self.gate(session, checks.to_vec(), options)?;
        let with_checks = self.must_check(session, &gate, self.project.git()?.tree_of(commit)?);
        let mut verdict = Ok(NewMessages::new());
        if with_checks || !hooks.is_empty() {
            let run = Run { commit, with_checks, hooks, is_own: true, is_called_off: &|| false };
            verdict = self.run(session, &gate, &run);
        }
        match &verdict {
            Ok(_) => self.note_verdict(session, &gate, None)?,
            Err(Halt::Blocked(blocker)) => self.note_verdict(session, &gate, Some(blocker))?,
            Err(Halt::Failed(_)) => {}
        }
        verdict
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
        let messages = self.check(session, work, checks, &hooks, options)?;
        hooks::warn_if_skipped(self.project, &mut session.record, &ours)?;
        let others = rewrite::others_commits(repository, &session.record)?;
        Ok(rewrite::with_messages(repository, work, &others, &messages)?)
    }

    pub(super) fn gate(
        &self,
        session: &LockedSession,
        checks: Vec<String>,
        options: &MergeOptions,
    ) -> Result<Gate> {
        Ok(Gate {
            checks,
            conditions: RefCell::new(self.gate_provider.conditions(session)?),
            pace: frozen::pace(self.config_sources, session.record.frozen_config()),
            is_fresh: options.is_fresh,
            passed: RefCell::default(),
            is_explained: Cell::new(false),
        })
    }

    /// Whether the gate has checks that `tree` has yet to pass.
    pub(super) fn must_check(&self, session: &LockedSession, gate: &Gate, tree: Oid) -> bool {
        let has_passed =
            gate.passed.borrow().contains(&tree) || (!gate.is_fresh && self.pass(gate, tree).is_known());
        if has_passed && !gate.is_explained.replace(true) {
            session.reporter.notice(Notice::AlreadyVerified);
        }
        gate.has_checks() && !has_passed
    }

    /// Makes a verdict the session's own: that it has passed, or else the `blocker`.
    pub(super) fn note_verdict(
        &self,
        session: &mut LockedSession,
        gate: &Gate,
        blocker: Option<&Blocker>,
    ) -> Result<()> {
        // Hooks that pass say nothing of `verify` commands that have not run.
        let is_whole_gate = gate.has_checks() || session.record.config.session.verify.is_empty();
        if blocker.map_or(is_whole_gate, |blocker| blocker.reason == Reason::VerifyFailed) {
            let tree_of_work = self.project.git()?.tree_of(session.record.work()?)?;
            let landings = &mut session.record.landings;
            landings.verified = Some((tree_of_work, blocker.is_none()));
            landings.verify_failure = blocker.and_then(|blocker| blocker.detail.clone());
        }
        Ok(())
    }

    /// `tree` has landed or been pushed, so what the gate built of it may warm any later run.
    pub(super) fn note_delivery(&self, tree: Oid) {
        bay::note_delivery(self.home, tree);
    }

    /// Runs the gate, and notes a pass of its checks. The session's own verdict stays as it is.
    pub(super) fn run(
        &self,
        session: &mut LockedSession,
        gate: &Gate,
        run: &Run<'_>,
    ) -> LandingResult<NewMessages> {
        gate.is_explained.set(true);
        session.reporter.tolerate("end the gates of crashed sessions", self.leftovers.clear_all());
        gate.conditions.replace(self.gate_provider.conditions(session)?);
        let tree = self.project.git()?.tree_of(run.commit)?;
        let pass = self.pass(gate, tree);
        if run.with_checks {
            pass.forget();
        }
        let mut is_cold = gate.is_fresh;
        let messages = loop {
            let ran = self.run_in_new_environment(session, gate, run, is_cold);
            let removed = self.gate_provider.remove(session);
            session.reporter.tolerate("remove the environment that verify ran in", removed);
            if gate.is_fresh
                && matches!(ran, Err(Halt::Blocked(Blocker { reason: Reason::VerifyFailed, .. })))
            {
                // The caches must not overrule this, should they hide the fault.
                bay::distrust_all(self.home)?;
                passes::forget_all(self.home)?;
            }
            match ran? {
                Some(messages) => break messages,
                None => is_cold = true,
            }
        };
        if run.with_checks {
            gate.passed.borrow_mut().insert(tree);
            session.reporter.tolerate("note that verify has passed", pass.note());
        }
        Ok(messages)
    }

    /// `None` if `setup` has failed among the caches of an earlier run, as one does that wants to make `.venv` anew.
    fn run_in_new_environment(
        &self,
        session: &mut LockedSession,
        gate: &Gate,
        run: &Run<'_>,
        is_cold: bool,
    ) -> LandingResult<Option<NewMessages>> {
        let caches = match gate.pace {
            // One more, for a run outside the queue.
            Pace { verify_cache: true, verify_jobs } => {
                Caches::InBay { bays: verify_jobs.saturating_add(1), is_cold }
            }
            Pace { verify_cache: false, .. } => Caches::Off,
        };
        let environment = self.gate_provider.create(
            session,
            run.commit,
            &gate.conditions.borrow(),
            caches,
            !run.hooks.is_empty(),
        )?;
        let handle = &environment.handle;
        self.runner.announce_variables(&session.record, handle);
        self.leftovers.note_teardown_due(&session.record)?;
        let deadline = deadline_in(session.record.config.session.verify_timeout());
        let limit = Limit { deadline, is_called_off: run.is_called_off };
        let mut verdict = match self.commands.run_setup(session, handle, limit, Show::Nothing)? {
            Some(FailedCommand { ending: Ending::Exited(_), .. }) if environment.is_warm() => Ok(None),
            Some(failure) => Err(blocker_for("On the merged result,", failure)),
            None => self.run_checks_and_hooks(session, handle, gate, run, limit)?.map(Some),
        };
        // Whoever has passed us over has stopped the commands, and how they ended then says nothing.
        if (run.is_called_off)() {
            verdict = Err(Blocker::interrupted());
        }
        self.leftovers.stop(&session.record, handle)?;
        self.leftovers.tear_down(&session.record, handle);
        shared_git::warn_of_changes(self.project, self.isolation, session);
        let has_failed = verdict.as_ref().is_err_and(|blocker| blocker.reason == Reason::VerifyFailed);
        session
            .reporter
            .notices((has_failed && run.is_own && environment.is_warm()).then_some(Notice::FailedWarm));
        if matches!(verdict, Ok(Some(_))) {
            self.isolation.stop(&session.record, handle)?;
            self.gate_provider.keep_caches(session, environment, run.is_own);
        } else {
            self.gate_provider.reject_caches(session, environment);
        }
        Ok(verdict?)
    }

    fn run_checks_and_hooks(
        &self,
        session: &LockedSession,
        environment: &Environment,
        gate: &Gate,
        run: &Run<'_>,
        limit: Limit<'_>,
    ) -> Result<std::result::Result<NewMessages, Blocker>> {
        let checks = if run.with_checks { &gate.checks[..] } else { &[] };
        if let Some(failure) = self.commands.run_verify(session, environment, checks, limit)? {
            return Ok(Err(blocker_for("On the merged result,", failure)));
        }
        // Hooks come last, so that nothing they write can make a check pass.
        let shell = Shell {
            repository: self.project.git()?,
            commands: self.commands,
            session,
            environment,
            is_on_host: self.isolation.runs_on_host(&session.record)?,
            limit,
        };
        Ok(run.hooks.run(&shell)?.map_err(|refusal| blocker_for("The git hook", refusal)))
    }

    fn pass(&self, gate: &Gate, tree: Oid) -> Pass {
        let checks = short_hash(format!("{:?}", (&gate.checks, gate.pace.verify_cache)).as_bytes());
        Pass::new(self.home, &format!("{}-{checks}", gate.conditions.borrow().digest), tree)
    }
}

fn blocker_for(lead: &str, FailedCommand { command, ending, output }: FailedCommand) -> Blocker {
    if ending == Ending::Interrupted {
        return Blocker::interrupted();
    }
    let detail = format!("{lead} `{command}` {ending}\n{}", last_lines(&output, LINES_SHOWN));
    Blocker::new(Reason::VerifyFailed, detail.trim_end())
}
