//! The operations that callers can ask for. Each hands its work to a file in `ops`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use strawpot_git::{FileStat, Oid, Repository};

use super::builder::open_project;
use super::events::Events;
use super::installation::Installation;
use super::operation::{self, off_runtime};
use super::wiring::Services;
use crate::config::{TeamTask, Trust, files, json_schema};
use crate::landing::forecast::Measure;
use crate::model::{
    AgentOptions, Collected, ConfigValue, DiffOptions, Frontend, Interrupt, MergeOptions, Result, RunOptions,
    Session, SessionName, StartOptions, on_own_thread,
};
use crate::ops::diagnose::{self, Diagnosis};
use crate::ops::exec::{self, Executed, Execution};
use crate::ops::pull_requests::OpenPullRequests;
use crate::ops::send::Sent;
use crate::ops::steps::maintenance;
use crate::ops::{diff, group, inbox, logs};
use crate::project::{Home, Project};
use crate::store::{EventLog, Record};
use crate::workspace::changes::Trees;
use crate::workspace::files::fill_in;

/// Runs and manages the sessions of one project. Cheap to clone.
///
/// It needs a tokio runtime with I/O and time enabled, which must outlive the operations. Each of those
/// runs on a thread of its own, so any number can run at once.
///
/// An operation runs to its end even if its future is dropped, unless it only watches, as [`Self::wait`]
/// does. To cut operations short, see [`Self::with_interrupt`].
///
/// Wherever a method takes a session's `name`, that is an id, a unique prefix of one, a short name, a uid,
/// or `latest`.
#[derive(Clone)]
pub struct Orchestrator {
    installation: Arc<Installation>,
    project: Project,
    home: Home,
    interrupt: Interrupt,
}

impl Orchestrator {
    pub(super) fn new(
        installation: Installation,
        project: Project,
        home: Home,
        interrupt: Interrupt,
    ) -> Self {
        Self { installation: Arc::new(installation), project, home, interrupt }
    }

    /// The same project, reporting to another frontend.
    pub fn with_frontend(&self, frontend: Arc<dyn Frontend>) -> Self {
        let project = self.project.with_reporter(self.project.reporter.with_frontend(frontend));
        Self { project, ..self.clone() }
    }

    /// The same project, with operations that stop when `interrupt` is raised. They still obey the
    /// interrupts of `self`, and raising the new one leaves the operations of `self` alone.
    pub fn with_interrupt(&self, interrupt: Interrupt) -> Self {
        Self { interrupt: Interrupt::following([self.interrupt.clone(), interrupt]), ..self.clone() }
    }

    /// Another project in the same home, with the same strategies, frontend and interrupt.
    pub async fn with_project(&self, directory: impl Into<PathBuf>) -> Result<Self> {
        let (this, directory) = (self.clone(), directory.into());
        off_runtime(move || {
            let (project, home) =
                open_project(this.home().to_owned(), &directory, this.project.reporter.clone())?;
            Ok(Self { project, home, ..this })
        })
        .await
    }

    /// The folder that holds all of strawpot's state.
    pub fn home(&self) -> &Path {
        self.home.root()
    }

    /// The project as it was when it was opened. Each operation reads git's config afresh.
    pub fn project(&self) -> &Project {
        &self.project
    }

    #[cfg(feature = "conformance")]
    pub(crate) fn default_protection(&self) -> Option<crate::model::Protection> {
        self.installation.strategies.iter().next().map(|strategy| strategy.protection())
    }

    async fn run<T: Send + 'static>(
        &self,
        operation: &'static str,
        work: impl FnOnce(&Services<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        operation::run(
            operation,
            self.installation.clone(),
            self.project.clone(),
            self.home.clone(),
            self.interrupt.clone(),
            work,
        )
        .await
    }

    /// As [`Self::run`], for work on the record of the session `name`.
    pub(super) async fn run_on<T: Send + 'static>(
        &self,
        operation: &'static str,
        name: &str,
        work: impl FnOnce(&Services<'_>, &Record) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = name.to_owned();
        self.run(operation, move |services| {
            let record = services.store.find(&name)?;
            let _span = record.enter_span();
            work(services, &record)
        })
        .await
    }
}

/// Starting sessions.
impl Orchestrator {
    /// Runs a session to its end. Work that is held back is no error: see the session's `state`.
    pub async fn start(&self, options: StartOptions) -> Result<Session> {
        self.run("start", move |services| services.starter.start(&options)).await
    }

    /// Makes an environment with no agent in it, and leaves it open.
    pub async fn create(&self, options: StartOptions) -> Result<Session> {
        self.run("create", move |services| services.starter.create(&options)).await
    }

    /// Checks a session, takes its name and pins its base, but leaves it queued. Any process can then run
    /// it with [`Self::run_queued`], or [`Self::detach`] it; if none does within a minute, it counts as crashed.
    pub async fn enqueue(&self, options: StartOptions) -> Result<Session> {
        self.run("enqueue", move |services| services.enqueuer.enqueue(&options)).await
    }

    /// Queues `NAME-1` to `NAME-count` from one base, with `agents` taking turns. None lands by itself.
    pub async fn enqueue_attempts(
        &self,
        options: StartOptions,
        count: usize,
        agents: Vec<String>,
    ) -> Result<Vec<Session>> {
        self.run("enqueue_attempts", move |services| {
            services.enqueuer.enqueue_all(group::plan_attempts(services.planner, &options, count, &agents)?)
        })
        .await
    }

    /// Queues one session for each task of a configured team, or none. Run them all at once.
    pub async fn enqueue_team(&self, team: &str, options: StartOptions) -> Result<Vec<Session>> {
        let team = team.to_owned();
        self.run("enqueue_team", move |services| {
            services.enqueuer.enqueue_all(group::plan_team(services.planner, &options, &team)?)
        })
        .await
    }

    /// A configured team's tasks, each after those that it waits for.
    pub async fn team(&self, team: &str, options: StartOptions) -> Result<Vec<TeamTask>> {
        let team = team.to_owned();
        self.run("team", move |services| services.planner.team(&team, &options)).await
    }

    /// Runs a queued session to its end, once its turn has come. It does the same for one that is
    /// [`unsupervised`](Session::unsupervised).
    pub async fn run_queued(&self, name: &str) -> Result<Session> {
        self.run_on("run_queued", name, |services, record| {
            Ok(services.viewer.view(&services.queued_runner.run(record)?))
        })
        .await
    }

    /// Has each of the `queued` sessions run by a process that outlives this one, and waits until each
    /// has begun, as in [`Self::wait_until_begun`]. They take their places under `max_parallel` in order.
    ///
    /// `supervisor` gives the command for a session. That must open the same project and home, and call
    /// [`Self::run_queued`]; or start a process that does. It gets no terminal, input or output. If it
    /// fails before it has taken its session over, that session and those after it are skipped.
    ///
    /// An interrupt only ends the waiting: the rest are handed over at once, and so in no certain order.
    pub async fn detach(
        &self,
        queued: &[Session],
        supervisor: impl FnMut(&Session) -> Command + Send + 'static,
    ) -> Result<Vec<Session>> {
        let names: Vec<_> = queued.iter().map(|session| (session.id.clone(), session.uid.clone())).collect();
        self.run("detach", move |services| {
            let records =
                names.iter().map(|(id, uid)| services.store.reload(id, uid)).collect::<Result<Vec<_>>>()?;
            services.detacher.detach(&records, supervisor)
        })
        .await
    }
}

/// Changing sessions.
impl Orchestrator {
    /// Runs one more agent in a session: the named one, the one the caller is in, or the only one.
    pub async fn exec(&self, name: Option<&str>, agent: AgentOptions) -> Result<Executed> {
        let name = name.map(str::to_owned);
        let child_options = StartOptions { agent: agent.clone(), ..StartOptions::default() };
        let execution = self.run("exec", move |services| {
            let record = exec::find_session(
                services.project,
                services.config_sources,
                services.store,
                name.as_deref(),
            )?;
            services.executor.exec(record, &agent)
        });
        match execution.await? {
            Execution::Done(executed) => Ok(executed),
            Execution::NeedsChild(directory) => {
                let child = self.standing_in(directory).await?.start(child_options).await?;
                Ok(Executed::Child(Box::new(child)))
            }
        }
    }

    /// The same orchestrator, for a caller in another folder of the project.
    async fn standing_in(&self, directory: PathBuf) -> Result<Self> {
        let this = self.clone();
        off_runtime(move || Ok(Self { project: this.project.seen_from(&directory, &this.home)?, ..this }))
            .await
    }

    /// Runs an agent again, in the kept environment or one rebuilt from the work. It continues its
    /// conversation, if it has reported one.
    pub async fn resume(&self, name: &str, options: RunOptions) -> Result<Session> {
        let name = name.to_owned();
        self.run("resume", move |services| {
            Ok(services.viewer.view(&services.resumer.resume(&name, &options)?))
        })
        .await
    }

    /// Checks a resume and readies its environment, but leaves the session queued, as [`Self::enqueue`]
    /// does. Its `interactive` says whether the process that runs it needs a terminal.
    pub async fn enqueue_resume(&self, name: &str, options: RunOptions) -> Result<Session> {
        let name = name.to_owned();
        self.run("enqueue_resume", move |services| {
            Ok(services
                .viewer
                .view(&services.resumer.enqueue(services.idle_sessions.lock(&name)?, &options)?))
        })
        .await
    }

    /// Gets `text` to the session's agent, once. See [`Dispatch`](crate::Dispatch) for the ways, of which
    /// one leaves a step to the caller. After an error, the message will not be delivered.
    pub async fn send(&self, name: &str, text: &str) -> Result<Sent> {
        let text = text.to_owned();
        self.run_on("send", name, move |services, record| services.sender.send(record, &text)).await
    }

    /// Takes a session that has finished in the background out of the [`Self::inbox`].
    pub async fn mark_seen(&self, name: &str) -> Result<()> {
        self.run_on("mark_seen", name, |_, record| {
            // It may have been resumed since the caller saw it end.
            if record.state().is_underway() { Ok(()) } else { record.mark_seen() }
        })
        .await
    }

    /// Stops the session's processes and captures its work, without landing it. Its delegates are stopped too.
    pub async fn stop(&self, name: &str) -> Result<Session> {
        let name = name.to_owned();
        self.run("stop", move |services| services.stopper.stop(&name)).await
    }

    /// Captures afresh, and lands.
    pub async fn merge(&self, name: &str, options: MergeOptions) -> Result<Session> {
        let name = name.to_owned();
        self.run("merge", move |services| services.merger.merge(&name, &options)).await
    }

    /// Runs the session's gate, or else these `commands`, on the work as it would land. The verdict is in
    /// [`Session::verified`], and the session's state stays as it is unless only an earlier failure held it.
    pub async fn verify(&self, name: &str, commands: Vec<String>) -> Result<Session> {
        let name = name.to_owned();
        self.run("verify", move |services| services.checker.verify(&name, commands, false)).await
    }

    /// As [`Self::verify`], but even if the same files have passed before, and without the caches of earlier runs.
    pub async fn verify_afresh(&self, name: &str, commands: Vec<String>) -> Result<Session> {
        let name = name.to_owned();
        self.run("verify", move |services| services.checker.verify(&name, commands, true)).await
    }

    /// Merges the target into the session. For a pull request that is the remote's, with what others have
    /// pushed. A conflict changes no file, and holds the session for [`RunOptions::fix`].
    pub async fn sync(&self, name: &str) -> Result<Session> {
        let name = name.to_owned();
        self.run("sync", move |services| services.syncer.sync(&name)).await
    }

    /// Lands one attempt and, if it lands, discards the others. The chosen one comes first.
    pub async fn pick(&self, name: &str, options: MergeOptions) -> Result<Vec<Session>> {
        let name = name.to_owned();
        self.run("pick", move |services| services.picker.pick(&name, &options)).await
    }

    /// Drops the work, recoverably. With `force`, even if part of it cannot be captured and is lost.
    pub async fn discard(&self, name: &str, force: bool) -> Result<Session> {
        let name = name.to_owned();
        self.run("discard", move |services| services.discarder.discard(&name, force)).await
    }

    /// Takes back the named session's landing, or the most recent of all, and parks the work again.
    /// If its environment was kept, the processes in that may be stopped.
    pub async fn undo(&self, name: Option<&str>) -> Result<Session> {
        let name = name.map(str::to_owned);
        self.run("undo", move |services| services.undoer.undo(name.as_deref())).await
    }
}

/// Looking into sessions.
impl Orchestrator {
    /// Makes sure that the session's [`path`](Session::path) has all of its files. Until then, a session
    /// on another machine has only the changed ones there.
    pub async fn fill_in(&self, name: &str) -> Result<()> {
        self.run_on("fill_in", name, |services, record| fill_in(services.isolation, record)).await
    }
}

/// Following sessions. Dropping the future of a wait, or of a log that is followed, ends it.
impl Orchestrator {
    /// The events of all the project's sessions from now on, whichever process runs them.
    pub async fn events(&self) -> Result<Events> {
        let reader = self.run("events", |services| EventLog::new(services.home).reader()).await?;
        Ok(Events::follow(reader, &self.installation.runtime, self.interrupt.clone()))
    }

    /// Waits until a queued session has its environment, has ended, or is waiting for others.
    /// If it is interrupted, it returns the session as it is then.
    pub async fn wait_until_begun(&self, name: &str) -> Result<Session> {
        self.run_on("wait_until_begun", name, |services, record| {
            Ok(services.viewer.view(&services.watcher.wait_until_begun(services.until_dropped, record)?))
        })
        .await
    }

    /// Waits until neither strawpot nor an agent is at work on the session.
    pub async fn wait(&self, name: &str) -> Result<Session> {
        self.run_on("wait", name, |services, record| {
            let ended =
                services.watcher.wait_for_end(services.until_dropped, &record.id, &record.uid, || Ok(()))?;
            Ok(services.viewer.view(&ended))
        })
        .await
    }

    /// As [`Self::wait`], but it also returns as soon as an agent cannot go on without its user.
    pub async fn wait_until_needed(&self, name: &str) -> Result<Session> {
        self.run_on("wait_until_needed", name, |services, record| {
            Ok(services.viewer.view(&services.watcher.wait_until_needed(services.until_dropped, record)?))
        })
        .await
    }

    /// Gives the session's log to [`Frontend::output`]; with `follow`, until the session ends.
    pub async fn replay_log(&self, name: &str, follow: bool) -> Result<()> {
        self.run_on("replay_log", name, move |services, record| {
            let frontend = services.project.reporter.frontend().as_ref();
            logs::replay(services.home, services.watcher, services.until_dropped, frontend, record, follow)
        })
        .await
    }

    /// Adds to the session's log until `input` ends, for an agent whose output goes to a terminal.
    pub async fn record_output(&self, name: &str, input: impl std::io::Read + Send + 'static) -> Result<()> {
        self.run_on("record_output", name, |services, record| {
            logs::record(services.home, record, input);
            Ok(())
        })
        .await
    }
}

/// Looking at sessions.
impl Orchestrator {
    /// The queued, running, open and kept sessions, oldest first; with `all`, the finished ones too.
    pub async fn sessions(&self, all: bool) -> Result<Vec<Session>> {
        self.run("sessions", move |services| Ok(services.viewer.view_all(&services.store.list(all)?))).await
    }

    /// The same, with each unfinished session's [`Forecast`](crate::Forecast) and present `files_changed`.
    pub async fn forecast(&self, all: bool) -> Result<Vec<Session>> {
        self.run("forecast", move |services| {
            let records = services.store.list(all)?;
            Ok(services.viewer.view_with_forecast(services.forecaster, &records, Measure::Unfinished))
        })
        .await
    }

    /// The names of all sessions that still have their ids, oldest first. It is quick however many there are.
    pub async fn session_names(&self) -> Result<Vec<SessionName>> {
        self.run("session_names", |services| {
            let summaries = services.store.summaries()?.into_iter().filter(|it| !it.key.contains('@'));
            Ok(summaries
                .map(|it| SessionName { id: it.key, name: it.name, group: it.group, state: it.state })
                .collect())
        })
        .await
    }

    /// The sessions that have an [`Attention`](crate::Attention), the most pressing first.
    pub async fn inbox(&self) -> Result<Vec<Session>> {
        self.run("inbox", |services| inbox::sessions(services.store, services.viewer)).await
    }

    /// The part of the [`Self::inbox`] that [`Self::sessions`] leaves out: those that have finished in the background.
    pub async fn finished_unseen(&self) -> Result<Vec<Session>> {
        self.run("finished_unseen", |services| {
            inbox::finished(services.home, services.store, services.viewer)
        })
        .await
    }

    /// The open pull requests, as their forges last told of them. It reaches no network, and ends the sessions
    /// whose pull requests are known to be merged. An answer counts as stale once it is `max_age` old.
    pub async fn pull_requests(&self, max_age: Duration) -> Result<OpenPullRequests> {
        self.run("pull_requests", move |services| services.pull_requests.list(max_age)).await
    }

    /// The same, after asking about the stale ones. A forge that does not answer is no error: see
    /// [`Session::forge_trouble`].
    pub async fn refresh_pull_requests(&self, max_age: Duration) -> Result<OpenPullRequests> {
        self.run("refresh_pull_requests", move |services| services.pull_requests.refresh(max_age)).await
    }

    /// The projects in this home whose [`Self::inbox`] may hold something. A folder may be gone by now.
    pub async fn active_projects(&self) -> Result<Vec<PathBuf>> {
        self.run("active_projects", |services| inbox::projects(services.home, services.store)).await
    }

    /// Leaves the projects whose folders are gone out of [`Self::active_projects`], until they are back.
    pub async fn dismiss_missing_projects(&self) -> Result<()> {
        self.run("dismiss_missing_projects", |services| {
            inbox::dismiss_missing_projects(services.home, services.store)
        })
        .await
    }

    /// The sessions of the newest attempts or team with this name, with their changes measured.
    pub async fn compare(&self, group: &str) -> Result<Vec<Session>> {
        let name = group.to_owned();
        self.run("compare", move |services| {
            let records = group::members(services.store, &name)?;
            Ok(services.viewer.view_with_forecast(services.forecaster, &records, Measure::All))
        })
        .await
    }

    /// One session, with what its strategy tells about its environment.
    pub async fn session(&self, name: &str) -> Result<Session> {
        self.run_on("session", name, |services, record| Ok(services.viewer.view_in_detail(record))).await
    }

    /// The session whose environment holds `path`.
    pub async fn session_at(&self, path: &Path) -> Result<Option<Session>> {
        let path = path.to_owned();
        self.run("session_at", move |services| {
            Ok(services.store.session_at(&Home::resolve(&path))?.map(|record| services.viewer.view(&record)))
        })
        .await
    }

    /// The session's own changes as a patch, uncommitted ones included.
    pub async fn patch(&self, name: &str) -> Result<Vec<u8>> {
        self.patch_with(name, DiffOptions::default()).await
    }

    /// As [`Self::patch`], for some paths or against another session.
    pub async fn patch_with(&self, name: &str, options: DiffOptions) -> Result<Vec<u8>> {
        self.run_on_diff(name, options, Repository::patch).await
    }

    /// The same changes, file by file.
    pub async fn diffstat_with(&self, name: &str, options: DiffOptions) -> Result<Vec<FileStat>> {
        self.run_on_diff(name, options, Repository::diffstat).await
    }

    async fn run_on_diff<T: Send + 'static>(
        &self,
        name: &str,
        options: DiffOptions,
        show: fn(&Repository, Oid, Oid) -> strawpot_git::Result<T>,
    ) -> Result<T> {
        self.run_on("diff", name, move |services, record| {
            let Services { project, store, changes, .. } = *services;
            let Trees { before, after } = diff::trees(project, store, changes, record, &options)?;
            Ok(show(project.git()?, before, after)?)
        })
        .await
    }

    /// The session's own changes, file by file: as they are now with `live`, else as last captured.
    pub async fn diffstat(&self, name: &str, live: bool) -> Result<Vec<FileStat>> {
        self.run_on("diffstat", name, move |services, record| {
            let repository = services.project.git()?;
            let trees =
                if live { services.changes.of(record)? } else { Trees::captured(repository, record)? };
            Ok(repository.diffstat(trees.before, trees.after)?)
        })
        .await
    }
}

/// Settings and upkeep.
impl Orchestrator {
    /// Each setting that a session would start with, under `role` if one is given.
    pub async fn config(&self, role: Option<&str>) -> Result<Vec<ConfigValue>> {
        let role = role.map(str::to_owned);
        self.run("config", move |services| {
            let layers = files::read(services.config_sources)?
                .with_role(role.as_deref(), &services.project.reporter)?
                .with_variables()?;
            layers.resolve()?.role(role.as_deref())?;
            Ok(layers.values())
        })
        .await
    }

    /// Every config key, the strategies' included, as a JSON schema.
    pub fn config_schema(&self) -> serde_json::Value {
        json_schema::generate(&self.installation.config_inputs.catalog)
    }

    /// The repository's settings that need trust, whether or not they have it.
    pub async fn sensitive_settings(&self) -> Result<Vec<ConfigValue>> {
        self.run("sensitive_settings", |services| {
            let layers = files::read(services.config_sources)?;
            Ok(Trust::of(services.config_sources, &layers).settings())
        })
        .await
    }

    /// Gives or withdraws consent to the repository's settings, and returns those that need it.
    pub async fn set_trust(&self, trusted: bool) -> Result<Vec<ConfigValue>> {
        self.run("set_trust", move |services| {
            let layers = files::read(services.config_sources)?;
            let trust = Trust::of(services.config_sources, &layers);
            if trusted {
                trust.give()?;
            } else {
                trust.withdraw()?;
            }
            Ok(trust.settings())
        })
        .await
    }

    /// Finds out what would stop a session, without starting one. Fails only if the config cannot be read.
    pub async fn diagnose(&self) -> Result<Diagnosis> {
        self.run("diagnose", |services| {
            let Services { project, home, config_sources, strategies, waiter, .. } = *services;
            diagnose::diagnose(project, home, config_sources, strategies, waiter)
        })
        .await
    }

    /// Frees old sessions' environments and records, and what the strategies no longer need.
    /// With `dry_run`, it only reports what it would free.
    pub async fn gc(&self, dry_run: bool) -> Result<Collected> {
        self.run("gc", move |services| services.gc.run(dry_run)).await
    }

    /// Whether [`Self::do_chores`] has anything to do.
    pub async fn has_chores(&self) -> bool {
        let home = self.home.clone();
        on_own_thread(move || maintenance::is_due(&home)).await.unwrap_or(false)
    }

    /// Does what sessions leave undone so as not to be waited for: deleting the rest of large
    /// environments, and sweeping a long list of records. [`Self::gc`] does both too.
    pub async fn do_chores(&self) -> Result<()> {
        self.run("do_chores", |services| services.maintenance.catch_up()).await
    }
}
