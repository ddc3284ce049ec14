//! How much of the network a session has.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The value of `network.access`. Each is stricter than those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NetworkAccess {
    /// All that the isolation strategy gives.
    #[default]
    Open,
    /// The listed hosts, through a proxy.
    Allowlist,
    /// Nothing.
    None,
}

impl NetworkAccess {
    /// As the config spells them, in order.
    pub(crate) const NAMES: [&str; 3] = ["open", "allowlist", "none"];

    /// Whether processes have a loopback of their own, and no route.
    pub fn is_closed(self) -> bool {
        self != Self::Open
    }
}

impl fmt::Display for NetworkAccess {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(Self::NAMES[*self as usize])
    }
}
