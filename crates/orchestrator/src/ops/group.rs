//! Sessions that are started together: attempts at one task, and teams.

use super::steps::plan::{Plan, Planner, Worker};
use crate::agent::launch::read_task;
use crate::config::TeamTask;
use crate::model::{AgentOptions, Error, Result, StartOptions, Task, name, nearest};
use crate::store::format::Group;
use crate::store::{Record, Store};

/// Plans `NAME-1` to `NAME-count`, with `agents` taking turns.
pub(crate) fn plan_attempts(
    planner: &Planner<'_>,
    options: &StartOptions,
    count: usize,
    agents: &[String],
) -> Result<Vec<Plan>> {
    // Read once, since it may come from a pipe.
    let task = options.agent.task.as_ref().map(read_task).transpose()?.map(Task::Text);
    let mut agents = agents.iter().cycle();
    let attempt = |number: usize| {
        let agent = agents.next().or(options.agent.agent.as_ref()).cloned();
        (number.to_string(), AgentOptions { agent, task: task.clone(), ..options.agent.clone() })
    };
    let uid = name::new_uid();
    let group =
        Group { name: options.name.clone().unwrap_or_else(|| name::new_id(&uid)), uid, are_attempts: true };
    plan_members(planner, options, &group, (1..=count).map(attempt))
}

/// Plans one session for each task of the configured team.
pub(crate) fn plan_team(planner: &Planner<'_>, options: &StartOptions, team: &str) -> Result<Vec<Plan>> {
    let tasks = planner.team(team, options)?;
    let member = |task: &TeamTask| {
        let agent = AgentOptions {
            command: task.command.iter().map(Into::into).collect(),
            agent: task.agent.clone().or_else(|| options.agent.agent.clone()),
            role: task.role.clone(),
            task: task.task.clone().map(Task::Text),
            timeout: options.agent.timeout,
            allow_hosts: options.agent.allow_hosts.clone(),
            interactive: false,
        };
        (name::to_id_part(&task.name), agent)
    };
    let name = options.name.clone().unwrap_or_else(|| name::to_id_part(team));
    let group = Group { name, uid: name::new_uid(), are_attempts: false };
    let mut plans = plan_members(planner, options, &group, tasks.iter().map(member))?;

    let sessions: Vec<_> =
        plans.iter().map(|plan| (plan.record.id.clone(), plan.record.uid.clone())).collect();
    for (plan, task) in plans.iter_mut().zip(&tasks) {
        let earlier = tasks.iter().zip(&sessions).filter(|(other, _)| task.after.contains(&other.name));
        plan.record.after = earlier.map(|(_, session)| session.clone()).collect();
    }
    Ok(plans)
}

/// Plans `GROUP-MEMBER` for each member's name and agent, from one base.
fn plan_members(
    planner: &Planner<'_>,
    options: &StartOptions,
    group: &Group,
    members: impl Iterator<Item = (String, AgentOptions)>,
) -> Result<Vec<Plan>> {
    let mut plans: Vec<Plan> = Vec::new();
    for (member, agent) in members {
        let own = StartOptions { agent, name: Some(format!("{}-{member}", group.name)), ..options.clone() };
        let mut plan = planner.plan(&own, Worker::for_queued(&own), plans.first())?;
        if !plan.record.is_isolated() {
            let option = if group.are_attempts { "--attempts" } else { "A team" };
            return Err(Error::NeedsIsolation { option, isolation: plan.record.config.isolation });
        }
        plan.record.named = options.name.is_some();
        plan.record.group = Some(group.clone());
        plans.push(plan);
    }
    Ok(plans)
}

/// The members of the newest group called `name`, or of the one that the session `name` is in.
pub(crate) fn members(store: &Store, name: &str) -> Result<Vec<Record>> {
    let summaries = store.summaries()?;
    let newest_first = || summaries.iter().rev().filter_map(|it| Some((it.group.as_deref()?, &it.key)));
    let named = newest_first().find(|(group, _)| *group == name || name == "latest");
    let named = named.map(|(_, key)| store.load(key)).transpose()?.flatten();
    let group = named.or_else(|| store.find(name).ok()).and_then(|member| member.group).ok_or_else(|| {
        Error::UnknownGroup {
            name: name.to_owned(),
            nearest: nearest(name, newest_first().map(|(group, _)| group)),
        }
    })?;
    let mut records = store.select(|summary| summary.group.as_ref() == Some(&group.name))?;
    records.retain(|record| record.group.as_ref() == Some(&group));
    Ok(records)
}
