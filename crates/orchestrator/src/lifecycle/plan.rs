//! Thinking a session through. Every refusal comes from here, while nothing of it exists yet.

use jiff::Timestamp;
use strawpot_git::branch_ref;

use super::base::Base;
use crate::agent::Launch;
use crate::config::{Config, Layers};
use crate::context::Context;
use crate::session::{FORMAT, Launched, Record, Stage, name};
use crate::{Environment, Error, MergeStrategy, Notice, Protection, Result, Source, StartOptions, State};

pub(super) struct Plan {
    pub(super) record: Record,
    pub(super) parent: Option<Record>,
    pub(super) launch: Option<Launch>,
    /// What was asked for as the base, and what that came to.
    pub(super) base: Option<(String, Base)>,
    /// `None` for a child, whose frozen config may be out of date.
    pub(super) cleanup_days: Option<u64>,
    pub(super) notices: Vec<Notice>,
}

/// Who is to work in the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Worker {
    Nobody,
    /// An agent, which may get a terminal if it is `attended`.
    Agent {
        attended: bool,
    },
}

impl Context {
    /// The session that the caller stands in, of which a new one would be a child.
    pub(super) fn parent_here(&self) -> Result<Option<Record>> {
        match self.session_at(&self.project.directory)? {
            Some(parent) if parent.private => Err(Error::CannotNest(parent.id)),
            parent => Ok(parent),
        }
    }

    pub(super) fn layers_for(&self, options: &StartOptions, parent: Option<&Record>) -> Result<Layers<'_>> {
        let role = options.agent.role.as_deref();
        let layers = match parent {
            Some(parent) => {
                Layers::from_frozen(self, &parent.id, &parent.thawed_config(self)?)?.with_role(role)?
            }
            None => Layers::from_files(self, self.project.top())?.with_role(role)?.with_variables()?,
        };
        layers.with_flags(options)
    }

    /// A session that asks for the same base as its `sibling` gets the very same commit.
    pub(super) fn plan(
        &self,
        options: &StartOptions,
        worker: Worker,
        sibling: Option<&Plan>,
    ) -> Result<Plan> {
        self.plan_under(self.parent_here()?, options, worker, sibling)
    }

    pub(super) fn plan_under(
        &self,
        parent: Option<Record>,
        options: &StartOptions,
        worker: Worker,
        sibling: Option<&Plan>,
    ) -> Result<Plan> {
        let mut plan = self.plan_record(parent.as_ref(), options, worker, sibling)?;
        let program = plan.launch.as_ref().and_then(|launch| launch.command.first());
        plan.notices.extend(self.choose_isolation(&mut plan.record, program)?);
        Ok(Plan { parent, ..plan })
    }

    fn plan_record(
        &self,
        parent: Option<&Record>,
        options: &StartOptions,
        worker: Worker,
        sibling: Option<&Plan>,
    ) -> Result<Plan> {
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
        let launch = match worker {
            Worker::Agent { attended } => {
                Some(Launch::new(&options.agent, &config, &layers.presets(), attended)?)
            }
            Worker::Nobody => None,
        };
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
            root: self.project.root().to_owned(),
            origin: self.project.top().to_owned(),
            origin_branch: None,
            subfolder: self.project.subfolder().to_owned(),
            parent: parent.map(Record::as_parent).transpose()?,
            base: None,
            base_name: None,
            snapshot: None,
            target: None,
            borrowed: Vec::new(),
            target_moves: 0,
            review_of: None,
            read_only: role.is_some_and(|role| role.read_only),
            keep: options.keep,
            message: options.message.clone().filter(|message| !message.trim().is_empty()),
            launched: Launched {
                command: options.agent.command.clone(),
                agent: options.agent.agent.clone(),
                role: options.agent.role.clone(),
                task: task.clone(),
                timeout: options.agent.timeout,
            },
            task,
            exit: None,
            environment: Environment::new(
                uid.clone(),
                if isolated { self.home.worktrees().join(&id) } else { self.project.top().to_owned() },
            ),
            private: false,
            stage: Stage::Creating,
            port: None,
            manifest: Vec::new(),
            setup_done: false,
            setting_up: false,
            setup_ended: None,
            setup_output: None,
            known_files: None,
            in_doubt: Vec::new(),
            warnings: Vec::new(),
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
            group: None,
            after: Vec::new(),
            supervised: true,
            ran_for: Default::default(),
            verified: None,
            repair: Default::default(),
            consent: if options.trust {
                Some(layers.digest())
            } else {
                parent.and_then(|parent| parent.consent.clone())
            },
            config: config.frozen(self)?,
            id,
            uid,
        };
        let cleanup_days = parent.is_none().then(|| layers.cleanup_period_days()).transpose()?;
        let mut plan = Plan { record, parent: None, launch, base: None, cleanup_days, notices: Vec::new() };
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
        if let Some(parent) = parent.filter(|_| plan.record.read_only && !told) {
            let base = self.show_change_of(parent, &mut plan.record)?;
            self.plan_work(&mut plan, base, options, Some(parent))?;
            return Ok(plan);
        }
        let wanted = match parent {
            _ if told => config.worktree.base_ref.as_str(),
            _ if plan.record.read_only => "dirty",
            Some(parent) => &branch_ref(parent.branch()?),
            None => &config.worktree.base_ref,
        };
        let shared = sibling.and_then(|sibling| sibling.base.as_ref()).filter(|(asked, _)| asked == wanted);
        let base = match shared.map_or_else(|| self.resolve_base(wanted), |(_, base)| Ok(base.clone())) {
            // A team's setting should not shut out a clone that has no remote.
            Err(Error::NoRemoteDefault) if !told => {
                plan.notices.push(Notice::NothingFresh);
                self.resolve_base("head")?
            }
            resolved => resolved?,
        };
        plan.base = Some((wanted.to_owned(), base.clone()));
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
        let (Plan { record, notices, .. }, repository) = (plan, self.project.git()?);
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
            notices.extend(options.merge_strategy.map(Notice::ChildMerges));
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
            let is_local = configured == MergeStrategy::Local
                || (configured == MergeStrategy::Ask && base.dirty)
                || (configured == MergeStrategy::Auto && repository.default_remote().is_none());
            notices.extend((!is_local).then_some(Notice::NoTarget));
        } else if session.merge_strategy == MergeStrategy::Pr && repository.default_remote().is_none() {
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
        self.note_borrowed(record, base.commit, base.branch)?;
        Ok(())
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
