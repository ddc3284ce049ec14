//! The only way out of a sandbox that has no network: a proxy with an allow-list.
//!
//! Two helper processes serve each sandbox. The [`gateway`] runs outside, and holds the proxy, the rules and
//! the real keys. The relay runs inside, and only makes sockets there, which it hands out to the gateway.
//! No socket ever goes the other way, so a process that takes the relay over gains nothing.
//!
//! This crate is internal to strawpot, and knows nothing of sessions.

#![warn(missing_docs)]

pub mod gateway;
pub mod helper;
mod proxy;
mod relay;
mod rules;
mod wire;

pub use proxy::{BaseUrl, Key, can_use_upstream};
pub use relay::RELAY_NAME;
pub use rules::{AllowList, Rule};

/// Where the proxy listens, on a sandbox's own loopback. The kernel hands out no port this high by itself.
pub const PROXY_PORT: u16 = 65_530;
