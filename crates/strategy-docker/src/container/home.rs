//! Keeping parts of a container's HOME for the session's next container.
//!
//! They stay in a tar archive, which is never unpacked on this host.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use strawpot_fs::Context as _;
use strawpot_orchestrator::{StrategyResult, blocking};

use super::archive::{download, upload};
use super::handle::Container;
use crate::paths::HOME;
use crate::settings::Ids;

/// The most that is kept of each path.
const LIMIT: u64 = 256 << 20;

/// Writes the files at or below `paths` to `archive`. If there are none, an earlier archive stays.
pub(crate) async fn save(container: &Container, paths: &[PathBuf], archive: &Path) -> StrategyResult<()> {
    let draft = archive.with_added_extension("new");
    let mut has_files = false;
    // What the user has mounted outlasts the container by itself.
    let is_mounted =
        |place: &Path| container.blueprint.mounts.iter().any(|mount| place.starts_with(&mount.target));
    for path in paths.iter().filter(|path| !is_mounted(&Path::new(HOME).join(path))) {
        let (draft, parent) = (draft.clone(), path.parent().unwrap_or(path).to_owned());
        let place = format!("{HOME}/{}", path.display());
        let added = download(container, &place, move |found| {
            let file =
                File::options().create(true).write(true).append(has_files).truncate(!has_files).open(&draft);
            Ok(file.and_then(|file| append_files(found.take(LIMIT), &parent, file)).doing("write", &draft)?)
        });
        has_files |= added.await?.is_some();
    }
    if has_files {
        let archive = archive.to_owned();
        blocking(move || Ok(strawpot_fs::sync(&draft).and_then(|()| strawpot_fs::rename(&draft, &archive))?))
            .await?;
    }
    Ok(())
}

/// Copies the regular files of one archive to the end of `file`, below `parent`.
fn append_files(found: impl Read, parent: &Path, file: File) -> io::Result<()> {
    let mut builder = tar::Builder::new(io::BufWriter::new(file));
    for entry in tar::Archive::new(found).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let (mut header, place) = (entry.header().clone(), parent.join(entry.path()?));
            builder.append_data(&mut header, place, entry)?;
        }
    }
    io::Write::flush(&mut builder.into_inner()?)
}

/// Unpacks what [`save`] wrote, as the container's user's own.
pub(crate) async fn restore(container: &Container, archive: &Path) -> StrategyResult<()> {
    let (archive, owner) = (archive.to_owned(), container.blueprint.ids.unwrap_or(Ids::ROOT));
    upload(container, HOME, move |packer| {
        let mut saved = tar::Archive::new(File::open(&archive).doing("read", &archive)?);
        // It is several archives, one after another.
        saved.set_ignore_zeros(true);
        let mut folders = BTreeSet::new();
        for entry in saved.entries().doing("read", &archive)? {
            let entry = entry.doing("read", &archive)?;
            let place = entry.path().doing("read", &archive)?.into_owned();
            let mut folder = PathBuf::new();
            for name in place.parent().into_iter().flat_map(Path::components) {
                folder.push(name);
                if folders.insert(folder.clone()) {
                    packer.add_folder(&folder, owner)?;
                }
            }
            packer.add_private(&place, entry.size(), entry, owner)?;
        }
        Ok(())
    })
    .await
}
