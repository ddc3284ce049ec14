//! Ten ports for each live session, claimed across all projects by a link named after the first.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;

use strawpot_fs::{Context as _, FileLock, children, remove_within};

use crate::context::Context;
use crate::session::Held;
use crate::{Error, Result};

/// Below the ports that Linux and macOS hand out by themselves.
const PORTS: Range<u16> = 20_000..32_000;
const BLOCK: u16 = 10;

impl Context {
    fn port_claim(&self, first: u16) -> PathBuf {
        self.home.ports().join(first.to_string())
    }

    /// A block that looks free. It is only ours once claimed.
    pub(super) fn pick_port(&self) -> Result<u16> {
        let mut firsts: Vec<_> = PORTS.step_by(BLOCK.into()).collect();
        fastrand::shuffle(&mut firsts);
        let is_unused = |port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .err()
                .is_none_or(|error| error.kind() != std::io::ErrorKind::AddrInUse)
        };
        let is_free =
            |first: &u16| !self.port_claim(*first).is_symlink() && (*first..first + BLOCK).all(is_unused);
        firsts.into_iter().find(is_free).ok_or(Error::NoPorts)
    }

    /// Drops the claims of sessions whose records were deleted by hand.
    pub(super) fn drop_dead_port_claims(&self) -> Result<()> {
        let ports = self.home.ports();
        for claim in children(&ports)?.iter().filter(|claim| claim.is_symlink() && !claim.exists()) {
            let _alone = FileLock::acquire(&ports.join("cleaner"))?;
            if claim.is_symlink() && !claim.exists() {
                remove_within(&ports, claim)?;
            }
        }
        Ok(())
    }
}

impl Held<'_> {
    /// The port is in the record before it is claimed, so that a crash leaks no claim.
    pub(super) fn claim_port(&mut self) -> Result<()> {
        self.context.home.ensure(&self.context.home.ports())?;
        loop {
            if let Some(claim) = self.record.port.map(|port| self.context.port_claim(port)) {
                match std::os::unix::fs::symlink(self.folder(), &claim) {
                    Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                    claimed => return Ok(claimed.doing("create", &claim)?),
                }
            }
            self.record.port = Some(self.context.pick_port()?);
            self.save()?;
        }
    }

    pub(super) fn release_port(&self) -> Result<()> {
        let claim = self.record.port.map(|port| self.context.port_claim(port));
        match claim.filter(|claim| claim.read_link().is_ok_and(|owner| owner == self.folder())) {
            Some(claim) => Ok(remove_within(&self.context.home.ports(), &claim)?),
            None => Ok(()),
        }
    }
}
