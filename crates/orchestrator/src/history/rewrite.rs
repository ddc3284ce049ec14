//! Remaking a session's commits before they can become history.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use strawpot_git::{Authorship, Change, Commit, Entry, EntryKind, Oid, Repository, Snapshot, commit};

use crate::model::Result;
use crate::store::Record;

/// Remakes `head` and its ancestors after `known`. `remake` gets each commit with its new parents,
/// and returns its replacement.
pub(super) fn each_commit(
    repository: &Repository,
    head: Oid,
    known: &[Oid],
    mut remake: impl FnMut(Oid, &Commit, &[Oid]) -> Result<Oid>,
) -> Result<Oid> {
    let mut replaced = BTreeMap::new();
    for id in repository.commits_since(head, known)? {
        let commit = commit::read(repository, id)?;
        let parents: Vec<_> =
            commit.parents.iter().map(|parent| *replaced.get(parent).unwrap_or(parent)).collect();
        replaced.insert(id, remake(id, &commit, &parents)?);
    }
    Ok(*replaced.get(&head).unwrap_or(&head))
}

/// The commits that are not the session's to remake.
pub(crate) fn others_commits(repository: &Repository, record: &Record) -> Result<Vec<Oid>> {
    let borrowed = record.start.borrowed.iter().map(|borrowed| borrowed.commit);
    let noted = borrowed.chain(record.landings.published).chain(record.start.upstream);
    Ok(noted
        .filter(|id| repository.has_object(*id))
        .chain(record.start.base)
        .chain(record.target_tip(repository)?)
        .collect())
}

/// `head` with new `messages` for some of its commits after `known`.
pub(crate) fn with_messages(
    repository: &Repository,
    head: Oid,
    known: &[Oid],
    messages: &BTreeMap<Oid, String>,
) -> Result<Oid> {
    if messages.is_empty() {
        return Ok(head);
    }
    each_commit(repository, head, known, |id, commit, parents| match messages.get(&id) {
        Some(message) => Ok(commit::create(repository, commit.tree, parents, message, Authorship::User)?),
        None => with_tree(repository, (id, commit), commit.tree, parents, Authorship::User),
    })
}

/// `head` without the links and copies that strawpot put in the environment. An agent's
/// `git add -A` commits them easily, and a copied `.env` must not reach history at all.
/// Only the files that the target has come to track are exempt.
pub(crate) fn without_never_land(
    repository: &Repository,
    record: &Record,
    head: Oid,
    known: &[Oid],
) -> Result<Oid> {
    if record.files.never_land.is_empty() {
        return Ok(head);
    }
    let target_tree = repository.tree_of(record.target_tip_or_base(repository)?)?;
    each_commit(repository, head, known, |id, commit, parents| {
        let mut unwanted = Vec::new();
        for path in &record.files.never_land {
            unwanted.extend(untracked_parts(repository, path, target_tree, commit.tree)?);
        }
        let tree = repository.tree_with(commit.tree, unwanted.iter().map(|path| (path.as_path(), None)))?;
        with_tree(repository, (id, commit), tree, parents, Authorship::Safekeeping)
    })
}

/// What `tree` has at or below `path`, and `target_tree` does not.
fn untracked_parts(
    repository: &Repository,
    path: &Path,
    target_tree: Oid,
    tree: Oid,
) -> Result<Vec<PathBuf>> {
    let Some(ours) = repository.entry_at(tree, path)? else { return Ok(Vec::new()) };
    let Some(theirs) = repository.entry_at(target_tree, path)? else { return Ok(vec![path.to_owned()]) };
    if ours.kind != EntryKind::Folder || theirs.kind != EntryKind::Folder {
        return Ok(Vec::new());
    }
    let changes = repository.diff_trees(theirs.id, ours.id)?;
    Ok(changes.iter().filter(|change| change.before.is_none()).map(|added| path.join(&added.path)).collect())
}

/// What a commit with `tree` changes in its `first` parent, less what it got from those that it `merged`.
pub(crate) fn own_changes(
    repository: &Repository,
    tree: Oid,
    first: Oid,
    merged: &[Oid],
) -> Result<Vec<Change>> {
    let mut changes = repository.diff_trees(repository.tree_of(first)?, tree)?;
    for other in merged {
        let differing = repository.changed_paths(repository.tree_of(*other)?, tree)?;
        changes.retain(|change| differing.contains(&change.path));
    }
    Ok(changes)
}

/// `head`, remade so that no commit after `known` gives a path one of the versions that `unwanted` lists for it.
pub(crate) fn without_versions(
    repository: &Repository,
    head: Oid,
    known: &[Oid],
    unwanted: &BTreeMap<PathBuf, Vec<Option<Entry>>>,
    authorship: Authorship,
) -> Result<Oid> {
    if unwanted.is_empty() {
        return Ok(head);
    }
    each_commit(repository, head, known, |id, commit, parents| {
        let Some((first, merged)) = parents.split_first() else { return Ok(id) };
        let mut changes = own_changes(repository, commit.tree, *first, merged)?;
        changes.retain(|change| {
            unwanted.get(&change.path).is_some_and(|entries| entries.contains(&change.after))
        });
        let tree = repository
            .tree_with(commit.tree, changes.iter().map(|change| (change.path.as_path(), change.before)))?;
        with_tree(repository, (id, commit), tree, parents, authorship)
    })
}

/// `head` with each file that goes through one of `filters` as the `snapshot` has it, from the first
/// commit that changes it. A private repository may have lacked the filter, and committed a secret in
/// the clear; or it has kept to itself what the filter stored.
pub(crate) fn with_filtered_files_of(
    repository: &Repository,
    record: &Record,
    head: Oid,
    snapshot: &Snapshot,
    filters: &[&str],
) -> Result<Oid> {
    if filters.is_empty() {
        return Ok(head);
    }
    each_commit(repository, head, &others_commits(repository, record)?, |id, commit, parents| {
        let trees = parents
            .iter()
            .map(|parent| repository.tree_of(*parent))
            .collect::<strawpot_git::Result<Vec<_>>>()?;
        let first = trees
            .first()
            .map_or_else(|| repository.tree_of(record.start.base.unwrap_or(id)), |tree| Ok(*tree))?;
        let mut changes = repository.diff_trees(first, commit.tree)?;
        changes.retain(|change| change.after.is_some());
        let paths: Vec<_> = changes.iter().map(|change| change.path.as_path()).collect();
        let mut cleaned = Vec::new();
        for (change, is_filtered) in changes.iter().zip(snapshot.are_filtered(&paths, filters)?) {
            let has_it =
                |tree: &Oid| repository.entry_at(*tree, &change.path).is_ok_and(|it| it == change.after);
            if is_filtered && !trees.iter().any(has_it) {
                cleaned.push((
                    change.path.as_path(),
                    repository.entry_at(snapshot.tree, &change.path)?.or(change.before),
                ));
            }
        }
        let tree = repository.tree_with(commit.tree, cleaned)?;
        // A commit that the project's branches already have came in by a merge, and is not the agent's.
        if tree != commit.tree && repository.is_on_a_branch(id)? {
            return Ok(id);
        }
        with_tree(repository, (id, commit), tree, parents, Authorship::Safekeeping)
    })
}

/// Remakes a commit with `tree` and `parents`. One that is left with no change of its own gives way to its parent.
fn with_tree(
    repository: &Repository,
    (id, commit): (Oid, &Commit),
    tree: Oid,
    parents: &[Oid],
    authorship: Authorship,
) -> Result<Oid> {
    Ok(match parents {
        _ if tree == commit.tree && parents == commit.parents => id,
        [parent] if tree != commit.tree && repository.tree_of(*parent)? == tree => *parent,
        _ => commit::recreate(repository, commit, tree, parents, authorship)?,
    })
}
