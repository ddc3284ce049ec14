//! What follows from a record's own fields.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use strawpot_fs::remove_within;
use strawpot_git::{Oid, Repository};
use tracing::span::EnteredSpan;

use super::format::{
    Captured, FORMAT, Files, GUARDED_FORMAT, Landing, Landings, Launched, Origin, Parent, Publication,
    RECORD_FILE, Record, Repair, Route, Runs, Setup, Since, Start,
};
use crate::config::frozen::{self, Frozen};
use crate::config::{Config, ConfigSources};
use crate::environment::Environment;
use crate::model::{
    AgentOptions, Error, RecoveryStep, Result, State, Status, Subject, Task, Warning, abridged,
    parse_versioned,
};
use crate::project::{Home, Project};

/// Below it, each session has a folder of refs.
pub(crate) const SESSION_REFS: &str = "refs/strawpot/sessions/";
/// The name of [`Record::unseen_file`].
pub(crate) const UNSEEN_FILE: &str = "unseen";

impl Record {
    /// The record of a session in which nothing has happened yet. `environment` is named by its uid.
    pub(crate) fn new(
        home: &Home,
        id: String,
        origin: Origin,
        environment: Environment,
        config: Config,
    ) -> Self {
        let now = Timestamp::now();
        Self {
            format: FORMAT,
            uid: environment.name.clone(),
            key: id.clone(),
            folder: home.sessions().join(&id),
            id,
            named: false,
            name: None,
            created_at: now,
            updated_at: now,
            status: Status::NEW,
            origin,
            start: Start::default(),
            target: None,
            parent: None,
            group: None,
            after: Vec::new(),
            review_of: None,
            read_only: false,
            message: None,
            environment,
            verify_environment: None,
            verify_port: None,
            keep_environment: false,
            is_walled_off: false,
            port: None,
            files: Files::default(),
            setup: Setup::default(),
            runs: Runs::default(),
            captured: Captured::default(),
            landings: Landings::default(),
            repair: Repair::default(),
            warnings: Vec::new(),
            visits: 0,
            consent: None,
            config,
        }
    }

    /// Reads the `text` of the file at `path`.
    pub(super) fn parse(path: &Path, text: &[u8]) -> Result<Self> {
        match parse_versioned(path, text, FORMAT) {
            Err(newer @ Error::NewerFormat { .. }) => {
                parse_versioned(path, text, GUARDED_FORMAT).ok().filter(Self::is_guarded).ok_or(newer)
            }
            parsed => parsed,
        }
    }

    /// Gives the environment the network and the hidden paths of the config. Call it again if the origin
    /// changes, since relative paths start there.
    pub(crate) fn guard_environment(&mut self) {
        self.environment.network = self.config.network.access;
        self.environment.hidden =
            self.config.hidden_paths(&[&self.origin.checkout, &self.origin.project_root]);
        if self.is_guarded() {
            self.format = GUARDED_FORMAT;
        }
    }

    /// Notes whether the environment that has just been made is a remote one.
    pub(crate) fn set_remote(&mut self, is_remote: bool) {
        self.files.are_remote = is_remote;
        self.format = if self.is_guarded() { GUARDED_FORMAT } else { FORMAT };
    }

    fn is_guarded(&self) -> bool {
        let Environment { network, hidden, .. } = &self.environment;
        network.is_closed() || !hidden.is_empty() || self.files.are_remote || self.is_delegate()
    }

    /// The name that commands find this session by: its id, or its uid once the id has been reused.
    pub(crate) fn lookup_name(&self) -> &str {
        if self.key == self.id { &self.id } else { &self.uid }
    }

    /// The first of the ports of `environment`, which is the session's own or its gate's.
    pub(crate) fn port_of(&self, environment: &Environment) -> Option<u16> {
        if environment.name == self.environment.name { self.port } else { self.verify_port }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder.join(RECORD_FILE)
    }

    /// A sandbox with a closed network outlasts one run, so its agents' reports need a folder that it can see.
    pub(crate) fn reports_folder(&self) -> Option<PathBuf> {
        self.environment.network.is_closed().then(|| self.folder.join("reports"))
    }

    /// Holds the named pipes by which a lead's agents reach their tools, if they run on this machine.
    pub(crate) fn tools_folder(&self) -> PathBuf {
        self.folder.join("mcp")
    }

    /// Lists the hosts that the session's proxies have refused.
    pub(crate) fn blocked_hosts_file(&self) -> PathBuf {
        self.folder.join("blocked-hosts")
    }

    /// Enters a tracing span that names the session.
    pub(crate) fn enter_span(&self) -> EnteredSpan {
        tracing::info_span!("session", id = %self.id).entered()
    }

    pub(crate) fn state(&self) -> State {
        self.status.state()
    }

    /// Whether a process could die now and leave nothing for recovery to do.
    pub(crate) fn is_at_rest(&self) -> bool {
        let step = RecoveryStep::choose(&self.status, self.is_isolated(), self.keep_environment);
        step == RecoveryStep::Nothing
            && self.landings.pending.is_none()
            && self.verify_environment.is_none()
            && self.repair.arrival.is_none()
    }

    /// The error for an `action` that the session's state does not allow.
    pub(crate) fn wrong_state(&self, action: &'static str) -> Error {
        Error::WrongState { id: self.id.clone(), state: self.state(), action }
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.start.base.is_some()
    }

    pub(crate) fn require_isolated(&self) -> Result<()> {
        self.base().map(drop)
    }

    pub(crate) fn base(&self) -> Result<Oid> {
        self.start.base.ok_or_else(|| Error::NotIsolated(self.id.clone()))
    }

    pub(crate) fn branch(&self) -> Result<&str> {
        self.environment.branch.as_deref().ok_or_else(|| Error::NotIsolated(self.id.clone()))
    }

    /// The commit with the files as the agent first found them.
    pub(crate) fn start_point(&self) -> Result<Oid> {
        self.start.snapshot.map_or_else(|| self.base(), Ok)
    }

    /// The last captured commit, or the start point if there is none.
    pub(crate) fn work(&self) -> Result<Oid> {
        self.captured.work.map_or_else(|| self.start_point(), Ok)
    }

    /// The captured commit, unless it is only the start point.
    pub(crate) fn own_work(&self) -> Option<Oid> {
        self.captured.work.filter(|work| self.start_point().ok() != Some(*work))
    }

    /// Whether the session starts from the user's uncommitted work.
    pub(crate) fn has_dirty_base(&self) -> bool {
        self.start.snapshot.is_some()
    }

    /// Whether the session is one of several attempts, and so waits to be picked.
    pub(crate) fn is_attempt(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.are_attempts)
    }

    /// The ids of the sessions that this one comes after.
    pub(crate) fn predecessor_ids(&self) -> Vec<&str> {
        self.after.iter().map(|(id, _)| id.as_str()).collect()
    }

    /// `None` if there is no target, or no longer such a branch.
    pub(crate) fn target_tip(&self, repository: &Repository) -> Result<Option<Oid>> {
        Ok(self.target.as_ref().map(|target| repository.branch_tip(target)).transpose()?.flatten())
    }

    /// What the work is compared with: its base stands in for a target that is gone.
    pub(crate) fn target_tip_or_base(&self, repository: &Repository) -> Result<Oid> {
        self.target_tip(repository)?.map_or_else(|| self.base(), Ok)
    }

    /// The target's name and tip, if it exists.
    pub(crate) fn target_and_tip(&self, repository: &Repository) -> Result<Option<(String, Oid)>> {
        Ok(self.target.clone().zip(self.target_tip(repository)?))
    }

    /// Whether the session has a pull request that its user has not seen the end of.
    pub(crate) fn has_pull_request(&self) -> bool {
        let Landings { published, pull_request, publication, .. } = &self.landings;
        published.is_some()
            && pull_request.is_some()
            && !matches!(self.state(), State::Landed | State::Discarded)
            && publication.as_ref().is_none_or(|publication| !publication.is_dismissed)
    }

    /// Whether the captured work is all that the environment has, with no conflict half resolved.
    pub(crate) fn is_sound(&self) -> bool {
        self.captured.gaps.is_empty() && self.repair.marked.is_empty()
    }

    /// Whether `verify` passed, if it last ran on the work as it is now.
    pub(crate) fn verdict(&self, repository: &Repository) -> Option<bool> {
        let (verified_tree, has_passed) = self.landings.verified?;
        (repository.tree_of(self.captured.work?).ok()? == verified_tree).then_some(has_passed)
    }

    /// What failed, if `verify` has on the work as it is now.
    pub(crate) fn verify_failure(&self, repository: &Repository) -> Option<String> {
        self.landings.verify_failure.clone().filter(|_| self.verdict(repository) == Some(false))
    }

    /// The changed files that lie outside the sparse cone.
    pub(crate) fn out_of_scope(&self) -> Vec<PathBuf> {
        self.captured.files_changed.iter().filter(|path| !self.environment.covers(path)).cloned().collect()
    }

    pub(crate) fn ref_folder(&self) -> String {
        format!("{SESSION_REFS}{}", self.uid)
    }

    /// The full name of one of the refs that keep the session's commits from `git gc`.
    pub(crate) fn ref_name(&self, name: impl std::fmt::Display) -> String {
        format!("{}/{name}", self.ref_folder())
    }

    pub(crate) fn stray_ref(&self, commit: Oid) -> String {
        self.ref_name(format_args!("saved-{}", commit.short()))
    }

    /// Holds an empty file for each session that was started inside this one.
    pub(crate) fn children_folder(&self) -> PathBuf {
        self.folder.join("children")
    }

    /// The file by which another process asks the session's supervisor to stop.
    pub(crate) fn stop_request_file(&self) -> PathBuf {
        self.folder.join("stop-requested")
    }

    /// Exists from when the session goes to the background until its user acts on it.
    pub(crate) fn unseen_file(&self) -> PathBuf {
        self.folder.join(UNSEEN_FILE)
    }

    /// Takes a finished session out of the inbox.
    pub(crate) fn mark_seen(&self) -> Result<()> {
        Ok(remove_within(&self.folder, &self.unseen_file())?)
    }

    /// The lock that `exec` needs in order to start a process. Capture holds it to keep new ones out.
    pub(super) fn exec_lock_file(&self) -> PathBuf {
        self.folder.join("gate")
    }

    /// The checkout that the session was started from or, if that is gone, the main one.
    pub(crate) fn source_folder<'a>(&'a self, project: &'a Project) -> &'a Path {
        if self.origin.checkout.is_dir() { &self.origin.checkout } else { project.root() }
    }

    /// The session's config, with the values that the record does not hold.
    pub(crate) fn config_with_secrets(&self, sources: ConfigSources<'_>) -> Result<Config> {
        frozen::with_secrets(sources, self.frozen_config())
    }

    pub(crate) fn frozen_config(&self) -> Frozen<'_> {
        Frozen {
            config: &self.config,
            checkout: self.parent.is_none().then_some(&self.origin.checkout),
            subfolder: &self.origin.subfolder,
            role: self.runs.last.role.as_deref(),
            consent: self.consent.as_deref(),
            session: self.into(),
        }
    }

    /// This session, as a child's record names it.
    pub(crate) fn as_parent(&self) -> Result<Parent> {
        let has_user_work =
            self.has_dirty_base() || self.parent.as_ref().is_some_and(|parent| parent.has_user_work);
        Ok(Parent {
            id: self.key.clone(),
            uid: self.uid.clone(),
            branch: self.branch()?.to_owned(),
            has_user_work,
            is_lead: false,
        })
    }

    /// Takes the place of any earlier warning of its kind. One that names nothing only removes that.
    pub(crate) fn warn(&mut self, warning: Warning) {
        self.warnings.retain(|earlier| discriminant(earlier) != discriminant(&warning));
        if !warning.is_empty() {
            self.warnings.push(warning);
        }
    }
}

impl From<&Record> for Subject {
    fn from(record: &Record) -> Self {
        Self { id: record.id.clone(), uid: record.uid.clone() }
    }
}

impl Landings {
    pub(crate) fn last(&self) -> Option<&Landing> {
        self.done.last()
    }

    /// The last landing, if it has put only some of the work in the checkout, uncommitted.
    pub(crate) fn uncommitted_part(&self) -> Option<&Landing> {
        self.last().filter(|last| last.is_interim && last.commit.is_none())
    }

    /// Whether one of the landings made `commit` its branch's tip.
    pub(crate) fn made(&self, commit: Oid) -> bool {
        self.done.iter().any(|landing| landing.commit == Some(commit))
    }

    /// Forgets a run of `verify` that does not speak for the session, in favour of what was known `before`.
    pub(crate) fn restore_verdict(&mut self, before: Self) {
        (self.verified, self.verify_failure) = (before.verified, before.verify_failure);
    }

    /// Whether the work goes on as a pull request, unless the user says otherwise.
    pub(crate) fn go_by_pull_request(&self) -> bool {
        self.publication.is_some() || self.published.is_some()
    }

    pub(crate) fn publication_mut(&mut self) -> &mut Publication {
        self.publication.get_or_insert_default()
    }

    /// Where the work is, if it has been pushed.
    pub(crate) fn route(&self) -> Option<&Route> {
        self.publication.as_ref()?.route.as_ref().filter(|_| self.published.is_some())
    }

    /// Whether the session has ever had work that landed or was merged.
    pub(crate) fn are_any(&self) -> bool {
        !self.done.is_empty() || self.publication.as_ref().is_some_and(|it| it.merged_as_of.is_some())
    }

    /// The URL of the pull request that has the work, if that is known.
    pub(crate) fn pull_request_url(&self) -> Option<&str> {
        self.pull_request.as_deref().filter(|url| !url.is_empty() && self.published.is_some())
    }

    /// The agent has dealt with its pull request's comments up to this time.
    pub(crate) fn feedback_at(&self) -> Option<Timestamp> {
        self.publication.as_ref()?.feedback_at
    }

    /// The undo that the work counts from, unless it has landed since.
    pub(crate) fn undone(&self) -> Option<Since> {
        self.since.filter(|since| !self.made(since.until))
    }
}

impl Runs {
    /// Notes a task or a message that the agent is about to get.
    pub(crate) fn note_task(&mut self, task: &str) {
        const REMEMBERED: usize = 20;
        const BYTES_OF_EACH: usize = 2000;
        if self.first_task.get_or_insert_with(|| task.to_owned()) == task {
            return;
        }
        self.later_tasks.push(abridged(task, BYTES_OF_EACH));
        self.later_tasks.dedup();
        self.later_tasks.drain(..self.later_tasks.len().saturating_sub(REMEMBERED));
    }
}

impl Launched {
    /// `task` is the text of `options.task`.
    pub(crate) fn new(options: &AgentOptions, task: Option<String>) -> Self {
        let AgentOptions { command, agent, role, timeout, interactive, .. } = options.clone();
        Self { command, agent, role, task, timeout, interactive }
    }

    pub(crate) fn to_options(&self) -> AgentOptions {
        let Self { command, agent, role, task, timeout, interactive } = self.clone();
        AgentOptions {
            command,
            agent,
            role,
            task: task.map(Task::Text),
            timeout,
            interactive,
            allow_hosts: Vec::new(),
        }
    }
}
