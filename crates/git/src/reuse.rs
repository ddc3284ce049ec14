//! Reusing a finished checkout's files, which are compared with an index that its agent never had.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use strawpot_fs::{Context, lstat, read_if_exists, remove_within, same_mount};

use crate::command::to_path;
use crate::index::{FolderMarks, Index, Scan};
use crate::{Error, Files, Oid, Repository, Result, Wear};

/// The mode, owner and extended attributes that a folder gets when it is created here.
struct NewFolder {
    folder: Metadata,
    xattr_list_size: usize,
}

fn xattr_list_size(folder: &Path) -> usize {
    rustix::fs::llistxattr(folder, &mut [0_u8; 0][..]).unwrap_or(0)
}

impl NewFolder {
    fn probe(beside: &Path) -> Result<Self> {
        let probe = beside.join("probe");
        remove_within(beside, &probe)?;
        let folder = fs::create_dir(&probe).and_then(|()| fs::metadata(&probe)).doing("create", &probe)?;
        Ok(Self { folder, xattr_list_size: xattr_list_size(&probe) })
    }

    fn is_like(&self, folder: &Path, found: &Metadata) -> bool {
        let traits = |folder: &Metadata| (folder.mode(), folder.uid(), folder.gid());
        traits(found) == traits(&self.folder) && xattr_list_size(folder) == self.xattr_list_size
    }
}

impl Repository {
    /// A fingerprint of everything but the commit that decides a file's bytes and mode at checkout.
    /// Files that were checked out under another fingerprint may differ from a fresh checkout's.
    pub fn checkout_settings(&self) -> Result<Vec<u8>> {
        let matters =
            |key: &&str| key.starts_with("filter.") || key.starts_with("lfs.") || key.starts_with("core.");
        let mut text = Vec::new();
        for key in self.config_keys().filter(matters) {
            text.extend([key.as_bytes(), b"=", self.config(key).unwrap_or_default(), b"\n"].concat());
        }
        for file in
            [self.common_dir().join("info/attributes"), self.users_file("attributesfile", "attributes")]
        {
            text.extend(read_if_exists(&file)?.unwrap_or_default());
        }
        text.extend(std::env::var_os("GIT_LFS_SKIP_SMUDGE").unwrap_or_default().as_bytes());
        Ok(text)
    }

    /// Compares the files with their index. `thorough` also checks every tracked file to the
    /// nanosecond, where git would look at seconds and at one bit of the mode.
    pub fn wear(&self, files: Files<'_>, thorough: bool) -> Result<Wear> {
        let index = Index::read(self, &files.index_dir.join("index"))?;
        let fresh = NewFolder::probe(files.index_dir)?;
        let top = fs::symlink_metadata(files.work_tree).doing("inspect", files.work_tree)?;
        if !fresh.is_like(files.work_tree, &top) {
            return Err(Error::unreadable(files.work_tree.display(), "its mode or owner was changed"));
        }
        let accepts = |folder: &Path, found: &Metadata| match same_mount(files.work_tree, folder) {
            Ok(false) => Err(Error::unreadable(folder.display(), "it is a mount point")),
            _ => Ok(fresh.is_like(folder, found)),
        };
        let marks = FolderMarks::read(files.index_dir).unwrap_or_default();
        let scan = Scan {
            index: &index,
            work_tree: files.work_tree,
            marks: &marks,
            checks_files: thorough,
            accepts: &accepts,
        };
        let mut wear = Wear::default();
        for path in scan.differences()? {
            let foreign = files.work_tree.join(&path);
            if let Some(found) = lstat(&foreign)? {
                if found.is_dir() {
                    accepts(&foreign, &found)?;
                }
                wear.foreign.push(foreign);
            }
            wear.missing.extend(index.paths(index.at_or_below(&path)).map(to_path));
        }
        Ok(wear)
    }

    /// Records the state of each folder in a checkout that nobody has touched yet. [`Self::wear`] and
    /// snapshots need not list a folder that then stays unchanged.
    pub fn mark_folders(&self, files: Files<'_>) -> Result<()> {
        FolderMarks::write(
            &Index::read(self, &files.index_dir.join("index"))?,
            files.work_tree,
            files.index_dir,
        )
    }

    /// Whether a checkout of `from` can become one of `to` by changing only the files that differ.
    pub fn can_advance(&self, from: Oid, to: Oid) -> Result<bool> {
        let changes = self.diff_trees(self.tree_of(from)?, self.tree_of(to)?)?;
        Ok(!changes.iter().any(|change| change.path.ends_with(".gitattributes")))
    }
}
