//! Changing the folder as the volume has changed, around what was changed here.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, Result, copy_file, lstat, lstat_within};
use strawpot_remote::gives_way;

use super::ledger::{Agreed, Folder, Ledger, Stamp};
use super::receive::{Arrival, Arrivals, Content};

/// Returns the paths that both sides have changed, which are left as they are.
pub(super) fn apply(arrivals: Arrivals, folder: &Folder, ledger: &mut Ledger) -> Result<Vec<PathBuf>> {
    let top = &folder.top;
    let stamp = |path: &Path| Ok(lstat_within(top, path)?.as_ref().map(Stamp::of));
    let gone: Vec<_> =
        ledger.entries.keys().rev().filter(|path| !arrivals.contains_key(*path)).cloned().collect();
    for path in gone {
        // What stays, because it was changed here, counts as new from now on.
        if stamp(&path)? == ledger.here(&path) {
            clear(&top.join(&path))?;
        }
        ledger.entries.remove(&path);
    }
    let mut conflicts = Vec::new();
    for (path, Arrival { outline, content }) in arrivals {
        let agreed = match content {
            Content::Same(stamp) => Some(stamp),
            content => {
                let here = stamp(&path)?;
                let is_changed_here = here != ledger.here(&path);
                let staged = if let Content::Staged(file) = &content { Some(file.as_path()) } else { None };
                let is_changed_there =
                    || ledger.entries.get(&path).is_none_or(|agreed| !agreed.is_still_there(outline, staged));
                match content {
                    Content::Folder if here == Some(Stamp::Folder) => here,
                    _ if is_changed_here && (ledger.sending || !is_changed_there()) => continue,
                    _ if is_changed_here && here.is_some() && !gives_way(top, &path)? => None,
                    content => place(top, &path, &content)?,
                }
            }
        };
        match agreed {
            Some(here) => {
                let agreed = Agreed::new(&top.join(&path), here, outline, ledger.loaded_at);
                ledger.entries.insert(path, agreed);
            }
            None => conflicts.push(path),
        }
    }
    Ok(conflicts)
}

/// Removes a file, a link or an empty folder. Returns false for a folder that holds something.
fn clear(file: &Path) -> Result<bool> {
    let removed = match lstat(file)? {
        Some(found) if found.is_dir() => fs::remove_dir(file),
        Some(_) => fs::remove_file(file),
        None => Ok(()),
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
        removed => removed.doing("delete", file).map(|()| true),
    }
}

/// `None` if something of this side's is in the way. No link is followed.
fn place(top: &Path, path: &Path, content: &Content) -> Result<Option<Stamp>> {
    let mut file = top.to_owned();
    for name in path.parent().into_iter().flatten() {
        file.push(name);
        match lstat(&file)? {
            None => fs::create_dir(&file).doing("create", &file)?,
            Some(found) if found.is_dir() => {}
            Some(_) => return Ok(None),
        }
    }
    let file = top.join(path);
    match content {
        // A file is replaced in one step, since a live diff may be reading it.
        Content::Staged(staged) if fs::rename(staged, &file).is_ok() => {}
        _ if !clear(&file)? => return Ok(None),
        Content::Staged(staged) => copy_file(staged, &file)?,
        _ => fs::create_dir(&file).doing("create", &file)?,
    }
    Ok(lstat(&file)?.as_ref().map(Stamp::of))
}
