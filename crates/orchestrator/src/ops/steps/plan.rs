//! Thinking a session through. Every refusal comes from here, while nothing of the session exists yet.

use derive_new::new;
use strawpot_git::{Authorship, branch_ref, commit, in_cone};

use super::leads::Leads;
use super::{choose_isolation, plan_config, plan_pull_request, plan_work};
use crate::agent::launch::{Launch, read_task};
use crate::agent::{keys, network};
use crate::config::{ConfigSources, TeamTask, Trust, frozen, teams};
use crate::environment::Environment;
use crate::history::base::{self, Base};
use crate::history::borrowed;
use crate::history::fork::{self, Fork};
use crate::landing::pull_request::route;
use crate::model::{Error, Notice, Protection, Result, Source, StartOptions, name};
use crate::project::{Home, Project};
use crate::store::format::{Launched, Origin, Parent};
use crate::store::{Record, Store, delegates};
use crate::strategy::Forges;
use crate::workspace::changes::{LiveChanges, Trees};
use crate::workspace::isolation::Isolation;

/// A session that has been checked, and not yet saved.
pub(crate) struct Plan {
    pub(crate) record: Record,
    pub(crate) parent: Option<Record>,
    pub(crate) launch: Option<Launch>,
    /// What was asked for as the base, and what that came to.
    pub(crate) base: Option<(String, Base)>,
    /// `None` for a child, whose frozen config may be out of date.
    pub(crate) cleanup_days: Option<u64>,
    /// To be announced once the session has started.
    pub(crate) notices: Vec<Notice>,
}

/// Who is to work in the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Worker {
    Nobody,
    /// An agent, which may get a terminal if it `is_attended`.
    Agent {
        is_attended: bool,
    },
}

impl Worker {
    /// With no task, whoever runs the session will have to give its agent a terminal.
    pub(crate) fn for_queued(options: &StartOptions) -> Self {
        Self::Agent { is_attended: options.agent.task.is_none() || options.agent.interactive }
    }
}

/// Turns options and config into a [`Plan`].
#[derive(new)]
pub(crate) struct Planner<'a> {
    project: &'a Project,
    home: &'a Home,
    config_sources: ConfigSources<'a>,
    store: &'a Store,
    isolation: &'a Isolation<'a>,
    changes: &'a LiveChanges<'a>,
    leads: &'a Leads<'a>,
    forges: &'a Forges,
}

impl Planner<'_> {
    /// A session that asks for the same base as its `sibling` gets the very same commit.
    pub(crate) fn plan(
        &self,
        options: &StartOptions,
        worker: Worker,
        sibling: Option<&Plan>,
    ) -> Result<Plan> {
        let Some(lead) = &options.lead else {
            return self.plan_under(self.parent_here()?, options, worker, sibling);
        };
        let lead = self.store.find(lead)?;
        self.leads.require_at_work(&lead)?;
        self.leads.require_depth(&lead)?;
        let options = StartOptions { into: None, pull_request: None, trust: false, ..options.clone() };
        self.plan_under(Some(lead), &options, worker, sibling)
    }

    /// The same, for a child of `parent` wherever the caller stands.
    pub(crate) fn plan_under(
        &self,
        parent: Option<Record>,
        options: &StartOptions,
        worker: Worker,
        sibling: Option<&Plan>,
    ) -> Result<Plan> {
        let uid = name::new_uid();
        let id = options.name.clone().unwrap_or_else(|| name::new_id(&uid));
        name::check_id(&id)?;
        let layers = plan_config::layers(self.project, self.config_sources, options, parent.as_ref())?;
        let (config, kept_strict) =
            plan_config::resolve(self.project, self.config_sources, &layers, options, parent.as_ref())?;
        let role = config.role(options.agent.role.as_deref())?;
        let catalog = self.config_sources.catalog();
        let is_isolated = catalog.protection(&config.isolation) > Some(Protection::Nothing);
        if is_isolated {
            self.project.git()?;
        }
        let trust = Trust::of(self.config_sources, &layers);
        if !options.trust {
            trust.require()?;
        }
        let launch = match worker {
            Worker::Agent { is_attended } => {
                Some(Launch::new(&options.agent, &config, &layers.presets(), is_attended)?)
            }
            Worker::Nobody => None,
        };
        // Read once, since it may come from a pipe.
        let task = match &launch {
            Some(launch) => launch.task.clone(),
            None => options.agent.task.as_ref().map(read_task).transpose()?,
        };

        let path = if is_isolated { self.home.worktrees().join(&id) } else { self.project.top().to_owned() };
        let frozen_config = frozen::without_secrets(&config, catalog)?;
        let mut record =
            Record::new(self.home, id, self.origin(), Environment::new(uid, path), frozen_config);
        record.named = options.name.is_some();
        let as_parent = parent.as_ref().map(Record::as_parent).transpose()?;
        record.parent = as_parent.map(|parent| Parent { is_lead: options.lead.is_some(), ..parent });
        if let Some(lead) = parent.as_ref().filter(|_| record.is_delegate()) {
            record.origin = lead.origin.clone();
        }
        record.read_only = role.is_some_and(|role| role.read_only);
        record.keep_environment = options.keep && is_isolated;
        record.message = options.message.clone().filter(|message| !message.trim().is_empty());
        record.runs.first_task = task.clone();
        record.runs.last = Launched::new(&options.agent, task);
        record.consent = match &parent {
            _ if options.trust => Some(trust.digest()),
            Some(parent) => parent.consent.clone(),
            None => None,
        };
        let cleanup_days = parent.is_none().then(|| trust.cleanup_period_days()).transpose()?;
        let notices = Vec::from_iter(kept_strict);
        let mut plan = Plan { record, parent, launch, base: None, cleanup_days, notices };

        if is_isolated {
            let is_set_by_role = role.is_some_and(|role| {
                role.settings.get("worktree").is_some_and(|table| table.get("base_ref").is_some())
            });
            let is_set_by_caller =
                matches!(layers.source_of("worktree.base_ref"), Source::Flag(_) | Source::Variable(_));
            let is_explicit = (is_set_by_role || is_set_by_caller) && !plan.record.is_delegate();
            let base = match &options.pull_request {
                Some(name) => plan_pull_request::adopt(self.project, self.forges, &mut plan.record, name)?,
                None => self.choose_base(&mut plan, is_explicit, sibling)?,
            };
            let notices = plan_work::settle(self.project, &mut plan.record, &base, options)?;
            plan.notices.extend(notices);
            borrowed::note_at_start(self.project.git()?, self.store, &mut plan.record, &base)?;
        } else {
            plan.notices.extend(choose_isolation::check_without_isolation(options, &config)?);
        }
        if let Some(launch) = &plan.launch {
            plan.notices.extend(keys::check(
                launch,
                &config,
                catalog,
                self.isolation.shares_into_home(&config),
            )?);
        }
        let forgot_access =
            !config.network.allow.is_empty() && layers.source_of("network.access") == Source::Default;
        let expects_list = forgot_access || !options.agent.allow_hosts.is_empty();
        plan.notices.extend(network::warning(config.network.access, expects_list));
        let program = plan.launch.as_ref().and_then(Launch::program);
        plan.notices.extend(choose_isolation::choose(
            self.isolation,
            catalog,
            self.home,
            &mut plan.record,
            program,
        )?);
        if is_isolated && role.is_some_and(|role| role.delegate) {
            self.leads.require_depth(&plan.record)?;
            self.config_sources.tool_server()?;
            self.isolation.strategy_for_lead(&plan.record)?;
        }
        // A group's first member speaks for all, and only one attempt is ever pushed.
        if sibling.is_none()
            && worker != Worker::Nobody
            && plan_work::is_to_be_pushed(self.project, &plan.record)
        {
            plan.notices.extend(route::require_pushable(
                self.project.git()?,
                &self.project.reporter,
                &plan.record,
                true,
            )?);
        }
        Ok(plan)
    }

    /// A configured team's tasks, each after those that it waits for.
    pub(crate) fn team(&self, name: &str, options: &StartOptions) -> Result<Vec<TeamTask>> {
        let layers =
            plan_config::layers(self.project, self.config_sources, options, self.parent_here()?.as_ref())?;
        teams::tasks_of(&layers, name, &layers.resolve()?)
    }

    /// The session that the caller stands in, of which a new one would be a child.
    fn parent_here(&self) -> Result<Option<Record>> {
        match self.store.session_at(&self.project.directory)? {
            Some(parent) if parent.is_walled_off => Err(Error::CannotNest(parent.id)),
            parent => Ok(parent),
        }
    }

    fn origin(&self) -> Origin {
        Origin {
            project_root: self.project.root().to_owned(),
            checkout: self.project.top().to_owned(),
            branch: None,
            subfolder: self.project.subfolder().to_owned(),
        }
    }

    /// `is_explicit` says that `base_ref` was set for this session, rather than for all.
    fn choose_base(&self, plan: &mut Plan, is_explicit: bool, sibling: Option<&Plan>) -> Result<Base> {
        let configured = plan.record.config.worktree.base_ref.clone();
        let wanted = match &plan.parent {
            _ if is_explicit => configured,
            Some(parent) if plan.record.read_only => return self.base_for_reviewer(parent, &mut plan.record),
            Some(parent) => {
                if plan.record.is_delegate() && sibling.is_none() {
                    self.leads.commit_work_of(parent)?;
                }
                branch_ref(parent.branch()?)
            }
            None if plan.record.read_only => "dirty".to_owned(),
            None => configured,
        };
        let base = match sibling.and_then(|sibling| sibling.base.as_ref()) {
            Some((asked, base)) if *asked == wanted => base.clone(),
            _ => match base::resolve(self.project, &wanted) {
                // A setting for the whole team should not shut out a clone that has no remote.
                Err(Error::NoRemoteDefault) if !is_explicit => {
                    plan.notices.push(Notice::NothingFresh);
                    base::resolve(self.project, "head")?
                }
                resolved => resolved?,
            },
        };
        plan.base = Some((wanted, base.clone()));
        Ok(base)
    }

    /// Has the `reviewer` start where the changes of `reviewed` begin, with all of those uncommitted.
    fn base_for_reviewer(&self, reviewed: &Record, reviewer: &mut Record) -> Result<Base> {
        let repository = self.project.git()?;
        if reviewer.is_delegate() {
            delegates::begin(reviewed)?;
        }
        let Trees { before, after } = self.changes.of(reviewed)?;
        let commit = Fork { tree: before, ..fork::find(repository, reviewed, reviewed.work()?)? }
            .to_commit(repository)?;
        reviewer.start.snapshot = Some(commit::create(
            repository,
            after,
            &[commit],
            "The changes under review",
            Authorship::Safekeeping,
        )?);
        let cone = &mut reviewer.config.worktree.sparse_paths;
        if !repository.changed_paths(before, after)?.iter().all(|path| in_cone(cone, path)) {
            cone.clear();
        }
        Ok(Base { commit, name: reviewed.branch()?.to_owned(), branch: None, target: None, is_dirty: false })
    }
}
