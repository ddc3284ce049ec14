//! Making and destroying the second environment, in which the gate runs.

use std::path::PathBuf;
use std::time::SystemTime;

use derive_new::new;
use strawpot_git::{FileTimes, Oid, hooks};

use super::bay::{self, Bay};
use super::isolation::Isolation;
use super::provider::Provider;
use super::warmth::Warmth;
use super::{included, provision, room};
use crate::environment::Environment;
use crate::model::Result;
use crate::model::name::short_hash;
use crate::project::{Home, Project};
use crate::store::{LockedSession, Record, Store, ports};

/// All but the commit that decides what the gate's environment is like.
pub(crate) struct Conditions {
    included: Vec<PathBuf>,
    sparse: Vec<PathBuf>,
    pub(crate) digest: String,
}

/// Which of the caches of earlier runs a run gets.
#[derive(Clone, Copy)]
pub(crate) enum Caches {
    /// None, and it leaves none.
    Off,
    /// It takes one of so many bays, and starts from what that has unless it `is_cold`.
    InBay { bays: usize, is_cold: bool },
}

/// An environment for one run of the gate.
pub(crate) struct GateEnvironment {
    pub(crate) handle: Environment,
    warmth: Option<Warmth>,
}

impl GateEnvironment {
    /// Whether it has the caches of an earlier run.
    pub(crate) fn is_warm(&self) -> bool {
        self.warmth.as_ref().is_some_and(|warmth| !warmth.folders().is_empty())
    }
}

#[derive(new)]
pub(crate) struct GateProvider<'a> {
    project: &'a Project,
    home: &'a Home,
    store: &'a Store,
    isolation: &'a Isolation<'a>,
    provider: &'a Provider<'a>,
}

impl GateProvider<'_> {
    pub(crate) fn conditions(&self, session: &LockedSession) -> Result<Conditions> {
        let record = &session.record;
        let Record { environment, config, .. } = record;
        let included = self.provider.find_included(session, false)?;
        // Changes outside the cone are checked too, if they are allowed to land.
        let sparse = if record.out_of_scope().is_empty() { environment.sparse.clone() } else { Vec::new() };
        let facts = format!(
            "{:?}",
            (
                (&config.isolation, &environment.settings, environment.confine, &sparse),
                (&config.network, &environment.hidden),
                (&config.session.setup, &config.worktree.symlink_directories, &config.worktree.include),
                included::fingerprint(self.project.git()?, record.source_folder(self.project), &included)?,
                self.project.git()?.checkout_settings()?,
            )
        );
        Ok(Conditions { included, sparse, digest: short_hash(facts.as_bytes()) })
    }

    /// Makes an environment with the files of `commit`. Call [`Self::remove`] afterwards, even if this fails.
    pub(crate) fn create(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        conditions: &Conditions,
        caches: Caches,
        needs_hooks: bool,
    ) -> Result<GateEnvironment> {
        let began = SystemTime::now();
        let warmed = self.warm_up(&session.record, commit, conditions, caches);
        let mut warmth =
            session.reporter.tolerate("use the caches of earlier runs of verify", warmed).flatten();
        let handle = self.register(session, commit, conditions, warmth.as_ref())?;

        let mut included = conditions.included.clone();
        let lent = warmth.as_ref().map_or(&[][..], Warmth::folders);
        included.retain(|path| !lent.iter().any(|folder| path.starts_with(folder)));
        room::wait(self.isolation, &session.reporter, &session.record, &handle)?;
        let (handle, created) = self.provider.check_out(session, &handle, included)?;
        // What a run builds on another machine stays there.
        warmth = warmth.filter(|_| !created.is_remote);
        let provided = provision::provision(self.project, self.isolation, session, &handle, &created)?;
        if let Some(git_dir) = created.git_dir.filter(|_| needs_hooks) {
            let source = session.record.source_folder(self.project);
            let own_git_dir = (!self.isolation.runs_on_host(&session.record)?).then_some(git_dir.as_path());
            hooks::copy_into(self.project.git()?, source, &handle.path, own_git_dir)?;
        }
        let oldest = warmth.as_ref().map_or(began, |warmth| warmth.times().of("".as_ref()));
        included::backdate(&handle.path, &provided.placed, oldest)?;
        if let Some(warmth) = &mut warmth {
            warmth.lend()?;
        }
        self.isolation.sync_to_environment(&session.record, &handle)?;
        Ok(GateEnvironment { handle, warmth })
    }

    /// `None` if the run is to have no caches, or all bays are taken.
    fn warm_up(
        &self,
        record: &Record,
        commit: Oid,
        conditions: &Conditions,
        caches: Caches,
    ) -> Result<Option<Warmth>> {
        let Caches::InBay { bays, is_cold } = caches else { return Ok(None) };
        let Some(bay) = Bay::claim(self.home, self.store, record, bays)? else { return Ok(None) };
        let (repository, conditions) =
            (self.project.git()?, format!("{} {}", conditions.digest, bay::era(self.home)));
        Warmth::new(repository, bay, record, repository.tree_of(commit)?, conditions, is_cold).map(Some)
    }

    /// Saves the environment in the record, and claims its ports.
    fn register(
        &self,
        session: &mut LockedSession,
        commit: Oid,
        conditions: &Conditions,
        warmth: Option<&Warmth>,
    ) -> Result<Environment> {
        let record = &mut session.record;
        let own_path = || self.home.worktrees().join(format!("{}.verify", record.key));
        let mut handle = Environment {
            name: format!("{}-verify", record.uid),
            path: warmth.map_or_else(own_path, |warmth| warmth.path().to_owned()),
            commit: Some(commit),
            branch: None,
            sparse: conditions.sparse.clone(),
            ..record.environment.clone()
        };
        handle.place_in(self.home, &record.config.isolation);
        handle.provisions.fresh_times = true;
        handle.provisions.times =
            Some(warmth.map_or_else(|| FileTimes::all(SystemTime::now()), |warmth| warmth.times().clone()));
        self.provider.require_free_path(&handle.path)?;
        (record.verify_environment, record.verify_port) = (Some(handle.clone()), ports::pick(self.home));
        session.save()?;
        ports::claim(self.home, session, |record| &mut record.verify_port)?;
        Ok(handle)
    }

    /// Keeps the caches of a run that has passed, and whose processes have ended. Until its tree is delivered,
    /// only the session may use them, and only if nobody else's work was new in that tree.
    pub(crate) fn keep_caches(&self, session: &LockedSession, environment: GateEnvironment, is_own: bool) {
        let GateEnvironment { handle, warmth: Some(warmth) } = environment else { return };
        let keep = || {
            let Some(export) = self.isolation.export_from(&session.record, &handle)? else { return Ok(()) };
            let trusted_by = is_own.then(|| session.record.uid.clone());
            warmth.keep(self.project.git()?, &handle, &export.files, trusted_by)
        };
        session.reporter.tolerate("keep the caches that verify has built", keep());
    }

    /// For any other run. Nothing that it wrote is used again.
    pub(crate) fn reject_caches(&self, session: &LockedSession, environment: GateEnvironment) {
        let taken = environment.warmth.map(|warmth| warmth.take_back(&environment.handle.path));
        session.reporter.tolerate("take back the caches of verify", taken.transpose());
    }

    pub(crate) fn remove(&self, session: &mut LockedSession) -> Result<()> {
        let Some(environment) = &session.record.verify_environment else { return Ok(()) };
        self.provider.destroy(session, environment)?;
        ports::release(self.home, &session.record, session.record.verify_port)?;
        (session.record.verify_environment, session.record.verify_port) = (None, None);
        session.save()
    }
}
