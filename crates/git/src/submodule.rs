//! Submodules: filled from the project's own copies, and checked for work that a gitlink cannot hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{children, lstat, lstat_within, read_if_exists};

use crate::command::{Git, line_to_path, records, to_path, without_credentials};
use crate::index::{ScratchIndex, copy_index};
use crate::quarantine::Quarantine;
use crate::{Checkout, Oid, Repository, Result};

/// What has become of a submodule, or of another repository among an environment's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubmoduleState {
    /// This commit describes all that is there.
    At(Oid),
    /// The submodule's folder is gone, or is no longer a folder.
    Removed,
    /// The submodule has changes or commits that exist nowhere else.
    HoldsWork,
}

/// Clones, from `source`'s copies, the submodules of a fresh checkout of `tree` at `work_tree`.
/// Returns those that `source` has no copy of at the right commit; they stay empty.
pub fn fill(repository: &Repository, source: &Path, work_tree: &Path, tree: Oid) -> Result<Vec<PathBuf>> {
    let mut missing = Vec::new();
    for path in declared_submodules(work_tree)? {
        let Some(entry) =
            repository.entry_at(tree, &path)?.filter(|entry| entry.kind == crate::EntryKind::Submodule)
        else {
            continue;
        };
        let from = source.join(&path);
        let to = work_tree.join(&path);
        // A submodule outside a sparse cone has no folder.
        if !lstat_within(work_tree, &path)?.is_some_and(|found| found.is_dir()) {
            continue;
        }
        let copy = git_dir_of(&from)?.map(|git_dir| Repository::open(git_dir, None)).transpose()?;
        let Some(copy) = copy.filter(|copy| copy.has_object(entry.id)) else {
            missing.push(path);
            continue;
        };
        clone_detached(&copy, &to, entry.id)?;
        let inner = fill(&copy, &from, &to, copy.tree_of(entry.id)?)?;
        missing.extend(inner.into_iter().map(|inner| path.join(inner)));
    }
    Ok(missing)
}

/// The folders of the submodules that a checkout declares.
pub fn folders(work_tree: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = declared_submodules(work_tree)?;
    paths.retain(|path| path.iter().all(|name| name != "..") && path.is_relative());
    Ok(paths.iter().map(|path| work_tree.join(path)).collect())
}

fn clone_detached(repository: &Repository, destination: &Path, commit: Oid) -> Result<()> {
    // The clone's remote-tracking refs mark what the project already has. No hard links: through
    // those, a sandboxed agent could overwrite the project's own objects.
    let clone = Git::new(destination, "clone --quiet --no-checkout --no-hardlinks --origin origin")
        .config("protocol.file.allow=always");
    let mut lfs_storage = std::ffi::OsString::from("lfs.storage=");
    lfs_storage.push(repository.common_dir().join("lfs"));
    clone.arg("--config").arg(lfs_storage).arg("--").arg(repository.common_dir()).arg(".").run()?;
    let git = |subcommand| Git::new(destination, subcommand);
    git("checkout --quiet --detach").oid(commit).run()?;
    if let Some(url) = repository.config("remote.origin.url") {
        // The clone may go into a container, and a password must not.
        let url = match url.to_str() {
            Ok(url) if url.starts_with("http") => without_credentials(url).into(),
            _ => to_path(url),
        };
        git("config remote.origin.url").arg(url).run()?;
    }
    Ok(())
}

/// What became of the submodule at `path`. `checked_out` is its gitlink when the environment was
/// made, and `recorded` is its gitlink in the index now.
pub(crate) fn inspect(
    repository: &Repository,
    work_tree: &Path,
    path: &Path,
    checked_out: Option<Oid>,
    recorded: Oid,
    scratch: &Path,
    ignored: &mut Vec<PathBuf>,
) -> Result<SubmoduleState> {
    match lstat_within(work_tree, path)? {
        Some(found) if found.is_dir() => {}
        // The gitlink was only ever added to the index.
        None if checked_out.is_none() => return Ok(SubmoduleState::At(recorded)),
        _ => return Ok(SubmoduleState::Removed),
    }
    let folder = work_tree.join(path);
    let declared =
        checked_out.is_some() || declared_submodules(work_tree)?.iter().any(|declared| declared == path);
    let Some(git_dir) = git_dir_of(&folder)? else {
        let is_empty = children(&folder)?.is_empty();
        return Ok(if is_empty { SubmoduleState::At(recorded) } else { SubmoduleState::HoldsWork });
    };
    let quarantine = Quarantine::open(repository, &git_dir, scratch)?;
    let Some(head) = quarantine.head()?.filter(|_| declared) else {
        return Ok(SubmoduleState::HoldsWork);
    };
    let checkout = Checkout { work_tree: folder, git_dir: quarantine.git_dir().to_owned() };
    let mut ignored_inside = Vec::new();
    let is_clean = quarantine.unpublished(checked_out)?.is_empty()
        && matches_head(repository, &checkout, &git_dir, scratch, &mut ignored_inside)?;
    ignored.extend(ignored_inside.iter().map(|inner| path.join(inner)));
    Ok(match is_clean {
        // Moving the gitlink without `git submodule update` leaves the old commit checked out.
        true if Some(head) == checked_out => SubmoduleState::At(recorded),
        true => SubmoduleState::At(head),
        false => SubmoduleState::HoldsWork,
    })
}

/// As [`inspect`], for an environment whose files are elsewhere. `told` is what was found there, if anything was.
pub(crate) fn as_told(
    work_tree: &Path,
    path: &Path,
    checked_out: Option<Oid>,
    recorded: Oid,
    told: Option<SubmoduleState>,
) -> Result<SubmoduleState> {
    let is_declared = || Ok::<_, crate::Error>(declared_submodules(work_tree)?.iter().any(|it| it == path));
    Ok(match told {
        Some(SubmoduleState::At(head)) if Some(head) == checked_out => SubmoduleState::At(recorded),
        Some(SubmoduleState::At(_)) if checked_out.is_none() && !is_declared()? => SubmoduleState::HoldsWork,
        Some(state) => state,
        None => SubmoduleState::At(recorded),
    })
}

/// Whether a submodule's files, and those of its own submodules, are exactly those of its HEAD.
fn matches_head(
    repository: &Repository,
    checkout: &Checkout,
    untrusted_git_dir: &Path,
    scratch: &Path,
    ignored: &mut Vec<PathBuf>,
) -> Result<bool> {
    let index = ScratchIndex::empty(repository, checkout, scratch)?;
    let theirs = untrusted_git_dir.join("index");
    // The submodule's own index only lends its stat data, for the entries that HEAD agrees with.
    let borrowed = theirs.is_file()
        && copy_index(&theirs, &index.flush_for_editing()?).is_ok()
        && index.git("read-tree --reset HEAD")?.run().is_ok();
    if !borrowed {
        index.git("read-tree HEAD")?.run()?;
    }
    let status = index.status()?;
    ignored.extend(status.ignored);
    let inner: BTreeMap<_, _> = index.current()?.submodules().collect();
    for (path, commit) in inner {
        match inspect(repository, &checkout.work_tree, &path, Some(commit), commit, scratch, ignored)? {
            SubmoduleState::At(now) if now == commit => {}
            _ => return Ok(false),
        }
    }
    Ok(status.changed.is_empty() && status.repositories.is_empty() && status.unreadable.is_empty())
}

/// The git directory of the repository whose top is `folder`.
fn git_dir_of(folder: &Path) -> Result<Option<PathBuf>> {
    let link = folder.join(".git");
    Ok(match lstat(&link)? {
        Some(found) if found.is_dir() => Some(link),
        Some(found) if found.is_file() => {
            let text = read_if_exists(&link)?.unwrap_or_default();
            text.strip_prefix(b"gitdir: ")
                .and_then(|target| folder.join(line_to_path(target)).canonicalize().ok())
        }
        _ => None,
    })
}

fn declared_submodules(work_tree: &Path) -> Result<Vec<PathBuf>> {
    let file = work_tree.join(".gitmodules");
    if !lstat(&file)?.is_some_and(|found| found.is_file()) {
        return Ok(Vec::new());
    }
    let git = Git::new(Path::new("/"), "config -z --no-includes --file").arg(file);
    let listing = git.args(["--get-regexp", r"^submodule\..*\.path$"]).output()?.stdout;
    Ok(records(&listing)
        .filter_map(|record| record.split_once_str("\n"))
        .map(|(_, path)| to_path(path))
        .collect())
}
