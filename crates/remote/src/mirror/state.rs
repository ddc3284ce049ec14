//! The commit by which the far side describes its workspace. `scripts/look.sh` makes it. Its tree has:
//!
//! ```text
//! files/     all that is tracked or not ignored, each file as it is on the disk
//! ignored/   the ignored files outside the caches, but of those that setup made only each .gitignore
//! git/       the git directory, without objects, index, config and hooks
//! staged     how the agent's index differs from the base
//! skipped    the paths for which that index has no file, as in a sparse checkout
//! notes      what no tree can hold, each as a kind, a tab and a path
//! warnings   what git has said of the paths that it passed over
//! ```

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_git::transfer::{Depot, empty_tree};
use strawpot_git::{Change, Entry, EntryKind, Oid, SubmoduleState};
use strawpot_orchestrator::{Elsewhere, StrategyResult};

/// The state of a workspace that has just the files of `base`. The first real one is sent as a change to it.
pub(super) fn origin(depot: &Depot, base: Oid) -> StrategyResult<Oid> {
    let repository = depot.repository();
    let files = Entry { kind: EntryKind::Folder, id: repository.tree_of(base)? };
    Ok(depot
        .commit(repository.tree_with(empty_tree(repository), [("files".as_ref(), Some(files))])?, None)?)
}

pub(super) struct State(BTreeMap<PathBuf, Entry>);

fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

impl State {
    pub(super) fn read(depot: &Depot, commit: Oid) -> StrategyResult<Self> {
        let repository = depot.repository();
        Ok(Self(repository.list_tree(repository.tree_of(commit)?)?))
    }

    pub(super) fn tree(&self, depot: &Depot, name: &str) -> Oid {
        self.0.get(Path::new(name)).map_or(empty_tree(depot.repository()), |entry| entry.id)
    }

    pub(super) fn text(&self, depot: &Depot, name: &str) -> StrategyResult<Vec<u8>> {
        Ok(self.0.get(Path::new(name)).map(|entry| depot.read(entry.id)).transpose()?.unwrap_or_default())
    }

    pub(super) fn skipped(&self, depot: &Depot) -> StrategyResult<Vec<PathBuf>> {
        Ok(self
            .text(depot, "skipped")?
            .split_str("\0")
            .filter(|path| !path.is_empty())
            .map(to_path)
            .collect())
    }

    /// What leads from `earlier` to this, by paths from the top of the workspace. They are not checked.
    pub(super) fn changes_since(&self, depot: &Depot, earlier: &Self) -> StrategyResult<Vec<Change>> {
        let mut changes = Vec::new();
        for (name, folder) in [("files", ""), ("ignored", ""), ("git", ".git")] {
            let found = depot.repository().diff_trees(earlier.tree(depot, name), self.tree(depot, name))?;
            let found = found.into_iter().filter(|change| !change.path.starts_with(".git"));
            changes
                .extend(found.map(|change| Change { path: Path::new(folder).join(change.path), ..change }));
        }
        Ok(changes)
    }

    fn notes(&self, depot: &Depot) -> StrategyResult<Vec<(String, PathBuf)>> {
        let text = self.text(depot, "notes")?;
        let notes = text.split_str("\0").filter_map(|note| note.split_once_str("\t"));
        Ok(notes.map(|(kind, path)| (kind.to_str_lossy().into_owned(), to_path(path))).collect())
    }

    /// What need not be told of again, if this is the state in which `setup` left the workspace.
    pub(super) fn provided(&self, depot: &Depot) -> StrategyResult<Vec<PathBuf>> {
        let notes = self.notes(depot)?.into_iter();
        Ok(notes
            .filter(|(kind, _)| kind == "cache" || kind == "ignored-repository")
            .map(|(_, path)| path)
            .collect())
    }

    pub(super) fn elsewhere(
        &self,
        depot: &Depot,
        base_tree: Oid,
        provided: &[PathBuf],
    ) -> StrategyResult<Elsewhere> {
        let mut elsewhere = Elsewhere::default();
        for change in depot.repository().diff_trees(base_tree, self.tree(depot, "files"))? {
            if change.before.is_some_and(|entry| entry.kind == EntryKind::Submodule) {
                elsewhere.repositories.insert(change.path, SubmoduleState::Removed);
            }
        }
        let notes = self.notes(depot)?.into_iter().filter(|(_, path)| super::arrivals::is_plain(path));
        for (kind, path) in notes {
            match kind.split_once(' ').unwrap_or((&kind, "")) {
                ("cache" | "ignored-repository", _) if provided.contains(&path) => {}
                ("cache", _) => elsewhere.caches.push(path),
                ("too-much", _) => elsewhere.too_much.push(path),
                ("repository" | "ignored-repository", head) => {
                    let state = head.parse().map_or(SubmoduleState::HoldsWork, SubmoduleState::At);
                    elsewhere.repositories.insert(path, state);
                }
                _ => elsewhere.unreadable.push(path),
            }
        }
        elsewhere.unreadable.extend(self.text(depot, "warnings")?.lines().filter_map(passed_over));
        for list in [&mut elsewhere.caches, &mut elsewhere.unreadable] {
            list.sort();
            list.dedup();
        }
        Ok(elsewhere)
    }
}

/// The path that a `warning` of git's says it could not read or record.
fn passed_over(warning: &[u8]) -> Option<PathBuf> {
    let path = match warning.strip_prefix(b"warning: ") {
        Some(rest) => rest.strip_prefix(b"could not open directory '")?.rsplit_once_str("/': ")?.0,
        None => warning.strip_prefix(b"Ignoring path ").or(warning.strip_suffix(b": Permission denied"))?,
    };
    Some(to_path(path))
}
