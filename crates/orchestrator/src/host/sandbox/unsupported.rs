//! Only Linux has bubblewrap.

use std::io::{self, PipeReader};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use nix::unistd::Pid;

use super::policy::Policy;
use crate::model::{StrategyError, StrategyResult};

pub(in crate::host) enum Entrance {}

fn needs_linux(is_closed: bool) -> StrategyError {
    let (what, remedy) = if is_closed {
        ("A closed network", "Use `--isolation docker`, with `network.access = \"none\"`.")
    } else {
        ("Confinement", "Set `confine = false`, or use `--isolation docker`.")
    };
    StrategyError::Unavailable { problem: format!("{what} needs Linux"), remedy: remedy.to_owned() }
}

pub(in crate::host) fn probe(is_closed: bool) -> StrategyResult<()> {
    Err(needs_linux(is_closed))
}

pub(super) fn confine(_policy: Policy, _private_mount: &Path) -> StrategyResult<Entrance> {
    Err(needs_linux(false))
}

pub(super) fn start_closed(_policy: Policy, _helper: &Path) -> StrategyResult<(Pid, UnixStream)> {
    Err(needs_linux(true))
}

impl Entrance {
    pub(super) fn of_closed(_relay: Pid, _private_mount: &Path, _folder: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in crate::host) fn run_inside(self, _: &mut Command, _: &Path) -> StrategyResult<Option<PipeReader>> {
        match self {}
    }
}
