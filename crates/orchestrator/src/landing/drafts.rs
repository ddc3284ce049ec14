//! Drafts: the commits that capture makes of what was left uncommitted.
//!
//! Nobody chose to commit those files, so only the last version of each may reach history.

use std::collections::{BTreeMap, BTreeSet};

use strawpot_git::{Authorship, Change};

use super::rewrite::{others_commits, rewrite, without_versions};
use crate::session::{Held, Record};
use crate::{Oid, Result};

impl Held<'_> {
    /// A commit with `tree` for the work, on `head` or in the place of the drafts there.
    pub(crate) fn commit_files(&mut self, head: Oid, tree: Oid) -> Result<Oid> {
        let repository = self.repository()?;
        if let Some(known) = self.existing_commit(head, tree)? {
            return Ok(known);
        }
        let (mut parent, mut message) = (head, self.record.draft_message());
        while self.is_replaceable(parent, tree)? {
            let draft = repository.read_commit(parent)?;
            parent = draft.parents[0];
            message = self.record.message_in_place_of(&String::from_utf8_lossy(&draft.message), message);
        }
        if let Some(known) = self.existing_commit(parent, tree)? {
            return Ok(known);
        }
        let draft = repository.commit(tree, &[parent], &message, Authorship::Safekeeping)?;
        self.record.captured.drafts.push(draft);
        Ok(draft)
    }

    fn existing_commit(&self, head: Oid, tree: Oid) -> Result<Option<Oid>> {
        for known in [self.record.snapshot, Some(head), self.record.captured.work].into_iter().flatten() {
            let commit = self.repository()?.read_commit(known)?;
            if commit.tree == tree && (known == head || commit.parents == [head]) {
                return Ok(Some(known));
            }
        }
        Ok(None)
    }

    /// Whether a draft with `tree` may take the place of `commit`.
    fn is_replaceable(&self, commit: Oid, tree: Oid) -> Result<bool> {
        let (repository, record) = (self.repository()?, &self.record);
        if !record.captured.drafts.contains(&commit) || !self.may_be_remade(commit)? {
            return Ok(false);
        }
        let builds_on_it = |other: &Record| {
            !other.state.is_finished() && other.borrowed.iter().any(|borrowed| borrowed.commit == commit)
        };
        if !self.context.records()?.iter().any(builds_on_it) {
            return Ok(true);
        }
        // Another session builds on it, so it is only replaced to keep a deleted or reverted file out of history.
        let draft = repository.read_commit(commit)?;
        let before = repository.tree_of(draft.parents[0])?;
        Ok(!repository.changed_paths(before, draft.tree)?.is_subset(&repository.changed_paths(before, tree)?))
    }

    /// Whether `draft` has one parent, and has not gone anywhere beyond the session.
    fn may_be_remade(&self, draft: Oid) -> Result<bool> {
        let (repository, record) = (self.repository()?, &self.record);
        let landed = record.landings.iter().map(|landing| landing.work).chain(record.target_tip(repository)?);
        for tip in landed.filter(|tip| repository.has_object(*tip)) {
            if repository.contains(tip, draft)? {
                return Ok(false);
            }
        }
        Ok(record.repair.merge != Some(draft)
            && repository.read_commit(draft)?.parents.len() == 1
            && !repository.is_published(draft)?)
    }

    /// The drafts below `work` and after `known`, and the copies that a rebase has made of them.
    fn buried_drafts(&self, work: Oid, known: &[Oid]) -> Result<Vec<Oid>> {
        let (repository, mut lineages, mut buried) = (self.repository()?, BTreeSet::new(), Vec::new());
        for draft in
            self.record.captured.drafts.iter().filter(|it| **it != work && repository.has_object(**it))
        {
            lineages.insert(repository.read_commit(*draft)?.lineage());
        }
        if !lineages.is_empty() {
            for id in repository.commits_since(work, known)?.into_iter().filter(|id| *id != work) {
                if lineages.contains(&repository.read_commit(id)?.lineage()) && self.may_be_remade(id)? {
                    buried.push(id);
                }
            }
        }
        Ok(buried)
    }

    /// A draft cannot be replaced once someone has committed on top of it. This takes from history
    /// the versions that only such a draft brought there, and that the work no longer has.
    pub(crate) fn drop_outdated_drafts(&mut self) -> Result<()> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let known = others_commits(repository, &self.record)?;
        let (tree, mut outdated) = (repository.tree_of(work)?, BTreeMap::<_, Vec<_>>::new());
        for id in self.buried_drafts(work, &known)? {
            let draft = repository.read_commit(id)?;
            // What a merge changed in a file is no reason to take the draft's own side of it away.
            let mut merged = BTreeSet::new();
            for later in repository.commits_since(work, &[known.as_slice(), &[id]].concat())? {
                let later = repository.read_commit(later)?;
                if later.parents.len() > 1 {
                    merged.extend(repository.changed_paths(draft.tree, later.tree)?);
                }
            }
            let own = repository.changed_paths(repository.tree_of(draft.parents[0])?, draft.tree)?;
            for Change { path, before, after } in repository.diff_trees(draft.tree, tree)? {
                if before.is_some() && own.contains(&path) && (after.is_none() || !merged.contains(&path)) {
                    outdated.entry(path).or_default().push(before);
                }
            }
        }
        let finished = without_versions(repository, work, &known, &outdated, Authorship::User)?;
        if finished != work {
            self.adopt(finished, Some(finished), &[])?;
            self.save()?;
        }
        Ok(())
    }

    /// Makes the work's history fit to land or be pushed.
    pub(super) fn finish_drafts(&mut self, message: Option<&str>) -> Result<()> {
        self.make_drafts_the_users(message)?;
        self.drop_outdated_drafts()
    }

    /// Capture commits without signing, and with or without an identity. This makes those commits
    /// the user's own, if they are not already just what the user would have made.
    fn make_drafts_the_users(&mut self, message: Option<&str>) -> Result<()> {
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
