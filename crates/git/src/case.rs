//! Renames that change only the case of a name, on a disk that takes both names for one file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::{Change, Repository};

fn folded(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().to_lowercase()
}

impl Repository {
    /// Those of `paths` that the disk takes for one of `others`.
    pub(crate) fn same_on_disk<P: AsRef<Path>>(
        &self,
        paths: impl Iterator<Item = P>,
        others: impl Iterator<Item = P>,
    ) -> BTreeSet<PathBuf> {
        if !self.config_flag("core.ignorecase") {
            return BTreeSet::new();
        }
        let others: BTreeSet<_> = others.map(|path| folded(path.as_ref())).collect();
        paths.map(|path| path.as_ref().to_owned()).filter(|path| others.contains(&folded(path))).collect()
    }

    /// The paths that `changes` add, and that are only another spelling of one that they delete.
    #[doc(hidden)]
    pub fn respelled(&self, changes: &[Change]) -> BTreeSet<PathBuf> {
        let added = changes.iter().filter(|change| change.before.is_none()).map(|change| &change.path);
        let deleted = changes.iter().filter(|change| change.after.is_none()).map(|change| &change.path);
        self.same_on_disk(added, deleted)
    }
}
