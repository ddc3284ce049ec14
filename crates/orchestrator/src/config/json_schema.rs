//! The config's keys as a JSON schema, for editors. It describes the usual spelling of each.

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::schema::Schema;
use super::setting::SettingKind;
use super::team_task;

fn table() -> Value {
    json!({ "type": "object", "additionalProperties": false })
}

fn one_or_many(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn describe(kind: &SettingKind) -> Value {
    let (text, word) = (json!({ "type": "string" }), json!({ "type": ["string", "number"] }));
    match kind {
        SettingKind::Flag => json!({ "type": "boolean" }),
        SettingKind::Count => json!({ "type": "integer", "minimum": 0 }),
        SettingKind::PositiveCount => json!({ "type": "integer", "minimum": 1 }),
        SettingKind::Text | SettingKind::Template(_) => text,
        SettingKind::Choice(choices) => json!({ "enum": choices }),
        SettingKind::Duration | SettingKind::Word => word,
        SettingKind::Words => one_or_many(word),
        SettingKind::Texts | SettingKind::Folders | SettingKind::Command(_) => one_or_many(text),
        SettingKind::Arguments => {
            json!({ "anyOf": [text, { "type": "array", "items": one_or_many(text.clone()) }] })
        }
        SettingKind::Variables => json!({ "anyOf": [one_or_many(text), { "type": "object" }] }),
        SettingKind::Tasks => {
            let mut task = table();
            task["required"] = json!(["name"]);
            for key in team_task::KEYS {
                let may_be_a_list = matches!(*key, "command" | "after");
                task["properties"][*key] =
                    if may_be_a_list { one_or_many(text.clone()) } else { text.clone() };
            }
            json!({ "type": "array", "items": task })
        }
    }
}

/// The schema of every key, the strategies' included.
pub(crate) fn generate(catalog: &Catalog) -> Value {
    let mut root = table();
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root["title"] = "strawpot config".into();
    let settings = Schema::new(catalog).settings;
    let is_top_key = |key: &str| settings.iter().any(|setting| setting.path.first() == Some(&key));
    for setting in &settings {
        let mut node = &mut root;
        for (depth, key) in setting.path.iter().enumerate() {
            node =
                if *key == "*" { &mut node["additionalProperties"] } else { &mut node["properties"][*key] };
            if let ["roles", "*", shared] = setting.path[..=depth]
                && is_top_key(shared)
            {
                *node = json!({ "$ref": format!("#/properties/{shared}") });
                break;
            } else if depth + 1 == setting.path.len() {
                *node = describe(&setting.kind);
                node["description"] = setting.about.into();
                setting.default.iter().for_each(|default| node["default"] = default.clone());
            } else if !node.is_object() {
                *node = table();
            }
        }
    }
    root
}
