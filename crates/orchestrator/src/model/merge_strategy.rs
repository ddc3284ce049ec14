//! What becomes of a session's work.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MergeStrategy {
    Ask,
    Merge,
    Squash,
    Rebase,
    Local,
    Pr,
    Auto,
    Branch,
    Discard,
}

impl MergeStrategy {
    pub const NAMES: &[&str] =
        &["ask", "merge", "squash", "rebase", "local", "pr", "auto", "branch", "discard"];

    /// Whether it can put the session's commits on the target or a remote.
    pub(crate) fn commits(self) -> bool {
        matches!(self, Self::Merge | Self::Squash | Self::Rebase | Self::Pr)
    }
}

impl fmt::Display for MergeStrategy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for MergeStrategy {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&name.to_lowercase()))
    }
}
