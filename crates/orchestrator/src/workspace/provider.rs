//! Making and destroying environments. The record is saved first, so that any process can finish a step.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use derive_new::new;
use strawpot_fs::{lstat, remove_within, sync_trees};
use strawpot_git::{Change, EntryKind, Observer, Oid, Repository, linked, submodule};

use super::isolation::Isolation;
use super::{conversations, included, known_files, provision, room, saved_ignored, shared_git};
use crate::environment::{Created, Environment};
use crate::history::refs;
use crate::model::{EnvironmentState, Error, Notice, Reason, Result, Step, Transition};
use crate::project::{Home, Project};
use crate::store::format::Setup;
use crate::store::{LockedSession, ports};

/// Makes a session's environment, and destroys it.
#[derive(new)]
pub(crate) struct Provider<'a> {
    project: &'a Project,
    home: &'a Home,
    isolation: &'a Isolation<'a>,
}

impl Provider<'_> {
    /// Anything that is already at `path` is not ours, and a roll-back must not find it there.
    pub(crate) fn require_free_path(&self, path: &Path) -> Result<()> {
        self.home.ensure(&self.home.worktrees())?;
        if lstat(path)?.is_some() { Err(Error::PathInUse(path.to_owned())) } else { Ok(()) }
    }

    /// Makes the environment of a session that was saved as creating one.
    pub(crate) fn create(&self, session: &mut LockedSession) -> Result<()> {
        ports::claim(self.home, session, |record| &mut record.port)?;
        room::wait_as_queued(self.isolation, session)?;
        let included = self.find_included(session, true)?;
        let (environment, created) = self.check_out(session, &session.record.environment, included)?;
        session.record.set_remote(created.is_remote);
        if session.record.is_isolated() {
            self.fill(session, &environment, created)?;
        }
        self.isolation.sync_to_environment(&session.record, &environment)?;
        let restored = conversations::restore(self.isolation, &session.record);
        session.reporter.tolerate("restore the agent's conversation", restored);
        if session.record.is_isolated() {
            let repository = self.project.git()?;
            let record = &mut session.record;
            record.setup = Setup::default();
            record.files.in_doubt.clear();
            record.files.known = None;
            let tree = repository.tree_of(record.work()?)?;
            known_files::note(repository, session, &environment.path, tree, SystemTime::now());
            shared_git::warn_of_changes(self.project, self.isolation, session);
        }
        session.change_and_save(Transition::EndCreating)
    }

    /// Makes a new environment for a parked session, with the files of its captured work.
    pub(crate) fn recreate(&self, session: &mut LockedSession) -> Result<()> {
        let record = &mut session.record;
        record.environment.path = self.home.worktrees().join(&record.key);
        self.require_free_path(&record.environment.path)?;
        let work = record.work()?;
        record.environment.commit = Some(work);
        record.captured.work = Some(work);
        record.captured.private_head = None;
        record.setup.has_succeeded = false;
        record.port = ports::pick(self.home);
        let reason = record.status.reason().unwrap_or(Reason::Requested);
        session.change(Transition::Park(reason.into()))?;
        session.change_and_save(Transition::BeginCreating)?;

        let created = self.create(session);
        if created.is_err() {
            let removed = self.remove_unused(session);
            session.reporter.tolerate("remove the half-made environment", removed);
        }
        created
    }

    /// The ignored files of the user's that the agent's environment is to get, or else the gate's.
    pub(super) fn find_included(&self, session: &LockedSession, is_for_agent: bool) -> Result<Vec<PathBuf>> {
        let on_host = self.isolation.runs_on_host(&session.record)?;
        included::find(self.project, self.home, session, is_for_agent, on_host)
    }

    /// Has the strategy create `environment`. Returns the handle that the strategy got, and its answer.
    pub(super) fn check_out(
        &self,
        session: &LockedSession,
        environment: &Environment,
        included: Vec<PathBuf>,
    ) -> Result<(Environment, Created)> {
        let mut environment = self.isolation.with_secrets(&session.record, environment)?;
        let _working = session.reporter.working(Step::CheckingOut);
        environment.provisions.included = included;
        let created = self.isolation.create(&session.record, &environment)?;
        if let Some(commit) = environment.commit {
            Observer::new(self.project.git()?, &environment.name)
                .start(commit, created.git_dir.as_deref())?;
        }
        Ok((environment, created))
    }

    /// Adds to a bare checkout what git does not: uncommitted work, submodules, links and ignored files.
    fn fill(&self, session: &mut LockedSession, environment: &Environment, created: Created) -> Result<()> {
        let repository = self.project.git()?;
        if let Some(snapshot) =
            session.record.start.snapshot.filter(|_| session.record.captured.work.is_none())
        {
            apply_snapshot(repository, self.isolation, session, snapshot, created.git_dir.as_deref())?;
        }
        let provided = provision::provision(self.project, self.isolation, session, environment, &created)?;
        // Unlike the other files, these clones could not be made again from the work.
        sync_trees(&environment.path, &submodule::folders(&environment.path)?)?;
        let on_host = self.isolation.runs_on_host(&session.record)?;
        session.reporter.notices(provided.notices(repository, &session.record, on_host));
        session.record.files.never_land = provided.placed;
        saved_ignored::restore(&session.record)?;
        saved_ignored::take_inventory(&session.record, &environment.path, &[])
    }

    /// Removes an environment in which no agent has run, however far it has come.
    pub(crate) fn remove_unused(&self, session: &mut LockedSession) -> Result<()> {
        if session.record.status.environment_is_ready() {
            session.change(Transition::BeginRemoving)?;
        }
        self.finish_removing(session)
    }

    /// Removes whatever is left of an environment that holds no work, and a finished session's branch.
    pub(crate) fn finish_removing(&self, session: &mut LockedSession) -> Result<()> {
        let record = &session.record;
        if record.status.environment() == EnvironmentState::Removing {
            session
                .reporter
                .tolerate("save the agent's conversation", conversations::save(self.isolation, record));
        }
        if !record.status.environment_is_gone() {
            self.destroy(session, &record.environment)?;
            ports::release(self.home, record, record.port)?;
        }
        if record.status.is_finished() && record.is_isolated() {
            let branch = record.branch()?;
            let expected = record.captured.branch_at.map_or_else(|| record.base(), Ok)?;
            if !linked::delete_branch(self.project.git()?, branch, expected)? {
                session.reporter.notice(Notice::BranchStays(branch.to_owned()));
            }
        }
        session.change_and_save(Transition::EndRemoving)
    }

    /// Removes every trace of a session in which nothing has run.
    pub(crate) fn roll_back(&self, mut session: LockedSession) -> Result<()> {
        if session.record.status.environment() != EnvironmentState::Creating {
            session.change_and_save(Transition::RollBack)?;
        }
        let record = &session.record;
        self.destroy(&session, &record.environment)?;
        ports::release(self.home, record, record.port)?;
        // Without our pin, the branch was never ours: both are made in one step.
        if let Some(base) = record.start.base
            && self.project.git()?.read_ref(&record.ref_name("base"))?.is_some()
        {
            linked::delete_branch(self.project.git()?, record.branch()?, base)?;
        }
        refs::delete_all(self.project, record)?;
        session.forget()
    }

    /// Rolls the session back, and passes on the `error` that is the reason.
    pub(crate) fn abandon(&self, session: LockedSession, error: Error) -> Error {
        let reporter = session.reporter.clone();
        let action = format!("remove what was made for session {}", session.record.id);
        reporter.tolerate(action, self.roll_back(session));
        error
    }

    pub(super) fn destroy(&self, session: &LockedSession, environment: &Environment) -> Result<()> {
        let _working = session.reporter.working(Step::Removing);
        self.isolation.stop(&session.record, environment)?;
        self.isolation.destroy(&session.record, environment)?;
        if environment.network.is_closed() {
            remove_within(&self.home.gateways(), &environment.gateway)?;
        }
        if session.record.is_isolated() {
            Observer::new(self.project.git()?, &environment.name).remove()?;
        }
        Ok(())
    }
}

/// Gives a fresh checkout the files of `snapshot`, uncommitted.
fn apply_snapshot(
    repository: &Repository,
    isolation: &Isolation<'_>,
    session: &LockedSession,
    snapshot: Oid,
    git_dir: Option<&Path>,
) -> Result<()> {
    let record = &session.record;
    let environment = &record.environment;
    let scratch = session.scratch()?;
    let from = repository.tree_of(environment.require_commit()?)?;
    let to = repository.tree_of(snapshot)?;
    let observer = Observer::new(repository, &environment.name);
    isolation.fill_in(record, environment, &Vec::from_iter(repository.changed_paths(from, to)?))?;
    observer.apply(&environment.path, from, to, &scratch)?;

    // A reviewer of another session is to see all of its change in `git diff HEAD`.
    if let Some(git_dir) = git_dir.filter(|_| record.read_only && record.parent.is_some()) {
        let is_new_file = |change: &Change| {
            change.before.is_none() && change.after.is_some_and(|entry| entry.kind != EntryKind::Submodule)
        };
        let added =
            repository.diff_trees(from, to)?.into_iter().filter(is_new_file).map(|change| change.path);
        observer.show_as_added(&environment.path, git_dir, &Vec::from_iter(added), &scratch)?;
    }
    Ok(())
}
