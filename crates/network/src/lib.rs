//! The only way out of a sandbox that has no network: a proxy with an allow-list.
//!
//! Two helper processes serve each sandbox. The gateway runs outside, and holds the proxy, the rules and
//! the real keys. The relay runs inside, and only makes sockets there, which it hands out to the gateway.
//! No socket ever goes the other way, so a process that takes the relay over gains nothing.
//!
//! This crate knows nothing of sessions, and is internal to strawpot: the others ask for its exact version,
//! and only [`helper::run_if_asked`], which they pass on, stays compatible. All else is hidden.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod gateway;
pub mod helper;
mod proxy;
mod relay;
mod rules;
mod wire;

#[doc(hidden)]
pub use self::{
    proxy::{BaseUrl, Key, can_use_upstream},
    relay::RELAY_NAME,
    rules::{AllowList, Rule},
};

/// Where the proxy listens, on a sandbox's own loopback. The kernel hands out no port this high by itself.
#[doc(hidden)]
pub const PROXY_PORT: u16 = 65_530;
