//! One task of a team, as people write it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::values::{Wrong, as_list, bare, texts, wrong};
use crate::model::nearest;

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
pub(super) fn normalize(value: &Value) -> Result<Value, Wrong> {
    let tasks = as_list(value);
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

fn normalize_task(task: &Value) -> Result<Value, Wrong> {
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
    let has = |key: &str| clean.get(key).is_some_and(|value| value != "" && !as_list(value).is_empty());
    if !has("name") {
        return Err(wrong("with no `name`"));
    }
    if !(has("task") || has("command") || has("role")) {
        return Err(wrong("with neither a `task` nor a `command`"));
    }
    Ok(clean.into())
}
