//! The helper outside a sandbox: it runs the proxy, and forwards the user's connections to the sandbox's ports.
//!
//! It is a process of its own, so that a sandbox keeps its network whatever becomes of the command that
//! started it. It ends by itself once nobody holds a [`Lease`] and nothing runs in the sandbox.

mod blocked;
mod control;
mod link;
mod server;

pub use self::blocked::blocked_hosts;
pub use self::control::{Control, Grant, Lease, Port, Setup, listen_in};
pub(crate) use self::server::run;
