//! Reading what a session has changed off its upper folder, without looking through the mount.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strawpot_fs::lstat_within;

/// How fuse-overlayfs marks a deleted name where it cannot make a device file for that.
pub(crate) const WHITEOUT_PREFIX: &[u8] = b".wh.";
/// In a folder that hides the lower ones of its name.
const OPAQUE_FILE: &str = ".wh..wh..opq";
/// On such a folder, or on one that was renamed; by driver and privilege.
const REPLACEMENT_MARKS: &[&str] = &[
    "trusted.overlay.opaque",
    "trusted.overlay.redirect",
    "user.fuseoverlayfs.opaque",
    "user.overlay.opaque",
    "user.overlay.redirect",
];
/// git tries every path that it is given on every file, so longer lists name folders instead.
const MOST_PATHS: usize = 200;

/// Paths at and below which everything lies that differs from the `lowers`. `None` if it may be anywhere.
pub(crate) fn touched(upper: &Path, lowers: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let (mut touched, mut pending) = (BTreeSet::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        let is_top = folder.as_os_str().is_empty();
        let is_below = |lower: &PathBuf| has_folder(lower, &folder);
        let is_merged = is_top || (lowers.iter().any(is_below) && !is_replacement(&upper.join(&folder)));
        match is_merged.then(|| list(&upper.join(&folder))) {
            Some(Ok(entries)) if !entries.is_empty() || is_top => {
                for (name, is_folder) in entries {
                    touched.extend(deleted_by(&name).map(|deleted| folder.join(deleted)));
                    if is_folder {
                        pending.push(folder.join(name));
                    } else {
                        touched.insert(folder.join(name));
                    }
                }
            }
            _ if is_top => return None,
            _ => touched.extend([folder]),
        }
    }
    touched.retain(|path| !path.starts_with(".git"));
    Some(shortened(touched))
}

/// The lower paths that are deleted only in that a folder above them was made anew.
pub(crate) fn hidden_without_whiteout(upper: &Path, lowers: &[PathBuf]) -> BTreeSet<PathBuf> {
    let (mut hidden, mut pending) = (BTreeSet::new(), vec![(PathBuf::new(), false)]);
    while let Some((folder, is_in_replacement)) = pending.pop() {
        let below: Vec<_> = lowers.iter().filter(|lower| has_folder(lower, &folder)).collect();
        let Some(Ok(entries)) = (!below.is_empty()).then(|| list(&upper.join(&folder))) else { continue };
        let is_replaced = is_in_replacement || is_replacement(&upper.join(&folder));
        if is_replaced {
            let covered: BTreeSet<_> =
                entries.iter().map(|(name, _)| deleted_by(name).unwrap_or(name)).collect();
            let names = below.iter().flat_map(|lower| list(&lower.join(&folder)).unwrap_or_default());
            hidden.extend(
                names.filter(|(name, _)| !covered.contains(&**name)).map(|(name, _)| folder.join(name)),
            );
        }
        let folders = entries.into_iter().filter(|(_, is_folder)| *is_folder);
        pending.extend(folders.map(|(name, _)| (folder.join(name), is_replaced)));
    }
    hidden
}

fn has_folder(root: &Path, path: &Path) -> bool {
    matches!(lstat_within(root, path), Ok(Some(found)) if found.is_dir())
}

/// The name that a whiteout file of this name stands for.
fn deleted_by(name: &Path) -> Option<&Path> {
    let deleted = name.as_os_str().as_bytes().strip_prefix(WHITEOUT_PREFIX)?;
    (!matches!(deleted, b"" | b"." | b"..")).then(|| Path::new(OsStr::from_bytes(deleted)))
}

/// The names in a folder that can be entered, and whether each is a folder itself.
fn list(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let describe = |entry: fs::DirEntry| Ok((entry.file_name().into(), entry.file_type()?.is_dir()));
    fs::read_dir(folder.join("."))?.map(|entry| describe(entry?)).collect()
}

fn is_replacement(folder: &Path) -> bool {
    let has = |mark: &&str| rustix::fs::lgetxattr(folder, *mark, &mut [0_u8; 0][..]).is_ok();
    REPLACEMENT_MARKS.iter().any(has) || folder.join(OPAQUE_FILE).symlink_metadata().is_ok()
}

/// Puts the folder that holds most of the paths in their place, until they are few.
fn shortened(mut paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let deepest = paths.iter().map(|path| path.iter().count()).max().unwrap_or(0);
    for depth in (1..deepest).rev() {
        let listed = Vec::from_iter(paths.iter().cloned());
        let cut = |path: &PathBuf| path.iter().take(depth).collect::<PathBuf>();
        let mut groups: Vec<_> = listed.chunk_by(|one, other| cut(one) == cut(other)).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups.into_iter().filter(|group| group.len() > 1) {
            if paths.len() <= MOST_PATHS {
                return Vec::from_iter(paths);
            }
            for path in group {
                paths.remove(path);
            }
            paths.insert(cut(&group[0]));
        }
    }
    Vec::from_iter(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_gives_way_to_its_busiest_folders_and_loses_no_path() {
        let busy = (0..MOST_PATHS).map(|number| format!("drivers/net/{number}.c"));
        let paths = busy.chain(["Makefile", "drivers/usb/a.c", "drivers/usb/b.c"].map(String::from));
        let expected = ["Makefile", "drivers/net", "drivers/usb/a.c", "drivers/usb/b.c"];
        assert_eq!(shortened(paths.map(PathBuf::from).collect()), expected.map(PathBuf::from));
    }
}
