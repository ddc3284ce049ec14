//! The one function through which strawpot deletes folders.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, chmodat, openat, statat, unlinkat};
use rustix::io::Errno;

use crate::error::optional;
use crate::mount::mount_of;
use crate::{Context, Result, kill_point};

/// Each level holds a descriptor open, and the usual limit on those is 1,024.
const MAX_DEPTH: usize = 400;

/// Deletes `path`, which must lie strictly inside `owned`, a folder that strawpot made.
///
/// It follows no symbolic link below `owned` and enters no other mount. A missing path is fine.
pub fn remove_within(owned: &Path, path: &Path) -> Result<()> {
    optional(remove(owned, path, &mut { usize::MAX })).map(drop).doing("delete", path)
}

/// Like [`remove_within`], but gives up and returns false after deleting `most` files.
pub fn remove_if_small(owned: &Path, path: &Path, mut most: usize) -> Result<bool> {
    match optional(remove(owned, path, &mut most)) {
        Err(_) if most == 0 => Ok(false),
        removed => removed.map(|_| true).doing("delete", path),
    }
}

fn remove(owned: &Path, path: &Path, budget: &mut usize) -> io::Result<()> {
    let outside = || io::Error::other(format!("it is not inside {}", owned.display()));
    let names = path
        .strip_prefix(owned)
        .map_err(|_| outside())?
        .components()
        .map(|part| match part {
            Component::Normal(name) => Ok(std::ffi::CString::new(name.as_bytes())?),
            _ => Err(outside()),
        })
        .collect::<io::Result<Vec<_>>>()?;
    let (last, parents) = names.split_last().ok_or_else(outside)?;
    let mut parent = OwnedFd::from(File::open(owned)?);
    for name in parents {
        parent = open_folder(parent.as_fd(), name)?;
    }
    statat(&parent, last, AtFlags::SYMLINK_NOFOLLOW)?;
    kill_point("remove");
    remove_entry(parent.as_fd(), last, mount_of(&parent)?, 0, budget)
}

fn open_folder(parent: BorrowedFd<'_>, name: &CStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name, flags, Mode::empty())
}

fn remove_entry(
    parent: BorrowedFd<'_>,
    name: &CStr,
    mount: (i128, u64),
    depth: usize,
    budget: &mut usize,
) -> io::Result<()> {
    *budget = budget.checked_sub(1).ok_or(io::ErrorKind::TimedOut)?;
    let refusal = match unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(refusal) => refusal,
    };
    let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
        return Err(refusal.into());
    }
    if depth > MAX_DEPTH {
        return Err(io::Error::other("its folders are nested too deeply"));
    }
    let folder = match open_folder(parent, name) {
        Err(Errno::ACCESS) => {
            chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            open_folder(parent, name)?
        }
        opened => opened?,
    };
    if mount_of(&folder)? != mount {
        return Err(io::Error::other(format!("{} is a mount point", name.to_string_lossy())));
    }
    // Module caches, Go's for one, make their folders read-only.
    if !Mode::from_raw_mode(stat.st_mode).contains(Mode::RWXU) {
        rustix::fs::fchmod(&folder, Mode::RWXU)?;
    }
    for entry in Dir::read_from(&folder)? {
        let entry = entry?;
        if entry.file_name() != c"." && entry.file_name() != c".." {
            optional(remove_entry(folder.as_fd(), entry.file_name(), mount, depth + 1, budget))?;
        }
    }
    Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn only_what_is_strictly_inside_is_deleted() {
        let dir = tempfile::tempdir().unwrap();
        let owned = dir.path().join("owned");
        let precious = dir.path().join("precious");
        fs::create_dir_all(owned.join("env/locked")).unwrap();
        fs::create_dir_all(precious.join("deep")).unwrap();
        fs::write(owned.join("env/locked/file"), "").unwrap();
        fs::set_permissions(owned.join("env/locked"), fs::Permissions::from_mode(0o500)).unwrap();
        symlink(&precious, owned.join("env/link")).unwrap();

        for path in [owned.clone(), precious.clone(), owned.join("../precious")] {
            assert!(remove_within(&owned, &path).is_err(), "{path:?}");
        }
        let _ = remove_within(&owned, &owned.join("env/link/deep"));
        remove_within(&owned, &owned.join("env")).unwrap();
        remove_within(&owned, &owned.join("env")).unwrap();

        assert!(precious.join("deep").exists());
        assert_eq!(fs::read_dir(&owned).unwrap().count(), 0);
    }
}
