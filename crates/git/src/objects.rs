//! Where objects are kept, and writing those that were put together in memory.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use gix::objs::Kind;
use gix::odb::pack::data::{Version, entry::Header, header};
use strawpot_fs::{Context, in_parallel, kill_point, read_if_exists, set_modified};

use crate::command::{Git, to_path};
use crate::private::{alternates_line, is_partial};
use crate::{Error, Oid, Repository, Result, permissions};

/// As in git: fewer objects than this are stored loose.
const UNPACK_LIMIT: usize = 100;

/// See [`Repository::object_dirs`].
pub(crate) fn dirs(repository: &Repository) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut pending = vec![repository.common_dir().join("objects")];
    while let Some(folder) = pending.pop() {
        let is_known = |real: PathBuf| {
            found.iter().any(|known: &PathBuf| known.canonicalize().is_ok_and(|known| known == real))
        };
        if folder.canonicalize().is_ok_and(|real| !is_known(real)) {
            let alternates = read_if_exists(&folder.join("info/alternates"))?.unwrap_or_default();
            let lenders = alternates.lines().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            pending.extend(lenders.map(|lender| folder.join(to_path(lender))));
            found.push(folder);
        }
    }
    Ok(found)
}

pub(crate) fn hash(repository: &Repository, kind: Kind, content: &[u8]) -> Result<Oid> {
    let id = gix::objs::compute_hash(repository.hash_kind(), kind, content);
    id.map(Oid).map_err(|error| Error::unreadable("a new object", error))
}

/// Writes `objects`, each on the disk before it has a name: loose if they are few, and else as a pack.
pub(crate) fn store(repository: &Repository, kind: Kind, objects: &[Vec<u8>]) -> Result<()> {
    if objects.len() < UNPACK_LIMIT {
        return in_parallel(objects, |object| store_loose(repository, kind, object))
            .into_iter()
            .try_for_each(|id| id.map(drop));
    }
    let kind = if kind == Kind::Commit { Header::Commit } else { Header::Tree };
    let pack = || {
        let count = objects.len().try_into().map_err(std::io::Error::other)?;
        let mut pack = header::encode(Version::V2, count).to_vec();
        for object in objects {
            kind.write_to(object.len() as u64, &mut pack)?;
            deflate(object, &mut pack)?;
        }
        let mut hasher = gix::hash::hasher(repository.hash_kind());
        hasher.update(&pack);
        pack.extend(hasher.try_finalize().map_err(std::io::Error::other)?.as_slice());
        Ok::<_, std::io::Error>(pack)
    };
    let pack = pack().map_err(|error| Error::unreadable("the new objects", error))?;
    receiver(repository, objects.len()).input(pack).run().map(drop)
}

/// Writes one object, as git would.
pub(crate) fn store_loose(repository: &Repository, kind: Kind, content: &[u8]) -> Result<Oid> {
    let (id, top) = (hash(repository, kind, content)?, repository.folder_for_objects());
    let hex = id.to_string();
    let (folder, file) = (top.join(&hex[..2]), top.join(&hex[..2]).join(&hex[2..]));
    // A new time keeps `git gc` from taking one that is there already. An empty one is what a power cut left.
    if file.metadata().is_ok_and(|found| found.len() > 0) && set_modified(&file, SystemTime::now()).is_ok() {
        return Ok(id);
    }
    kill_point("object");
    let write = || {
        let mut compressed = Vec::new();
        deflate(
            &[&gix::objs::encode::loose_header(kind, content.len() as u64), content].concat(),
            &mut compressed,
        )?;
        let mut draft = tempfile::Builder::new()
            .prefix("tmp_obj_")
            .permissions(Permissions::from_mode(0o444))
            .tempfile_in(&top)?;
        draft.write_all(&compressed)?;
        if !repository.has_scratch_objects() {
            draft.as_file().sync_data()?;
        }
        fs::create_dir_all(&folder)?;
        permissions::make_shared(repository, [&folder, draft.path()]);
        Ok::<_, std::io::Error>(draft.persist(&file).map(drop)?)
    };
    write().doing("write", &file)?;
    Ok(id)
}

fn deflate(bytes: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
    let mut packer = gix::zlib::stream::deflate::Write::new(out, gix::zlib::Compression::BEST_SPEED);
    packer.write_all(bytes).and_then(|()| packer.flush())
}

/// The command that stores a pack of `count` objects from its input.
pub(crate) fn receiver(repository: &Repository, count: usize) -> Git {
    repository.git(if count < UNPACK_LIMIT { "unpack-objects -q" } else { "index-pack --stdin" })
}

/// How many objects the pack in `file` has.
pub(crate) fn count_in_pack(file: &Path) -> Result<usize> {
    let mut header = [0; 12];
    File::open(file).and_then(|mut opened| opened.read_exact(&mut header)).doing("read", file)?;
    let [.., a, b, c, d] = header;
    Ok(u32::from_be_bytes([a, b, c, d]) as usize)
}

/// A temporary folder of objects, which borrows those of a repository.
pub(crate) struct ScratchObjects {
    pub(crate) lender: Repository,
    folder: tempfile::TempDir,
}

impl ScratchObjects {
    /// `None` for a partial clone, which must keep what it fetches, and where gix would misread a relative alternate.
    pub(crate) fn new(lender: &Repository) -> Option<Self> {
        let is_relative = |folder: &PathBuf| folder.components().any(|part| part == Component::ParentDir);
        if is_partial(lender) || dirs(lender).ok()?.iter().any(is_relative) {
            return None;
        }
        let folder = tempfile::tempdir().ok()?;
        let top = folder.path();
        fs::create_dir(top.join("pack")).and_then(|()| fs::create_dir(top.join("info"))).ok()?;
        fs::write(top.join("info/alternates"), alternates_line(lender)).ok()?;
        Some(Self { lender: lender.clone(), folder })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn open(&self) -> Result<gix::odb::Store> {
        let (folder, hash) = (self.folder().to_owned(), self.lender.hash_kind());
        let store = gix::odb::Store::at_opts(folder, hash, &mut std::iter::empty(), Default::default());
        Ok(store.doing("open", self.folder())?)
    }
}

impl Repository {
    /// In a view with scratch objects: gives the repository itself those that `head` needs beyond `known`.
    #[doc(hidden)]
    pub fn keep_history(&self, head: Oid, known: Oid) -> Result<()> {
        if !self.has_scratch_objects() {
            return Ok(());
        }
        let pack = tempfile::NamedTempFile::new().doing("create a file in", &std::env::temp_dir())?;
        let open = || pack.reopen().doing("open", pack.path());
        let git = self.git("pack-objects --quiet --revs --local --delta-base-offset --stdout");
        git.input(format!("{head}\n^{known}\n").into_bytes()).run_into(open()?)?;
        receiver(self.lasting(), count_in_pack(pack.path())?).run_on(open()?)
    }
}
