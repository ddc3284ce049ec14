//! The times that a checkout's files are given, so that a build cache can tell which have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A modification time for every file of a checkout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTimes {
    usual: SystemTime,
    /// The later times of some files and folders.
    #[serde(with = "as_list")]
    later: BTreeMap<PathBuf, SystemTime>,
}

impl FileTimes {
    /// The same `time` for all.
    #[doc(hidden)]
    pub fn all(time: SystemTime) -> Self {
        Self { usual: time, later: BTreeMap::new() }
    }

    /// Gives a later `time` to what lies at and below `paths`.
    #[doc(hidden)]
    pub fn advance(&mut self, paths: impl IntoIterator<Item = PathBuf>, time: SystemTime) {
        self.later.extend(paths.into_iter().map(|path| (path, time)));
    }

    /// The time for the file at `path`.
    pub fn of(&self, path: &Path) -> SystemTime {
        path.ancestors().filter_map(|above| self.later.get(above)).copied().max().unwrap_or(self.usual)
    }

    /// The time for a folder: when anything in it last changed.
    pub(crate) fn of_folder(&self, folder: &Path) -> SystemTime {
        let inside = self.later.range(folder.to_owned()..).take_while(|(path, _)| path.starts_with(folder));
        inside.map(|(_, time)| *time).fold(self.of(folder), SystemTime::max)
    }
}

/// A path is bytes, and so cannot be a key in JSON.
mod as_list {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Dated(#[serde(with = "strawpot_fs::raw")] PathBuf, SystemTime);

    type Times = BTreeMap<PathBuf, SystemTime>;

    pub(super) fn serialize<S: Serializer>(times: &Times, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(times.iter().map(|(path, time)| Dated(path.clone(), *time)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Times, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().map(|Dated(path, time)| (path, time)).collect())
    }
}
