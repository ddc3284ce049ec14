//! Private repositories: a git directory that an agent may do anything to.
//!
//! Once an agent has had one, git never runs in it on this host. Its commits are imported as data.

mod advance;
mod import;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{Context, children, read_if_exists, sync, sync_trees};

pub use self::advance::advance;
pub use self::import::import;
use crate::command::to_path;
use crate::config::setting;
use crate::{
    Authorship, Expect, Oid, RefUpdate, Repository, Result, agent_config, branch_ref, commit, ref_storage,
    tool_data,
};

/// The file that lists where the branches and tags were, so that an import can tell which the agent moved.
const START_FILE: &str = "strawpot-start";
/// The most commits that one pin holds. Local branches come first.
const MAX_PINNED: usize = 1000;

/// Stands in for a hook that is a link. A copy would not find what lies beside the original, and
/// through a link the agent could overwrite it.
const RUN_PROJECTS_HOOK: &str = r#"#!/bin/sh
IFS= read -r objects < "${0%/*}/../objects/info/alternates"
exec "${objects%/*}/hooks/${0##*/}" "$@"
"#;

/// The settings that decide who commits, and what git makes of a file.
const PORTABLE_KEYS: &[&str] = &[
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
];

/// How much of the project a private repository can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// Borrows the objects, reads the project's config, and has copies of its hooks.
    Host,
    /// Borrows the objects, which must be readable at [`Repository::object_dirs`]. Of the
    /// config, gets only the identity and how files are treated: no remote, and so no credential.
    Objects,
    /// Like [`Self::Objects`], with its own copy of the branches' history in place of borrowed objects.
    Nothing,
}

/// A repository for one environment, with refs of its own, so that its agent cannot move the project's.
#[derive(Clone, Debug)]
pub struct PrivateRepository {
    repository: Repository,
    git_dir: PathBuf,
    /// The project's ref that keeps the borrowed commits from `git gc`.
    pin: String,
}

impl PrivateRepository {
    /// Names a private repository without creating it. No two that exist at once may share a `name`.
    pub fn new(repository: &Repository, name: &str, git_dir: &Path) -> Self {
        Self {
            repository: repository.clone(),
            git_dir: git_dir.to_owned(),
            pin: format!("refs/strawpot/lent/{name}"),
        }
    }

    /// Makes the git directory, with the project's branches and tags, and HEAD on `branch` or else
    /// detached at `commit`. The index and the files come from [`Repository::check_out`].
    pub fn create(&self, branch: Option<&str>, commit: Oid, sparse: bool, sharing: Sharing) -> Result<()> {
        let repository = &self.repository;
        let common_dir = self.repository.common_dir();
        let format =
            "for-each-ref --format=%(objectname)%20%(refname)%20%(symref) refs/heads refs/remotes refs/tags";
        let listing = repository.git(format).run()?;
        let own_ref = branch.map(branch_ref);
        let mut files: Vec<(PathBuf, Vec<u8>)> = Vec::new();
        let mut packed = Vec::new();
        let mut tips = vec![commit];
        let mut tags = Vec::new();
        for line in listing.lines() {
            let [id, name, target] = line.split_str(" ").collect::<Vec<_>>()[..] else { continue };
            if name.starts_with(b"refs/heads/strawpot/")
                || own_ref.as_ref().is_some_and(|own_ref| own_ref.as_bytes() == name)
            {
                continue;
            }
            if target.is_empty() {
                packed.extend([id, b" ", name, b"\n"].concat());
                let list = if name.starts_with(b"refs/tags/") { &mut tags } else { &mut tips };
                list.push(Oid::parse(id)?);
            } else {
                files.push((to_path(name), [b"ref: ", target, b"\n"].concat()));
            }
        }
        let mut seen = BTreeSet::new();
        tips.retain(|tip| seen.insert(*tip));
        let head = own_ref.as_ref().map_or_else(|| format!("{commit}\n"), |name| format!("ref: {name}\n"));
        files.extend(own_ref.map(|name| (name.into(), format!("{commit}\n").into())));
        files.extend([
            ("HEAD".into(), head.into()),
            ("packed-refs".into(), packed),
            (START_FILE.into(), [lines_of(&tips), lines_of(&tags)].concat()),
            ("config".into(), self.config(sparse, sharing)),
        ]);
        for name in ["shallow", "info/attributes"] {
            files.extend(read_if_exists(&common_dir.join(name))?.map(|content| (name.into(), content)));
        }
        // Away from this host, git would not find the user's own ignore rules. Later lines win.
        let user_rules = match sharing {
            Sharing::Host => None,
            _ => fs::read(repository.users_file("excludesfile", "ignore")).ok(),
        };
        let rules = [user_rules, read_if_exists(&common_dir.join("info/exclude"))?];
        files.push(("info/exclude".into(), rules.into_iter().flatten().collect::<Vec<_>>().join(&b'\n')));
        if sharing != Sharing::Nothing {
            files.push(("objects/info/alternates".into(), alternates_line(repository)));
        }
        for folder in ["objects/pack", "objects/info", "refs/heads", "refs/tags", "hooks", "info"] {
            fs::create_dir_all(self.git_dir.join(folder)).doing("create", &self.git_dir)?;
        }
        let mut written = Vec::new();
        for (name, content) in files {
            let file = self.git_dir.join(name);
            fs::create_dir_all(file.parent().unwrap_or(&file))
                .and_then(|()| fs::write(&file, content))
                .doing("write", &file)?;
            written.push(file);
        }
        if sharing == Sharing::Host {
            self.copy_hooks()?;
            tool_data::link_filter_folders(repository, &self.git_dir, common_dir)?;
        }
        sync_trees(&self.git_dir, &[written, vec![self.git_dir.join("hooks")]].concat())?;
        if sharing == Sharing::Nothing {
            self.copy_history(&[tips, tags].concat())
        } else {
            self.pin(&tips, branch.is_some())
        }
    }

    /// Lets `git gc` in the project have the borrowed commits again. The caller deletes the git directory.
    pub fn release(&self) -> Result<()> {
        ref_storage::clear_ref_locks(&self.repository, &self.pin)?;
        match self.repository.read_ref(&self.pin)? {
            Some(_) => {
                self.repository.update_refs(&[RefUpdate::delete(&self.pin, Expect::Anything)], "strawpot")
            }
            None => Ok(()),
        }
    }

    /// `git gc` in the project knows nothing of borrowers, so one commit there holds all their branches.
    fn pin(&self, tips: &[Oid], first_is_on_a_branch: bool) -> Result<()> {
        let pinned = match tips {
            [] => return Ok(()),
            [_] if first_is_on_a_branch => return Ok(()),
            [only] => *only,
            [first, ..] => {
                let tree = self.repository.tree_of(*first)?;
                let parents = &tips[..tips.len().min(MAX_PINNED)];
                commit::create(
                    &self.repository,
                    tree,
                    parents,
                    "Branches that a strawpot session borrows",
                    Authorship::Safekeeping,
                )?
            }
        };
        self.repository.update_refs(&[RefUpdate::set(&self.pin, pinned, Expect::Anything)], "strawpot: lend")
    }

    fn copy_history(&self, tips: &[Oid]) -> Result<()> {
        let git = self.repository.git("pack-objects --quiet --revs --delta-base-offset");
        let git = git.args(is_partial(&self.repository).then_some("--missing=allow-promisor"));
        // git renames the pack from the project's object folder, so it is streamed instead.
        let pack = self.git_dir.join("objects/pack/pack-history.pack");
        git.arg("--stdout")
            .input(lines_of(tips))
            .run_into(fs::File::create(&pack).doing("create", &pack)?)?;
        self.repository.git("index-pack").arg(&pack).run()?;
        Ok(sync(&pack)?)
    }

    fn copy_hooks(&self) -> Result<()> {
        for hook in children(&self.repository.common_dir().join("hooks"))? {
            let Some(name) = hook.file_name().filter(|name| !name.as_bytes().ends_with(b".sample")) else {
                continue;
            };
            let copy = self.git_dir.join("hooks").join(name);
            let is_program = |found: fs::Metadata| found.is_file() && found.permissions().mode() & 0o111 != 0;
            if hook.is_symlink() && hook.metadata().is_ok_and(is_program) {
                fs::write(&copy, RUN_PROJECTS_HOOK)
                    .and_then(|()| fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)))
                    .doing("write", &copy)?;
            } else if let Ok(source) = hook.canonicalize() {
                strawpot_fs::copy_tree(&source, &copy)?;
            }
        }
        Ok(())
    }

    fn config(&self, sparse: bool, sharing: Sharing) -> Vec<u8> {
        let repository = &self.repository;
        let mut text = Vec::new();
        let mut set = |key: &str, value: &[u8]| text.extend(setting(key, value));
        if sharing == Sharing::Host {
            // These files' conditions may hold only at the project's path. The capital P tells them
            // from the include below, which `relocate` rewrites when the project moves.
            for file in repository.conditional_config() {
                set("include.Path", file.as_os_str().as_bytes());
            }
            set("include.path", repository.common_dir().join("config").as_os_str().as_bytes());
        }
        for key in PORTABLE_KEYS {
            if let Some(value) = repository.config(key) {
                set(key, value);
            }
        }
        let is_sha1 = repository.hash_kind() == gix::hash::Kind::Sha1;
        set("core.repositoryFormatVersion", if is_sha1 { b"0" } else { b"1" });
        if !is_sha1 {
            set("extensions.objectFormat", repository.hash_kind().to_string().as_bytes());
        }
        for key in ["core.sparseCheckout", "core.sparseCheckoutCone", "index.sparse"] {
            set(key, sparse.to_string().as_bytes());
        }
        if sparse && sharing != Sharing::Host {
            // In a container the folders outside the cone are empty mounts, which git would take for files.
            set("sparse.expectFilesOutsideOfPatterns", b"true");
        }
        let fixed = [("core.bare", "false"), ("core.logAllRefUpdates", "true"), ("core.fsmonitor", "false")];
        for (key, value) in fixed {
            set(key, value.as_bytes());
        }
        text.extend(agent_config::settings(repository, sharing == Sharing::Host));
        text
    }
}

fn lines_of(ids: &[Oid]) -> Vec<u8> {
    ids.iter().flat_map(|id| format!("{id}\n").into_bytes()).collect()
}

pub(crate) fn alternates_line(repository: &Repository) -> Vec<u8> {
    [repository.common_dir().join("objects").as_os_str().as_bytes(), b"\n"].concat()
}

/// Whether this is a partial clone, which may lack objects.
pub(crate) fn is_partial(repository: &Repository) -> bool {
    repository.config_keys().any(|key| key == "extensions.partialclone" || key.ends_with(".promisor"))
}
