//! What this machine says about itself, and what its kernel can be relied on for.

use std::path::{Path, PathBuf};

/// `path` with the user's home folder in place of a leading `~`. `None` if it has none, or there is no home.
pub fn in_home(path: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("~").ok()?;
    Some(Path::new(&std::env::var_os("HOME")?).join(rest))
}

/// It differs after each start of the machine. Empty where that cannot be known.
pub fn boot_id() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Whether `folder` is on a filesystem that is known to move a folder's ctime whenever its names change.
#[cfg(target_os = "linux")]
pub fn keeps_folder_times(folder: &Path) -> bool {
    const EXT4_XFS_BTRFS_TMPFS: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];
    rustix::fs::statfs(folder).is_ok_and(|found| EXT4_XFS_BTRFS_TMPFS.contains(&(found.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn keeps_folder_times(_folder: &Path) -> bool {
    false
}

/// Linux takes this advice as a reason to write the file out, without waiting for that.
#[cfg(target_os = "linux")]
pub(crate) fn start_writing_back(path: &Path) {
    if let Ok(file) = std::fs::File::open(path) {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn start_writing_back(_path: &Path) {}
