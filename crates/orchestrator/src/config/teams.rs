//! `[teams.NAME]`: finding a team, and putting its tasks in order.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::assignment::Assignment;
use super::layers::Layers;
use super::resolved::Config;
use super::team_task::TeamTask;
use crate::model::name::{check_id, to_id_part};
use crate::model::{ConfigProblem, Error, Result, nearest};

/// The definition in force for each team, by its name as [`to_id_part`] spells it.
fn by_name<'a>(layers: &'a Layers<'_>) -> BTreeMap<String, &'a Assignment> {
    definitions(layers).map(|team| (to_id_part(&team.path[1]), team)).collect()
}

fn definitions<'a>(layers: &'a Layers<'_>) -> impl Iterator<Item = &'a Assignment> {
    layers.assignments.iter().filter(|assignment| assignment.path[0] == "teams")
}

/// Fails unless every team could run.
pub(crate) fn check_all(layers: &Layers<'_>, config: &Config) -> Result<()> {
    by_name(layers).values().try_for_each(|team| runnable(&team.path[1], team, config).map(drop))
}

/// The team's tasks, each after those that it waits for, and otherwise as written.
pub(crate) fn tasks_of(layers: &Layers<'_>, name: &str, config: &Config) -> Result<Vec<TeamTask>> {
    let Some(found) = by_name(layers).remove(&to_id_part(name)) else {
        let known: Vec<_> = definitions(layers).map(|team| team.path[1].clone()).collect();
        return Err(Error::UnknownTeam {
            name: name.to_owned(),
            nearest: nearest(name, known.iter().map(String::as_str)),
            known,
        });
    };
    runnable(name, found, config)
}

/// The tasks in order, if `config` has every role and agent that they name.
fn runnable(name: &str, team: &Assignment, config: &Config) -> Result<Vec<TeamTask>> {
    let tasks = in_order(name, team)?;
    for task in &tasks {
        config.role(task.role.as_deref())?;
        task.agent.as_deref().map(|agent| config.find_agent(agent)).transpose()?;
    }
    Ok(tasks)
}

/// The tasks of `team`, each after those that it waits for. Fails on a bad name or a cycle.
fn in_order(name: &str, team: &Assignment) -> Result<Vec<TeamTask>> {
    let problem = |what: String| ConfigProblem::new(team.source.clone(), format!("the team `{name}` {what}"));
    let mut waiting =
        Vec::<TeamTask>::deserialize(&team.value).map_err(|error| problem(error.to_string()))?;
    if waiting.is_empty() {
        return Err(problem("has no tasks".to_owned()).into());
    }
    let mut names = BTreeMap::new();
    for task in &waiting {
        // The name follows the team's in a session's id, so its first character may be any.
        if check_id(&format!("x{}", to_id_part(&task.name))).is_err() {
            return Err(
                problem(format!("has a task named {:?}; use letters, digits, - and _", task.name)).into()
            );
        }
        if names.insert(to_id_part(&task.name), task.name.clone()).is_some() {
            return Err(problem(format!("has two tasks named `{}`", task.name)).into());
        }
    }
    for task in &mut waiting {
        for earlier in &mut task.after {
            let unknown = || {
                let problem = problem(format!("has no task `{earlier}`, which `{}` comes after", task.name));
                problem.suggesting(nearest(earlier, names.values().map(String::as_str)))
            };
            *earlier = names.get(&to_id_part(earlier)).ok_or_else(unknown)?.clone();
        }
    }
    let mut ordered = Vec::new();
    let mut done = BTreeSet::new();
    while !waiting.is_empty() {
        let is_ready = |task: &TeamTask| task.after.iter().all(|earlier| done.contains(earlier));
        match waiting.iter().position(is_ready) {
            Some(next) => {
                done.insert(waiting[next].name.clone());
                ordered.push(waiting.remove(next));
            }
            None => {
                return Err(problem(format!("has a cycle: {}", cycle(&waiting).join(" after "))).into());
            }
        }
    }
    Ok(ordered)
}

/// The names along one cycle, with the first repeated at the end. Every task in `stuck` waits for another one
/// in it, so there must be a cycle.
fn cycle(stuck: &[TeamTask]) -> Vec<&str> {
    let mut path = Vec::new();
    let mut current = stuck.first();
    while let Some(task) = current {
        let seen = path.iter().position(|name| *name == task.name);
        path.push(task.name.as_str());
        if let Some(start) = seen {
            return path.split_off(start);
        }
        current = stuck.iter().find(|other| task.after.contains(&other.name));
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::fixture::{inputs, users_layers};

    fn order_of(tasks: &str) -> std::result::Result<Vec<String>, String> {
        let inputs = inputs();
        let layers = users_layers(&inputs, &format!("[teams.Release]\ntasks = [{tasks}]"));
        let tasks = tasks_of(&layers, "release", &layers.resolve().unwrap());
        Ok(tasks.map_err(|error| error.to_string())?.into_iter().map(|task| task.name).collect())
    }

    #[test]
    fn tasks_come_after_those_that_they_wait_for_and_otherwise_as_written() {
        let tasks = "{ name = 'docs', task = 'd', after = ['API', 'ui'] }, { name = 'ui', task = 'u' }, \
                     { name = 'api', task = 'a' }, { name = 'lint', command = 'true' }";
        assert_eq!(order_of(tasks).unwrap(), ["ui", "api", "docs", "lint"]);
    }

    #[test]
    fn a_team_that_cannot_run_is_refused_with_the_reason() {
        let cycle = "{ name = 'x', task = 't', after = 'a' }, { name = 'a', task = 't', after = 'b' }, \
                     { name = 'b', task = 't', after = 'a' }";
        for (tasks, reason) in [
            ("", "has no tasks"),
            (cycle, "has a cycle: a after b after a"),
            ("{ name = 'a', task = 't', after = 'a' }", "has a cycle: a after a"),
            ("{ name = 'a', task = 't' }, { name = 'A', task = 't' }", "has two tasks named `A`"),
            ("{ name = 'a', task = 't', after = 'b' }", "has no task `b`, which `a` comes after"),
            ("{ name = 'a+b', task = 't' }", "use letters, digits, - and _"),
            ("{ name = 'a', role = 'absent' }", "absent"),
        ] {
            let refusal = order_of(tasks).unwrap_err();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
