//! Where objects are kept, and writing those that were put together in memory.

use std::io::Write;
use std::path::PathBuf;

use bstr::ByteSlice;
use gix::objs::Kind;
use gix::odb::pack::data::{Version, entry::Header, header};
use strawpot_fs::read_if_exists;

use crate::command::to_path;
use crate::{Error, Oid, Repository, Result};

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

/// Writes `objects` through git, which sets their permissions, and syncs each before it has a name.
pub(crate) fn store(repository: &Repository, kind: Header, objects: &[Vec<u8>]) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let pack = || {
        let count = objects.len().try_into().map_err(std::io::Error::other)?;
        let mut pack = header::encode(Version::V2, count).to_vec();
        for object in objects {
            kind.write_to(object.len() as u64, &mut pack)?;
            let mut packer =
                gix::zlib::stream::deflate::Write::new(&mut pack, gix::zlib::Compression::BEST_SPEED);
            packer.write_all(object).and_then(|()| packer.flush())?;
        }
        let mut hasher = gix::hash::hasher(repository.hash_kind());
        hasher.update(&pack);
        pack.extend(hasher.try_finalize().map_err(std::io::Error::other)?.as_slice());
        Ok::<_, std::io::Error>(pack)
    };
    let pack = pack().map_err(|error| Error::unreadable("the new objects", error))?;
    repository.git("unpack-objects -q").input(pack).run().map(drop)
}
