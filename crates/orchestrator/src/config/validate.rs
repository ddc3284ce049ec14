//! Checking what people wrote against the schema, and bringing it into one spelling.

use std::path::{Component, Path};

use serde_json::Value;

use super::assignment::Assignment;
use super::document::{Item, Node};
use super::schema::{Schema, SettingKind};
use super::teams;
use super::values::{Wrong, bare, texts, wrong};
use crate::model::{ConfigProblem, Source, nearest};

impl Schema {
    /// Turns the `items` of the table at `table` into assignments. `source` gives a line its origin.
    pub(super) fn assignments(
        &self,
        table: &[String],
        items: Vec<Item>,
        source: &dyn Fn(usize) -> Source,
    ) -> Result<Vec<Assignment>, ConfigProblem> {
        let mut found: Vec<Assignment> = Vec::new();
        let mut keys = std::collections::BTreeSet::new();
        for Item { key, line, node } in items {
            let problem = |message: String| ConfigProblem::new(source(line), message);
            let name =
                self.spelling(table, &key).ok_or_else(|| self.unknown_key(table, &key, source(line)))?;
            let path = [table, std::slice::from_ref(&name)].concat();
            if !keys.insert(name) {
                return Err(problem(format!("`{}` is set twice", path.join("."))));
            }
            match (self.find(&path).is_some(), node) {
                (true, node) => found.push(self.assign(&path, node.into_value(), source(line))?),
                (false, Node::Table(items)) => found.extend(self.assignments(&path, items, source)?),
                (false, Node::Value(_)) => {
                    let lookalike = nearest(&key, self.names_in(table).filter(|name| *name != key));
                    return Err(problem(format!("`{0}` must be a table, written [{0}]", path.join(".")))
                        .suggesting(lookalike));
                }
            }
        }
        Ok(found)
    }

    pub(super) fn assign(
        &self,
        path: &[String],
        value: Value,
        source: Source,
    ) -> Result<Assignment, ConfigProblem> {
        let Some(setting) = self.find(path) else {
            let (key, table) = path.split_last().map_or(("", path), |(key, table)| (key.as_str(), table));
            return Err(self.unknown_key(table, key, source));
        };
        let checked = |value: Value| {
            if let Some(check) = setting.check {
                texts(&value)?.iter().try_for_each(|text| check(text).map_err(wrong))?;
            }
            Ok(value)
        };
        match normalize(&setting.kind, value).and_then(checked) {
            Ok(value) => Ok(Assignment { path: path.to_vec(), value, source, from_repository: false }),
            Err(Wrong { expected, nearest }) => {
                Err(ConfigProblem::new(source, format!("`{}` {expected}", path.join(".")))
                    .suggesting(nearest))
            }
        }
    }

    fn names_in<'a>(&'a self, table: &'a [String]) -> impl Iterator<Item = &'static str> + 'a {
        self.below(table).filter_map(|setting| setting.path.get(table.len()).copied())
    }

    fn spelling(&self, table: &[String], key: &str) -> Option<String> {
        let name = self.names_in(table).find(|name| *name == "*" || bare(name) == bare(key))?;
        Some(if name == "*" { key } else { name }.to_owned())
    }

    fn unknown_key(&self, table: &[String], key: &str, source: Source) -> ConfigProblem {
        let general = || self.settings.iter().filter(|setting| !setting.path.contains(&"*"));
        let misplaced =
            general().find(|setting| setting.path.last() == Some(&key)).map(|setting| setting.path.join("."));
        let elsewhere: Vec<_> = general().map(|setting| setting.path.join(".")).collect();
        let suggestion = misplaced
            .or_else(|| nearest(key, self.names_in(table)))
            .or_else(|| nearest(key, elsewhere.iter().map(String::as_str)));
        let place = if table.is_empty() { String::new() } else { format!(" in [{}]", table.join(".")) };
        ConfigProblem::new(source, format!("there is no key `{key}`{place}")).suggesting(suggestion)
    }
}

fn normalize(kind: &SettingKind, value: Value) -> Result<Value, Wrong> {
    let word = match &value {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    let must_be = |what: &str| wrong(format!("must be {what}, not {value}"));
    let text = || value.as_str().filter(|text| !text.contains('\0')).ok_or_else(|| must_be("text in quotes"));
    match kind {
        SettingKind::Flag => match word.as_str() {
            "true" | "yes" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "off" | "0" => Ok(false.into()),
            _ => Err(must_be("true or false")),
        },
        SettingKind::Count => word
            .trim_end_matches(".0")
            .parse::<u32>()
            .map(Value::from)
            .map_err(|_| must_be("a whole number from 0 to 4294967295")),
        SettingKind::Text => text().map(|text| text.trim().into()),
        SettingKind::Choice(choices) if choices.contains(&word.as_str()) => Ok(word.into()),
        SettingKind::Choice(choices) => Err(Wrong {
            nearest: nearest(&word, choices.iter().copied()),
            ..must_be(&format!("one of {}", choices.join(", ")))
        }),
        SettingKind::Duration => {
            let word = if word.parse::<u32>().is_ok() { format!("{word}s") } else { word };
            let valid = humantime::parse_duration(&word).is_ok_and(|duration| !duration.is_zero());
            if valid { Ok(word.into()) } else { Err(must_be("a length of time such as \"90s\" or \"30m\"")) }
        }
        SettingKind::Texts => texts(&value).map(Value::from),
        SettingKind::Word if value.is_number() => Ok(word.into()),
        SettingKind::Word => text().map(Value::from),
        SettingKind::Words => {
            let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            items.iter().map(|item| normalize(&SettingKind::Word, item.clone())).collect()
        }
        SettingKind::Folders => texts(&value)?.iter().map(|path| folder(path).map(Value::from)).collect(),
        SettingKind::Template(allowed) => check_placeholders(text()?, allowed).map(|()| value.clone()),
        SettingKind::Command(allowed) => {
            let words = if value.is_string() { split(text()?)? } else { texts(&value)? };
            words.iter().try_for_each(|word| check_placeholders(word, allowed))?;
            if words.is_empty() { Err(must_be("a command")) } else { Ok(words.into()) }
        }
        SettingKind::Arguments => match &value {
            Value::Array(items) => {
                items.iter().try_for_each(|item| texts(item).map(drop)).map(|()| value.clone())
            }
            _ => split(text()?).map(Value::from),
        },
        SettingKind::Tasks => teams::normalize(&value),
        SettingKind::Variables => variables(&value).map(Value::from),
    }
}

fn split(line: &str) -> Result<Vec<String>, Wrong> {
    shell_words::split(line).map_err(|_| wrong("has a quote that is never closed"))
}

/// `./pkg/a/` and `pkg\a` both become `pkg/a`.
fn folder(written: &str) -> Result<String, Wrong> {
    let path = written.trim().replace('\\', "/");
    let mut names = Vec::new();
    for part in Path::new(&path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if names.pop().is_some() => {}
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") && name != "~" => {
                names.push(name.to_string_lossy())
            }
            _ => {
                let inside = path.trim_start_matches(['.', '/', '~']);
                let nearest = Some(inside.to_owned())
                    .filter(|inside| !inside.is_empty() && !inside.contains("..") && !path.contains(".git"));
                return Err(Wrong {
                    nearest,
                    ..wrong(format!(
                        "must name folders inside the repository, relative to its top, and {written:?} does not"
                    ))
                });
            }
        }
    }
    if names.is_empty() {
        Err(wrong(format!("must name folders below the top of the repository, and {written:?} does not")))
    } else {
        Ok(names.join("/"))
    }
}

fn check_placeholders(text: &str, allowed: &[&str]) -> Result<(), Wrong> {
    let mut parts = text.split('{');
    let mut before = parts.next().unwrap_or_default();
    for part in parts {
        let name = part.split_once('}').map(|(name, _)| name).filter(|name| !name.is_empty());
        // `${NAME}` belongs to a shell that the command itself starts.
        if let Some(name) = name
            .filter(|name| !before.ends_with('$') && name.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
            && !allowed.contains(&name)
        {
            let expected = format!("has no placeholder {{{name}}}, only {{{}}}", allowed.join("}, {"));
            return Err(Wrong { expected, nearest: nearest(name, allowed.iter().copied()) });
        }
        before = part;
    }
    Ok(())
}

/// No message here quotes a value, which may be a secret.
fn variables(value: &Value) -> Result<Vec<String>, Wrong> {
    let entries = match value {
        Value::Object(table) => table
            .iter()
            .map(|(name, value)| {
                format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            })
            .collect(),
        _ => texts(value).unwrap_or_else(|_| vec![String::new()]),
    };
    let valid = |entry: &String| {
        !entry.contains('\0')
            && entry
                .split('=')
                .next()
                .is_some_and(|name| !name.is_empty() && !name.contains(char::is_whitespace))
    };
    if entries.iter().all(valid) {
        Ok(entries)
    } else {
        Err(wrong("must be a list of \"NAME\" or \"NAME=value\", or a table of values"))
    }
}
