//! Stacking the layers of config, later over earlier.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::document::parse_toml;
use super::resolved::Config;
use super::schema::Schema;
use super::secrets;
use super::sources::ConfigSources;
use crate::model::{ConfigProblem, ConfigValue, Error, Notice, Result, Source, StartOptions};

/// Every assignment that was made, in order.
pub(crate) struct Layers<'a> {
    pub(super) sources: ConfigSources<'a>,
    pub(super) schema: Schema,
    pub(super) assignments: Vec<Assignment>,
    /// Role files that could not be read. Each is an error only if its role is asked for.
    pub(super) broken_roles: BTreeMap<String, ConfigProblem>,
}

impl<'a> Layers<'a> {
    pub(super) fn defaults(sources: ConfigSources<'a>) -> Result<Self> {
        let schema = Schema::new(&sources.inputs.catalog);
        let mut assignments = Vec::new();
        for setting in &schema.settings {
            if let Some(default) = &setting.default {
                assignments.push(schema.assign(
                    &key_path(&setting.path.join(".")),
                    default.clone(),
                    Source::Default,
                )?);
            }
        }
        for text in &sources.inputs.defaults {
            assignments.extend(
                schema.assignments(&[], parse_toml(Path::new("defaults"), text)?, &|_| Source::Default)?,
            );
        }
        Ok(Self { sources, schema, assignments, broken_roles: BTreeMap::new() })
    }

    /// A session's frozen config, as the only layer over the defaults.
    pub(crate) fn from_frozen(sources: ConfigSources<'a>, id: &str, config: &Config) -> Result<Self> {
        let mut layers = Self::defaults(sources)?;
        let mut pending = vec![(
            Vec::new(),
            serde_json::to_value(config).map_err(|error| Error::Internal(error.to_string()))?,
        )];
        while let Some((path, value)) = pending.pop() {
            match value {
                Value::Object(table) => pending
                    .extend(table.into_iter().map(|(key, value)| ([&path[..], &[key]].concat(), value))),
                value => layers.assignments.push(Assignment {
                    path,
                    value,
                    source: Source::Session(id.to_owned()),
                    from_repository: false,
                }),
            }
        }
        Ok(layers)
    }

    /// Adds `STRAWPOT_*` variables. Those without `__` that name no key are the ones we export to agents.
    pub(crate) fn with_variables(mut self) -> Result<Self> {
        for (name, value) in &self.sources.inputs.variables {
            let Some(key) = name.strip_prefix("STRAWPOT_").filter(|_| !value.is_empty()) else { continue };
            let path = key_path(&key.to_lowercase().replace("__", "."));
            if path.len() == 1 && self.schema.find(&path).is_none() {
                continue;
            }
            // `[ -f x ]` is a shell command, and `["a", "b"]` a list.
            let list = value
                .trim_start()
                .starts_with('[')
                .then(|| parse_toml(Path::new(name), &format!("list = {value}")).ok()?.pop());
            let value = list.flatten().map_or_else(|| value.as_str().into(), |item| item.node.into_value());
            self.assignments.push(self.schema.assign(&path, value, Source::Variable(name.clone()))?);
        }
        Ok(self)
    }

    /// Adds the settings of the role `name` as a layer.
    pub(crate) fn with_role(mut self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(self) };
        if let Some(problem) = self.broken_roles.remove(name) {
            return Err(problem.into());
        }
        // A file that cannot be read may well have given itself this name.
        if !self
            .assignments
            .iter()
            .any(|assignment| assignment.path.starts_with(&["roles".to_owned(), name.to_owned()]))
        {
            for problem in self.broken_roles.values() {
                self.sources
                    .project
                    .reporter
                    .notice(Notice::Trouble { action: "read a role".to_owned(), cause: problem.to_string() });
            }
        }
        let mut layer = Vec::new();
        for assignment in &self.assignments {
            if let [table, role, key @ ..] = assignment.path.as_slice()
                && (table.as_str(), role.as_str()) == ("roles", name)
                && self.schema.find(key).is_some()
            {
                // Trust is decided on the role's own keys, so the copies do not count again.
                layer.push(Assignment { path: key.to_vec(), from_repository: false, ..assignment.clone() });
            }
        }
        self.assignments.extend(layer);
        Ok(self)
    }

    /// Adds what the caller asked for, which overrides all else.
    pub(crate) fn with_flags(mut self, options: &StartOptions) -> Result<Self> {
        let list = |items: &[String]| (!items.is_empty()).then(|| items.into());
        let flags: [(_, _, Option<Value>); _] = [
            ("--confine", "confine", options.confine.then_some(true.into())),
            ("--isolation", "isolation", options.isolation.as_deref().map(Value::from)),
            ("--agent", "agent", options.agent.agent.as_deref().map(Value::from)),
            (
                "--merge-strategy",
                "session.merge_strategy",
                options.merge_strategy.map(|strategy| strategy.to_string().into()),
            ),
            ("--verify", "session.verify", list(&options.verify)),
            ("--base", "worktree.base_ref", options.base.as_deref().map(Value::from)),
            ("--sparse", "worktree.sparse_paths", list(&options.sparse)),
        ];
        for (flag, key, value) in flags {
            if let Some(value) = value {
                self.assignments.push(self.schema.assign(&key_path(key), value, Source::Flag(flag))?);
            }
        }
        Ok(self)
    }

    /// Gives each key its last value.
    pub(crate) fn resolve(&self) -> Result<Config> {
        let mut tree = Value::Null;
        for Assignment { path, value, .. } in &self.assignments {
            let place = path.iter().fold(&mut tree, |table, key| {
                if !table.is_object() {
                    *table = Value::Null;
                }
                &mut table[key]
            });
            place.clone_from(value);
        }
        serde_json::from_value(tree).map_err(|error| Error::Internal(error.to_string()))
    }

    /// The assignment in force for each key.
    pub(super) fn in_force(&self) -> BTreeMap<&[String], &Assignment> {
        self.assignments.iter().map(|assignment| (assignment.path.as_slice(), assignment)).collect()
    }

    pub(super) fn last_for(&self, path: &[String]) -> Option<&Assignment> {
        self.assignments.iter().rfind(|assignment| assignment.path == path)
    }

    pub(crate) fn source_of(&self, key: &str) -> Source {
        self.last_for(&key_path(key)).map_or(Source::Default, |assignment| assignment.source.clone())
    }

    /// The files that set anything, in order.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let file = |assignment: &Assignment| {
            if let Source::File { path, .. } = &assignment.source { Some(path.clone()) } else { None }
        };
        let mut files: Vec<_> = self.assignments.iter().filter_map(file).collect();
        files.dedup();
        files
    }

    /// The agents that come with the program, in the order they were written.
    pub(crate) fn presets(&self) -> Vec<String> {
        let presets = self
            .assignments
            .iter()
            .filter(|assignment| assignment.source == Source::Default && assignment.path[0] == "agents");
        let mut names: Vec<_> = presets.filter_map(|assignment| assignment.path.get(1).cloned()).collect();
        names.dedup();
        names
    }

    /// Each value in force, without secrets.
    pub(crate) fn values(&self) -> Vec<ConfigValue> {
        let position = |path: &[String]| match path[0].as_str() {
            "agents" => (usize::MAX - 1, path.to_vec()),
            "roles" | "teams" => (usize::MAX, path.to_vec()),
            _ => (
                self.schema.settings.iter().position(|setting| setting.path == path).unwrap_or_default(),
                Vec::new(),
            ),
        };
        let winners: BTreeMap<_, _> =
            self.assignments.iter().map(|assignment| (position(&assignment.path), assignment)).collect();
        let describe = |assignment: &Assignment| {
            let mut described = assignment.describe();
            secrets::hide(&self.schema, &assignment.path, &mut described.value);
            described
        };
        winners.into_values().map(describe).collect()
    }
}
