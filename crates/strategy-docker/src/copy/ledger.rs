//! What the folder and the volume held when they last agreed.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strawpot_fs::{read_json, walk, write_json};
use strawpot_orchestrator::StrategyResult;

use crate::digest::add_content;

/// Tells a file on this host from any later version of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stamp {
    Folder,
    /// Size, inode, and the time of the last change.
    File(u64, u64, i64, i64),
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self::Folder;
        }
        Self::File(metadata.len(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    }
}

/// What an archive tells of a file without its content. That is too little to prove it unchanged,
/// so it is only asked about files that were changed here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Outline {
    Folder,
    /// Size, and the second of the last write. A link has no size.
    File(u64, u64),
}

impl Outline {
    pub(super) fn of(metadata: &Metadata) -> Self {
        if metadata.is_dir() {
            return Self::Folder;
        }
        Self::File(
            if metadata.is_file() { metadata.len() } else { 0 },
            metadata.mtime().try_into().unwrap_or(0),
        )
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Agreed {
    pub(super) here: Stamp,
    pub(super) there: Outline,
    /// Of a file that was so new that a later write of the same size could have left its outline as it was.
    #[serde(default)]
    digest: Option<u64>,
}

impl Agreed {
    /// `file` has the content that both sides had at the time `as_of`, in seconds since the epoch.
    pub(super) fn new(file: &Path, here: Stamp, there: Outline, as_of: u64) -> Self {
        let is_new = matches!(there, Outline::File(1.., written) if written.saturating_add(1) >= as_of);
        Self { here, there, digest: is_new.then(|| digest_of(file)).flatten() }
    }

    /// Whether the volume still has that version, now that it has `outline` and what was `staged` from it.
    pub(super) fn is_still_there(&self, outline: Outline, staged: Option<&Path>) -> bool {
        self.there == outline
            && self.digest.zip(staged).is_none_or(|(digest, file)| digest_of(file) == Some(digest))
    }
}

fn digest_of(file: &Path) -> Option<u64> {
    let mut digest = Sha256::new();
    add_content(&mut digest, file).ok()?;
    digest.finalize().first_chunk().copied().map(u64::from_le_bytes)
}

#[derive(Default)]
pub(super) struct Ledger {
    file: PathBuf,
    /// In seconds since the epoch. Whatever is sent or fetched with this ledger is read later.
    pub(super) loaded_at: u64,
    pub(super) entries: BTreeMap<PathBuf, Agreed>,
    /// An upload has begun and not ended, so the volume may hold parts of the files changed here.
    pub(super) sending: bool,
    /// When the container stopped, if it was fetched afterwards.
    pub(super) fetched_after: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    #[serde(with = "strawpot_fs::raw::list")]
    paths: Vec<PathBuf>,
    agreed: Vec<Agreed>,
    sending: bool,
    fetched_after: Option<String>,
}

impl Ledger {
    pub(super) fn load(file: PathBuf) -> StrategyResult<Self> {
        let Stored { paths, agreed, sending, fetched_after } = read_json(&file)?.unwrap_or_default();
        let loaded_at = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Ok(Self { file, loaded_at, entries: paths.into_iter().zip(agreed).collect(), sending, fetched_after })
    }

    pub(super) fn save(&self) -> StrategyResult<()> {
        let (paths, agreed) = self.entries.clone().into_iter().unzip();
        let stored =
            Stored { paths, agreed, sending: self.sending, fetched_after: self.fetched_after.clone() };
        Ok(write_json(&self.file, &stored)?)
    }

    pub(super) fn here(&self, path: &Path) -> Option<Stamp> {
        self.entries.get(path).map(|agreed| agreed.here)
    }
}

/// The environment's folder.
#[derive(Clone)]
pub(super) struct Folder {
    pub(super) top: PathBuf,
    /// Where the container has other volumes, which are no part of the work.
    pub(super) hidden: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// Its files, links and folders, by their paths from the top.
    pub(super) fn scan(&self) -> strawpot_fs::Result<BTreeMap<PathBuf, Stamp>> {
        let mut found = BTreeMap::new();
        walk(&self.top, |file, metadata| {
            let path = file.strip_prefix(&self.top).unwrap_or(file);
            let counts =
                (metadata.is_dir() || metadata.is_file() || metadata.is_symlink()) && !self.hides(path);
            if counts && file != self.top {
                found.insert(path.to_owned(), Stamp::of(metadata));
            }
            Ok(counts)
        })?;
        Ok(found)
    }
}
