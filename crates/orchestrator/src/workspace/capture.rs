//! Turning what is in an environment into commits that the project holds.

use std::collections::BTreeSet;
use std::time::SystemTime;

use derive_new::new;
use strawpot_git::{Oid, Repository};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use super::{gaps, known_files, reboot, room, saved_ignored, shared_git};
use crate::environment::GitDirectory;
use crate::history::refs::{self, WorkRefs};
use crate::history::{borrowed, drafts, rewrite};
use crate::model::{Error, Gap, Notice, Result, Step, StrategyError, Warning};
use crate::project::Project;
use crate::store::format::Scan;
use crate::store::{LockedSession, Queues, Record, Store, agent_runs};

/// Stops a session's processes, and commits what they left.
#[derive(new)]
pub(crate) struct Capturer<'a> {
    project: &'a Project,
    isolation: &'a Isolation<'a>,
    store: &'a Store,
    queues: &'a Queues<'a>,
    work_refs: &'a WorkRefs<'a>,
}

impl Capturer<'_> {
    /// A visit stops nothing. The record is changed but not saved.
    pub(crate) fn stop_and_capture(&self, session: &mut LockedSession) -> Result<()> {
        let stopped = if session.is_visit() { Ok(()) } else { self.stop_processes(session) };
        self.capture_after(session, stopped)
    }

    /// The same, for a session in which no agent is about to run. Its gate may need the room that it takes.
    pub(crate) fn put_to_rest(&self, session: &mut LockedSession) -> Result<()> {
        self.stop_and_capture(session)?;
        if !session.is_visit() {
            room::let_rest(self.isolation, session);
        }
        Ok(())
    }

    /// For a command that only looks at the work, and so stops no process.
    /// The record is changed but not saved.
    pub(crate) fn capture_in_place(&self, session: &mut LockedSession) -> Result<()> {
        self.capture_after(session, Ok(()))
    }

    /// Ends every process in the environment, and keeps `exec` from starting another.
    pub(crate) fn stop_processes(&self, session: &mut LockedSession) -> Result<()> {
        // A full disk can refuse the lock's file, and must not keep the agents alive.
        let locked = session.lock_out_exec();
        let record = &mut session.record;
        if record.status.environment_is_ready() {
            let _working = session.reporter.working(Step::Stopping);
            let running = self.isolation.processes(record)?;
            if !running.is_empty() {
                record.warn(Warning::StoppedProcesses(running));
            }
            self.isolation.stop(record, &record.environment)?;
        }
        locked
    }

    /// Captures, if the processes could be `stopped`. A failure becomes a gap, which keeps the environment.
    /// The record is changed but not saved.
    pub(crate) fn capture_after(&self, session: &mut LockedSession, stopped: Result<()>) -> Result<()> {
        session.record.require_isolated()?;
        let _working = session.reporter.working(Step::Capturing);
        match stopped.and_then(|()| self.capture(session)) {
            Err(error) if session.record.status.environment_is_ready() => {
                let why = match error {
                    Error::Strategy(StrategyError::Unavailable { problem, remedy }) => {
                        format!("{problem}. {}", remedy.trim_end_matches('.'))
                    }
                    error => error.to_string(),
                };
                session.record.captured.gaps = vec![Gap::Failed(why)];
                Ok(())
            }
            result => result,
        }
    }

    fn capture(&self, session: &mut LockedSession) -> Result<()> {
        let repository = self.project.git()?;
        let branch = session.record.branch()?.to_owned();
        exclude_agents_own_files(repository, &mut session.record)?;
        reboot::mend(self.project, self.isolation, session)?;
        // Children land on this branch and in these files, so wait for a quiet moment.
        let has_children = session.record.children_folder().exists();
        let _turn =
            has_children.then(|| self.queues.turn_to_capture(&session.record, &branch)).transpose()?;
        if session.is_visit() {
            let record = session.record.clone();
            return self.isolation.while_paused(&record, || self.capture_files(session, branch));
        }
        self.capture_files(session, branch)
    }

    fn capture_files(&self, session: &mut LockedSession, branch: String) -> Result<()> {
        let repository = self.project.git()?;
        session.record.captured.scan = None;
        let began = SystemTime::now();
        let tip = repository.branch_tip(&branch)?;
        let Some(observed) =
            observe::observe(repository, self.isolation, &session.record, &session.scratch()?)?
        else {
            return self.capture_branch(session, tip);
        };
        let mut gaps = gaps::find(&session.record, &observed);
        let is_sound = !gaps.iter().any(Gap::taints_work);
        let has_moved_branch = self.commit_work(session, &observed, tip, is_sound)?;

        let Observed { export, state, snapshot, left_out, .. } = observed;
        if let Some(snapshot) = snapshot {
            if let GitDirectory::Linked(git_dir) = &export.git
                && has_moved_branch
                && state.branch == Some(branch)
            {
                snapshot.install_index(repository, git_dir)?;
            }
            gaps.extend(saved_ignored::save(repository, session, &export, &snapshot)?);
            session.record.captured.gaps = gaps;
            session.record.captured.scan =
                Some(Scan { began, ignored: snapshot.ignored.clone(), elsewhere: export.elsewhere.clone() });
            known_files::note(repository, session, &export.files, snapshot.on_disk, began);
            left_out.note_in(&mut session.record);
            session
                .reporter
                .tolerate("sync what was not captured", gaps::sync(&session.record.captured.gaps, &export));
        }
        shared_git::warn_of_changes(self.project, self.isolation, session);
        let stash_seen = shared_git::warn_of_stash(repository, &mut session.record, &state.visited);
        session.reporter.tolerate("look at the stash", stash_seen);
        Ok(())
    }

    /// With no environment, the branch is where someone may have added to the work.
    fn capture_branch(&self, session: &mut LockedSession, tip: Option<Oid>) -> Result<()> {
        let repository = self.project.git()?;
        let record = &mut session.record;
        let last_seen = record.captured.branch_at.or(record.start.base);
        match tip {
            Some(tip) if Some(tip) != last_seen && !record.status.is_finished() => {
                let merged_in = borrowed::newly_in(repository, record, tip, &BTreeSet::new())?;
                borrowed::note(record, merged_in);
                self.work_refs.set_work(session, tip)
            }
            _ => refs::count_changes(repository, record, record.work()?).map(drop),
        }
    }

    /// Commits the observed files as the work. Returns whether the branch is to move from its `tip`.
    fn commit_work(
        &self,
        session: &mut LockedSession,
        observed: &Observed,
        tip: Option<Oid>,
        is_sound: bool,
    ) -> Result<bool> {
        let repository = self.project.git()?;
        let record = &mut session.record;
        borrowed::note(record, observed.merged_in.iter().cloned());
        let work = match (&observed.snapshot, record.captured.work) {
            (Some(snapshot), _) => {
                drafts::commit_files(repository, self.store, record, observed.head, snapshot.tree)?
            }
            (None, Some(earlier)) if repository.contains(earlier, observed.head).unwrap_or(false) => earlier,
            (None, _) => observed.head,
        };
        // Delegates start from the branch and land on it, so a lead's must have all of its files.
        let is_only_users_work = Some(work) == record.start.snapshot && !record.has_delegated();
        let branch_to = if !is_sound {
            // Moving the branch would wreck a paused operation, and put conflict markers or a
            // gitlink that leads nowhere in the history that lands later.
            tip
        } else if is_only_users_work {
            record.environment.commit
        } else {
            Some(work)
        };
        if let Some(target) = record.target.clone()
            && observed.state.branch == record.target
            && !observed.is_private()
            && work != record.work()?
        {
            session.reporter.notice(Notice::WorkedOnTarget(target));
        }
        record.captured.agents_branch = agents_branch(repository, record, observed)?;
        let strays = stray_commits(repository, record, observed, work, tip)?;
        self.work_refs.set_captured(session, work, branch_to, &strays)?;
        session.record.captured.private_head =
            (observed.is_private() && is_sound && !is_only_users_work).then_some(observed.real_head);
        Ok(branch_to != tip)
    }
}

/// What the session's agents keep for themselves never lands, unless the project tracks it.
fn exclude_agents_own_files(repository: &Repository, record: &mut Record) -> Result<()> {
    let base = record.base()?;
    let used = agent_runs::list(record).filter_map(|run| record.config.agents.get(&run.name));
    for path in used.flat_map(|agent| &agent.own_files) {
        if !record.files.never_land.contains(path)
            && repository.entry_at(repository.tree_of(base)?, path)?.is_none()
        {
            record.files.never_land.push(path.clone());
        }
    }
    Ok(())
}

/// See [`Captured::agents_branch`](crate::store::format::Captured::agents_branch).
fn agents_branch(repository: &Repository, record: &Record, observed: &Observed) -> Result<Option<String>> {
    let branch = &observed.state.branch;
    if [&None, &record.environment.branch, &record.target].contains(&branch) {
        return Ok(None);
    }
    let commits =
        repository.commits_since(observed.real_head, &rewrite::others_commits(repository, record)?)?;
    let is_own = |id: &Oid| observed.state.made_here.contains(id) || record.captured.drafts.contains(id);
    Ok(branch.clone().filter(|_| !commits.is_empty() && commits.iter().all(is_own)))
}

/// The commits that the agent made and left, and that neither `work` nor any branch would keep.
fn stray_commits(
    repository: &Repository,
    record: &Record,
    observed: &Observed,
    work: Oid,
    tip: Option<Oid>,
) -> Result<Vec<Oid>> {
    let has_left_branch = observed.state.branch.as_deref() != Some(record.branch()?);
    let is_replaced_draft = |commit: Oid| {
        let is_left_behind = has_left_branch && record.captured.drafts.contains(&commit);
        Some(commit) == record.captured.work && (observed.is_private() || is_left_behind)
    };
    let abandoned_tip = tip.filter(|tip| {
        Some(*tip) != observed.state.head && Some(*tip) != record.start.base && !is_replaced_draft(*tip)
    });
    let mut strays = Vec::new();
    for commit in observed.state.left_behind.iter().copied().chain(abandoned_tip) {
        let is_kept = repository.contains(work, commit)?
            || (Some(commit) != tip && repository.is_on_a_branch(commit)?);
        if !is_kept && !strays.contains(&commit) {
            strays.push(commit);
        }
    }
    Ok(strays)
}
