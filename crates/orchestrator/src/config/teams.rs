//! `[teams.NAME]`: checking its tasks, and putting them in order.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::assignment::Assignment;
use super::layers::Layers;
use super::resolved::Config;
use super::values::{Wrong, bare, texts, wrong};
use crate::model::name::{check_id, to_id_part};
use crate::model::{ConfigProblem, Error, Result, nearest};

/// The keys that a task may have.
pub(super) const KEYS: &[&str] = &["name", "role", "agent", "task", "command", "after"];
const MOST_TASKS: usize = 200;

/// One session of a team.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TeamTask {
    /// Unique within the team. Other tasks name it in `after`.
    pub name: String,
    /// The role to run under, if the task has its own.
    pub role: Option<String>,
    /// The agent to run, if the task has its own.
    pub agent: Option<String>,
    /// What the agent is asked to do.
    pub task: Option<String>,
    /// A program and its arguments; empty for an agent.
    pub command: Vec<String>,
    /// The tasks whose work it starts from.
    pub after: Vec<String>,
}

/// Checks the value of `tasks`, and spells each task's keys and lists in one way.
pub(super) fn normalize(value: &Value) -> std::result::Result<Value, Wrong> {
    let tasks = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if tasks.len() > MOST_TASKS {
        return Err(wrong(format!("has more than {MOST_TASKS} tasks")));
    }
    let numbered = |(index, task): (usize, &Value)| {
        normalize_task(task).map_err(|problem| Wrong {
            expected: format!("has a task, number {}, {}", index + 1, problem.expected),
            ..problem
        })
    };
    tasks.iter().enumerate().map(numbered).collect()
}

fn normalize_task(task: &Value) -> std::result::Result<Value, Wrong> {
    let table = task
        .as_object()
        .ok_or_else(|| wrong(r#"that is not a table such as { name = "docs", task = "..." }"#))?;
    let mut clean = Map::new();
    for (written, value) in table {
        let Some(key) = KEYS.iter().find(|key| bare(key) == bare(written)) else {
            return Err(Wrong {
                nearest: nearest(written, KEYS.iter().copied()),
                ..wrong(format!("with the unknown key `{written}`"))
            });
        };
        let list = || texts(value).map_err(|_| wrong(format!("whose `{key}` is not text in quotes")));
        let value = match (*key, value) {
            // As in `setup`, one string is a line for the shell.
            ("command", Value::String(_)) => {
                [vec!["sh".to_owned(), "-c".to_owned()], list()?].concat().into()
            }
            ("command" | "after", _) => list()?.into(),
            (_, Value::String(_)) => list()?.concat().into(),
            _ => return Err(wrong(format!("whose `{key}` is not text in quotes"))),
        };
        clean.insert((*key).to_owned(), value);
    }
    let has = |key: &str| {
        clean
            .get(key)
            .is_some_and(|value| value != "" && value.as_array().is_none_or(|list| !list.is_empty()))
    };
    match (has("name"), has("task") || has("command") || has("role")) {
        (false, _) => Err(wrong("with no `name`")),
        (_, false) => Err(wrong("with neither a `task` nor a `command`")),
        _ => Ok(clean.into()),
    }
}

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
fn in_order(name: &str, found: &Assignment) -> Result<Vec<TeamTask>> {
    let problem =
        |what: String| ConfigProblem::new(found.source.clone(), format!("the team `{name}` {what}"));
    let mut waiting =
        Vec::<TeamTask>::deserialize(&found.value).map_err(|error| problem(error.to_string()))?;
    if waiting.is_empty() {
        return Err(problem("has no tasks".to_owned()).into());
    }
    let mut names = BTreeMap::new();
    for task in &waiting {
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
