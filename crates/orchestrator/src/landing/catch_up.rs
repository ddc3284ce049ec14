//! Merging the target into a session's environment, so that its agent can mend what did not land.
//!
//! Unattended agents often may edit files but not run git. So we merge, and leave only the markers.

use strawpot_git::{Authorship, Expect, Marked, RefUpdate, branch_ref};

use super::fork::ForkKind;
use super::{Attempt, Destination, unless_held};
use crate::lifecycle::observe::Observed;
use crate::session::{Borrowed, Held, Stage};
use crate::{Error, GitDirectory, MergeOptions, MergeStrategy, Notice, Oid, Result};

impl Held<'_> {
    /// The work has just been captured. Returns what was merged in, for the agent's task.
    pub(crate) fn catch_up(&mut self, strategy: MergeStrategy) -> Result<Option<String>> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let Some((target, tip)) = self.tip_for(strategy)? else { return Ok(None) };
        let local = strategy == MergeStrategy::Local;
        let fork = self.context.fork_point_at(&self.record, tip, work, !local)?;
        if strategy == MergeStrategy::Pr && !(fork.has_withdrawn && self.may_restack()) {
            return Ok(None);
        }
        let merge = |other: Oid| {
            Ok::<_, Error>(if fork.kind == ForkKind::Recorded || other != tip {
                repository.merge_marked(
                    Some(fork.tree),
                    repository.tree_of(work)?,
                    repository.tree_of(other)?,
                )?
            } else {
                repository.merge_marked(None, work, tip)?
            })
        };
        let (mut other, mut marked) = (tip, merge(tip)?);
        // What lands uncommitted has to fit the user's files, not just their commits.
        let needs_edits = self.record.snapshot.is_some() || (local && marked.paths.is_empty());
        if needs_edits {
            let origin = self.context.at(&self.record.origin)?;
            other = origin.snapshot_checkout(tip, &self.record.environment.sparse, &[], &self.scratch()?)?;
            marked = merge(other)?;
        }
        if marked.paths.is_empty() && marked.tree == repository.tree_of(work)? {
            return Ok(None);
        }
        // Saved first: from here on, however we are cut short, markers hold the work back.
        (self.record.repair.marked, self.record.repair.written) = (marked.paths.clone(), Some(marked.tree));
        self.save()?;
        // With the work as a parent, withdrawn commits would stay in its history.
        let (parents, message) = match fork.has_withdrawn && !needs_edits {
            true => {
                (vec![other], self.squash_message(None, &repository.commits_since(work, &[fork.commit])?)?)
            }
            false => (vec![other, work], self.record.merge_message(None)),
        };
        let commit = |tree| Ok(repository.commit(tree, &parents, &message, Authorship::Safekeeping)?);
        let merge = self.write_merge(&marked, (&target, tip), commit)?;
        if needs_edits {
            let pin = RefUpdate::set(self.record.ref_name("snapshot"), other, Expect::Anything);
            repository.update_refs(&[pin], "strawpot: repair")?;
            self.record.snapshot = Some(other);
        }
        self.adopt_written(merge)?;
        self.record.repair.merge = (!marked.paths.is_empty()).then_some(merge);
        self.save()?;
        if needs_edits {
            self.announce_user_edits(tip, other, (work, marked.tree))?;
        }
        Ok(Some(if needs_edits { format!("the user's checkout of {target}") } else { target }))
    }

    /// The target and its tip. For `pr` that is the remote's tip, so that the user's unpushed commits stay unpushed.
    fn tip_for(&self, strategy: MergeStrategy) -> Result<Option<(String, Oid)>> {
        let (repository, Some((target, tip))) = (self.repository()?, self.target_tip()?) else {
            return Ok(None);
        };
        if strategy == MergeStrategy::Pr {
            let remotes = [repository.followed_remote(Some(&target)), repository.push_remote(&target)];
            for remote in remotes.into_iter().flatten() {
                if let Some(theirs) = repository.read_ref(&format!("refs/remotes/{remote}/{target}"))? {
                    return Ok(Some((target, theirs)));
                }
            }
        }
        Ok(Some((target, tip)))
    }

    /// What is pushed already cannot be taken back without force.
    fn may_restack(&self) -> bool {
        self.record.snapshot.is_none() && self.record.published.is_none()
    }

    /// Names the user's uncommitted files that the merge changed in the session: the agent can read them now.
    fn announce_user_edits(&self, tip: Oid, snapshot: Oid, (work, merged): (Oid, Oid)) -> Result<()> {
        let repository = self.repository()?;
        let arrived = repository.changed_paths(repository.tree_of(work)?, merged)?;
        let edits = repository.changed_paths(repository.tree_of(tip)?, repository.tree_of(snapshot)?)?;
        let given: Vec<_> = edits.intersection(&arrived).cloned().collect();
        if !given.is_empty() {
            self.context.notice(Notice::GivenUserEdits(given));
        }
        Ok(())
    }

    /// Puts undone work on top of the commit that undid it. Left behind that commit, it would vanish
    /// when someone runs `git merge` or `git rebase` with the target in the environment.
    pub(crate) fn move_past_undo(&mut self) -> Result<()> {
        let repository = self.repository()?;
        let (Some(undone), Some((target, tip))) = (self.record.undone(), self.target_tip()?) else {
            return Ok(());
        };
        if !repository.still_contains(tip, undone.until)? {
            return Ok(());
        }
        self.stop_and_capture()?;
        let work = self.record.work()?;
        let is_sound = self.record.captured.gaps.is_empty() && self.record.repair.marked.is_empty();
        if is_sound && !repository.contains(work, undone.until)? {
            let [base, ours, theirs] = [undone.commit, work, undone.until].map(|id| repository.tree_of(id));
            let marked = repository.merge_marked(Some(base?), ours?, theirs?)?;
            if marked.paths.is_empty() {
                let message =
                    self.squash_message(None, &repository.commits_since(work, &[undone.commit])?)?;
                let commit =
                    |tree| Ok(repository.commit(tree, &[undone.until], &message, Authorship::Safekeeping)?);
                let redone = self.write_merge(&marked, (&target, tip), commit)?;
                self.adopt_written(redone)?;
            }
        }
        self.save()
    }

    /// For work that leaves as a branch: if its history has withdrawn commits, puts its own on the target's tip.
    pub(crate) fn leave_withdrawn_behind(
        &mut self,
        strategy: MergeStrategy,
        options: &MergeOptions,
    ) -> Attempt<()> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let Some((branch, tip)) = self.tip_for(strategy)?.filter(|_| self.may_restack()) else {
            return Ok(Ok(()));
        };
        let fork = self.context.fork_point_at(&self.record, tip, work, true)?;
        if !fork.has_withdrawn {
            return Ok(Ok(()));
        }
        let destination = Destination { branch, tip, checkout: None, reserved: None };
        let moved = unless_held!(self.result_on(&destination, &fork, MergeStrategy::Merge, options));
        if self.record.stage == Stage::Ready {
            let files = Marked { tree: repository.tree_of(moved)?, paths: Vec::new() };
            self.write_merge(&files, (&destination.branch, tip), |_| Ok(moved))?;
        }
        self.record.borrow([Borrowed::new(tip, branch_ref(&destination.branch))]);
        self.adopt(moved, Some(moved), &[])?;
        self.record.captured.seen = None;
        self.save()?;
        self.announce_base(&fork, tip, MergeStrategy::Merge).map(Ok)
    }

    fn adopt_written(&mut self, commit: Oid) -> Result<()> {
        self.record.captured.drafts.push(commit);
        self.adopt(commit, Some(commit), &[])?;
        self.record.captured.seen = None;
        Ok(())
    }

    /// Puts the merged files in the environment, and returns what `commit` makes of them without markers.
    ///
    /// The files go first. Cut short, they look like the agent's own edits; HEAD alone would make
    /// it look as if the agent had reverted the target.
    fn write_merge(
        &mut self,
        marked: &Marked,
        target: (&str, Oid),
        commit: impl FnOnce(Oid) -> Result<Oid>,
    ) -> Result<Oid> {
        let (repository, branch) = (self.repository()?, self.record.branch()?);
        let Some(Observed { export, snapshot: Some(snapshot), .. }) =
            self.context.observe(&self.record, &self.scratch()?)?
        else {
            return Err(Error::NoEnvironment(self.record.id.clone()));
        };
        let unmarked = repository.resolved_as(marked, snapshot.tree)?;
        let merge = commit(unmarked)?;
        snapshot.switch(repository, marked.tree, unmarked)?;
        match &export.git {
            GitDirectory::Linked(git_dir) => {
                snapshot.install_index(repository, git_dir)?;
                repository.return_to_branch(git_dir, branch)?;
            }
            GitDirectory::Private(git_dir) => {
                snapshot.install_index(repository, git_dir)?;
                repository.advance_private(git_dir, &[(branch, merge), target], self.record.base()?)?;
            }
            GitDirectory::None => {}
        }
        self.hand_over(&self.record.environment)?;
        self.record.borrow([Borrowed::new(target.1, branch_ref(target.0))]);
        Ok(merge)
    }
}
