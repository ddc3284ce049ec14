//! Making one folder the same as another, by copying only what has changed since they last were.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::copy::copy_times;
use crate::{Context, Result, changed_at, children, copy_file, in_parallel, lstat, remove_within};

/// Makes the folder `to` a copy of the folder `from`, with its modes and times. No link is followed.
///
/// The two were the same at `same_at`. A file is left in place if it looks the same on both sides, and
/// neither has been written since. That shows in a file's ctime, which no process can set.
pub fn mirror(from: &Path, to: &Path, same_at: SystemTime) -> Result<()> {
    let mut folders = Vec::new();
    let mut level = vec![PathBuf::new()];
    while !level.is_empty() {
        let below = in_parallel(&level, |folder| mirror_files(&from.join(folder), &to.join(folder), same_at));
        let mut next = Vec::new();
        for (folder, names) in level.iter().zip(below) {
            next.extend(names?.iter().map(|name| folder.join(name)));
        }
        folders.extend(std::mem::replace(&mut level, next));
    }
    // Last, since a folder may be read-only, and filling it changes its time.
    for folder in folders.iter().rev() {
        let (source, copy) = (from.join(folder), to.join(folder));
        let wanted = fs::symlink_metadata(&source).doing("inspect", &source)?;
        if !lstat(&copy)?.is_some_and(|found| looks_the_same(&found, &wanted)) {
            fs::set_permissions(&copy, wanted.permissions()).doing("set the mode of", &copy)?;
            copy_times(&wanted, &copy)?;
        }
    }
    Ok(())
}

/// Mirrors all in one folder but its subfolders, whose names it returns.
fn mirror_files(from: &Path, to: &Path, same_at: SystemTime) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(to).doing("create", to)?;
    let name_of = |path: &Path| PathBuf::from(path.file_name().unwrap_or_default());
    let names: Vec<_> = children(from)?.iter().map(|path| name_of(path)).collect();
    for extra in children(to)?.iter().filter(|path| names.binary_search(&name_of(path)).is_err()) {
        remove_within(to, extra)?;
    }
    let mut folders = Vec::new();
    for name in names {
        let (source, copy) = (from.join(&name), to.join(&name));
        let wanted = fs::symlink_metadata(&source).doing("inspect", &source)?;
        let is_current = |found: &Metadata| match wanted.is_dir() {
            true => found.is_dir(),
            false => looks_the_same(found, &wanted) && changed_at(found).max(changed_at(&wanted)) < same_at,
        };
        let found = lstat(&copy)?;
        if !found.as_ref().is_some_and(is_current) {
            if found.is_some() {
                remove_within(to, &copy)?;
            }
            if wanted.is_file() || wanted.is_symlink() {
                copy_file(&source, &copy)?;
            }
        }
        folders.extend(wanted.is_dir().then_some(name));
    }
    Ok(folders)
}

fn looks_the_same(one: &Metadata, other: &Metadata) -> bool {
    let looks = |it: &Metadata| (it.mode(), it.mtime(), it.mtime_nsec(), (!it.is_dir()).then_some(it.len()));
    looks(one) == looks(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_changed_is_copied_even_if_its_time_was_put_back() {
        let top = tempfile::tempdir().unwrap();
        let sh = |script: &str| {
            let ran =
                std::process::Command::new("sh").args(["-ec", script]).current_dir(&top).output().unwrap();
            assert!(ran.status.success(), "{ran:?}");
            String::from_utf8(ran.stdout).unwrap()
        };
        let (good, work) = (top.path().join("good"), top.path().join("work"));
        sh("mkdir -p good/deep/er good/folder outside; cd good; for f in same forged gone file deep/er/x; do echo old > $f; done
            ln -s same link; touch ../outside/precious");
        mirror(&good, &work, SystemTime::UNIX_EPOCH).unwrap();
        let inode = sh("sleep 0.02; ls -i work/same");
        let same_at = SystemTime::now();
        sh("sleep 0.02; cd work; echo new > forged; touch -r ../good/forged forged; rm gone file; mkdir file; touch extra
            rm -r deep; ln -s ../outside deep; rmdir folder; touch folder");

        mirror(&good, &work, same_at).unwrap();

        assert_eq!(sh("diff -r good work; readlink work/link; ls outside"), "same\nprecious\n");
        assert_eq!(sh("ls -i work/same"), inode);
    }
}
