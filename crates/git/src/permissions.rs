//! `core.sharedRepository`: what we make in a git directory must be as open as what git makes there.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::Repository;

/// The mode that git gives a file or folder which was created with `mode`.
fn shared_mode(setting: &str, mode: u32, is_folder: bool) -> Option<u32> {
    let (granted, kept) = match setting.to_ascii_lowercase().as_str() {
        "group" | "true" | "yes" | "on" | "1" => (0o660, mode),
        "all" | "world" | "everybody" | "2" => (0o664, mode),
        octal => (u32::from_str_radix(octal, 8).ok().filter(|mode| *mode > 2)? & 0o666, mode & !0o777),
    };
    let granted = if mode & 0o200 == 0 { granted & !0o222 } else { granted };
    let executable = if mode & 0o100 == 0 { 0 } else { (granted & 0o444) >> 2 };
    let setgid = if is_folder && granted & 0o060 != 0 { 0o2000 } else { 0 };
    Some(kept | granted | executable | setgid)
}

/// Applies `core.sharedRepository` to `folder`, the files at its top and all folders below.
pub(crate) fn make_all_shared(repository: &Repository, folder: &Path) {
    if repository.config("core.sharedrepository").is_some() {
        let _ = strawpot_fs::walk(folder, |path, found| {
            // A file with several links is a backup of one of the user's, whose mode must not change.
            let is_ours = found.is_dir() || (path.parent() == Some(folder) && found.nlink() == 1);
            make_shared(repository, is_ours.then_some(path));
            Ok(true)
        });
    }
}

/// Applies `core.sharedRepository` to `paths`. Failures are ignored: they only happen for what another
/// user made, and has shared already.
pub(crate) fn make_shared(repository: &Repository, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
    let Some(setting) = repository.config("core.sharedrepository") else { return };
    for path in paths {
        if let Ok(found) = fs::symlink_metadata(&path)
            && !found.is_symlink()
            && let Some(mode) = shared_mode(
                &String::from_utf8_lossy(setting),
                found.permissions().mode() & 0o7777,
                found.is_dir(),
            )
        {
            let _ = fs::set_permissions(&path, fs::Permissions::from_mode(mode));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::shared_mode;

    #[test]
    fn modes_are_widened_as_by_git() {
        assert_eq!(shared_mode("group", 0o755, true), Some(0o2775));
        assert_eq!(shared_mode("1", 0o600, false), Some(0o660));
        assert_eq!(shared_mode("all", 0o400, false), Some(0o444));
        assert_eq!(shared_mode("0640", 0o777, true), Some(0o2750));
        assert_eq!([shared_mode("umask", 0o644, false), shared_mode("0", 0o644, false)], [None, None]);
    }
}
