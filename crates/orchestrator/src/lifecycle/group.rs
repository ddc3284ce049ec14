//! Sessions that are started together: attempts at one task, and teams.

use super::plan::Plan;
use crate::config::TeamTask;
use crate::context::Context;
use crate::session::{Group, Record, name};
use crate::suggest::nearest;
use crate::{AgentOptions, Error, MergeOptions, Result, Session, StartOptions, State, Task};

impl Context {
    /// Plans `NAME-MEMBER` for each member, from one base.
    fn plan_group(
        &self,
        options: &StartOptions,
        name: Option<&str>,
        rivals: bool,
        members: Vec<(String, AgentOptions)>,
    ) -> Result<Vec<Plan>> {
        let uid = name::new_uid();
        let name = options.name.as_deref().or(name).map_or_else(|| name::new_id(&uid), str::to_owned);
        let mut plans: Vec<Plan> = Vec::new();
        for (member, agent) in members {
            let own = StartOptions { agent, name: Some(format!("{name}-{member}")), ..options.clone() };
            let mut plan = self.plan_queued(&own, plans.first())?;
            if !plan.record.is_isolated() {
                let option = if rivals { "--attempts" } else { "A team" };
                return Err(Error::NeedsIsolation { option, isolation: plan.record.config.isolation });
            }
            plan.record.named = options.name.is_some();
            plan.record.group = Some(Group { name: name.clone(), uid: uid.clone(), rivals });
            plans.push(plan);
        }
        Ok(plans)
    }

    pub(crate) fn enqueue_attempts(
        &self,
        options: &StartOptions,
        count: usize,
        agents: &[String],
    ) -> Result<Vec<Session>> {
        // Read once, since it may come from stdin.
        let task = options.agent.task.as_ref().map(crate::agent::read_task).transpose()?.map(Task::Text);
        let mut agents = agents.iter().cycle();
        let attempt = |number: usize| {
            let agent = agents.next().or(options.agent.agent.as_ref()).cloned();
            (number.to_string(), AgentOptions { agent, task: task.clone(), ..options.agent.clone() })
        };
        self.enqueue_all(self.plan_group(options, None, true, (1..=count).map(attempt).collect())?)
    }

    /// The team's tasks, each after those that it waits for.
    pub(crate) fn team(&self, name: &str, options: &StartOptions) -> Result<Vec<TeamTask>> {
        let layers = self.layers_for(options, self.parent_here()?.as_ref())?;
        layers.runnable_team(name, &layers.resolve()?)
    }

    pub(crate) fn enqueue_team(&self, name: &str, options: &StartOptions) -> Result<Vec<Session>> {
        let tasks = self.team(name, options)?;
        let member = |task: &TeamTask| {
            let agent = AgentOptions {
                command: task.command.iter().map(Into::into).collect(),
                agent: task.agent.clone().or_else(|| options.agent.agent.clone()),
                role: task.role.clone(),
                task: task.task.clone().map(Task::Text),
                timeout: options.agent.timeout,
            };
            (name::tame(&task.name), agent)
        };
        let mut plans =
            self.plan_group(options, Some(&name::tame(name)), false, tasks.iter().map(member).collect())?;
        let names: Vec<_> =
            plans.iter().map(|plan| (plan.record.id.clone(), plan.record.uid.clone())).collect();
        for (plan, task) in plans.iter_mut().zip(&tasks) {
            let earlier = tasks.iter().zip(&names).filter(|(other, _)| task.after.contains(&other.name));
            plan.record.after = earlier.map(|(_, name)| name.clone()).collect();
        }
        self.enqueue_all(plans)
    }

    /// The members of the newest group called `name`, or of the one that the session `name` is in.
    pub(crate) fn group(&self, name: &str) -> Result<Vec<Record>> {
        let mut records = self.records()?;
        let groups = || records.iter().rev().filter_map(|record| record.group.as_ref());
        let named = groups().find(|group| group.name == name || name == "latest").cloned();
        let group = named.or_else(|| self.find(name).ok()?.group).ok_or_else(|| Error::UnknownGroup {
            name: name.to_owned(),
            nearest: nearest(name, groups().map(|group| group.name.as_str())),
        })?;
        records.retain(|record| record.group.as_ref() == Some(&group));
        Ok(records)
    }

    /// Lands one attempt and, once it has landed, discards its rivals. The chosen one comes first.
    pub(crate) fn pick(&self, name: &str, options: &MergeOptions) -> Result<Vec<Session>> {
        let chosen = self.find(name)?;
        if !chosen.group.as_ref().is_some_and(|group| group.rivals) {
            return Err(Error::NotAnAttempt(chosen.id));
        }
        let is_rival = |other: &Record| other.group == chosen.group && other.uid != chosen.uid;
        let landed =
            self.records()?.into_iter().find(|other| is_rival(other) && other.state == State::Landed);
        if let Some(landed) = landed.filter(|_| chosen.state != State::Landed) {
            return Err(Error::RivalLanded {
                id: chosen.handle().to_owned(),
                landed: landed.handle().to_owned(),
            });
        }
        let mut sessions = vec![self.merge(chosen.handle(), options)?];
        if !sessions
            .iter()
            .all(|picked| matches!(picked.state, State::Landed | State::Published | State::Unchanged))
        {
            return Ok(sessions);
        }
        for rival in self.records()?.iter().filter(|other| is_rival(other)) {
            let mut session = rival.view(self);
            if !rival.state.is_finished() {
                let stopped =
                    if rival.state.is_underway() { self.stop(rival.handle()).map(drop) } else { Ok(()) };
                let discarded = stopped.and_then(|()| self.discard(rival.handle(), false));
                session = self.tolerate(|| format!("discard {}", rival.id), discarded).unwrap_or(session);
            }
            sessions.push(session);
        }
        Ok(sessions)
    }
}
