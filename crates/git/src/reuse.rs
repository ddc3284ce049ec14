//! Reusing a finished checkout's files, which are compared with an index that its agent never had.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use strawpot_fs::{Context, lstat, read_if_exists, remove_within, same_mount};

use crate::command::to_path;
use crate::index::{FolderMarks, Index, Scan};
use crate::{Error, Files, Repository, Result, Wear};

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

/// See [`Repository::checkout_settings`].
pub(crate) fn checkout_settings(repository: &Repository) -> Result<Vec<u8>> {
    let matters =
        |key: &&str| key.starts_with("filter.") || key.starts_with("lfs.") || key.starts_with("core.");
    let mut text = Vec::new();
    for key in repository.config_keys().filter(matters) {
        text.extend([key.as_bytes(), b"=", repository.config(key).unwrap_or_default(), b"\n"].concat());
    }
    for file in [
        repository.common_dir().join("info/attributes"),
        repository.users_file("attributesfile", "attributes"),
    ] {
        text.extend(read_if_exists(&file)?.unwrap_or_default());
    }
    text.extend(std::env::var_os("GIT_LFS_SKIP_SMUDGE").unwrap_or_default().as_bytes());
    Ok(text)
}

/// See [`Repository::wear`].
pub(crate) fn wear(repository: &Repository, files: Files<'_>, thorough: bool) -> Result<Wear> {
    let index = Index::read(repository, &files.index_dir.join("index"))?;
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
