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

#[cfg(test)]
mod tests {
    use super::super::apply::apply;
    use super::super::ledger::Ledger;
    use super::*;

    /// Each entry is a kind, a name that is taken as it is, and the content or the link's target.
    fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, name, text) in [(EntryType::Directory, "workspace/", "")].iter().chain(entries) {
            let mut header = tar::Header::new_gnu();
            let content = if kind.is_file() { text } else { "" };
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(if kind.is_file() { "" } else { text }).unwrap();
            header.set_entry_type(*kind);
            header.set_mode(0o4644);
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    struct Bench {
        root: tempfile::TempDir,
        ledger: Ledger,
    }

    impl Bench {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            ["top", "outside"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
            Self { root, ledger: Ledger::default() }
        }

        fn fetch(&mut self, mut archive: &[u8]) -> Result<Vec<PathBuf>> {
            let folder = Folder { top: self.root.path().join("top"), hidden: Vec::new() };
            let staging = tempfile::tempdir_in(self.root.path()).unwrap();
            apply(receive(&mut archive, &folder, staging.path())?, &folder, &mut self.ledger)
        }

        fn names(&self, folder: &str) -> String {
            let files = strawpot_fs::children(&self.root.path().join(folder)).unwrap();
            files.iter().map(|file| file.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
        }
    }

    #[test]
    fn nothing_is_written_outside_the_folder() {
        use EntryType::{Char, Directory, Link, Regular, Symlink};
        let mut bench = Bench::new();
        let refused: [&[_]; 5] = [
            &[(Regular, "workspace/../outside/x", "x")],
            &[(Regular, "/outside/x", "x")],
            &[(Symlink, "workspace/link", "../outside"), (Regular, "workspace/link/x", "x")],
            &[(Directory, "workspace/link", ""), (Symlink, "workspace/link", "../outside")],
            &[(Link, "workspace/x", "../outside/x")],
        ];
        for entries in refused {
            assert!(bench.fetch(&archive(entries)).is_err(), "{entries:?}");
        }
        bench
            .fetch(&archive(&[(Symlink, "workspace/a", "../outside"), (Char, "workspace/device", "")]))
            .unwrap();
        bench.fetch(&archive(&[(Directory, "workspace/a", ""), (Regular, "workspace/a/x", "x")])).unwrap();
        assert_eq!([bench.names("top"), bench.names("top/a"), bench.names("outside")], ["a", "x", ""]);
        assert_eq!(bench.root.path().join("top/a/x").metadata().unwrap().mode() & 0o7777, 0o644);
    }

    #[test]
    fn an_archive_that_is_cut_anywhere_changes_nothing() {
        let mut bench = Bench::new();
        bench.fetch(&archive(&[(EntryType::Regular, "workspace/old", "old")])).unwrap();
        let whole = archive(&[
            (EntryType::Regular, "workspace/a", "aaa"),
            (EntryType::Link, "workspace/b", "workspace/a"),
        ]);
        for length in (0..whole.len()).step_by(128).chain([1025]) {
            assert!(bench.fetch(&whole[..length]).is_err(), "{length}");
            assert_eq!(bench.names("top"), "old");
        }
        bench.fetch(&whole).unwrap();
        assert_eq!(bench.names("top"), "a b");
        assert_eq!(fs::read(bench.root.path().join("top/b")).unwrap(), b"aaa");
    }

    #[test]
    fn podman_names_the_top_folder_differently() {
        let (mut bench, entries) =
            (Bench::new(), [(EntryType::Directory, "/", ""), (EntryType::Regular, "/a", "a")]);
        bench.fetch(&archive(&entries)[512..]).unwrap();
        assert_eq!(bench.names("top"), "a");
    }

    #[test]
    fn a_late_difference_in_a_large_file_is_found() {
        let mut bench = Bench::new();
        for ending in ["a", "b"] {
            let content = "x".repeat(200_000) + ending;
            bench.fetch(&archive(&[(EntryType::Regular, "workspace/big", &content)])).unwrap();
            assert!(fs::read_to_string(bench.root.path().join("top/big")).unwrap() == content);
        }
    }
}
