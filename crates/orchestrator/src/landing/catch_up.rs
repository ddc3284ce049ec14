//! Bringing others' commits into a session: for `sync` or a repair, after an undo, or before a push.
//!
//! Unattended agents often may edit files but not run git. So we merge, and leave only the markers.

use derive_new::new;

use super::incoming::{Incoming, OnConflict};
use super::warnings;
use crate::history::fork::{self, Fork, ForkKind, Purpose};
use crate::history::message::Messages;
use crate::history::refs::{self, WorkRefs};
use crate::history::{borrowed, drafts, uncommitted};
use crate::model::{Blocker, Halt, LandingResult, MergeStrategy, Notice, Reason, Result};
use crate::project::{Home, Project};
use crate::store::format::{Arrival, Since};
use crate::store::{LockedSession, Record, Store};
use crate::workspace::capture::Capturer;
use crate::workspace::isolation::Isolation;
use crate::workspace::write_merge::MergeWriter;

/// Moves a session's work, and its environment's files, onto the target as it is now.
#[derive(new)]
pub(crate) struct CatchUp<'a> {
    project: &'a Project,
    home: &'a Home,
    store: &'a Store,
    isolation: &'a Isolation<'a>,
    capturer: &'a Capturer<'a>,
    work_refs: &'a WorkRefs<'a>,
}

impl CatchUp<'_> {
    /// Merges the local target into freshly captured work that is to land by `strategy`.
    /// Returns words for what was merged in, unless there was nothing to merge.
    pub(crate) fn merge_target_in(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        on_conflict: OnConflict,
    ) -> LandingResult<Option<String>> {
        let repository = self.project.git()?;
        let Some(mut incoming) = self.target(session, Purpose::of(strategy))? else { return Ok(None) };
        let (record, work) = (&session.record, session.record.work()?);
        if on_conflict == OnConflict::Mark {
            // This commit is the one that lands.
            incoming.message = Messages::new(record, None).for_merge();
        }
        // What lands uncommitted has to fit the user's files, not just their commits.
        if record.has_dirty_base()
            || (strategy == MergeStrategy::Local && incoming.merge(repository, work)?.paths.is_empty())
        {
            return self.merge_checkout_in(session, incoming, on_conflict);
        }
        Ok(self.take_in(session, &incoming, on_conflict)?.then_some(incoming.name))
    }

    /// The same for the user's checkout of the `target`, uncommitted work included.
    fn merge_checkout_in(
        &self,
        session: &mut LockedSession,
        target: Incoming,
        on_conflict: OnConflict,
    ) -> LandingResult<Option<String>> {
        let repository = self.project.git()?;
        let (record, tip) = (&session.record, target.tip);
        let origin = self.project.seen_from(&record.origin.checkout, self.home)?;
        let snapshot = uncommitted::snapshot(&origin, tip, &record.environment.sparse, &[], session)?;
        let fork = Fork { kind: ForkKind::Recorded, has_withdrawn: false, ..target.fork };
        let incoming = Incoming { tip: snapshot, fork, ..target };
        let work = record.work()?;
        let marked = incoming.merge(repository, work)?;
        let arrived = repository.changed_paths(repository.tree_of(work)?, marked.tree)?;
        if marked.paths.is_empty() && arrived.is_empty() {
            return Ok(None);
        }
        self.take_in(session, &incoming, on_conflict)?;
        refs::pin(repository, &session.record, "snapshot", snapshot, "strawpot: repair")?;
        session.record.start.snapshot = Some(snapshot);
        refs::recount(repository, &mut session.record)?;
        session.save()?;

        // The agent can now read these uncommitted files of the user's.
        let edited = repository.changed_paths(repository.tree_of(tip)?, repository.tree_of(snapshot)?)?;
        let given: Vec<_> = edited.intersection(&arrived).cloned().collect();
        if !given.is_empty() {
            session.reporter.notice(Notice::GivenUserEdits(given));
        }
        Ok(Some(format!("the user's checkout of {}", incoming.name)))
    }

    /// Puts undone work on top of the commit that undid it. Left behind that commit, the work would
    /// vanish when someone runs `git merge` or `git rebase` with the target in the environment.
    pub(crate) fn move_past_undo(&self, session: &mut LockedSession) -> Result<()> {
        let repository = self.project.git()?;
        let Some(Since { commit, until: undo }) = session.record.landings.undone() else { return Ok(()) };
        let Some((target, tip)) = session.record.target_and_tip(repository)? else { return Ok(()) };
        if !repository.still_contains(tip, undo)? {
            return Ok(());
        }
        self.capturer.stop_and_capture(session)?;
        let record = &session.record;
        if record.is_sound() && !repository.contains(record.work()?, undo)? {
            let fork = Fork {
                commit,
                tree: repository.tree_of(commit)?,
                kind: ForkKind::Recorded,
                has_withdrawn: true,
            };
            let incoming = Incoming { local_tip: Some(tip), ..Incoming::new(record, target, undo, fork)? };
            if let Err(Halt::Failed(error)) = self.take_in(session, &incoming, OnConflict::Block) {
                return Err(error);
            }
        }
        session.save()
    }

    /// For work that leaves as a branch: if its history has withdrawn commits, puts its own on the target's tip.
    pub(crate) fn leave_withdrawn_behind(
        &self,
        session: &mut LockedSession,
        on_conflict: OnConflict,
    ) -> LandingResult<()> {
        // What is pushed already cannot be taken back.
        if session.record.has_dirty_base() || session.record.landings.published.is_some() {
            return Ok(());
        }
        let Some(incoming) = self.target(session, Purpose::Commit)?.filter(|it| it.fork.has_withdrawn) else {
            return Ok(());
        };
        self.take_in(session, &incoming, on_conflict)?;
        Ok(warnings::announce_base(
            self.project.git()?,
            session,
            &incoming.fork,
            incoming.tip,
            MergeStrategy::Merge,
        )?)
    }

    /// Joins freshly captured work with `incoming`, in its environment too. Returns whether that changed anything.
    pub(super) fn take_in(
        &self,
        session: &mut LockedSession,
        incoming: &Incoming,
        on_conflict: OnConflict,
    ) -> LandingResult<bool> {
        let repository = self.project.git()?;
        let work = session.record.work()?;
        if !incoming.fork.has_withdrawn && repository.contains(work, incoming.tip)? {
            return Ok(false);
        }
        let marked = incoming.merge(repository, work)?;
        if !marked.paths.is_empty() && on_conflict == OnConflict::Block {
            return Err(Blocker::conflict(&incoming.name, marked.paths).into());
        }
        let draft = drafts::replaceable_top(repository, self.store, &session.record, marked.tree)?;
        let commit = incoming.commit(repository, &mut session.record, &marked, draft)?;
        if commit == work {
            return Ok(false);
        }
        warnings::announce_missing_identity(repository, session, incoming.tip, commit)?;
        let local = incoming.local_tip.map(|tip| (incoming.name.clone(), tip));
        let arrival = Arrival { from: work, commit, files: marked.tree, local };
        if session.record.status.environment_is_ready() {
            if session.is_visit() && session.record.is_walled_off {
                // Its processes could lead our writes out of the sandbox.
                let detail = format!("It can only take in {} once its agent has ended", incoming.name);
                return Err(Blocker::new(Reason::LandFailed, detail).into());
            }
            let Some(writer) = MergeWriter::prepare(
                repository,
                self.isolation,
                &session.record,
                &session.scratch()?,
                &arrival,
            )?
            else {
                let detail = format!("Its files were edited while it took in {}", incoming.name);
                return Err(Blocker::new(Reason::TargetBusy, detail).into());
            };
            // Saved first: from here on, however we are cut short, markers hold the work back.
            let repair = &mut session.record.repair;
            (repair.marked, repair.written) = (marked.paths, Some(marked.tree));
            repair.arrival = Some(arrival.clone());
            session.save()?;
            writer.write(repository, self.isolation, &session.record, &arrival)?;
        }
        self.note_arrival(session, arrival)?;
        Ok(true)
    }

    /// Finishes writing a merge that was cut short. Left as they are, its files would count as the session's own.
    pub(crate) fn finish_arrival(&self, session: &mut LockedSession) -> Result<()> {
        let Some(arrival) = session.record.repair.arrival.take() else { return Ok(()) };
        let repository = self.project.git()?;
        let writer =
            MergeWriter::prepare(repository, self.isolation, &session.record, &session.scratch()?, &arrival)
                .ok()
                .flatten();
        // A commit that someone has made since must stay on the branch.
        if let Some(writer) = writer
            && session.record.work()? == arrival.from
            && (writer.head == arrival.commit || repository.contains(arrival.from, writer.head)?)
        {
            let written = writer.write(repository, self.isolation, &session.record, &arrival);
            if session.reporter.tolerate("finish merging into its files", written).is_some() {
                return self.note_arrival(session, arrival);
            }
        }
        session.save()
    }

    fn note_arrival(
        &self,
        session: &mut LockedSession,
        Arrival { commit, local, .. }: Arrival,
    ) -> Result<()> {
        borrowed::note(&mut session.record, local.map(|(branch, tip)| borrowed::from_branch(tip, &branch)));
        self.work_refs.set_work(session, commit)?;
        let Record { captured, repair, .. } = &mut session.record;
        // The environment's own HEAD has been moved there.
        captured.private_head = None;
        (repair.merge, repair.arrival) = ((!repair.marked.is_empty()).then_some(commit), None);
        session.save()
    }

    /// The local target, if there is one.
    fn target(&self, session: &LockedSession, purpose: Purpose) -> Result<Option<Incoming>> {
        let (repository, record) = (self.project.git()?, &session.record);
        let Some((target, tip)) = record.target_and_tip(repository)? else { return Ok(None) };
        let fork = fork::find_for(repository, record, tip, record.work()?, purpose)?;
        Ok(Some(Incoming { local_tip: Some(tip), ..Incoming::new(record, target, tip, fork)? }))
    }
}
