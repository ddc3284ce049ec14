//! Reading an archive of the volume, which may be hostile or cut short.
//!
//! Nothing is written under a name from the archive: what differs from the folder is set aside
//! under a number, and nothing is applied unless the whole archive was sound.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use strawpot_fs::{Context as _, Result, lstat_within};
use tar::EntryType;

use super::ledger::{Folder, Outline, Stamp};
use crate::paths::WORKSPACE;

#[derive(Debug)]
pub(super) enum Content {
    Folder,
    /// The same as the file here was when it had this stamp.
    Same(Stamp),
    /// Set aside at this path.
    Staged(PathBuf),
}

#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) outline: Outline,
    pub(super) content: Content,
}

pub(super) type Arrivals = BTreeMap<PathBuf, Arrival>;

pub(super) fn receive(archive: &mut dyn Read, folder: &Folder, staging: &Path) -> Result<Arrivals> {
    let mut receiver =
        Receiver { folder, staging, arrivals: Arrivals::new(), buffers: [(); 2].map(|()| vec![0; 1 << 16]) };
    receiver.read(archive).doing("fetch the container's files into", &folder.top)?;
    Ok(receiver.arrivals)
}

fn unsound(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// The path below the archive's `top` folder, which Docker calls `workspace` and Podman `/`.
fn inside(top: &Path, name: &[u8]) -> io::Result<PathBuf> {
    let name = Path::new("/").join(OsStr::from_bytes(name));
    let is_plain = |path: &&Path| path.components().all(|part| matches!(part, Component::Normal(_)));
    let path = name.strip_prefix(top).ok().filter(is_plain).map(|path| path.components().collect());
    path.ok_or_else(|| unsound(format!("the archive names {name:?}")))
}

struct Receiver<'a> {
    folder: &'a Folder,
    staging: &'a Path,
    arrivals: Arrivals,
    buffers: [Vec<u8>; 2],
}

impl Receiver<'_> {
    fn read(&mut self, stream: &mut dyn Read) -> io::Result<()> {
        let mut archive = tar::Archive::new(stream);
        let mut entries = archive.entries()?;
        let top = entries.next().transpose()?.filter(|top| top.header().entry_type().is_dir());
        let top = top.map(|top| Path::new("/").join(OsStr::from_bytes(&top.path_bytes())));
        let top = top.filter(|top| Path::new(WORKSPACE).starts_with(top));
        let top = top.ok_or_else(|| unsound("the archive does not start with the workspace"))?;
        for entry in entries {
            let mut entry = entry?;
            let (path, kind) = (inside(&top, &entry.path_bytes())?, entry.header().entry_type());
            let Some(parent) = path.parent() else { continue };
            if self.folder.hides(&path) {
                continue;
            }
            let is_in_a_folder = parent.as_os_str().is_empty()
                || self.arrivals.get(parent).is_some_and(|parent| parent.outline == Outline::Folder);
            if !is_in_a_folder || self.arrivals.contains_key(&path) {
                return Err(unsound(format!("the archive has {path:?} twice, or in no folder")));
            }
            // Readable for capture, and never set-uid.
            let mode = entry.header().mode()? & 0o777 | 0o400;
            let (mut size, written) = (entry.size(), entry.header().mtime().unwrap_or(0));
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            let content = match kind {
                EntryType::Directory => Content::Folder,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    self.file(&path, mode, size, &mut entry)?
                }
                EntryType::Symlink => self.link(&path, Path::new(OsStr::from_bytes(&target)))?,
                EntryType::Link => {
                    let Some(first) = self.first_name(&inside(&top, &target)?)? else { continue };
                    if first.is_symlink() {
                        self.link(&path, &fs::read_link(first)?)?
                    } else {
                        size = first.metadata()?.len();
                        self.file(&path, mode, size, &mut File::open(first)?)?
                    }
                }
                // Pipes and devices hold no data.
                _ => continue,
            };
            let outline = if kind.is_dir() { Outline::Folder } else { Outline::File(size, written) };
            self.arrivals.insert(path, Arrival { outline, content });
        }
        // An archive ends with two empty blocks, and the reader has stopped after the first.
        let (stream, mut last) = (archive.into_inner(), [1; 512]);
        if stream.read_exact(&mut last).is_err() || last != [0; 512] {
            return Err(unsound("the archive was cut short"));
        }
        io::copy(&mut stream.take(1 << 20), &mut io::sink()).map(drop)
    }

    /// Where the content is of the file that a hard link is another name for.
    fn first_name(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        match self.arrivals.get(path).map(|arrival| &arrival.content) {
            Some(Content::Staged(file)) => Ok(Some(file.clone())),
            Some(Content::Same(_)) => Ok(Some(self.folder.top.join(path))),
            Some(Content::Folder) => {
                Err(unsound(format!("the archive has a hard link to the folder {path:?}")))
            }
            None if self.folder.hides(path) => {
                Err(unsound(format!("the archive has a hard link to {path:?}")))
            }
            // Another name for a pipe.
            None => Ok(None),
        }
    }

    fn next_staged(&self) -> PathBuf {
        self.staging.join(self.arrivals.len().to_string())
    }

    fn link(&self, path: &Path, target: &Path) -> io::Result<Content> {
        let here = lstat_within(&self.folder.top, path).map_err(io::Error::other)?;
        let is_same = || {
            fs::read_link(self.folder.top.join(path)).is_ok_and(|old| old.as_os_str() == target.as_os_str())
        };
        match here {
            Some(here) if is_same() => Ok(Content::Same(Stamp::of(&here))),
            _ => symlink(target, self.next_staged()).map(|()| Content::Staged(self.next_staged())),
        }
    }

    /// Compares as it reads, so that an unchanged file costs no write.
    fn file(&mut self, path: &Path, mode: u32, size: u64, content: &mut dyn Read) -> io::Result<Content> {
        let here = lstat_within(&self.folder.top, path).map_err(io::Error::other)?;
        let here = here.filter(|here| here.is_file() && here.len() == size && here.mode() & 0o777 == mode);
        let staged = self.next_staged();
        let [theirs, ours] = &mut self.buffers;
        let mut read_so_far: Box<dyn Read> = Box::new(io::empty());
        if let Some((here, mut file)) =
            here.and_then(|here| Some((here, File::open(self.folder.top.join(path)).ok()?)))
        {
            let mut matched = 0;
            let count = loop {
                let count = content.read(theirs)?;
                if count == 0 && matched == size {
                    return Ok(Content::Same(Stamp::of(&here)));
                }
                if count == 0
                    || file.read_exact(&mut ours[..count]).is_err()
                    || ours[..count] != theirs[..count]
                {
                    break count;
                }
                matched += count as u64;
            };
            file.rewind()?;
            read_so_far = Box::new(file.take(matched).chain(&theirs[..count]));
        }
        let mut copy = File::create_new(&staged)?;
        if io::copy(&mut read_so_far.chain(content), &mut copy)? != size {
            return Err(unsound("the archive was cut short"));
        }
        copy.set_permissions(Permissions::from_mode(mode))?;
        Ok(Content::Staged(staged))
    }
}
