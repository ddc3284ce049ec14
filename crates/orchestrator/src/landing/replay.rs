//! Replaying a session's commits on another tip, as `git rebase` does, but without a checkout.

use std::collections::BTreeMap;

use strawpot_git::commit::Recreator;
use strawpot_git::{Authorship, Commit, Merged, Oid, Repository, commit, markers, merge};

use super::candidate::require_clean;
use crate::model::{LandingResult, Result};

/// More commits than this are made aside and then stored as one pack, which spares a sync for each object.
const FEW: usize = 20;

pub(super) struct Replay<'a> {
    /// The branch that the work is to land on, for messages.
    pub(super) branch: &'a str,
    /// If the agent has resolved a conflict: the tree with its answers, given once for all of its commits.
    pub(super) answers: Option<Oid>,
    pub(super) authorship: Authorship,
}

/// The copy of each commit that has one.
type Copies = BTreeMap<Oid, Oid>;

impl Replay<'_> {
    /// Puts `commits`, which have parents first, on `tip`. Returns the new tip. Merge commits are dropped.
    pub(super) fn onto(
        &self,
        repository: &Repository,
        tip: Oid,
        commits: &[Oid],
    ) -> LandingResult<(Oid, Copies)> {
        let (mut head, mut to_copy) = (tip, Vec::new());
        for id in commits {
            let commit = commit::read(repository, *id)?;
            match commit.parents[..] {
                [parent] if parent == head && to_copy.is_empty() => head = *id,
                [_] => to_copy.push((*id, commit)),
                _ => {}
            }
        }
        if to_copy.len() <= FEW {
            return self.copy(repository, head, &to_copy);
        }
        let aside = repository.with_scratch_objects();
        let (new_tip, copies) = self.copy(&aside, head, &to_copy)?;
        aside.keep_history(new_tip, head)?;
        Ok((new_tip, copies))
    }

    fn copy(
        &self,
        repository: &Repository,
        mut head: Oid,
        commits: &[(Oid, Commit)],
    ) -> LandingResult<(Oid, Copies)> {
        let (mut recreator, mut copies) = (Recreator::new(repository, self.authorship), Copies::new());
        let mut onto = repository.tree_of(head)?;
        for mut chain in commits.chunk_by(|(id, _), (_, next)| next.parents[0] == *id) {
            let mut at_once = chain.len();
            while let Some((first_id, first)) = chain.first() {
                let mut trees = trees_at_once(repository, onto, &chain[..at_once.min(chain.len())])?;
                // What comes after a break is merged in vain, so the next go starts small.
                at_once = if trees.len() < at_once { 1 } else { 2 * at_once };
                if trees.is_empty() {
                    let before = repository.tree_of(first.parents[0])?;
                    trees.push(self.tree_of_one(repository, *first_id, [before, onto, first.tree])?);
                }
                for ((id, commit), &tree) in chain.iter().zip(&trees) {
                    // As in git: a commit that the target already has goes, and one that was always empty stays.
                    if tree != onto || commit.tree == repository.tree_of(commit.parents[0])? {
                        head = recreator.recreate(commit, tree, head)?;
                        copies.insert(*id, head);
                    }
                    onto = tree;
                }
                chain = &chain[trees.len()..];
            }
        }
        recreator.finish()?;
        Ok((head, copies))
    }

    fn tree_of_one(
        &self,
        repository: &Repository,
        id: Oid,
        [before, onto, after]: [Oid; 3],
    ) -> LandingResult<Oid> {
        if let Some(answers) = self.answers {
            let marked = markers::merge(repository, Some(before), onto, after)?;
            return Ok(markers::resolved_as(repository, &marked, answers)?);
        }
        let with = format!(
            "{}, when its commit {} is replayed (`merge` or `squash` would land it),",
            self.branch,
            id.short()
        );
        require_clean(merge::trees(repository, before, onto, after)?, &with)
    }
}

/// The tree that each commit of a `chain` gets on `onto`. Each is the merge of all the chain's changes so far,
/// so that one git can make them all. It ends at a conflict, and after a commit whose change to some
/// file the target has already, since a later one may take that back.
fn trees_at_once(repository: &Repository, onto: Oid, chain: &[(Oid, Commit)]) -> Result<Vec<Oid>> {
    let start = repository.tree_of(chain[0].1.parents[0])?;
    let merges: Vec<_> = chain.iter().map(|(_, commit)| [start, onto, commit.tree]).collect();
    let mut trees = Vec::new();
    for ((_, commit), merged) in chain.iter().zip(merge::many(repository, &merges)?) {
        let Merged::Clean(tree) = merged else { break };
        let own = repository.diff_trees(repository.tree_of(commit.parents[0])?, commit.tree)?;
        let replayed = repository.diff_trees(trees.last().copied().unwrap_or(onto), tree)?;
        trees.push(tree);
        if replayed.len() < own.len() {
            break;
        }
    }
    Ok(trees)
}
