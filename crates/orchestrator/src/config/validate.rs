//! Checking the keys that people wrote against the schema.

use std::collections::BTreeSet;

use serde_json::Value;

use super::assignment::Assignment;
use super::document::{Item, Node};
use super::normalize::normalize;
use super::schema::Schema;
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
        let mut keys = BTreeSet::new();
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

    /// Checks that `path` is a key and that `value` suits it.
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

    /// The keys and tables that `table` may hold.
    fn names_in<'a>(&'a self, table: &'a [String]) -> impl Iterator<Item = &'static str> + 'a {
        self.below(table).filter_map(|setting| setting.path.get(table.len()).copied())
    }

    /// How the schema spells `key`, if `table` may hold it.
    fn spelling(&self, table: &[String], key: &str) -> Option<String> {
        let name = self.names_in(table).find(|name| *name == "*" || bare(name) == bare(key))?;
        Some(if name == "*" { key } else { name }.to_owned())
    }

    /// Suggests the same key in another table, else a similar one here, else a similar one anywhere.
    fn unknown_key(&self, table: &[String], key: &str, source: Source) -> ConfigProblem {
        let general = || self.settings.iter().filter(|setting| !setting.path.contains(&"*"));
        let misplaced =
            general().find(|setting| setting.path.last() == Some(&key)).map(|setting| setting.path.join("."));
        if misplaced.as_deref() == Some(key) {
            return ConfigProblem::new(
                source,
                format!("`{key}` belongs at the top, before [{}]", table.join(".")),
            );
        }
        let elsewhere: Vec<_> = general().map(|setting| setting.path.join(".")).collect();
        let suggestion = misplaced
            .or_else(|| nearest(key, self.names_in(table)))
            .or_else(|| nearest(key, elsewhere.iter().map(String::as_str)));
        let place = if table.is_empty() { String::new() } else { format!(" in [{}]", table.join(".")) };
        ConfigProblem::new(source, format!("there is no key `{key}`{place}")).suggesting(suggestion)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::fixture::{inputs, users_layers};
    use crate::config::layers::Layers;

    #[test]
    fn case_dashes_and_underscores_matter_only_in_names_that_the_user_chose() {
        let inputs = inputs();
        let layers = users_layers(&inputs, "[Session]\nmaxParallel = 3\n[roles.My-Role]\nread-only = true");
        let config = layers.resolve().unwrap();
        assert_eq!(config.session.max_parallel, 3);
        assert!(config.roles["My-Role"].read_only);
    }

    #[test]
    fn a_wrong_key_is_refused_with_its_line_and_the_nearest_right_one() {
        for (toml, message, suggestion) in [
            ("[session]\nverfy = []", "f:2: there is no key `verfy` in [session]", Some("verify")),
            ("\n\nsetup = []", "f:3: there is no key `setup`", Some("session.setup")),
            ("[network]\nhide = []", "f:2: `hide` belongs at the top, before [network]", None),
            ("agents = 'codex'", "f:1: `agents` must be a table, written [agents]", Some("agent")),
            (
                "[session]\nfix_attempts = 1\nfixAttempts = 2",
                "f:3: `session.fix_attempts` is set twice",
                None,
            ),
            ("[worktree]\nbase_ref = ''", "f:2: `worktree.base_ref` must not be empty", None),
        ] {
            let inputs = inputs();
            let problem = Layers::defaults(&inputs).unwrap().add_toml(Path::new("f"), toml).unwrap_err();
            assert_eq!((problem.to_string().as_str(), problem.nearest.as_deref()), (message, suggestion));
        }
    }
}
