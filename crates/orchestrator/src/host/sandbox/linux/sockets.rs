//! Keeping a process from the Unix sockets of this machine, through which it could have others use the network.
//!
//! Abstract ones belong to the network namespace, and most others lie in folders that the sandbox has anew. The
//! rest are covered one by one when a process starts. Where the kernel can, it also refuses those that come later.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
};
use nix::errno::Errno;
use nix::libc;
use rustix::fs::{FileType, stat};
use rustix::mount::mount_bind;

use super::entrance::c_path;

/// They may name a socket that was made in another network namespace, and so is not in our table.
const VARIABLES: [&str; 5] =
    ["CONTAINER_HOST", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "SSH_AUTH_SOCK", "TMUX"];

pub(super) struct SocketGuard {
    existing: Vec<CString>,
    /// Landlock's rules, since Linux 7.1.
    ruleset: Option<OwnedFd>,
}

impl SocketGuard {
    /// In the `own` folders, the sandbox's processes can use each other's sockets whoever started them.
    pub(super) fn new(own: &[&Path]) -> io::Result<Self> {
        let table = std::fs::read("/proc/self/net/unix")?;
        let named =
            VARIABLES.iter().filter_map(std::env::var_os).filter_map(|value| path_in(value.as_bytes()));
        // Whole folders, since ssh and others give a socket its name after they have made it.
        let folders: BTreeSet<_> = paths_in_table(&table)
            .chain(named)
            .filter_map(|path| path.parent().map(Path::to_owned))
            .collect();
        let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let sockets = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
        let existing = sockets.map(|socket| c_path(&socket.path())).collect::<io::Result<_>>()?;
        Ok(Self { existing, ruleset: ruleset(own)? })
    }

    /// For a process that has just joined the sandbox, and may still mount. It only makes system calls.
    pub(super) fn apply(&self) -> io::Result<()> {
        for path in &self.existing {
            let is_there = || {
                stat(&**path).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Socket)
            };
            if is_there() {
                mount_bind(c"/dev/null", &**path)
                    .or_else(|error| if is_there() { Err(error) } else { Ok(()) })?;
            }
        }
        if let Some(ruleset) = &self.ruleset {
            #[allow(unsafe_code)]
            // SAFETY: the call takes a descriptor and flags, and touches no memory.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
            })?;
        }
        Ok(())
    }
}

/// `None` if the kernel cannot refuse sockets.
fn ruleset(own: &[&Path]) -> io::Result<Option<OwnedFd>> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let Ok(mut ruleset) =
        ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer).and_then(Ruleset::create)
    else {
        return Ok(None);
    };
    // Any ruleset forbids moving a file to another folder, unless it says otherwise.
    let rules =
        own.iter().map(|folder| (*folder, AccessFs::ResolveUnix)).chain([(Path::new("/"), AccessFs::Refer)]);
    for (folder, access) in rules {
        let folder = PathFd::new(folder).map_err(io::Error::other)?;
        ruleset = ruleset.add_rule(PathBeneath::new(folder, access)).map_err(io::Error::other)?;
    }
    Ok(ruleset.into())
}

/// The last column of `/proc/net/unix` is a path, which may have spaces, or a name that starts with `@`.
fn paths_in_table(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    let path_of = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        (!line[..start].contains(&b'@')).then(|| OsStr::from_bytes(&line[start + 1..]).into())
    };
    table.split(|byte| *byte == b'\n').filter_map(path_of)
}

/// The path in a value such as `unix:path=/run/bus,guid=1`.
fn path_in(value: &[u8]) -> Option<PathBuf> {
    let path = &value[value.iter().position(|byte| *byte == b'/')?..];
    Some(OsStr::from_bytes(path.split(|byte| *byte == b',').next()?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_the_kernels_table_and_in_variables() {
        let table = b"Num RefCount Protocol Flags Type St Inode Path\n\
            0: 2 0 0 1 01   310 /tmp/my agent/socket\n0: 2 0 0 1 01 311 @a /b\n0: 2 0 0 1 03 312\n";
        assert_eq!(Vec::from_iter(paths_in_table(table)), [Path::new("/tmp/my agent/socket")]);
        for value in ["/a/b", "unix:///a/b", "/a/b,7,0", "unix:path=/a/b,guid=1"] {
            assert_eq!(path_in(value.as_bytes()).unwrap(), Path::new("/a/b"), "{value}");
        }
    }
}
