//! An index's cache tree, with which only the folders that changed are hashed again.

use std::collections::HashMap;

use bstr::ByteSlice;
use gix::index::entry::Flags;
use gix::index::extension::Tree;

use super::{Index, to_entry};
use crate::{EntryKind, Oid, Repository, Result, objects};

impl Index {
    pub(super) fn invalidate_trees_above(&mut self, path: &[u8]) {
        let mut node = self.0.tree_mut();
        let mut names = path.split_str("/");
        while let Some(folder) = node {
            folder.num_entries = None;
            node =
                names.next().and_then(|name| folder.children.iter_mut().find(|child| *child.name == *name));
        }
    }

    /// Whether the index has a cache tree, however stale. gix cannot add one.
    pub(super) fn caches_trees(&self) -> bool {
        self.0.tree().is_some()
    }

    /// The id of the root tree, if the cache knows it and the repository has it.
    pub(super) fn cached_tree(&self, repository: &Repository) -> Option<Oid> {
        let root = self.0.tree().filter(|root| root.num_entries == self.0.entries().len().try_into().ok())?;
        Some(Oid(root.id)).filter(|id| repository.has_object(*id))
    }

    /// Brings the cache up to date, and returns the root tree. `is_stored` gets each tree that had to
    /// be hashed, and says whether the cache may count on the repository having that tree.
    pub(super) fn hash_trees(
        &mut self,
        repository: &Repository,
        is_stored: &mut dyn FnMut(Oid, Vec<u8>) -> bool,
    ) -> Result<Oid> {
        let mut root = unhashed(repository, b"");
        if let Some(cache) = self.0.tree_mut() {
            std::mem::swap(cache, &mut root);
        }
        let mut hasher = Hasher { objects: repository.gix(), repository, state: &self.0, is_stored };
        hasher.hash_folder(&mut root, self.0.entries(), 0)?;
        let id = Oid(root.id);
        if let Some(cache) = self.0.tree_mut() {
            *cache = root;
        }
        Ok(id)
    }
}

fn unhashed(repository: &Repository, name: &[u8]) -> Tree {
    Tree { name: name.into(), id: repository.null_id().0, num_entries: None, children: Vec::new() }
}

struct Hasher<'a> {
    repository: &'a Repository,
    objects: gix::Repository,
    state: &'a gix::index::State,
    is_stored: &'a mut dyn FnMut(Oid, Vec<u8>) -> bool,
}

impl Hasher<'_> {
    /// `entries` are all that lie below the folder, whose path takes their first `prefix_len` bytes.
    fn hash_folder(
        &mut self,
        node: &mut Tree,
        entries: &[gix::index::Entry],
        prefix_len: usize,
    ) -> Result<()> {
        let count = u32::try_from(entries.len()).ok();
        if node.num_entries == count && self.objects.has_object(node.id) {
            return Ok(());
        }
        let mut known: HashMap<_, _> =
            node.children.drain(..).map(|child| (child.name.clone(), child)).collect();
        let mut listing = Vec::new();
        let mut is_cacheable = true;
        let mut rest = entries;
        // An index is sorted as trees are, so the listing needs no sorting.
        let mut list = |kind: EntryKind, name: &[u8], id: gix::ObjectId| {
            listing.extend([kind.mode().as_bytes(), b" ", name, b"\0", id.as_bytes()].concat());
        };
        while let Some(first) = rest.first() {
            let path = first.path(self.state).as_bytes();
            let mut taken = 1;
            if let Some((name, _)) = path[prefix_len..].split_once_str("/") {
                let folder = &path[..=prefix_len + name.len()];
                taken = rest.iter().take_while(|entry| entry.path(self.state).starts_with(folder)).count();
                let mut child = known.remove(name).unwrap_or_else(|| unhashed(self.repository, name));
                self.hash_folder(&mut child, &rest[..taken], folder.len())?;
                if !child.id.is_empty_tree() {
                    list(EntryKind::Folder, name, child.id);
                }
                is_cacheable &= child.num_entries.is_some();
                node.children.push(child);
            } else if first.flags.contains(Flags::INTENT_TO_ADD) {
                is_cacheable = false;
            } else {
                list(to_entry(first).kind, &path[prefix_len..], first.id);
            }
            rest = &rest[taken..];
        }
        node.id = objects::hash(self.repository, gix::objs::Kind::Tree, &listing)?.0;
        is_cacheable &= (self.is_stored)(Oid(node.id), listing);
        node.num_entries = count.filter(|_| is_cacheable);
        Ok(())
    }
}
