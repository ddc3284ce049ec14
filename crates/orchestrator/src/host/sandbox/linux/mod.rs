//! bubblewrap builds a sandbox, and the agent then joins it.
//!
//! Run *under* bubblewrap, the agent would have a parent that dies of its Ctrl-C, hides its stops
//! and turns its signals into exit codes. This way it is our own child, as any other agent is.

mod bubblewrap;
mod entrance;
mod sockets;

pub(super) use self::bubblewrap::{confine, probe, start_closed};
pub(in crate::host) use self::entrance::Entrance;
