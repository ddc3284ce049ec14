//! Telling mounts apart.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use crate::{Context, Result};

/// Whether a file can be renamed from one folder to the other.
pub fn same_mount(one: &Path, other: &Path) -> Result<bool> {
    let mount = |path: &Path| File::open(path).and_then(mount_of).doing("inspect", path);
    Ok(mount(one)? == mount(other)?)
}

/// The folder's device and, where the kernel reports one, its mount id: a bind mount keeps its device.
pub(crate) fn mount_of(folder: impl AsFd) -> io::Result<(i128, u64)> {
    let device = i128::from(rustix::fs::fstat(&folder)?.st_dev);
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxFlags, statx};
        if let Ok(stat) = statx(&folder, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID) {
            return Ok((device, stat.stx_mnt_id));
        }
    }
    Ok((device, 0))
}
