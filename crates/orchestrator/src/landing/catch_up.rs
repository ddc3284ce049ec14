//! Bringing the target's commits into a session: for a repair, after an undo, or before a push.
//!
//! Unattended agents often may edit files but not run git. So we merge, and leave only the markers.

use derive_new::new;
use strawpot_git::{Authorship, Marked, Oid, Repository, commit, markers, remote};

use super::candidate::Request;
use super::warnings;
use crate::history::fork::{self, ForkKind, Purpose};
use crate::history::message::Messages;
use crate::history::refs::{self, WorkRefs};
use crate::history::{borrowed, uncommitted};
use crate::model::{LandingResult, MergeStrategy, Notice, Result};
use crate::project::{Home, Project};
use crate::store::format::Since;
use crate::store::{LockedSession, Record};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::write_merge::write_merge;

/// Moves a session's work, and its environment's files, onto the target as it is now.
#[derive(new)]
pub(crate) struct CatchUp<'a> {
    project: &'a Project,
    home: &'a Home,
    isolation: &'a Isolation<'a>,
    capturer: &'a Capturer<'a>,
    work_refs: &'a WorkRefs<'a>,
}

impl CatchUp<'_> {
    /// Merges the target into freshly captured work, so that its agent can mend what did not land.
    /// Returns words for what was merged in, unless there was nothing to merge.
    pub(crate) fn merge_target_in(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
    ) -> Result<Option<String>> {
        let repository = self.project.git()?;
        let record = &session.record;
        let work = record.work()?;
        let tree_of_work = repository.tree_of(work)?;
        let Some((target, tip)) = tip_for(repository, record, strategy)? else { return Ok(None) };
        let fork = fork::find_for(repository, record, tip, work, Purpose::of(strategy))?;
        if strategy == MergeStrategy::Pr && !(fork.has_withdrawn && may_be_restacked(record)) {
            return Ok(None);
        }

        let mut marked = if fork.kind == ForkKind::Recorded {
            markers::merge(repository, Some(fork.tree), tree_of_work, repository.tree_of(tip)?)?
        } else {
            markers::merge(repository, None, work, tip)?
        };
        // What lands uncommitted has to fit the user's files, not just their commits.
        let mut users_edits = None;
        if record.has_dirty_base() || (strategy == MergeStrategy::Local && marked.paths.is_empty()) {
            let origin = self.project.seen_from(&record.origin.checkout, self.home)?;
            let snapshot = uncommitted::snapshot(&origin, tip, &record.environment.sparse, &[], session)?;
            marked =
                markers::merge(repository, Some(fork.tree), tree_of_work, repository.tree_of(snapshot)?)?;
            users_edits = Some(snapshot);
        }
        if marked.paths.is_empty() && marked.tree == tree_of_work {
            return Ok(None);
        }

        let messages = Messages::new(record, None);
        let (parents, message) = if fork.has_withdrawn && users_edits.is_none() {
            // With the work as a parent, withdrawn commits would stay in its history.
            (vec![tip], messages.for_squash(repository, &repository.commits_since(work, &[fork.commit])?)?)
        } else {
            (vec![users_edits.unwrap_or(tip), work], messages.for_merge())
        };
        // Saved first: from here on, however we are cut short, markers hold the work back.
        session.record.repair.marked = marked.paths.clone();
        session.record.repair.written = Some(marked.tree);
        session.save()?;
        let commit =
            |tree| Ok(commit::create(repository, tree, &parents, &message, Authorship::Safekeeping)?);
        let merge = write_merge(repository, self.isolation, session, &marked, (&target, tip), commit)?;
        if let Some(snapshot) = users_edits {
            refs::pin(repository, &session.record, "snapshot", snapshot, "strawpot: repair")?;
            session.record.start.snapshot = Some(snapshot);
        }
        session.record.captured.drafts.push(merge);
        self.set_work(session, merge)?;
        session.record.repair.merge = (!marked.paths.is_empty()).then_some(merge);
        session.save()?;

        let Some(snapshot) = users_edits else { return Ok(Some(target)) };
        // The agent can now read these uncommitted files of the user's.
        let arrived = repository.changed_paths(tree_of_work, marked.tree)?;
        let edited = repository.changed_paths(repository.tree_of(tip)?, repository.tree_of(snapshot)?)?;
        let given: Vec<_> = edited.intersection(&arrived).cloned().collect();
        if !given.is_empty() {
            session.reporter.notice(Notice::GivenUserEdits(given));
        }
        Ok(Some(format!("the user's checkout of {target}")))
    }

    /// Puts undone work on top of the commit that undid it. Left behind that commit, the work would
    /// vanish when someone runs `git merge` or `git rebase` with the target in the environment.
    pub(crate) fn move_past_undo(&self, session: &mut LockedSession) -> Result<()> {
        let repository = self.project.git()?;
        let Some(Since { commit: fork, until: undo }) = session.record.landings.undone() else {
            return Ok(());
        };
        let Some((target, tip)) = session.record.target_and_tip(repository)? else { return Ok(()) };
        if !repository.still_contains(tip, undo)? {
            return Ok(());
        }
        self.capturer.stop_and_capture(session)?;
        let record = &session.record;
        let work = record.work()?;
        let is_sound = record.captured.gaps.is_empty() && record.repair.marked.is_empty();
        if is_sound && !repository.contains(work, undo)? {
            let marked = markers::merge(
                repository,
                Some(repository.tree_of(fork)?),
                repository.tree_of(work)?,
                repository.tree_of(undo)?,
            )?;
            if marked.paths.is_empty() {
                let message = Messages::new(record, None)
                    .for_squash(repository, &repository.commits_since(work, &[fork])?)?;
                let commit =
                    |tree| Ok(commit::create(repository, tree, &[undo], &message, Authorship::Safekeeping)?);
                let redone =
                    write_merge(repository, self.isolation, session, &marked, (&target, tip), commit)?;
                session.record.captured.drafts.push(redone);
                self.set_work(session, redone)?;
            }
        }
        session.save()
    }

    /// For work that leaves as a branch: if its history has withdrawn commits, puts its own on the target's tip.
    pub(crate) fn leave_withdrawn_behind(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        message: Option<&str>,
    ) -> LandingResult<()> {
        let repository = self.project.git()?;
        let record = &session.record;
        let Some((branch, tip)) = tip_for(repository, record, strategy)?.filter(|_| may_be_restacked(record))
        else {
            return Ok(());
        };
        let request = Request::new(repository, record, (&branch, tip), MergeStrategy::Merge, message)?;
        if !request.fork.has_withdrawn {
            return Ok(());
        }
        let moved = request.build_on(repository, tip)?;
        warnings::announce_missing_identity(repository, session, tip, moved)?;
        if record.status.environment_is_ready() {
            let files = Marked { tree: repository.tree_of(moved)?, paths: Vec::new() };
            write_merge(repository, self.isolation, session, &files, (&branch, tip), |_| Ok(moved))?;
        }
        borrowed::note(&mut session.record, [borrowed::from_branch(tip, &branch)]);
        self.set_work(session, moved)?;
        session.save()?;
        Ok(warnings::announce_base(repository, session, &request.fork, tip, MergeStrategy::Merge)?)
    }

    /// For a commit that the environment's own HEAD has been moved to.
    fn set_work(&self, session: &mut LockedSession, commit: Oid) -> Result<()> {
        self.work_refs.set_work(session, commit)?;
        session.record.captured.private_head = None;
        Ok(())
    }
}

/// The target and its tip. For `pr` that is the remote's tip, so that the user's unpushed commits stay unpushed.
fn tip_for(
    repository: &Repository,
    record: &Record,
    strategy: MergeStrategy,
) -> Result<Option<(String, Oid)>> {
    let Some((target, tip)) = record.target_and_tip(repository)? else { return Ok(None) };
    if strategy == MergeStrategy::Pr {
        let remotes = [remote::followed(repository, Some(&target)), remote::for_pushing(repository, &target)];
        for remote in remotes.into_iter().flatten() {
            if let Some(remote_tip) = repository.read_ref(&format!("refs/remotes/{remote}/{target}"))? {
                return Ok(Some((target, remote_tip)));
            }
        }
    }
    Ok(Some((target, tip)))
}

/// What is pushed already cannot be taken back without force.
fn may_be_restacked(record: &Record) -> bool {
    !record.has_dirty_base() && record.landings.published.is_none()
}
