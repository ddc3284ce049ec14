//! Remaking a session's commits before they can become history.

use std::collections::BTreeMap;

use strawpot_git::{Authorship, Commit, Repository, Snapshot};

use crate::session::{Held, Record};
use crate::{Oid, Result};

/// Remakes `head` and its ancestors after `known`. `remake` gets each commit with its new parents,
/// and returns its replacement.
fn rewrite(
    repository: &Repository,
    head: Oid,
    known: &[Oid],
    mut remake: impl FnMut(Oid, &Commit, &[Oid]) -> Result<Oid>,
) -> Result<Oid> {
    let mut replaced = BTreeMap::new();
    for id in repository.commits_since(head, known)? {
        let commit = repository.read_commit(id)?;
        let parents: Vec<_> =
            commit.parents.iter().map(|parent| *replaced.get(parent).unwrap_or(parent)).collect();
        replaced.insert(id, remake(id, &commit, &parents)?);
    }
    Ok(*replaced.get(&head).unwrap_or(&head))
}

fn others_commits(repository: &Repository, record: &Record) -> Result<Vec<Oid>> {
    let tip = record.target_tip(repository)?;
    Ok([record.base, tip].into_iter().flatten().collect())
}

/// `head` without the links and copies that strawpot put in the environment. An agent's
/// `git add -A` commits them easily, and a copied `.env` must not reach history at all.
pub(crate) fn without_manifest(repository: &Repository, record: &Record, head: Oid) -> Result<Oid> {
    if record.manifest.is_empty() {
        return Ok(head);
    }
    let known = others_commits(repository, record)?;
    let target_tree = known.last().map_or(Ok(head), |tip| repository.tree_of(*tip))?;
    let mut paths = Vec::new();
    for path in &record.manifest {
        paths.extend(repository.entry_at(target_tree, path)?.is_none().then_some(path));
    }
    rewrite(repository, head, &known, |id, commit, parents| {
        let tree = paths.iter().try_fold(commit.tree, |tree, path| repository.tree_with(tree, path, None))?;
        with_tree(repository, (id, commit), tree, parents)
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
    rewrite(repository, head, &others_commits(repository, record)?, |id, commit, parents| {
        let trees = parents
            .iter()
            .map(|parent| repository.tree_of(*parent))
            .collect::<strawpot_git::Result<Vec<_>>>()?;
        let first =
            trees.first().map_or_else(|| repository.tree_of(record.base.unwrap_or(id)), |tree| Ok(*tree))?;
        let mut changes = repository.diff_trees(first, commit.tree)?;
        changes.retain(|change| change.after.is_some());
        let paths: Vec<_> = changes.iter().map(|change| change.path.as_path()).collect();
        let mut tree = commit.tree;
        for (change, is_filtered) in changes.iter().zip(snapshot.are_filtered(repository, &paths, filters)?) {
            let has_it =
                |tree: &Oid| repository.entry_at(*tree, &change.path).is_ok_and(|it| it == change.after);
            if is_filtered && !trees.iter().any(has_it) {
                let cleaned = repository.entry_at(snapshot.tree, &change.path)?;
                tree = repository.tree_with(tree, &change.path, cleaned.or(change.before))?;
            }
        }
        // One that the project's branches already have came in by a merge, and is not the agent's.
        if tree != commit.tree && repository.is_on_a_branch(id)? {
            return Ok(id);
        }
        with_tree(repository, (id, commit), tree, parents)
    })
}

/// A commit that is left with no change of its own gives way to its parent.
fn with_tree(
    repository: &Repository,
    (id, commit): (Oid, &Commit),
    tree: Oid,
    parents: &[Oid],
) -> Result<Oid> {
    Ok(match parents {
        _ if tree == commit.tree && parents == commit.parents => id,
        [parent] if tree != commit.tree && repository.tree_of(*parent)? == tree => *parent,
        _ => repository.recommit(commit, tree, parents, Authorship::Safekeeping)?,
    })
}

impl Held<'_> {
    /// Capture commits without signing, and with or without an identity. This makes those commits
    /// the user's own, if they are not already just what the user would have made.
    pub(super) fn finish_drafts(&mut self, message: Option<&str>) -> Result<()> {
        let (repository, work, drafts) =
            (self.repository()?, self.record.work()?, self.record.captured.drafts.clone());
        let mut needed = repository.signs_commits() || message.is_some();
        for draft in drafts.iter().filter(|draft| repository.has_object(**draft)) {
            needed |= repository.read_commit(*draft)?.has_stand_in_author();
        }
        if !needed || drafts.is_empty() {
            return Ok(());
        }
        let mut remade = Vec::new();
        let finished =
            rewrite(repository, work, &others_commits(repository, &self.record)?, |id, commit, parents| {
                Ok(if drafts.contains(&id) {
                    let own = String::from_utf8_lossy(&commit.message);
                    remade.push(repository.commit(
                        commit.tree,
                        parents,
                        message.unwrap_or(&own),
                        Authorship::User,
                    )?);
                    remade.last().copied().unwrap_or(id)
                } else if parents == commit.parents {
                    id
                } else {
                    repository.recommit(commit, commit.tree, parents, Authorship::User)?
                })
            })?;
        self.adopt(finished, Some(finished), &[])?;
        self.record.captured.drafts = remade;
        Ok(())
    }
}
