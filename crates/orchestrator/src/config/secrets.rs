//! Keeping the values of configured variables out of records, and getting them back for a later run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::schema::Schema;
use super::{Config, Layers};
use crate::context::Context;
use crate::session::Record;
use crate::{Error, Notice, Result, SettingKind};

const HIDDEN: &str = "=(hidden)";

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

fn visit_variables(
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

impl Config {
    fn edited(&self, edit: impl FnOnce(&mut Value)) -> Result<Self> {
        let edited = serde_json::to_value(self).and_then(|mut value| {
            edit(&mut value);
            serde_json::from_value(value)
        });
        edited.map_err(|error| Error::Internal(error.to_string()))
    }

    /// The form that goes in a record.
    pub(crate) fn frozen(&self, context: &Context) -> Result<Self> {
        self.edited(|value| hide(&Schema::new(context), &[], value))
    }
}

impl Record {
    /// The frozen config, with the hidden values read anew from the files that it came from.
    pub(crate) fn thawed_config(&self, context: &Context) -> Result<Config> {
        let hidden_name = |entry: &Value| Some(entry.as_str()?.strip_suffix(HIDDEN)?.to_owned());
        let schema = Schema::new(context);
        let mut any_hidden = false;
        self.config.edited(|value| {
            visit_variables(&schema, &[], value, &mut |_, entries| {
                any_hidden |= entries.iter().any(|entry| hidden_name(entry).is_some())
            })
        })?;
        if !any_hidden {
            return Ok(self.config.clone());
        }
        let current = Layers::from_files_at(
            context,
            if self.parent.is_some() { context.project.root() } else { &self.origin },
            &self.subfolder,
        )?;
        let trusted = self.consent == Some(current.digest()) || current.is_trusted()?;
        // A role's copies of its settings no longer say that they came from the repository.
        let current =
            current.with_role(self.launched.role.as_deref().filter(|_| trusted))?.with_variables()?;
        let winners = current.winners();
        let mut restore = |path: &[String], entries: &mut Vec<Value>| {
            let now = winners.get(path).filter(|assignment| trusted || !assignment.from_repository);
            let now = now.and_then(|assignment| assignment.value.as_array()).map_or(&[][..], Vec::as_slice);
            let by_name: BTreeMap<_, _> = now
                .iter()
                .rev()
                .filter_map(|entry| Some((entry.as_str()?.split_once('=')?.0, entry)))
                .collect();
            entries.retain_mut(|entry| {
                let Some(name) = hidden_name(entry) else { return true };
                let found = by_name.get(name.as_str()).copied();
                match found {
                    Some(found) => *entry = found.clone(),
                    None => context.notice(Notice::VariableLost(name)),
                }
                found.is_some()
            });
        };
        self.config.edited(|value| visit_variables(&schema, &[], value, &mut restore))
    }
}
