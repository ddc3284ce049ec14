//! What this machine says about itself, and what its kernel can be relied on for.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// `path` with the home folder in place of a leading `~`. `None` without a `~`, or without a home.
pub fn in_home(path: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("~").ok()?;
    Some(Path::new(&std::env::var_os("HOME")?).join(rest))
}

/// A value that differs after each start of the machine. Empty where that cannot be known.
#[cfg(target_os = "linux")]
pub fn boot_id() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// A value that differs after each start of the machine. Empty where that cannot be known.
#[cfg(not(target_os = "linux"))]
pub fn boot_id() -> Vec<u8> {
    static ID: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        let asked =
            std::process::Command::new("/usr/sbin/sysctl").args(["-n", "kern.bootsessionuuid"]).output();
        asked.map(|output| output.stdout).unwrap_or_default()
    });
    ID.clone()
}

/// Whether `folder` is on a filesystem that is known to move a folder's ctime whenever its names change.
#[cfg(target_os = "linux")]
pub fn keeps_folder_times(folder: &Path) -> bool {
    const EXT4_XFS_BTRFS_TMPFS: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];
    rustix::fs::statfs(folder).is_ok_and(|found| EXT4_XFS_BTRFS_TMPFS.contains(&(found.f_type as u32)))
}

/// Whether a folder's ctime is known to move whenever its names change, which is only so on Linux.
#[cfg(not(target_os = "linux"))]
pub fn keeps_folder_times(_folder: &Path) -> bool {
    false
}

/// Whether one journal orders all changes on `folder`'s filesystem, so that any sync there commits them all.
#[cfg(target_os = "linux")]
pub(crate) fn has_one_journal(folder: &Path) -> bool {
    const EXT4_XFS: [u32; 2] = [0xef53, 0x5846_5342];
    rustix::fs::statfs(folder).is_ok_and(|found| EXT4_XFS.contains(&(found.f_type as u32)))
}

/// APFS and HFS+ have one.
#[cfg(not(target_os = "linux"))]
pub(crate) fn has_one_journal(_folder: &Path) -> bool {
    true
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteBack {
    Start,
    Finish,
}

/// Hands a file's data to the disk. Unlike a sync, it flushes neither the journal nor the disk's cache.
#[cfg(target_os = "linux")]
pub(crate) fn write_back(file: &File, how_far: WriteBack) -> io::Result<()> {
    use nix::libc::{SYNC_FILE_RANGE_WAIT_AFTER, SYNC_FILE_RANGE_WAIT_BEFORE, SYNC_FILE_RANGE_WRITE};
    use std::os::fd::AsRawFd;

    let flags = match how_far {
        WriteBack::Start => SYNC_FILE_RANGE_WRITE,
        WriteBack::Finish => SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER,
    };
    #[allow(unsafe_code)]
    // SAFETY: the descriptor is open, and the call takes only integers. No crate of ours wraps it.
    let result = unsafe { nix::libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// On macOS that is just what a plain `fsync` does.
#[cfg(not(target_os = "linux"))]
pub(crate) fn write_back(file: &File, how_far: WriteBack) -> io::Result<()> {
    if how_far == WriteBack::Finish {
        rustix::fs::fsync(file)?;
    }
    Ok(())
}
