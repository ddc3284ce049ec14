//! What a process needs in order to run where the network is closed.

use std::path::{Path, PathBuf};

use strawpot_network::gateway::{Grant, Port, Setup};

use crate::config::RealKeys;

/// A process's way to its environment's gateway, which carries all that goes in or out.
/// Give it to [`host::join_gateway`](crate::host::join_gateway).
#[derive(Clone, Debug)]
pub struct Uplink {
    pub(crate) helper: PathBuf,
    pub(crate) setup: Setup,
    pub(crate) grant: Grant,
    pub(crate) host_view: HostView,
}

/// How the files of this machine look from a sandbox on it, beyond what confinement does.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostView {
    /// The session's record. It sees no other.
    pub(crate) record: Option<PathBuf>,
    /// The folder in which its agents' reports appear.
    pub(crate) reports: Option<PathBuf>,
    /// The folder in which a lead finds its tools.
    pub(crate) tools: Option<PathBuf>,
    /// The user's own files, of which the session has copies.
    pub(crate) originals: Vec<PathBuf>,
    /// The files with agents' logins, which it must not read.
    pub(crate) logins: Vec<PathBuf>,
    pub(crate) keys: RealKeys,
}

impl Uplink {
    /// The program that is to run inside as the relay.
    pub fn helper(&self) -> &Path {
        &self.helper
    }

    /// Has a port of this machine's loopback lead to one of the environment's.
    pub fn forward(&mut self, outside: u16, inside: u16) {
        self.setup.ports.retain(|port| port.outside != outside);
        self.setup.ports.push(Port { outside, inside });
    }
}
