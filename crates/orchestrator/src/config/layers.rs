//! Stacking the layers of config, later over earlier.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::document::parse_toml;
use super::resolved::Config;
use super::schema::Schema;
use super::secrets;
use super::sources::ConfigInputs;
use super::values::as_list;
use crate::model::{ConfigProblem, ConfigValue, Error, Notice, Reporter, Result, Source, StartOptions};

/// Every assignment that was made, in order. It opens no file: `files` does the reading.
pub(crate) struct Layers<'a> {
    pub(super) inputs: &'a ConfigInputs,
    pub(super) schema: Schema,
    pub(super) assignments: Vec<Assignment>,
    /// Where the copies of a role's settings begin among them, if a role has been added.
    pub(super) start_of_role: Option<usize>,
    /// Role files that could not be read. Each is an error only if its role is asked for.
    pub(super) broken_roles: BTreeMap<String, ConfigProblem>,
}

impl<'a> Layers<'a> {
    /// The schema's defaults, and over them the program's.
    pub(super) fn defaults(inputs: &'a ConfigInputs) -> Result<Self> {
        let schema = Schema::new(&inputs.catalog);
        let mut assignments = Vec::new();
        for setting in &schema.settings {
            if let Some(default) = &setting.default {
                let path = key_path(&setting.path.join("."));
                assignments.push(schema.assign(&path, default.clone(), Source::Default)?);
            }
        }
        for text in &inputs.defaults {
            let items = parse_toml(Path::new("defaults"), text)?;
            assignments.extend(schema.assignments(&[], items, &|_| Source::Default)?);
        }
        Ok(Self { inputs, schema, assignments, start_of_role: None, broken_roles: BTreeMap::new() })
    }

    /// The frozen `config` of the session `id`, as the only layer over the defaults.
    pub(super) fn from_frozen(inputs: &'a ConfigInputs, id: &str, config: &Config) -> Result<Self> {
        let mut layers = Self::defaults(inputs)?;
        let whole = serde_json::to_value(config).map_err(|error| Error::Internal(error.to_string()))?;
        let mut pending = vec![(Vec::new(), whole)];
        while let Some((path, value)) = pending.pop() {
            if let Value::Object(table) = value {
                pending.extend(table.into_iter().map(|(key, value)| ([&path[..], &[key]].concat(), value)));
            } else {
                let source = Source::Session(id.to_owned());
                layers.assignments.push(Assignment { path, value, source, from_repository: false });
            }
        }
        Ok(layers)
    }

    /// Adds `text`, which was read from the file at `path`.
    pub(super) fn add_toml(&mut self, path: &Path, text: &str) -> std::result::Result<(), ConfigProblem> {
        let source = |line| Source::file(path, Some(line));
        self.assignments.extend(self.schema.assignments(&[], parse_toml(path, text)?, &source)?);
        Ok(())
    }

    /// Marks the assignments from the `first` on as having come with the repository.
    pub(super) fn attribute_to_repository(&mut self, first: usize) {
        for assignment in &mut self.assignments[first..] {
            assignment.from_repository = true;
        }
    }

    /// Adds the `STRAWPOT_*` variables, in which `__` stands for a dot.
    pub(crate) fn with_variables(mut self) -> Result<Self> {
        for (name, text) in &self.inputs.variables {
            let Some(key) = name.strip_prefix("STRAWPOT_").filter(|_| !text.is_empty()) else { continue };
            let path = key_path(&key.to_lowercase().replace("__", "."));
            // Some, such as `STRAWPOT_SESSION_ID`, are no settings: we export them to agents.
            if path.len() > 1 || self.schema.find(&path).is_some() {
                let value = parse_list(text).unwrap_or_else(|| text.as_str().into());
                self.assignments.push(self.schema.assign(&path, value, Source::Variable(name.clone()))?);
            }
        }
        Ok(self)
    }

    /// Adds the settings of the role `name` as a layer.
    pub(crate) fn with_role(mut self, name: Option<&str>, reporter: &Reporter) -> Result<Self> {
        let Some(name) = name else { return Ok(self) };
        if let Some(problem) = self.broken_roles.remove(name) {
            return Err(problem.into());
        }
        let table = ["roles".to_owned(), name.to_owned()];
        let mut is_defined = false;
        let mut layer = Vec::new();
        for assignment in &self.assignments {
            let Some(key) = assignment.path.strip_prefix(&table) else { continue };
            is_defined = true;
            if self.schema.find(key).is_some() {
                // Trust is decided on the role's own keys, so the copies do not count again.
                layer.push(Assignment { path: key.to_vec(), from_repository: false, ..assignment.clone() });
            }
        }
        if !is_defined {
            // A file that cannot be read may well have given itself this name.
            for problem in self.broken_roles.values() {
                let cause = problem.to_string();
                reporter.notice(Notice::Trouble { action: "read a role".to_owned(), cause });
            }
        }
        self.start_of_role = Some(self.assignments.len());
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
        self.with_hosts(&options.agent.allow_hosts)
    }

    /// Adds to `network.allow`. Whoever names a host expects that others are refused.
    fn with_hosts(mut self, hosts: &[String]) -> Result<Self> {
        if hosts.is_empty() {
            return Ok(self);
        }
        let (allow, source) = (key_path("network.allow"), Source::Flag("--allow-host"));
        let mut all = self.last_for(&allow).map_or(&[][..], |listed| as_list(&listed.value)).to_vec();
        for host in hosts.iter().map(|host| Value::from(host.as_str())) {
            all.extend((!all.contains(&host)).then_some(host));
        }
        self.assignments.push(self.schema.assign(&allow, all.into(), source.clone())?);
        let access = key_path("network.access");
        if self.last_for(&access).is_some_and(|it| it.value == "open") {
            self.assignments.push(self.schema.assign(&access, "allowlist".into(), source)?);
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
        let mut config: Config =
            serde_json::from_value(tree).map_err(|error| Error::Internal(error.to_string()))?;
        let lists = self.assignments.iter().filter(|it| it.path == ["network", "allow"]);
        let hosts = lists.flat_map(|it| as_list(&it.value)).filter_map(Value::as_str).map(str::to_owned);
        config.network.overridden.extend(hosts.filter(|host| !config.network.allow.contains(host)));
        Ok(config)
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

    /// Whether anyone has set a key of the top-level `table`.
    pub(crate) fn sets_anything_in(&self, table: &str) -> bool {
        self.assignments
            .iter()
            .any(|it| it.source != Source::Default && it.path.first().is_some_and(|key| key == table))
    }

    /// The files that set anything, in order.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let file = |assignment: &Assignment| match &assignment.source {
            Source::File { path, .. } => Some(path.clone()),
            _ => None,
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

    /// Each value in force, without secrets: in the schema's order, then agents, roles and teams by name.
    pub(crate) fn values(&self) -> Vec<ConfigValue> {
        let mut assignments: Vec<_> = self.in_force().into_values().collect();
        assignments.sort_by_cached_key(|assignment| {
            let position = self.schema.settings.iter().position(|setting| setting.path == assignment.path);
            position.unwrap_or(usize::MAX)
        });
        let describe = |assignment: &Assignment| {
            let mut described = assignment.describe();
            secrets::hide(&self.schema, &assignment.path, &mut described.value);
            described
        };
        assignments.into_iter().map(describe).collect()
    }
}

/// `["a", "b"]` is a list, while `[ -f x ]` is a shell command.
fn parse_list(text: &str) -> Option<Value> {
    if !text.trim_start().starts_with('[') {
        return None;
    }
    let item = parse_toml(Path::new(""), &format!("list = {text}")).ok()?.pop()?;
    Some(item.node.into_value())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::fixture::{inputs, users_layers};
    use crate::model::Silent;

    fn inputs_with(variables: &[(&str, &str)]) -> ConfigInputs {
        let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        ConfigInputs { variables: variables.collect(), ..inputs() }
    }

    #[test]
    fn each_layer_overrides_those_before_it_key_by_key() {
        let inputs = inputs_with(&[("STRAWPOT_SESSION__SETUP", "env"), ("STRAWPOT_SESSION__VERIFY", "env")]);
        let file = "session = { teardown = 'file', fix_attempts = 1, setup = 'file', verify = 'file' }
                    roles.r.session = { fix_attempts = 2, setup = 'role', verify = 'role' }";
        let options = StartOptions { verify: vec!["flag".to_owned()], ..StartOptions::default() };
        let layers = users_layers(&inputs, file).with_role(Some("r"), &Reporter::new(Arc::new(Silent)));
        let layers = layers.unwrap().with_variables().unwrap().with_flags(&options).unwrap();

        let session = layers.resolve().unwrap().session;
        assert_eq!((session.cleanup_period_days, session.fix_attempts), (30, 2));
        assert_eq!([session.teardown, session.setup, session.verify], [["file"], ["env"], ["flag"]]);
        assert_eq!(layers.source_of("session.setup").to_string(), "STRAWPOT_SESSION__SETUP");
        assert_eq!(layers.source_of("session.fix_attempts").to_string(), "user.toml:2");
    }

    #[test]
    fn a_variable_is_a_list_only_if_it_parses_as_one() {
        for (text, commands) in [("['a', 'b']", &["a", "b"][..]), ("[ -f x ]", &["[ -f x ]"]), ("", &[])] {
            let inputs = inputs_with(&[("STRAWPOT_SESSION__VERIFY", text), ("STRAWPOT_SESSION_ID", "s")]);
            let layers = Layers::defaults(&inputs).unwrap().with_variables().unwrap();
            assert_eq!(layers.resolve().unwrap().session.verify, commands);
        }
    }

    #[test]
    fn a_frozen_config_resolves_to_itself() {
        let inputs = inputs();
        let file = "isolation = 'box'\nbox.env = ['A']\nagents.a.command = ['a', ['-p', '{prompt}']]";
        let config = users_layers(&inputs, file).resolve().unwrap();
        let again = Layers::from_frozen(&inputs, "s", &config).unwrap().resolve().unwrap();
        assert_eq!(serde_json::to_value(again).unwrap(), serde_json::to_value(config).unwrap());
    }

    #[test]
    fn the_listing_has_named_tables_last_and_no_secret() {
        let inputs = inputs();
        let file =
            "roles.r.box.env = ['R=hunter2']\nagents.a.env = ['A', 'B=hunter2']\nbox.env.C = 'hunter2'";
        let values = users_layers(&inputs, file).values();
        let lines: Vec<_> = values.iter().map(|value| format!("{} {}", value.key, value.value)).collect();
        assert_eq!(lines[0], r#"isolation "worktree""#);
        assert_eq!(
            lines[lines.len() - 3..],
            [
                r#"box.env ["C=(hidden)"]"#,
                r#"agents.a.env ["A","B=(hidden)"]"#,
                r#"roles.r.box.env ["R=(hidden)"]"#
            ]
        );
    }
}
