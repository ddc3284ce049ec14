//! Running an agent again in a kept session.

use crate::agent::Launch;
use crate::config::{Config, Layers};
use crate::context::Context;
use crate::session::{Held, Launched, Record, Stage, Warning};
use crate::{AgentOptions, Error, Event, MergeStrategy, Reason, Result, RunOptions, Session, State, Task};

impl Context {
    /// An agent under a session's frozen config, and the config that its role and name make of it.
    pub(super) fn launch_in(&self, record: &Record, agent: &AgentOptions) -> Result<(Launch, Config)> {
        let flags = crate::StartOptions { agent: agent.clone(), ..Default::default() };
        let layers = Layers::from_frozen(self, &record.id, &record.thawed_config(self)?)?;
        let layers = layers.with_role(agent.role.as_deref())?.with_flags(&flags)?;
        let config = layers.resolve()?;
        Ok((Launch::new(agent, &config, &layers.presets(), self.frontend.is_attended())?, config))
    }

    pub(crate) fn resume(&self, name: &str, options: &RunOptions) -> Result<Session> {
        let mut held = self.hold(name)?;
        held.record.base()?;
        if held.record.state == State::Landed && held.record.stage == Stage::Gone {
            return Err(held.wrong_state("resumed"));
        }
        if options.fix {
            held.require_repairable()?;
        }
        let attempted = held.record.repair.strategy.filter(|_| options.fix);
        let strategy = match attempted.unwrap_or(held.record.config.session.merge_strategy) {
            // Discarding again is not what anyone resumes a discarded session for.
            MergeStrategy::Discard => MergeStrategy::Ask,
            own => own,
        };
        let strategy = options.merge_strategy.unwrap_or(strategy);
        held.refuse_to_commit_user_work(strategy)?;
        let agent = repeat_unless_told(&options.agent, &held.record.launched);
        let (launch, config) = self.launch_in(&held.record, &agent)?;
        self.block_on(held.strategy()?.check(
            &self.project,
            &held.unsealed(&held.record.environment)?,
            launch.command.first(),
        ))?;

        held.clear_stop_request()?;
        let has_begun = held.record.stage != Stage::Gone || held.view().work.is_some();
        if let Some(why) = (!has_begun).then(|| held.follow_predecessors()).transpose()?.flatten() {
            return Err(Error::CannotFollow { id: held.record.id.clone(), why });
        }
        let trouble = held.record.clone();
        if held.record.stage == Stage::Gone || !held.path().is_dir() {
            held.rebuild()?;
        } else if !held.record.setup_done {
            // Whatever is there after `setup` counts as its output, so save what people wrote first.
            held.stop_and_capture()?;
        }
        let record = &mut held.record;
        let before = record.clone();
        let task = if options.fix { record.launched.task.take() } else { launch.task.clone() };
        record.launched = Launched {
            command: agent.command,
            agent: agent.agent,
            role: agent.role,
            task,
            timeout: agent.timeout,
        };
        record.config.agent = config.agent;
        record.task = record.task.take().or_else(|| record.launched.task.clone());
        record.message = options.message.clone().or(record.message.take());
        record.keep |= options.keep;
        record.repair.strategy = Some(strategy);
        if let Some(group) = record.group.as_mut().filter(|_| options.merge_strategy.is_some()) {
            group.rivals = false;
        }
        record.exit = None;
        record.warn(Warning::StoppedProcesses(Vec::new()));
        record.set_state(State::Running, None);
        held.save()?;
        let ran = held.take_slot().and_then(|has_slot| {
            if !has_slot {
                return Err(Error::Interrupted);
            }
            held.open_gate();
            self.frontend.event(&Event::Started(&held.view()));
            if !options.fix {
                return held.run_to_end(Some(&launch), strategy);
            }
            if held.set_up(None)? {
                held.record.restore_state(&trouble);
                let advice = launch.task.as_deref().filter(|_| options.agent.task.is_some());
                held.repair_while_needed(held.record.config.session.fix_attempts.max(1), advice)?;
            }
            Ok(())
        });
        match ran {
            Err(error @ (Error::Strategy(_) | Error::Interrupted)) if held.record.exit.is_none() => {
                held.record.restore_state(&before);
                held.save()?;
                Err(error)
            }
            result => result.map(|()| held.view()),
        }
    }
}

/// What is not given again is as it was for the last run.
fn repeat_unless_told(given: &AgentOptions, last: &Launched) -> AgentOptions {
    let mut agent = given.clone();
    if agent.command.is_empty() && agent.agent.is_none() {
        (agent.command, agent.agent) = (last.command.clone(), last.agent.clone());
    }
    if given.command.is_empty() {
        agent.task = agent.task.or_else(|| last.task.clone().map(Task::Text));
    }
    agent.role = agent.role.or_else(|| last.role.clone());
    agent
}

impl Held<'_> {
    /// Makes a new environment from the captured work.
    fn rebuild(&mut self) -> Result<()> {
        self.stop_and_capture()?;
        if self.record.stage == Stage::Ready {
            if self.record.captured.gaps.iter().any(|gap| matches!(gap, crate::Gap::Failed(_))) {
                return Err(Error::WouldLoseWork {
                    id: self.record.id.clone(),
                    gaps: self.record.captured.gaps.clone(),
                });
            }
            self.remove_environment_whatever_it_holds()?;
        }
        self.remember_markers()?;
        self.restore_branch()?;
        let work = self.record.work()?;
        if let Some(checkout) = self.repository()?.checkouts_of(self.record.branch()?)?.pop() {
            return Err(Error::BranchCheckedOut {
                branch: self.record.branch()?.to_owned(),
                path: checkout.work_tree,
            });
        }
        let record = &mut self.record;
        record.environment.path = self.context.home.worktrees().join(&record.key);
        self.context.require_free(&crate::Environment { branch: None, ..record.environment.clone() })?;
        record.set_state(State::Kept, record.reason.or(Some(Reason::Requested)));
        record.captured.seen = None;
        (record.environment.commit, record.captured.work) = (Some(work), Some(work));
        (record.stage, record.setup_done, record.port) =
            (Stage::Creating, false, Some(self.context.pick_port()?));
        self.save()?;
        self.create_environment().inspect_err(|_| {
            let removed = self.finish_removal();
            self.context.tolerate(|| "remove the half-made environment".to_owned(), removed);
        })?;
        self.move_past_undo()
    }
}
