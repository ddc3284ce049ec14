//! Pushing a session's work, and opening its pull request.

use derive_new::new;
use jiff::Timestamp;
use strawpot_git::{Oid, Prompting, Pushed, Repository, branch_ref};

use super::open;
use super::tracker::{Seen, Tracker};
use crate::history::refs::{self, WorkRefs};
use crate::history::{drafts, fork, landed};
use crate::landing::go_ahead::require_go_ahead;
use crate::landing::hooks::Hooks;
use crate::landing::incoming::OnConflict;
use crate::landing::verify::{self, Verifier};
use crate::model::{Blocker, LandingResult, MergeOptions, Outcome, Reason, Result, Step};
use crate::project::Project;
use crate::store::{ForgeCache, LockedSession, Record, Waiter};
use crate::strategy::Forges;

/// How often a push starts over because someone else has pushed first. Each try runs `verify`.
const TRIES: u32 = 4;

/// Verifies a session's work, pushes it and opens its pull request.
#[derive(new)]
pub(crate) struct Publisher<'a> {
    project: &'a Project,
    forges: &'a Forges,
    work_refs: &'a WorkRefs<'a>,
    tracker: &'a Tracker<'a>,
    verifier: &'a Verifier<'a>,
    waiter: &'a Waiter,
}

impl Publisher<'_> {
    /// The work must have just been captured. It counts as landed if its pull request was merged with all of it.
    pub(crate) fn publish(
        &self,
        session: &mut LockedSession,
        options: &MergeOptions,
    ) -> LandingResult<Outcome> {
        let repository = self.project.git()?;
        if session.record.status.is_closed() {
            refs::restore_branch(repository, &mut session.record)?;
            session.park(Blocker::new(Reason::Requested, "It was brought back"))?;
        }
        session.record.landings.publication_mut().is_dismissed = false;
        for _ in 0..TRIES {
            let seen = self.tracker.follow(session, OnConflict::Block, Prompting::Allowed)?;
            if has_landed(repository, &session.record, &seen)? {
                return Ok(Outcome::Landed);
            }
            if self.push(session, &seen, options)? {
                self.open_if_needed(session, &seen, options)?;
                return Ok(Outcome::Published);
            }
        }
        Err(Blocker::new(Reason::TargetBusy, "Its branch on the remote kept changing while it tried to push")
            .into())
    }

    /// Returns whether the remote has the work now. If not, another try may succeed.
    fn push(&self, session: &mut LockedSession, seen: &Seen, options: &MergeOptions) -> LandingResult<bool> {
        let repository = self.project.git()?;
        let checks = verify::commands_for(&session.record, options);
        if let Some(work) = seen.head.filter(|head| session.record.work().ok() == Some(*head)) {
            // The agent may have pushed it, past the gate.
            if session.record.verdict(repository) != Some(true) || !options.verify.is_empty() {
                self.verifier.check(session, work, &checks, &Hooks::default(), options)?;
            }
            return Ok(true);
        }
        drafts::finish(repository, self.work_refs, session, options.message.as_deref())?;
        let commit = self.verifier.check_branch(session, &checks, options)?;
        if !options.skip_hooks {
            self.run_pre_push(session, seen, commit)?;
        }
        require_go_ahead(self.waiter, session)?;

        // Once pushed, drafts must never be remade. That is saved first, since a kill can hide the push from us.
        let work = session.record.work()?;
        let ours = drafts::counterparts(repository, &session.record, commit)?;
        session.record.landings.publication_mut().drafts.extend(ours);
        let drafts = std::mem::take(&mut session.record.captured.drafts);
        self.set_work(session, commit)?;
        let pushed = seen.route.head(repository, Prompting::Allowed).push(commit, seen.head);
        if matches!(pushed, Ok(Pushed::Done)) {
            self.verifier.note_delivery(repository.tree_of(commit)?);
            ForgeCache::clear(&session.record)?;
            return Ok(true);
        }
        session.record.captured.drafts = drafts;
        self.set_work(session, work)?;
        if let (Pushed::OnlyFastForwards, Some(head)) = (pushed?, seen.head) {
            // The agent has rewritten what was pushed. With the old commits as a parent, nothing is forced.
            let message = format!("Merge {} into {}", seen.route.head_name(), session.record.branch()?);
            let tree = repository.tree_of(work)?;
            let tied = drafts::create(repository, &mut session.record, tree, &[head, work], &message)?;
            self.set_work(session, tied)?;
        }
        Ok(false)
    }

    fn run_pre_push(&self, session: &mut LockedSession, seen: &Seen, commit: Oid) -> LandingResult<()> {
        let local = branch_ref(session.record.branch()?);
        let head = seen.route.head(self.project.git()?, Prompting::Never);
        let [name, address, line] = head.hook_input(&local, commit, seen.head);
        // A hook may ask which branch it is on. An agent that is still there keeps its branch to itself.
        let branch = if session.is_visit() { String::new() } else { local };
        let hooks = Hooks::for_push(self.project, &session.record, [name, address, line, branch])?;
        let checked = self.verifier.check(session, commit, &[], &hooks, &MergeOptions::default());
        if !hooks.is_empty() && !session.is_visit() {
            // Whatever the hook has committed there must not become a part of the work.
            self.work_refs.set_work(session, session.record.work()?)?;
        }
        checked.map(drop)
    }

    fn set_work(&self, session: &mut LockedSession, work: Oid) -> LandingResult<()> {
        if work != session.record.work()? {
            self.work_refs.set_work(session, work)?;
        }
        Ok(session.save()?)
    }

    fn open_if_needed(
        &self,
        session: &mut LockedSession,
        seen: &Seen,
        options: &MergeOptions,
    ) -> LandingResult<()> {
        let record = &mut session.record;
        record.landings.published = Some(record.work()?);
        record.landings.publication_mut().route = Some(seen.route.clone());
        session.save()?;
        // A later push updates the pull request that is already open.
        if session.record.landings.pull_request.is_none() {
            let _working = session.reporter.working(Step::Landing);
            let url =
                open::open(self.project, self.forges, session, &seen.route, options.message.as_deref())?;
            session.record.landings.pull_request = Some(url);
        }
        let (publication, now) = (session.record.landings.publication_mut(), Timestamp::now());
        publication.first_pushed_at.get_or_insert(now);
        publication.last_pushed_at = Some(now);
        Ok(())
    }
}

/// Whether work that is in no pull request has nothing for one, as after a squash by hand.
fn has_landed(repository: &Repository, record: &Record, seen: &Seen) -> Result<bool> {
    if record.landings.published.is_some() {
        return Ok(false);
    }
    let work = record.work()?;
    let fork = fork::find(repository, record, work)?;
    // A `sync` after such a squash leaves commits that change nothing.
    let has_no_changes_left = record.landings.since.is_some() && fork.tree == repository.tree_of(work)?;
    if fork.commit == work || has_no_changes_left {
        return Ok(true);
    }
    seen.base.map_or(Ok(false), |base| Ok(landed::on_branch(repository, record, work, base)?.is_some()))
}
