//! Ten ports for each live environment, claimed across all projects by a link named after the first.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;

use strawpot_fs::{Context as _, FileLock, children, remove_within};

use super::format::Record;
use super::locked::LockedSession;
use crate::model::{Notice, Result};
use crate::project::Home;

/// A range is only used once those before it are full. The first two lie below the ports that Linux
/// and macOS hand out by themselves, and the third above Linux's.
const RANGES: [Range<u16>; 4] = [20_000..32_000, 10_000..20_000, 61_000..65_520, 32_000..61_000];
const BLOCK: u16 = 10;

fn claim_file(home: &Home, first: u16) -> PathBuf {
    home.ports().join(first.to_string())
}

/// The ports of the block that starts at `first`.
pub(crate) fn block(first: u16) -> Range<u16> {
    first..first.saturating_add(BLOCK)
}

/// The first port of a block that looks free, if there is one. It is only ours once claimed.
pub(crate) fn pick(home: &Home) -> Option<u16> {
    let is_in_use = |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    };
    let is_free = |first: &u16| !claim_file(home, *first).is_symlink() && !block(*first).any(is_in_use);
    RANGES.into_iter().find_map(|range| {
        let mut firsts: Vec<_> = range.step_by(BLOCK.into()).collect();
        fastrand::shuffle(&mut firsts);
        firsts.into_iter().find(is_free)
    })
}

/// Claims the block that the record's `field` names, or else another. If all are taken, it goes without.
///
/// The port is in the record before it is claimed, so that a crash leaks no claim.
pub(crate) fn claim(
    home: &Home,
    session: &mut LockedSession,
    field: fn(&mut Record) -> &mut Option<u16>,
) -> Result<()> {
    home.ensure(&home.ports())?;
    loop {
        if let Some(claim) = field(&mut session.record).map(|port| claim_file(home, port)) {
            match std::os::unix::fs::symlink(&session.record.folder, &claim) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                claimed => return Ok(claimed.doing("create", &claim)?),
            }
        }
        *field(&mut session.record) = pick(home);
        if field(&mut session.record).is_none() {
            session.reporter.notice(Notice::NoPorts);
            return Ok(());
        }
        session.save()?;
    }
}

/// Frees the block from `port`, if the session has it.
pub(crate) fn release(home: &Home, record: &Record, port: Option<u16>) -> Result<()> {
    let Some(claim) = port.map(|port| claim_file(home, port)) else { return Ok(()) };
    if claim.read_link().is_ok_and(|owner| owner == record.folder) {
        remove_within(&home.ports(), &claim)?;
    }
    Ok(())
}

/// Drops the claims of sessions whose records were deleted by hand.
pub(crate) fn drop_dead_claims(home: &Home) -> Result<()> {
    let is_dead = |claim: &&PathBuf| claim.is_symlink() && !claim.exists();
    for claim in children(&home.ports())?.iter().filter(is_dead) {
        let _alone = FileLock::acquire(&home.ports().join("cleaner"))?;
        if is_dead(&claim) {
            remove_within(&home.ports(), claim)?;
        }
    }
    Ok(())
}
