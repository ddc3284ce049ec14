//! One key being given a value, by a file, a variable or a flag.

use serde_json::Value;

use crate::model::{ConfigValue, Source};

#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub(super) path: Vec<String>,
    pub(super) value: Value,
    pub(super) source: Source,
    /// Whether it came with the repository, and so may need trust.
    pub(super) from_repository: bool,
}

impl Assignment {
    pub(super) fn describe(&self) -> ConfigValue {
        ConfigValue { key: self.path.join("."), value: self.value.clone(), source: self.source.clone() }
    }
}

pub(super) fn key_path(dotted: &str) -> Vec<String> {
    dotted.split('.').map(str::to_owned).collect()
}
