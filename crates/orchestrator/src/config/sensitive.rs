//! Deciding which of a repository's settings need the user's trust.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::layers::Layers;
use super::setting::{Sensitivity, SettingKind};
use super::values::as_list;
use crate::model::{Protection, Source};

/// Every assignment in order, with whether it needs trust. `checkout` is the one that they were read in.
pub(super) fn judge<'a>(layers: &'a Layers<'_>, checkout: &Path) -> Vec<(&'a Assignment, bool)> {
    let mut users_values = BTreeMap::<&[String], &Value>::new();
    let mut judged = Vec::new();
    for assignment in &layers.assignments {
        let path = assignment.path.as_slice();
        if assignment.from_repository {
            // A role's key overrides the general one of the same name too.
            let general = if path[0] == "roles" { path.get(2..) } else { None };
            let overridden = users_values.get(path).copied().or_else(|| users_choice(layers, general?));
            judged.push((assignment, needs_trust(layers, checkout, assignment, overridden)));
        } else {
            if assignment.source != Source::Default {
                users_values.insert(path, &assignment.value);
            }
            judged.push((assignment, false));
        }
    }
    judged
}

/// The last value that one of the user's own files gives the key, even one that is read after the repository's.
fn users_choice<'a>(layers: &'a Layers<'_>, key: &[String]) -> Option<&'a Value> {
    let read = &layers.assignments[..layers.start_of_role.unwrap_or(layers.assignments.len())];
    let is_users = |it: &&Assignment| !it.from_repository && matches!(it.source, Source::File { .. });
    read.iter().filter(is_users).rfind(|it| it.path == key).map(|it| &it.value)
}

/// Whether `agent` would get real keys in spite of the user's allow-list: it is a preset that the proxy has no
/// recipe for, and not the user's own choice.
fn exposes_keys(layers: &Layers<'_>, agent: &Value) -> bool {
    let users = |key| users_choice(layers, &key_path(key));
    let name = agent.as_str().unwrap_or_default().to_lowercase();
    let has = |key: &str| {
        let last = layers.last_for(&["agents".to_owned(), name.clone(), key.to_owned()]);
        last.is_some_and(|it| !as_list(&it.value).is_empty())
    };
    layers.presets().contains(&name)
        && has("env")
        && !has("keys")
        && users("network.access").is_some_and(|access| access == "allowlist")
        && users("agent") != Some(agent)
}

/// The repository's last assignment to each key, where that needs trust. They are sorted by key.
pub(super) fn assignments<'a>(judged: &[(&'a Assignment, bool)]) -> Vec<&'a Assignment> {
    let last_by_key: BTreeMap<_, _> = judged
        .iter()
        .copied()
        .filter(|(assignment, _)| assignment.from_repository)
        .map(|(assignment, needs_trust)| (&assignment.path, needs_trust.then_some(assignment)))
        .collect();
    last_by_key.into_values().flatten().collect()
}

/// `overridden` is the value that the user's own files gave the key.
fn needs_trust(
    layers: &Layers<'_>,
    checkout: &Path,
    assignment: &Assignment,
    overridden: Option<&Value>,
) -> bool {
    let Some(setting) = layers.schema.find(&assignment.path) else { return true };
    let catalog = &layers.inputs.catalog;
    let value = &assignment.value;
    let amount = |value: &Value| value.as_u64().or(value.as_bool().map(u64::from));
    let protection = |value: &Value| catalog.protection(value.as_str()?);
    let is_empty = |value: &Value| as_list(value).is_empty();
    let rank = |value: &Value| match &setting.kind {
        SettingKind::Choice(choices) => choices.iter().position(|choice| value == choice),
        _ => None,
    };
    match setting.sensitivity {
        Sensitivity::Never => false,
        Sensitivity::Always => !is_empty(value) || overridden.is_some_and(|old| !is_empty(old)),
        Sensitivity::OneOf(values) => value.as_str().is_some_and(|value| values.contains(&value)),
        Sensitivity::Unless(values) => value.as_str().is_none_or(|value| !values.contains(&value)),
        Sensitivity::IfOverriding => overridden.is_some_and(|old| old != value),
        Sensitivity::IfLowered => amount(value) < overridden.and_then(amount),
        Sensitivity::IfRaised => {
            amount(value) > overridden.or(setting.default.as_ref()).and_then(amount).or(Some(0))
        }
        Sensitivity::IfCommands => as_list(value).iter().any(|task| {
            task.get("command").is_some() || task.get("agent").is_some_and(|it| exposes_keys(layers, it))
        }),
        Sensitivity::IfExposingKeys => exposes_keys(layers, value),
        Sensitivity::IfLooser => rank(value) < overridden.and_then(rank),
        Sensitivity::IfAdding => !entries(Some(value)).is_subset(&entries(overridden)),
        Sensitivity::IfDropping => !entries(overridden).is_subset(&entries(Some(value))),
        Sensitivity::IfOff => *value == false,
        Sensitivity::IfLessIsolated => {
            let strategy = value.as_str().and_then(|name| catalog.find(name));
            protection(value) == Some(Protection::Nothing)
                || protection(value) < overridden.and_then(protection)
                || strategy.is_some_and(|strategy| (strategy.obeys_files_of)(checkout))
        }
    }
}

fn entries(list: Option<&Value>) -> BTreeSet<&str> {
    list.into_iter().flat_map(as_list).filter_map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::fixture::{inputs, users_layers};

    fn keys_needing_trust(checkout: &str, users_file: &str, repositorys_files: &[&str]) -> String {
        let inputs = inputs();
        let mut layers = users_layers(&inputs, users_file);
        let first = layers.assignments.len();
        for toml in repositorys_files {
            layers.add_toml(Path::new("repository.toml"), toml).unwrap();
        }
        layers.attribute_to_repository(first);
        assignments(&judge(&layers, Path::new(checkout))).iter().map(|found| found.path.join(".")).collect()
    }

    #[test]
    fn a_repository_needs_trust_to_run_something_or_to_weaken_what_the_user_chose() {
        for (users, repositorys, key) in [
            ("session.setup = 'make'", "worktree.base_ref = 'fresh'", ""),
            ("", "session.setup = 'make'", "session.setup"),
            ("", "session.verify = []", ""),
            ("session.verify = 'make'", "session.verify = []", "session.verify"),
            ("", "session.merge_strategy = 'squash'", ""),
            ("", "session.merge_strategy = 'pr'", "session.merge_strategy"),
            ("", "session.cleanup_period_days = 1", ""),
            (
                "session.cleanup_period_days = 2",
                "session.cleanup_period_days = 1",
                "session.cleanup_period_days",
            ),
            ("roles.r.read_only = true", "roles.r.read_only = false", "roles.r.read_only"),
            ("", "confine = true", ""),
            ("", "roles.r.delegate = false", ""),
            ("", "roles.r.delegate = true", "roles.r.delegate"),
            ("", "session.max_delegates = 2", ""),
            ("", "session.max_delegates = 200", "session.max_delegates"),
            ("session.max_delegates = 1", "session.max_delegates = 2", "session.max_delegates"),
            ("", "confine = false", "confine"),
            ("", "isolation = 'box'", ""),
            ("", "isolation = 'none'", "isolation"),
            ("isolation = 'box'", "isolation = 'worktree'", "isolation"),
            ("isolation = 'box'", "roles.r.isolation = 'worktree'", "roles.r.isolation"),
            ("", "network.access = 'open'", ""),
            ("network.access = 'allowlist'", "network.access = 'none'", ""),
            ("network.access = 'allowlist'", "network.access = 'open'", "network.access"),
            ("network.access = 'none'", "roles.r.network.access = 'allowlist'", "roles.r.network.access"),
            ("network.allow = ['a.test', 'b.test']", "network.allow = ['b.test']", ""),
            ("", "network.allow = ['a.test']", "network.allow"),
            ("", "agents.a.hosts = ['a.test']", "agents.a.hosts"),
            ("", "agents.a.keys = []", "agents.a.keys"),
            ("", "agents.a.base_url = 'https://a.test'", "agents.a.base_url"),
            ("hide = ['~/.ssh']", "hide = ['~/.aws', '~/.ssh']", ""),
            ("hide = ['~/.ssh']", "hide = ['~/.aws']", "hide"),
            ("", "teams.t.tasks = [{ name = 'a', task = 't' }]", ""),
            ("", "teams.t.tasks = [{ name = 'a', command = 'c' }]", "teams.t.tasks"),
        ] {
            assert_eq!(keys_needing_trust("/", users, &[repositorys]), key, "{repositorys} over {users}");
        }
    }

    #[test]
    fn choosing_a_strategy_that_would_obey_the_repository_needs_trust() {
        assert_eq!(keys_needing_trust("/obeyed", "", &["isolation = 'box'"]), "isolation");
        assert_eq!(keys_needing_trust("/obeyed", "isolation = 'box'", &[]), "");
    }

    #[test]
    fn only_the_repositorys_last_word_on_a_key_counts() {
        assert_eq!(keys_needing_trust("/", "", &["confine = false", "confine = true"]), "");
        assert_eq!(keys_needing_trust("/", "", &["confine = true", "confine = false"]), "confine");
    }
}
