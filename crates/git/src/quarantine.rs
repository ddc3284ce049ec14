//! Reading a repository that an agent could write, without letting git see its config or hooks.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use bstr::ByteSlice;
use strawpot_fs::{Context, lstat};

use crate::command::Git;
use crate::{Oid, Repository, Result};

/// A git directory with our config, and links to the refs and objects of an untrusted one.
pub(crate) struct Quarantine {
    folder: tempfile::TempDir,
}

impl Quarantine {
    fn empty(repository: &Repository, reftable: bool, scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch).doing("create a folder in", scratch)?;
        let storage = if reftable { "\trefStorage = reftable\n" } else { "" };
        let config = format!(
            "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {}\n{storage}",
            repository.hash_kind()
        );
        fs::write(folder.path().join("config"), config).doing("write in", folder.path())?;
        Ok(Self { folder })
    }

    /// Links only the object files of `untrusted`: none of its refs, symbolic links or alternates.
    pub(crate) fn of_objects(repository: &Repository, untrusted: &Path, scratch: &Path) -> Result<Self> {
        let quarantine = Self::empty(repository, false, scratch)?;
        let here = quarantine.git_dir();
        for folder in ["refs", "objects/info", "objects/pack"] {
            fs::create_dir_all(here.join(folder)).doing("write in", here)?;
        }
        fs::write(here.join("HEAD"), "ref: refs/heads/none\n").doing("write in", here)?;
        if let Some(shallow) = strawpot_fs::read_if_exists(&repository.common_dir().join("shallow"))? {
            fs::write(here.join("shallow"), shallow).doing("write in", here)?;
        }
        strawpot_fs::walk(&untrusted.join("objects"), |file, metadata| {
            let inside = file.strip_prefix(untrusted).unwrap_or(file);
            let is_object = match inside.iter().filter_map(|name| name.to_str()).collect::<Vec<_>>()[..] {
                [_, "pack", name] => name.ends_with(".pack") || name.ends_with(".idx"),
                [_, folder, _] => folder.len() == 2,
                _ => false,
            };
            if let Some(folder) = inside.parent().filter(|_| is_object && metadata.is_file()) {
                fs::create_dir_all(here.join(folder))
                    .and_then(|()| symlink(file, here.join(inside)))
                    .doing("write in", here)?;
            }
            Ok(inside.iter().count() < 3)
        })?;
        Ok(quarantine)
    }

    /// Links the objects, refs and reflogs of `untrusted`, and copies its HEAD.
    pub(crate) fn open(repository: &Repository, untrusted: &Path, scratch: &Path) -> Result<Self> {
        let quarantine = Self::empty(repository, untrusted.join("reftable").is_dir(), scratch)?;
        let here = quarantine.git_dir();
        let head = untrusted.join("HEAD");
        if lstat(&head)?.is_some_and(|found| found.is_file()) {
            fs::copy(&head, here.join("HEAD")).doing("copy", &head)?;
        }
        for name in ["objects", "refs", "packed-refs", "reftable", "shallow", "logs"] {
            if lstat(&untrusted.join(name))?.is_some_and(|found| found.is_dir() || found.is_file()) {
                symlink(untrusted.join(name), here.join(name)).doing("write in", here)?;
            }
        }
        Ok(quarantine)
    }

    pub(crate) fn git_dir(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn git(&self, subcommand: &str) -> Git {
        Git::new(self.git_dir(), subcommand).env("GIT_DIR", self.git_dir())
    }

    pub(crate) fn head(&self) -> Result<Option<Oid>> {
        let output = self.git("rev-parse --quiet --verify HEAD^{commit}").output()?;
        Ok(Oid::parse(&output.stdout).ok())
    }

    /// The commits that HEAD, a branch or the stash holds, and that neither `known` nor a remote has.
    pub(crate) fn unpublished(&self, known: Option<Oid>) -> Result<Vec<Oid>> {
        let git = self.git("rev-list --ignore-missing HEAD --branches refs/stash --not --remotes");
        git.args(known.map(|known| known.to_string())).arg("--").run()?.lines().map(Oid::parse).collect()
    }
}
