//! Drafts: the commits that capture makes of what was left uncommitted.
//!
//! Nobody chose to commit those files, so only the last version of each may reach history.

use std::collections::BTreeMap;

use strawpot_git::Authorship;

use super::rewrite::{others_commits, rewrite, without_versions};
use crate::session::Held;
use crate::{Oid, Result};

impl Held<'_> {
    /// A commit with `tree` for the work, on `head` or in the place of the drafts there.
    pub(crate) fn commit_files(&mut self, head: Oid, tree: Oid) -> Result<Oid> {
        let repository = self.repository()?;
        if let Some(known) = self.existing_commit(head, tree)? {
            return Ok(known);
        }
        let (mut parent, mut message) = (head, self.record.draft_message());
        while self.is_replaceable(parent)? {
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

    /// Whether `commit` is a draft with one parent, which has not gone anywhere beyond the session.
    fn is_replaceable(&self, commit: Oid) -> Result<bool> {
        let (repository, record) = (self.repository()?, &self.record);
        if !record.captured.drafts.contains(&commit) || record.repair.merge == Some(commit) {
            return Ok(false);
        }
        let landed = record.landings.iter().map(|landing| landing.work).chain(record.target_tip(repository)?);
        for tip in landed.filter(|tip| repository.has_object(*tip)) {
            if repository.contains(tip, commit)? {
                return Ok(false);
            }
        }
        Ok(repository.read_commit(commit)?.parents.len() == 1 && !repository.is_published(commit)?)
    }

    /// A draft cannot be replaced once someone has committed on top of it. This takes from history
    /// the versions that only such a draft brought there, and that `work` no longer has.
    fn without_outdated_drafts(&self, work: Oid) -> Result<Oid> {
        let repository = self.repository()?;
        let (tree, mut outdated) = (repository.tree_of(work)?, BTreeMap::<_, Vec<_>>::new());
        for draft in self.record.captured.drafts.iter().copied().filter(|draft| *draft != work) {
            if !repository.still_contains(work, draft)? || !self.is_replaceable(draft)? {
                continue;
            }
            let commit = repository.read_commit(draft)?;
            let later = repository.diff_trees(commit.tree, tree)?;
            // What a merge changed in a file is no reason to take the draft's own side of it away.
            let mut was_merged = false;
            for id in repository.commits_since(work, &[draft])? {
                was_merged |= repository.read_commit(id)?.parents.len() > 1;
            }
            let own = repository.changed_paths(repository.tree_of(commit.parents[0])?, commit.tree)?;
            for change in
                later.into_iter().filter(|change| change.before.is_some() && own.contains(&change.path))
            {
                if change.after.is_none() || !was_merged {
                    outdated.entry(change.path).or_default().push(change.before);
                }
            }
        }
        let known = others_commits(repository, &self.record)?;
        without_versions(repository, work, &known, &outdated, Authorship::User)
    }

    /// Makes the work's history fit to land or be pushed.
    pub(super) fn finish_drafts(&mut self, message: Option<&str>) -> Result<()> {
        self.make_drafts_the_users(message)?;
        let work = self.record.work()?;
        let finished = self.without_outdated_drafts(work)?;
        if finished != work {
            self.adopt(finished, Some(finished), &[])?;
        }
        Ok(())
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
