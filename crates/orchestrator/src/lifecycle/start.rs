//! `start` and `create`: everything is checked first, and a failure leaves nothing behind.

use jiff::Timestamp;
use strawpot_git::{Expect, RefUpdate, branch_ref};

use super::base::Base;
use crate::agent::Launch;
use crate::config::{Config, Layers};
use crate::context::Context;
use crate::session::{FORMAT, Held, Launched, Record, Stage, name};
use crate::{
    Environment, Error, Event, MergeStrategy, Notice, Protection, Result, Session, Source, StartOptions,
    State,
};

/// A session that has been thought through, but of which nothing exists yet.
struct Plan {
    record: Record,
    launch: Option<Launch>,
    dirty: bool,
    fresh: bool,
    /// `None` for a child, whose frozen config may be out of date.
    cleanup_days: Option<u64>,
    notices: Vec<Notice>,
}

impl Context {
    /// Runs a session from start to end. Without `with_agent`, it is left open instead.
    pub(crate) fn start(&self, options: &StartOptions, with_agent: bool) -> Result<Session> {
        let parent = self.session_at(&self.project.directory)?;
        let Plan { mut record, launch, dirty, fresh, cleanup_days, mut notices } =
            self.plan(options, parent.as_ref(), with_agent)?;
        let program = launch.as_ref().and_then(|launch| launch.command.first());
        notices.extend(self.choose_isolation(&mut record, program)?);

        self.home.ensure(&self.home.sessions())?;
        self.home.ensure(&self.home.project())?;
        if let Some(days) = cleanup_days {
            self.tolerate(|| "clear out old sessions".to_owned(), self.sweep(days));
        }
        let lock = self.claim(&record.id)?;
        if record.is_isolated() {
            self.require_free(&record.environment)?;
        }
        let parent_gate =
            parent.as_ref().map(|parent| self.register_child(parent, &record.id)).transpose()?;
        record.port = Some(self.pick_port()?);
        let mut held = Held::begin(self, record, lock)?;
        drop(parent_gate);

        let excluded = parent.map(|parent| parent.manifest).unwrap_or_default();
        let created = held.pin_base(dirty.then_some(&excluded)).and_then(|()| {
            // Looking over the user's checkout takes as long as a `git status`, so it runs alongside.
            let record = held.record.clone();
            std::thread::scope(|scope| {
                let looking = record.is_isolated().then(|| scope.spawn(|| self.base_notices(&record, fresh)));
                held.create_environment()?;
                let found = looking.and_then(|thread| thread.join().ok());
                notices.extend(
                    found
                        .and_then(|found| {
                            self.tolerate(|| "compare the base with your checkout".to_owned(), found)
                        })
                        .into_iter()
                        .flatten(),
                );
                if self.interrupt.is_raised() { Err(Error::Interrupted) } else { Ok(()) }
            })
        });
        if let Err(error) = created {
            return Err(held.abandon(error));
        }
        self.frontend.event(&Event::Started(&held.view()));
        notices.into_iter().for_each(|notice| self.notice(notice));

        let strategy = held.record.config.session.merge_strategy;
        match held.run_to_end(launch.as_ref(), options.agent.timeout, strategy) {
            Ok(()) => Ok(held.view()),
            Err(error) if held.never_ran() => Err(held.abandon(error)),
            Err(error) => Err(error),
        }
    }

    fn layers_for(&self, options: &StartOptions, parent: Option<&Record>) -> Result<Layers<'_>> {
        let role = options.agent.role.as_deref();
        let layers = match parent {
            Some(parent) if parent.private => {
                return Err(Error::CannotNest(parent.id.clone()));
            }
            Some(parent) => {
                Layers::from_frozen(self, &parent.id, &parent.config.thawed(self, &parent.origin)?)?
                    .with_role(role)?
            }
            None => Layers::from_files(self, self.project.top())?.with_role(role)?.with_variables()?,
        };
        layers.with_flags(options)
    }

    fn plan(&self, options: &StartOptions, parent: Option<&Record>, with_agent: bool) -> Result<Plan> {
        let uid = name::new_uid();
        let id = options.name.clone().unwrap_or_else(|| name::new_id(&uid));
        name::check_id(&id)?;
        let layers = self.layers_for(options, parent)?;
        let mut config = layers.resolve()?;
        if parent.is_none() {
            config.read_worktreeinclude(self.project.top())?;
        }
        let role = config.role(options.agent.role.as_deref())?;
        let isolated = self.protection(&config.isolation) > Some(Protection::Nothing);
        if isolated {
            self.project.git()?;
        }
        if !options.trust {
            layers.require_trust()?;
        }
        let launch = with_agent
            .then(|| Launch::new(&options.agent, &config, &layers.presets(), self.frontend.is_attended()))
            .transpose()?;
        let task = options
            .agent
            .task
            .as_ref()
            .map(|task| {
                launch
                    .as_ref()
                    .and_then(|launch| launch.task.clone())
                    .map_or_else(|| crate::agent::read_task(task), Ok)
            })
            .transpose()?;
        let now = Timestamp::now();
        let record = Record {
            format: FORMAT,
            key: id.clone(),
            named: options.name.is_some(),
            state: State::Running,
            reason: None,
            detail: None,
            created_at: now,
            updated_at: now,
            origin: self.project.top().to_owned(),
            origin_branch: None,
            subfolder: self.project.subfolder().to_owned(),
            parent: parent.map(Record::as_parent).transpose()?,
            base: None,
            base_name: None,
            snapshot: None,
            target: None,
            read_only: role.is_some_and(|role| role.read_only),
            keep: options.keep,
            message: options.message.clone().filter(|message| !message.trim().is_empty()),
            launched: Launched {
                command: options.agent.command.clone(),
                role: options.agent.role.clone(),
                task: task.clone(),
            },
            task,
            exit: None,
            environment: Environment {
                name: uid.clone(),
                path: if isolated { self.home.worktrees().join(&id) } else { self.project.top().to_owned() },
                commit: None,
                branch: None,
                sparse: Vec::new(),
                settings: serde_json::Value::Null,
                confine: false,
                store: Default::default(),
                provisions: Default::default(),
                home: Default::default(),
                owned: Default::default(),
            },
            private: false,
            stage: Stage::Creating,
            port: None,
            manifest: Vec::new(),
            setup_done: false,
            verify_environment: None,
            captured: Default::default(),
            conflicts: Vec::new(),
            conflicts_with_checkout: false,
            since: None,
            landings: Vec::new(),
            pending: None,
            receipts: 0,
            pull_request: None,
            published: None,
            config: config.frozen(self)?,
            id,
            uid,
        };
        let cleanup_days = parent.is_none().then(|| layers.cleanup_period_days()).transpose()?;
        let mut plan = Plan { record, launch, dirty: false, fresh: false, cleanup_days, notices: Vec::new() };
        if !isolated {
            plan.notices.extend(check_unisolated(options, &config)?);
            plan.record.keep = false;
            return Ok(plan);
        }

        let by_role = role.is_some_and(|role| {
            role.settings.get("worktree").is_some_and(|table| table.get("base_ref").is_some())
        });
        let told =
            by_role || matches!(layers.source_of("worktree.base_ref"), Source::Flag(_) | Source::Variable(_));
        let wanted = match parent {
            _ if told => config.worktree.base_ref.as_str(),
            _ if plan.record.read_only => "dirty",
            Some(parent) => &branch_ref(parent.branch()?),
            None => &config.worktree.base_ref,
        };
        plan.fresh = wanted.eq_ignore_ascii_case("fresh");
        let base = match self.resolve_base(wanted) {
            // A team's setting should not shut out a clone that has no remote.
            Err(cause @ Error::NoRemoteDefault) if !told => {
                plan.notices.push(Notice::FetchFailed { base: "HEAD".to_owned(), cause: cause.to_string() });
                self.resolve_base("head")?
            }
            resolved => resolved?,
        };
        self.plan_work(&mut plan, base, options, parent)?;
        Ok(plan)
    }

    /// Settles the target, the branch, the cone and the merge strategy.
    fn plan_work(
        &self,
        plan: &mut Plan,
        base: Base,
        options: &StartOptions,
        parent: Option<&Record>,
    ) -> Result<()> {
        let Plan { record, notices, .. } = plan;
        record.target = match (&options.into, parent) {
            (Some(_), Some(parent)) if parent.as_parent()?.has_user_work => {
                return Err(Error::WouldCommitUserWork(MergeStrategy::Merge));
            }
            (Some(into), _) => Some(self.existing_branch(into)?),
            (None, Some(parent)) => Some(parent.branch()?.to_owned()),
            (None, None) => base.target,
        };
        record.origin_branch = self.current_branch()?;
        let session = &mut record.config.session;
        let branch =
            name::branch(&session.branch_template, &record.id, &base.name, options.agent.role.as_deref())?;
        self.check_cone(&record.config.worktree.sparse_paths, base.commit)?;

        let configured = session.merge_strategy;
        if parent.is_some()
            && options.into.is_none()
            && matches!(configured, MergeStrategy::Pr | MergeStrategy::Auto)
        {
            session.merge_strategy = MergeStrategy::Merge;
        }
        if record.read_only {
            notices.push(Notice::NeverLands);
        } else if base.dirty && (configured.commits() || configured == MergeStrategy::Auto) {
            if options.merge_strategy.is_some_and(MergeStrategy::commits) {
                return Err(Error::WouldCommitUserWork(configured));
            }
            session.merge_strategy = MergeStrategy::Local;
            notices.push(Notice::BecomesLocal(configured));
        } else if record.target.is_none() {
            notices.push(Notice::NoTarget);
        } else if session.merge_strategy == MergeStrategy::Pr
            && self.project.git()?.default_remote().is_none()
        {
            return Err(Error::NoRemote);
        }
        if let (MergeStrategy::Local, Some(into)) = (session.merge_strategy, &options.into)
            && record.target != record.origin_branch
        {
            return Err(Error::LocalElsewhere(into.clone()));
        }
        record.environment.sparse = record.config.worktree.sparse_paths.clone();
        (record.environment.commit, record.environment.branch) = (Some(base.commit), Some(branch));
        (record.base, record.base_name) = (Some(base.commit), Some(base.name));
        plan.dirty = base.dirty;
        Ok(())
    }

    /// Anything that is already there is not ours, and a roll-back must not find it.
    pub(crate) fn require_free(&self, environment: &Environment) -> Result<()> {
        self.home.ensure(&self.home.worktrees())?;
        if strawpot_fs::lstat(&environment.path)?.is_some() {
            return Err(Error::PathInUse(environment.path.clone()));
        }
        let Some(wanted) = &environment.branch else { return Ok(()) };
        for existing in std::path::Path::new(wanted).ancestors().filter_map(|name| name.to_str()) {
            if self.project.git()?.branch_tip(existing)?.is_some() {
                return Err(Error::BranchInUse { wanted: wanted.clone(), existing: existing.to_owned() });
            }
        }
        Ok(())
    }

    /// The parent cannot close until the returned gate is dropped, by when the child has a record.
    fn register_child(&self, parent: &Record, child: &str) -> Result<strawpot_fs::FileLock> {
        let (_, gate) = self.enter_gate(parent)?;
        let folder = self.folder_of(parent).join("children");
        self.home.ensure(&folder)?;
        strawpot_fs::write_synced(&folder.join(child), b"")?;
        Ok(gate)
    }
}

/// Flags that promise something only isolation can give are errors; such settings are announced.
fn check_unisolated(options: &StartOptions, config: &Config) -> Result<Option<Notice>> {
    let flags = [
        ("--base", options.base.is_some()),
        ("--confine", options.confine),
        ("--into", options.into.is_some()),
        ("--sparse", !options.sparse.is_empty()),
        ("--verify", !options.verify.is_empty()),
    ];
    if let Some((option, _)) = flags.into_iter().find(|(_, given)| *given) {
        return Err(Error::NeedsIsolation { option, isolation: config.isolation.clone() });
    }
    let settings = [
        ("the merge strategy", options.merge_strategy.is_some()),
        ("confine", config.confine == Some(true)),
        ("setup", !config.session.setup.is_empty()),
        ("verify", !config.session.verify.is_empty()),
        ("teardown", !config.session.teardown.is_empty()),
        ("sparse_paths", !config.worktree.sparse_paths.is_empty()),
    ];
    let unused: Vec<_> = settings.into_iter().filter(|(_, set)| *set).map(|(name, _)| name).collect();
    Ok((!unused.is_empty()).then_some(Notice::UnusedWithoutIsolation(unused)))
}

impl Held<'_> {
    /// Makes the branch, and the refs that keep the base from `git gc`. With `dirty`, which holds
    /// the paths to leave out, it first records the user's uncommitted work.
    fn pin_base(&mut self, dirty: Option<&Vec<std::path::PathBuf>>) -> Result<()> {
        let Some(base) = self.record.base else { return Ok(()) };
        let mut updates = vec![
            RefUpdate::set(self.record.ref_name("base"), base, Expect::Absent),
            RefUpdate::set(branch_ref(self.record.branch()?), base, Expect::Absent),
        ];
        if let Some(excluded) = dirty {
            let snapshot = self.context.snapshot_checkout(
                base,
                &self.record.environment.sparse,
                excluded,
                &self.scratch()?,
            )?;
            updates.push(RefUpdate::set(self.record.ref_name("snapshot"), snapshot, Expect::Absent));
            self.record.snapshot = Some(snapshot);
        }
        match self.repository()?.update_refs(&updates, "strawpot: start") {
            Err(strawpot_git::Error::RefMoved { .. }) => {
                let taken = self.record.branch()?.to_owned();
                Err(Error::BranchInUse { wanted: taken.clone(), existing: taken })
            }
            result => Ok(result?),
        }
    }

    /// Rolls the session back, and passes on the `error` that is the reason.
    fn abandon(self, error: Error) -> Error {
        let (context, id) = (self.context, self.record.id.clone());
        context.tolerate(|| format!("remove what was made for session {id}"), self.roll_back());
        error
    }
}
