//! The system calls that only Linux has.

use std::ffi::{CString, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{FsOpenFlags, MountFlags, UnmountFlags, fsopen};
use rustix::thread::{CapabilitySet, capabilities};

/// Filesystems that cannot be the upper layer of a kernel overlay, by their `statfs` number.
const UNFIT: &[(u32, &str)] = &[
    (0x794c_7630, "another overlay"),
    (0x6969, "NFS"),
    (0x6573_5546, "FUSE"),
    (0x0102_1997, "9p"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0xf15f, "eCryptfs"),
];

pub(crate) fn may_mount() -> bool {
    fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC).is_ok()
}

/// Why the kernel would not mount an overlay whose layers are in `store`, which need not exist yet.
pub(crate) fn kernel_obstacle(store: &Path) -> Option<String> {
    match fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC) {
        Ok(_) => {}
        Err(Errno::PERM) => return Some("that takes root's right to mount".to_owned()),
        Err(Errno::NODEV) => return Some("it has no OverlayFS".to_owned()),
        Err(error) => return Some(error.to_string()),
    }
    // The kernel works in a folder that it gives no permissions at all.
    if capabilities(None).is_ok_and(|held| !held.effective.contains(CapabilitySet::DAC_OVERRIDE)) {
        return Some("that takes root's right to mount and to override file permissions".to_owned());
    }
    let kind = store.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok())?.f_type as u32;
    UNFIT.iter().find(|(unfit, _)| *unfit == kind).map(|(_, name)| format!("strawpot's home is on {name}"))
}

pub(crate) fn mount(mut options: OsString, target: &Path) -> io::Result<()> {
    let ids = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let is_in_user_namespace = !ids.is_empty() && !ids.split_whitespace().eq(["0", "0", "4294967295"]);
    // Without redirects a tracked folder cannot be renamed, but only the real root may have them.
    options.push(if is_in_user_namespace { ",userxattr" } else { ",redirect_dir=on" });
    options.push(",index=off,metacopy=off");
    let options = CString::new(options.into_vec())?;
    Ok(rustix::mount::mount(
        "strawpot",
        target,
        "overlay",
        MountFlags::NODEV | MountFlags::NOSUID,
        &*options,
    )?)
}

pub(crate) fn detach(target: &Path) -> io::Result<()> {
    Ok(rustix::mount::unmount(target, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
}

/// Marks `path` as deleted from the layers below. Since Linux 5.8 any user may.
pub(crate) fn make_whiteout(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// What decides the owner and mode of the files that we create.
pub(crate) fn creator() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| ["Umask:", "Uid:", "Gid:"].iter().any(|key| line.starts_with(key))).collect()
}
