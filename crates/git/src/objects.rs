//! Writing objects that were put together in memory.

use std::io::Write;

use gix::objs::Kind;
use gix::odb::pack::data::{Version, entry::Header, header};

use crate::{Error, Oid, Repository, Result};

impl Repository {
    pub(crate) fn hash_object(&self, kind: Kind, content: &[u8]) -> Result<Oid> {
        let id = gix::objs::compute_hash(self.hash_kind(), kind, content);
        id.map(Oid).map_err(|error| Error::unreadable("a new object", error))
    }

    /// Writes `objects` through git, which sets their permissions, and syncs each before it has a name.
    pub(crate) fn store_objects(&self, kind: Header, objects: &[Vec<u8>]) -> Result<()> {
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
            let mut hasher = gix::hash::hasher(self.hash_kind());
            hasher.update(&pack);
            pack.extend(hasher.try_finalize().map_err(std::io::Error::other)?.as_slice());
            Ok::<_, std::io::Error>(pack)
        };
        let pack = pack().map_err(|error| Error::unreadable("the new objects", error))?;
        self.git("unpack-objects -q").input(pack).run().map(drop)
    }
}
