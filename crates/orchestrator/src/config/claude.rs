//! The keys that we take from Claude Code's settings files.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::assignment::key_path;
use super::document::{Item, Node, parse_json};
use super::layers::Layers;
use super::text;
use crate::model::{Result, Source};

/// Each key, and what we call it.
const KEYS: &[(&str, &str)] = &[
    ("worktree.baseRef", "worktree.base_ref"),
    ("worktree.sparsePaths", "worktree.sparse_paths"),
    ("worktree.symlinkDirectories", "worktree.symlink_directories"),
    ("cleanupPeriodDays", "session.cleanup_period_days"),
];

/// Reads one file after another. As in Claude Code, a list adds to those in the files before.
#[derive(Default)]
pub(super) struct ClaudeSettings {
    lists: BTreeMap<&'static str, Vec<Value>>,
}

impl ClaudeSettings {
    pub(super) fn read(&mut self, layers: &mut Layers<'_>, path: &Path) -> Result<()> {
        let Some(text) = text::read(path)? else { return Ok(()) };
        for Item { key, line, node } in parse_json(path, &text)?.into_iter().flat_map(with_dotted_keys) {
            let Some((_, ours)) = KEYS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(&key)) else {
                continue;
            };
            let value = node.into_value();
            if value.is_null() {
                continue;
            }
            let mut assignment =
                layers.schema.assign(&key_path(ours), value, Source::file(path, Some(line)))?;
            if let Value::Array(items) = &mut assignment.value {
                let list = self.lists.entry(ours).or_default();
                let mut seen = HashSet::new();
                list.append(items);
                list.retain(|item| seen.insert(item.clone()));
                items.clone_from(list);
            }
            layers.assignments.push(assignment);
        }
        Ok(())
    }
}

/// The item itself, or the items of its table as `table.key`.
fn with_dotted_keys(item: Item) -> Vec<Item> {
    match item.node {
        Node::Table(inner) => inner
            .into_iter()
            .map(|inner| Item { key: format!("{}.{}", item.key, inner.key), ..inner })
            .collect(),
        Node::Value(_) => vec![item],
    }
}
