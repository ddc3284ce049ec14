//! Folder marks: each tracked folder's inode and ctime, from when it held only its tracked files.
//!
//! Adding, removing or renaming a name moves its folder's ctime, which no process can set. So a folder
//! that still has its mark need not be listed.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;
use strawpot_fs::{Context, boot_id, in_parallel, keeps_folder_times};

use super::Index;
use crate::Result;
use crate::command::{records, to_path};

/// The name of the file of marks, which lies beside the index.
const FILE: &str = "strawpot-folders";

#[derive(Default)]
pub(crate) struct FolderMarks(HashSet<Vec<u8>>);

fn mark(folder: &[u8], found: &Metadata) -> Vec<u8> {
    let stat = format!("{} {} {}.{} ", found.dev(), found.ino(), found.ctime(), found.ctime_nsec());
    [stat.as_bytes(), folder].concat()
}

impl FolderMarks {
    /// Records the marks of a checkout that is exactly as `index` says.
    pub(crate) fn write(index: &Index, work_tree: &Path, index_dir: &Path) -> Result<()> {
        if !keeps_folder_times(work_tree) {
            return Ok(());
        }
        let path = index_dir.join(FILE);
        let write = || {
            let mut file = File::create(&path)?;
            file.write_all(&boot_id())?;
            // A change within this tick of the clock would leave a folder's time as it is.
            let now = file.metadata().map(|now| (now.ctime(), now.ctime_nsec()))?;
            let folders = Vec::from_iter(index.folders(0..index.len()));
            let marks = in_parallel(&Vec::from_iter(folders.chunks(256)), |folders| {
                let settled = folders.iter().filter_map(|folder| {
                    let found = fs::symlink_metadata(work_tree.join(to_path(folder))).ok()?;
                    ((found.ctime(), found.ctime_nsec()) < now)
                        .then(|| [mark(folder, &found), vec![0]].concat())
                });
                settled.collect::<Vec<_>>().concat()
            });
            file.write_all(&marks.concat())
        };
        Ok(write().doing("write", &path)?)
    }

    /// `None` without marks from this boot: after a power cut, a folder's ctime may not match its content.
    pub(crate) fn read(index_dir: &Path) -> Option<Self> {
        let text = fs::read(index_dir.join(FILE)).ok()?;
        let marks = text.strip_prefix(&boot_id()[..])?;
        // A last record without its terminator was cut short.
        let complete = marks.rsplit_once_str("\0").map_or(&b""[..], |(complete, _)| complete);
        Some(Self(records(complete).map(<[u8]>::to_vec).collect()))
    }

    /// Marks only save time, so it does not matter if this fails.
    pub(crate) fn copy(from_index_dir: &Path, to_index_dir: &Path) {
        let _ = fs::copy(from_index_dir.join(FILE), to_index_dir.join(FILE));
    }

    pub(super) fn is_unchanged(&self, folder: &[u8], found: &Metadata) -> bool {
        self.0.contains(&mark(folder, found))
    }
}
