//! Locks between processes, held on a file.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Context, Result, lstat};

/// An exclusive lock across processes, freed by the kernel if its holder dies.
///
/// The file is removed on release, so one that exists and is not locked marks a crash.
#[derive(Debug)]
pub struct FileLock {
    file: File,
    path: PathBuf,
    keep_file: bool,
}

impl FileLock {
    /// Waits for the lock.
    pub fn acquire(path: &Path) -> Result<Self> {
        loop {
            let file = open(path)?;
            file.lock().doing("lock", path)?;
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(lock);
            }
        }
    }

    /// Takes the lock unless someone holds it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        loop {
            let file = open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).doing("lock", path),
            }
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(Some(lock));
            }
        }
    }

    /// Sets whether the file stays behind on release, to tell the next process that work is unfinished.
    pub fn keep_file(&mut self, keep: bool) {
        self.keep_file = keep;
    }

    /// The previous holder may have removed the file between our opening and locking it.
    fn if_current(file: File, path: &Path) -> Result<Option<Self>> {
        let locked = file.metadata().doing("inspect", path)?;
        let current = lstat(path)?.is_some_and(|named| named.ino() == locked.ino());
        Ok(current.then(|| Self { file, path: path.to_owned(), keep_file: false }))
    }
}

fn open(path: &Path) -> Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(path).doing("create", path)
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if !self.keep_file && !std::thread::panicking() {
            let _ = fs::remove_file(&self.path);
        }
        // Explicit, because a child between fork and exec still shares the descriptor.
        let _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicBool, Ordering};

    #[test]
    fn holders_never_overlap_and_leave_no_file() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("lock");
        let held = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let _lock = FileLock::acquire(&path).unwrap();
                        assert!(!held.swap(true, Ordering::SeqCst));
                        std::thread::yield_now();
                        held.store(false, Ordering::SeqCst);
                    }
                });
            }
        });
        assert!(!path.exists());
    }
}
