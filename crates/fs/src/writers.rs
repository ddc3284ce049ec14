//! Whether a process has a file open for writing. Were that file replaced, all it writes would be lost.

use std::path::{Path, PathBuf};

/// A file that is open for writing, and who has it open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Writer {
    /// The path as it was given to [`find_writer`].
    pub file: PathBuf,
    /// The process's name and id, if we may see them.
    pub process: Option<(String, u32)>,
}

/// One of `files` that is open for writing. Only Linux can tell.
#[cfg(not(target_os = "linux"))]
pub fn find_writer<'a>(_files: impl IntoIterator<Item = &'a Path>) -> Option<Writer> {
    None
}

/// One of `files` that is open for writing. Only Linux can tell.
#[cfg(target_os = "linux")]
pub fn find_writer<'a>(files: impl IntoIterator<Item = &'a Path>) -> Option<Writer> {
    use std::os::unix::fs::MetadataExt;

    let mut doubtful = std::collections::BTreeMap::new();
    let mut certain = None;
    for file in files {
        let Some(found) = file.symlink_metadata().ok().filter(|found| found.is_file()) else { continue };
        let Err(refusal) = linux::try_read_lease(file) else { continue };
        doubtful.insert((found.dev(), found.ino()), file);
        // A network filesystem refuses in the same way for reasons of its own.
        if refusal.kind() == std::io::ErrorKind::WouldBlock && crate::keeps_folder_times(file) {
            certain = Some(Writer { file: file.to_owned(), process: None });
        }
    }
    if doubtful.is_empty() { None } else { linux::search_processes(&doubtful).or(certain) }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::{fs, io};

    use nix::libc;
    use rustix::fs::{Mode, OFlags};

    use super::Writer;

    /// The libc crate lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;

    /// The kernel grants a read lease only if nobody has the file open for writing, which spares a search.
    pub(super) fn try_read_lease(file: &Path) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = rustix::fs::open(file, flags, Mode::empty())?;
        // Whoever opens the file meanwhile has us signalled: SIGIO would end us, and SIGURG does nothing.
        let steps =
            [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK), (libc::F_SETLEASE, libc::F_UNLCK)];
        for (command, argument) in steps {
            #[allow(unsafe_code)]
            // SAFETY: the descriptor is open, and both commands take an integer. No crate of ours wraps them.
            let result = unsafe { libc::fcntl(opened.as_raw_fd(), command, argument) };
            if result == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    /// `files` are by device and inode.
    pub(super) fn search_processes(files: &BTreeMap<(u64, u64), &Path>) -> Option<Writer> {
        let writes_to = |link: &Path| {
            // The link's own mode tells how the file was opened.
            link.symlink_metadata().ok().filter(|link| link.mode() & 0o200 != 0)?;
            link.metadata().ok().and_then(|found| files.get(&(found.dev(), found.ino())))
        };
        fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
            let id = process.file_name().to_str()?.parse().ok()?;
            let mut open = fs::read_dir(process.path().join("fd")).ok()?.flatten();
            let file = open.find_map(|link| writes_to(&link.path()))?;
            let name = fs::read(process.path().join("comm")).unwrap_or_default();
            let name = String::from_utf8_lossy(name.trim_ascii()).into_owned();
            Some(Writer { file: file.to_path_buf(), process: Some((name, id)) })
        })
    }
}
