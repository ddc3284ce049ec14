//! Streaming tar archives to and from a container, in constant memory. The container need not be running.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures_util::{StreamExt, TryStreamExt, stream};
use strawpot_fs::{Context as _, Result, walk};
use strawpot_orchestrator::{StrategyResult, blocking};
use tar::{EntryType, Header};
use tokio::io::DuplexStream;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::handle::Container;
use crate::engine::found;
use crate::settings::Ids;

const CHUNK: usize = 1 << 18;
/// Owns the read-only copies: with no capabilities, even root cannot change another's files.
const NOBODY: Ids = Ids { uid: 65533, gid: 65533 };

/// Unpacks, in `folder`, what `pack` adds. `pack` may block.
pub(crate) async fn upload<T: Send + 'static>(
    container: &Container,
    folder: &str,
    pack: impl FnOnce(&mut Packer) -> Result<T> + Send + 'static,
) -> StrategyResult<T> {
    let (writer, reader) = tokio::io::duplex(CHUNK);
    let mut packer = Packer(tar::Builder::new(BufWriter::with_capacity(CHUNK, SyncIoBridge::new(writer))));
    let packing = blocking(move || {
        Ok(pack(&mut packer).and_then(|packed| {
            let ended = packer.0.into_inner().and_then(|mut writer| io::Write::flush(&mut writer));
            ended.doing("send", Path::new("the archive")).map(|()| packed)
        }))
    });
    let options = UploadToContainerOptions { path: folder.to_owned(), ..Default::default() };
    let body = bollard::body_try_stream(ReaderStream::with_capacity(reader, CHUNK));
    let api = container.engine.patient();
    let (packed, sent) = tokio::join!(packing, api.upload_to_container(&container.name, Some(options), body));
    match (packed?, sent) {
        (Err(error), _) if error.cause.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        (_, Err(error)) => Err(container.failed("copy files to", &error)),
        (packed, Ok(())) => Ok(packed?),
    }
}

/// Gives `read` an archive of `path`; `None` if there is no such path. `read` may block.
pub(crate) async fn download<T: Send + 'static>(
    container: &Container,
    path: &str,
    read: impl FnOnce(&mut dyn Read) -> StrategyResult<T> + Send + 'static,
) -> StrategyResult<Option<T>> {
    let options = DownloadFromContainerOptions { path: path.to_owned() };
    let mut chunks =
        container.engine.patient().download_from_container(&container.name, Some(options)).boxed();
    let first =
        found(chunks.try_next().await).map_err(|error| container.failed("copy files from", &error))?;
    let Some(first) = first else { return Ok(None) };
    let chunks = stream::iter(first.map(Ok)).chain(chunks).map_err(io::Error::other);
    let reader = SyncIoBridge::new(StreamReader::new(chunks));
    blocking(move || read(&mut BufReader::with_capacity(CHUNK, reader)).map(Some)).await
}

/// Writes an archive. A `place` is a path in it, whether or not it starts with a slash.
pub(crate) struct Packer(tar::Builder<BufWriter<SyncIoBridge<DuplexStream>>>);

fn header(kind: EntryType, mode: u32, owner: Ids) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o777);
    header.set_uid(owner.uid.into());
    header.set_gid(owner.gid.into());
    header.set_size(0);
    header.set_mtime(std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()));
    header
}

fn relative(place: &Path) -> &Path {
    place.strip_prefix("/").unwrap_or(place)
}

impl Packer {
    pub(super) fn add_folder(&mut self, place: &Path, owner: Ids) -> Result<()> {
        self.0
            .append_data(&mut header(EntryType::Directory, 0o755, owner), relative(place), io::empty())
            .doing("send", place)
    }

    pub(super) fn add_text(&mut self, place: &Path, text: &str) -> Result<()> {
        let mut header = header(EntryType::Regular, 0o644, Ids::ROOT);
        header.set_size(text.len() as u64);
        self.0.append_data(&mut header, relative(place), text.as_bytes()).doing("send", place)
    }

    /// Adds a file of `size` bytes that only its `owner` can read.
    pub(super) fn add_private(
        &mut self,
        place: &Path,
        size: u64,
        content: impl Read,
        owner: Ids,
    ) -> Result<()> {
        let mut header = header(EntryType::Regular, 0o600, owner);
        header.set_size(size);
        self.0.append_data(&mut header, relative(place), content).doing("send", place)
    }

    /// Adds `source` and all below it, for anyone to read and no one to change.
    pub(super) fn add_read_only(&mut self, source: &Path, place: &Path) -> Result<()> {
        walk(source, |file, metadata| {
            let mode = if metadata.is_dir() || metadata.mode() & 0o100 != 0 { 0o755 } else { 0o644 };
            let mut place = place.to_owned();
            place.extend(file.strip_prefix(source).unwrap_or(Path::new("")));
            self.add(file, metadata, &place, mode, NOBODY).map(|()| true)
        })
    }

    /// Adds one file, link or folder. Sockets, pipes and devices hold no data and are passed over.
    pub(crate) fn add(
        &mut self,
        file: &Path,
        metadata: &Metadata,
        place: &Path,
        mode: u32,
        owner: Ids,
    ) -> Result<()> {
        let mut header = header(EntryType::Regular, mode, owner);
        header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
        let added = if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            self.0.append_data(&mut header, relative(place), io::empty())
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            std::fs::read_link(file).and_then(|target| self.add_link(header, relative(place), &target))
        } else if metadata.is_file() {
            header.set_size(metadata.len());
            // Exactly as long as the header says, even if the file is being changed.
            let content = File::open(file).map(|opened| opened.chain(io::repeat(0)).take(metadata.len()));
            content.and_then(|content| self.0.append_data(&mut header, relative(place), content))
        } else {
            Ok(())
        };
        added.doing("send", file)
    }

    /// `append_link` would tidy a short target, and git would see `a//b` or `a/./b` as changed.
    fn add_link(&mut self, mut header: Header, place: &Path, target: &Path) -> io::Result<()> {
        match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
            Ok(()) => self.0.append_data(&mut header, place, io::empty()),
            Err(_) => self.0.append_link(&mut header, place, target),
        }
    }
}
