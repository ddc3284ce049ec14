//! What becomes of a session's work.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What becomes of a session's work. It is displayed and parsed as one of [`Self::NAMES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MergeStrategy {
    /// Let [`Frontend::choose`](crate::Frontend::choose) decide. With nobody attending, the work is kept.
    Ask,
    /// Fast-forward the target if possible, or else make a merge commit.
    Merge,
    /// Put the session's own changes on the target as one commit.
    Squash,
    /// Replay the session's commits on the target, with their authors and messages.
    Rebase,
    /// Apply the work, uncommitted, to the checkout that the session started from.
    Local,
    /// Push the session's branch, and run `pr_command` to open a pull request.
    Pr,
    /// [`Self::Pr`] if there is a remote, or else [`Self::Local`].
    Auto,
    /// Leave the work on the session's branch, and remove the environment.
    Branch,
    /// Drop the work. It can be brought back until the session is cleaned up.
    Discard,
}

impl MergeStrategy {
    /// Every merge strategy, as the config spells it.
    pub const NAMES: &[&str] =
        &["ask", "merge", "squash", "rebase", "local", "pr", "auto", "branch", "discard"];

    /// Whether it takes the work anywhere by itself.
    pub(crate) fn lands(self) -> bool {
        !matches!(self, Self::Ask | Self::Branch | Self::Discard)
    }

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
