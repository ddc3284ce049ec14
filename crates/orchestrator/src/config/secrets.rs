//! Keeping the values of configured variables out of records and listings.

use serde_json::Value;

use super::catalog::Catalog;
use super::schema::Schema;
use super::setting::SettingKind;

/// Stands in a `NAME=value` entry for all but the name.
pub(super) const HIDDEN: &str = "=(hidden)";

pub(crate) fn has_hidden_values(settings: &Value) -> bool {
    settings.to_string().contains(HIDDEN)
}

/// Hides the values of the variables at or below `path`.
pub(super) fn hide(schema: &Schema, path: &[String], value: &mut Value) {
    visit_variables(schema, path, value, &mut |_, entries| {
        for entry in entries {
            if let Some((name, _)) = entry.as_str().and_then(|entry| entry.split_once('=')) {
                *entry = format!("{name}{HIDDEN}").into();
            }
        }
    });
}

/// The entries of all lists of variables in `value`, which lies at `path`.
pub(crate) fn variables_in(catalog: &Catalog, path: &[String], mut value: Value) -> Vec<String> {
    let mut found = Vec::new();
    visit_variables(&Schema::new(catalog), path, &mut value, &mut |_, entries| {
        found.extend(entries.iter().filter_map(Value::as_str).map(str::to_owned));
    });
    found
}

/// Calls `visit` with each list of variables at or below `path`.
pub(super) fn visit_variables(
    schema: &Schema,
    path: &[String],
    value: &mut Value,
    visit: &mut dyn FnMut(&[String], &mut Vec<Value>),
) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                visit_variables(schema, &[path, std::slice::from_ref(key)].concat(), value, visit);
            }
        }
        Value::Array(entries)
            if schema.find(path).is_some_and(|setting| setting.kind == SettingKind::Variables) =>
        {
            visit(path, entries)
        }
        _ => {}
    }
}
