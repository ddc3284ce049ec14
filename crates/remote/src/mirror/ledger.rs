//! What the mirror and the far side held when they last agreed, and what has changed here since.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{read_json, walk, write_json};
use strawpot_git::{Change, Oid};
use strawpot_orchestrator::StrategyResult;

use super::{INDEX, Mirror, OWN_FOLDER};

const FILE: &str = "ledger.json";

/// Tells a file on this machine from any later version of it: its size, inode, and the time of its last change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    /// `None` for anything but a file or a link.
    pub(super) fn of(found: &Metadata) -> Option<Self> {
        (found.is_file() || found.is_symlink())
            .then(|| Self(found.len(), found.ino(), found.ctime(), found.ctime_nsec()))
    }
}

/// What both sides have at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Known {
    Absent,
    /// What the base has there. Each side has checked that out by itself.
    CheckedOut(Stamp),
    /// One side has sent it to the other.
    Copy(Stamp),
}

impl Known {
    pub(super) fn from_stamp(stamp: Option<Stamp>) -> Self {
        stamp.map_or(Self::Absent, Self::Copy)
    }

    fn stamp(self) -> Option<Stamp> {
        if let Self::CheckedOut(stamp) | Self::Copy(stamp) = self { Some(stamp) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) origin: Oid,
    pub(super) seen: Oid,
    /// Whether the far side has been given a workspace.
    pub(super) was_sent: bool,
    /// False for the replacement of a lost mirror, until something has been fetched.
    pub(super) is_complete: bool,
    #[serde(with = "by_path")]
    pub(super) paths: BTreeMap<PathBuf, Known>,
    pub(super) index: Option<Stamp>,
    /// The part of `seen` that is not in the mirror yet: we were cut short, or both sides have changed it.
    pub(super) owed: Vec<Change>,
    /// The caches and ignored repositories that were there when `setup` ended.
    #[serde(with = "strawpot_fs::raw::list")]
    pub(super) provided: Vec<PathBuf>,
}

impl Ledger {
    pub(super) fn new(origin: Oid) -> Self {
        let (paths, owed, provided) = Default::default();
        Self { origin, seen: origin, was_sent: false, is_complete: true, paths, index: None, owed, provided }
    }

    pub(super) fn load(folder: &Path) -> StrategyResult<Option<Self>> {
        Ok(read_json(&folder.join(FILE))?)
    }

    pub(super) fn save(&self, folder: &Path) -> StrategyResult<()> {
        Ok(write_json(&folder.join(FILE), self)?)
    }

    /// The stamp that the file at `path` has unless it was changed here.
    pub(super) fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.paths.get(path)?.stamp()
    }
}

impl Mirror<'_> {
    /// Every file and link that the far side should have too.
    pub(super) fn scan(&self) -> StrategyResult<BTreeMap<PathBuf, Stamp>> {
        let mut found = BTreeMap::new();
        walk(self.top, |file, metadata| {
            let path = file.strip_prefix(self.top).unwrap_or(file);
            let is_own = [OWN_FOLDER, INDEX, ".git/objects"].iter().any(|own| path == Path::new(own));
            let is_lock = path.starts_with(".git") && path.extension().is_some_and(|end| end == "lock");
            let counts = !is_own && !is_lock && !self.extent.hides(path);
            found.extend(Stamp::of(metadata).filter(|_| counts).map(|stamp| (path.to_owned(), stamp)));
            Ok(counts)
        })?;
        Ok(found)
    }

    /// Each path that has been changed here, with its stamp unless it is gone.
    pub(super) fn changes(&self) -> StrategyResult<Vec<(PathBuf, Option<Stamp>)>> {
        let here = self.scan()?;
        let deleted = self
            .ledger
            .paths
            .iter()
            .filter(|(path, known)| **known != Known::Absent && !here.contains_key(*path));
        let mut changes = Vec::from_iter(deleted.map(|(path, _)| (path.clone(), None)));
        let changed = here.into_iter().filter(|(path, stamp)| self.ledger.stamp(path) != Some(*stamp));
        changes.extend(changed.map(|(path, stamp)| (path, Some(stamp))));
        Ok(changes)
    }

    pub(crate) fn has_changes(&self) -> StrategyResult<bool> {
        Ok(!self.changes()?.is_empty() || self.stamp(INDEX.as_ref())? != self.ledger.index)
    }
}

/// JSON has only text for keys, and a path may be any bytes.
mod by_path {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Known, PathBuf, Serialize};

    #[derive(Serialize, Deserialize)]
    struct Row(#[serde(with = "strawpot_fs::raw")] PathBuf, Known);

    pub(super) fn serialize<S: Serializer>(
        paths: &BTreeMap<PathBuf, Known>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(paths.iter().map(|(path, known)| Row(path.clone(), *known)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<PathBuf, Known>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|Row(path, known)| (path, known)).collect())
    }
}
