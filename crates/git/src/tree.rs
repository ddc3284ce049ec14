//! Reading and comparing trees, at a cost that follows their difference.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::objs::Kind;
use gix::objs::tree::EntryKind as GixKind;
use serde::{Deserialize, Serialize};

use crate::command::to_path;
use crate::{Error, Oid, Repository, Result, commit, objects};

/// Snapshots and landings ask for the same few diffs at each step. These bound the cache of diffs.
const KEPT_DIFFS: usize = 16;
const LARGEST_KEPT_DIFF: usize = 1000;

/// What a tree or an index has at a path, as git's mode tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// A regular file without the executable bit.
    File,
    /// A regular file with the executable bit.
    Executable,
    /// A symbolic link, whose blob holds its target.
    Symlink,
    /// A gitlink, whose id is a commit in another repository.
    Submodule,
    /// A tree. In an index, only a folder outside a sparse cone is one.
    Folder,
}

impl EntryKind {
    pub(crate) fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    pub(crate) fn mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
            Self::Submodule => "160000",
            Self::Folder => "40000",
        }
    }
}

impl From<GixKind> for EntryKind {
    fn from(kind: GixKind) -> Self {
        match kind {
            GixKind::Blob => Self::File,
            GixKind::BlobExecutable => Self::Executable,
            GixKind::Link => Self::Symlink,
            GixKind::Commit => Self::Submodule,
            GixKind::Tree => Self::Folder,
        }
    }
}

impl From<EntryKind> for GixKind {
    fn from(kind: EntryKind) -> Self {
        match kind {
            EntryKind::File => Self::Blob,
            EntryKind::Executable => Self::BlobExecutable,
            EntryKind::Symlink => Self::Link,
            EntryKind::Submodule => Self::Commit,
            EntryKind::Folder => Self::Tree,
        }
    }
}

/// What a tree or an index records for one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Stands for git's mode.
    pub kind: EntryKind,
    /// The blob, tree or submodule commit.
    pub id: Oid,
}

/// How one path differs between two trees. It is never a folder on either side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the top of the trees.
    #[serde(with = "strawpot_fs::raw")]
    pub path: PathBuf,
    /// `None` if the change adds the file.
    pub before: Option<Entry>,
    /// `None` if the change deletes the file.
    pub after: Option<Entry>,
}

impl Repository {
    pub(crate) fn read_object(&self, id: Oid, kind: &str) -> Result<Vec<u8>> {
        match self.gix().try_find_object(id.0) {
            Ok(Some(object)) if object.kind.as_bytes() == kind.as_bytes() => Ok(object.detach().data),
            // Only git can fetch what a partial clone lacks, and it explains other failures best.
            _ => self.git("cat-file").arg(kind).oid(id).run(),
        }
    }

    /// Whether the object is here already. A partial clone fetches nothing for this.
    pub fn has_object(&self, id: Oid) -> bool {
        self.gix().has_object(id.0)
    }

    /// `id` if it is a tree, else the tree of that commit.
    #[doc(hidden)]
    pub fn as_tree(&self, id: Oid) -> Result<Oid> {
        let is_tree = self.gix().find_header(id.0).is_ok_and(|header| header.kind().is_tree());
        if is_tree { Ok(id) } else { self.tree_of(id) }
    }

    /// The top tree of `commit`. Fails if the commit is missing.
    pub fn tree_of(&self, commit: Oid) -> Result<Oid> {
        Ok(commit::read(self, commit)?.tree)
    }

    /// A folder's entries, by name.
    pub fn list_tree(&self, tree: Oid) -> Result<BTreeMap<PathBuf, Entry>> {
        let data = self.read_object(tree, "tree")?;
        let entries = gix::objs::TreeRefIter::from_bytes(&data, self.hash_kind())
            .map(|entry| {
                let entry = entry.map_err(|error| Error::unreadable(format!("tree {tree}"), error))?;
                let name = entry.filename;
                if name.contains(&b'/')
                    || [&b""[..], b".", b"..", b".git"].iter().any(|bad| name.eq_ignore_ascii_case(bad))
                {
                    return Err(Error::UnsafePath { path: to_path(name) });
                }
                Ok((to_path(name), Entry { kind: entry.mode.kind().into(), id: Oid(entry.oid.to_owned()) }))
            })
            .collect::<Result<Vec<_>>>()?;
        let by_name: BTreeMap<_, _> = entries.iter().cloned().collect();
        if by_name.len() < entries.len() {
            return Err(Error::unreadable(format!("tree {tree}"), "it has one name twice"));
        }
        Ok(by_name)
    }

    /// What `tree` has at `path`, at any depth. No link or submodule is followed.
    pub fn entry_at(&self, tree: Oid, path: &Path) -> Result<Option<Entry>> {
        let mut entry = Some(Entry { kind: EntryKind::Folder, id: tree });
        for name in path {
            entry = match entry {
                Some(Entry { kind: EntryKind::Folder, id }) => self.list_tree(id)?.remove(Path::new(name)),
                _ => return Ok(None),
            };
        }
        Ok(entry)
    }

    /// The files that differ between two trees, sorted. A rename is a deletion and an addition.
    pub fn diff_trees(&self, before: Oid, after: Oid) -> Result<Vec<Change>> {
        if let Some(known) = self.recent_diffs().get(&[before, after]) {
            return Ok(known.clone());
        }
        let changes = self.compare_trees(before, after)?;
        if changes.len() <= LARGEST_KEPT_DIFF {
            let mut recent = self.recent_diffs();
            if recent.len() >= KEPT_DIFFS {
                recent.clear();
            }
            recent.insert([before, after], changes.clone());
        }
        Ok(changes)
    }

    /// Only the paths of [`Self::diff_trees`].
    pub fn changed_paths(&self, before: Oid, after: Oid) -> Result<BTreeSet<PathBuf>> {
        Ok(self.diff_trees(before, after)?.into_iter().map(|change| change.path).collect())
    }

    fn compare_trees(&self, before: Oid, after: Oid) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut pending = vec![(PathBuf::new(), Some(before), Some(after))];
        while let Some((folder, before, after)) = pending.pop() {
            if before == after {
                continue;
            }
            let list = |tree: Option<Oid>| tree.map_or(Ok(BTreeMap::new()), |tree| self.list_tree(tree));
            let before = list(before)?;
            let after = list(after)?;
            for name in before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))) {
                let sides = [before.get(name).copied(), after.get(name).copied()];
                if sides[0] == sides[1] {
                    continue;
                }
                let [old_file, new_file] =
                    sides.map(|side| side.filter(|entry| entry.kind != EntryKind::Folder));
                if old_file != new_file {
                    changes.push(Change { path: folder.join(name), before: old_file, after: new_file });
                }
                let [old_tree, new_tree] = sides
                    .map(|side| side.filter(|entry| entry.kind == EntryKind::Folder).map(|entry| entry.id));
                pending.push((folder.join(name), old_tree, new_tree));
            }
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(changes)
    }

    /// Writes a copy of `tree` in which each path has the given entry, or is removed.
    #[doc(hidden)]
    pub fn tree_with<'a>(
        &self,
        tree: Oid,
        entries: impl IntoIterator<Item = (&'a Path, Option<Entry>)>,
    ) -> Result<Oid> {
        let mut entries = Vec::from_iter(entries);
        if entries.is_empty() {
            return Ok(tree);
        }
        let failed = |error: &dyn std::error::Error| Error::unreadable(format!("tree {tree}"), error);
        let data = self.read_object(tree, "tree")?;
        let gix = self.gix();
        let root = gix::objs::TreeRef::from_bytes(&data, self.hash_kind()).map_err(|error| failed(&error))?;
        let mut editor = gix::objs::tree::Editor::new(root.into(), &gix.objects, self.hash_kind());
        // Removals first, so that a file can take the place of a folder.
        entries.sort_by_key(|(_, entry)| entry.is_some());
        for (path, entry) in entries {
            let names = path.iter().map(|name| bstr::BStr::new(name.as_bytes()));
            let edited = match entry {
                Some(entry) => editor.upsert(names, entry.kind.into(), entry.id.0),
                None => editor.remove(names),
            };
            edited.map_err(|error| failed(&error))?;
        }
        let mut new = Vec::new();
        let edited = editor.write(|folder| {
            let mut listing = Vec::new();
            gix::objs::WriteTo::write_to(folder, &mut listing).map_err(|error| failed(&error))?;
            let id = objects::hash(self, Kind::Tree, &listing)?;
            new.push(listing);
            Ok::<_, Error>(id.0)
        })?;
        if edited != tree.0 {
            objects::store(self, Kind::Tree, &new)?;
        }
        Ok(Oid(edited))
    }

    /// The size of an object that the repository has.
    #[doc(hidden)]
    pub fn size_of(&self, id: Oid) -> Option<u64> {
        self.gix().find_header(id.0).ok().map(|header| header.size())
    }
}
