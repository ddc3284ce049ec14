//! A copy of our own program with the libraries that it needs, which runs in any image.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use strawpot_fs::{
    Context as _, FileLock, children, copy_file, disk_usage, remove_within, rename, set_modified, sync,
};
use strawpot_orchestrator::StrategyResult;

use super::allow;
use crate::store::Store;

const PROGRAM: &str = "strawpot";
const LOADER: &str = "loader";

/// Brings the copy of `helper` in `folder` up to date. Returns the command that runs it where that folder is
/// mounted at `place`. This blocks.
pub(super) fn provide(helper: &Path, folder: &Path, place: &str) -> StrategyResult<Vec<String>> {
    // It lists nothing for a static program.
    let listing = Command::new("ldd").arg(helper).output().doing("run ldd on", helper)?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let libraries: Vec<_> = listing.lines().filter_map(library).collect();

    let _alone = FileLock::acquire(&folder.with_extension("writer"))?;
    for (name, source) in libraries.iter().copied().chain([(PROGRAM, helper)]) {
        update(source, &folder.join(name))?;
    }
    let loading = [format!("{place}/{LOADER}"), "--library-path".to_owned(), place.to_owned()];
    let loading = loading.into_iter().filter(|_| !libraries.is_empty());
    Ok(loading.chain([format!("{place}/{PROGRAM}")]).collect())
}

/// Removes the copies if the `store` has no environment, and returns their size. This blocks.
pub(crate) fn free(store: &Store, dry_run: bool) -> StrategyResult<Option<u64>> {
    let folder = store.relay();
    if children(&folder)?.is_empty() {
        return Ok(None);
    }
    // A session that starts meanwhile has its folder before it waits for this.
    let _alone = FileLock::acquire(&folder.with_extension("writer"))?;
    if !children(&store.environments())?.is_empty() {
        return Ok(None);
    }
    let size = disk_usage(&folder);
    for copy in children(&folder)?.iter().filter(|_| !dry_run) {
        remove_within(&folder, copy)?;
    }
    Ok(Some(size))
}

/// The name that a copy must have, and the file, in a line such as `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn library(line: &str) -> Option<(&str, &Path)> {
    let (entry, _address) = line.trim().rsplit_once(" (")?;
    let (name, file) = entry.split_once(" => ").unwrap_or((entry, entry));
    // Only the loader is asked for by its whole path.
    file.starts_with('/').then(|| (if name.contains('/') { LOADER } else { name }, Path::new(file)))
}

/// The copy is replaced and not rewritten, since another container may be running it.
fn update(source: &Path, copy: &Path) -> strawpot_fs::Result<()> {
    let source = source.canonicalize().doing("find", source)?;
    let original = source.metadata().doing("inspect", &source)?;
    let stamp = |file: &std::fs::Metadata| (file.len(), file.mtime(), file.mtime_nsec());
    if copy.metadata().is_ok_and(|found| stamp(&found) == stamp(&original)) {
        return Ok(());
    }
    let draft = copy.with_added_extension("new");
    let _ = std::fs::remove_file(&draft);
    copy_file(&source, &draft)?;
    allow(&draft, 0o755)?;
    set_modified(&draft, original.modified().doing("inspect", &source)?)?;
    sync(&draft)?;
    rename(&draft, copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_is_told_from_libraries_however_ldd_lists_it() {
        for (line, expected) in [
            ("\tlibc.so.6 => /my libs/libc.so.6 (0x7f00)", Some(("libc.so.6", "/my libs/libc.so.6"))),
            ("\t/lib64/ld-linux.so.2 (0x7f00)", Some((LOADER, "/lib64/ld-linux.so.2"))),
            ("\t/lib64/ld.so => /usr/lib64/ld.so (0x7f00)", Some((LOADER, "/usr/lib64/ld.so"))),
            ("\tlinux-vdso.so.1 (0x7f00)", None),
            ("\tstatically linked", None),
        ] {
            assert_eq!(library(line), expected.map(|(name, file)| (name, Path::new(file))), "{line}");
        }
    }
}
