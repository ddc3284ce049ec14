//! The library's front door.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::Layers;
use crate::context::Context;
use crate::frontend::Silent;
use crate::home::Home;
use crate::{
    AgentOptions, Collected, ConfigValue, Error, Executed, FileStat, Frontend, Interrupt, IsolationStrategy,
    MergeOptions, Project, Result, RunOptions, Session, StartOptions, TeamTask,
};

/// Runs and manages the sessions of one project. Cheap to clone.
///
/// It needs a tokio runtime with I/O and time enabled. Wherever a method takes a session's `name`,
/// that is an id, a unique prefix of one, a uid, or `latest`. An operation runs to its end even if
/// its future is dropped; raise the [`Interrupt`] to cut it short.
#[derive(Clone)]
pub struct Orchestrator(Arc<Context>);

#[derive(Default)]
pub struct Builder {
    strategies: Vec<Arc<dyn IsolationStrategy>>,
    automatic: Vec<&'static str>,
    defaults: Vec<String>,
    home: Option<PathBuf>,
    frontend: Option<Arc<dyn Frontend>>,
    interrupt: Interrupt,
}

impl Builder {
    /// Adds a strategy. The first is the default.
    pub fn strategy(mut self, strategy: impl IsolationStrategy + 'static) -> Self {
        self.strategies.push(Arc::new(strategy));
        self
    }

    /// Makes `isolation = "auto"` mean the first of these strategies that the host can provide.
    pub fn automatic(self, names: &[&'static str]) -> Self {
        Self { automatic: names.to_vec(), ..self }
    }

    /// Adds config in TOML, below all the user's layers. Its agents are the presets, in order.
    pub fn defaults(mut self, toml: impl Into<String>) -> Self {
        self.defaults.push(toml.into());
        self
    }

    /// Keeps state and the user's config here. The user's own files and `STRAWPOT_*` variables are then not read.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    pub fn frontend(self, frontend: Arc<dyn Frontend>) -> Self {
        Self { frontend: Some(frontend), ..self }
    }

    pub fn interrupt(self, interrupt: Interrupt) -> Self {
        Self { interrupt, ..self }
    }

    /// Opens the project that holds `directory`. Agents start in the matching subfolder.
    pub async fn open(self, directory: impl Into<PathBuf>) -> Result<Orchestrator> {
        let (directory, runtime) = (directory.into(), tokio::runtime::Handle::current());
        off_runtime(move || {
            let ambient = self.home.is_none();
            let root = Home::resolve(&self.home.map_or_else(Home::default_root, Ok)?);
            let frontend = self.frontend.unwrap_or_else(|| Arc::new(Silent));
            let origin = crate::session::store::origin_of_private(&root, &Home::resolve(&directory));
            let mut project = Project::find(origin.as_ref().unwrap_or(&directory), frontend.clone())?;
            if origin.is_some() {
                project.directory = Home::resolve(&directory);
            }
            let home = Home::new(root, &project.hash());
            project.repository().iter().for_each(|git| git.note_syncs_in(home.sync_note()));
            let variables = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
            Ok(Orchestrator(Arc::new(Context {
                home,
                project,
                strategies: self.strategies,
                automatic: self.automatic,
                defaults: self.defaults,
                claude_home: Home::of_claude().filter(|_| ambient),
                variables: variables.filter(|(name, _)| ambient && name.starts_with("STRAWPOT_")).collect(),
                frontend,
                interrupt: self.interrupt,
                runtime,
            })))
        })
        .await
    }
}

async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}

impl Orchestrator {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The same project, reporting to another frontend.
    pub fn with_frontend(&self, frontend: Arc<dyn Frontend>) -> Self {
        let project = self.0.project.with_frontend(frontend.clone());
        Self(Arc::new(Context { project, frontend, ..(*self.0).clone() }))
    }

    /// The folder that holds all of strawpot's state.
    pub fn home(&self) -> &Path {
        self.0.home.root()
    }

    pub fn project(&self) -> &Project {
        &self.0.project
    }

    #[cfg(feature = "conformance")]
    pub(crate) fn default_protection(&self) -> Option<crate::Protection> {
        self.0.strategies.first().map(|strategy| strategy.protection())
    }

    /// Runs `work` after recovering whatever a crash has left.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.0.clone();
        off_runtime(move || {
            context.follow_move()?;
            context.recover();
            work(&context)
        })
        .await
    }

    async fn run_on<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Context, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = name.to_owned();
        self.run(move |context| work(context, &name)).await
    }

    /// Runs a session to its end. Work that is held back is no error: see the session's `state`.
    pub async fn start(&self, options: StartOptions) -> Result<Session> {
        self.run(move |context| context.start(&options, true)).await
    }

    /// Checks a session, takes its name and pins its base, but leaves it queued. Any process can
    /// then run it with [`Self::run_queued`]; if none does within a minute, it counts as crashed.
    pub async fn enqueue(&self, options: StartOptions) -> Result<Session> {
        self.run(move |context| context.enqueue(&options)).await
    }

    /// Queues `NAME-1` to `NAME-count` from one base, with `agents` taking turns. None lands by itself.
    pub async fn enqueue_attempts(
        &self,
        options: StartOptions,
        count: usize,
        agents: Vec<String>,
    ) -> Result<Vec<Session>> {
        self.run(move |context| context.enqueue_attempts(&options, count, &agents)).await
    }

    /// Queues one session for each task of a configured team, or none. Run them all at once.
    pub async fn enqueue_team(&self, team: &str, options: StartOptions) -> Result<Vec<Session>> {
        self.run_on(team, move |context, team| context.enqueue_team(team, &options)).await
    }

    /// A configured team's tasks, each after those that it waits for.
    pub async fn team(&self, team: &str, options: StartOptions) -> Result<Vec<TeamTask>> {
        self.run_on(team, move |context, team| context.team(team, &options)).await
    }

    /// Runs a queued session to its end, once its turn has come.
    pub async fn run_queued(&self, name: &str) -> Result<Session> {
        self.run_on(name, Context::run_queued).await
    }

    /// Waits until a queued session has its environment, has ended, or is waiting for others.
    pub async fn wait_until_begun(&self, name: &str) -> Result<Session> {
        self.run_on(name, Context::wait_until_begun).await
    }

    /// Waits until neither strawpot nor an agent is at work on the session.
    pub async fn wait(&self, name: &str) -> Result<Session> {
        self.run_on(name, Context::wait).await
    }

    /// Gives the session's log to [`Frontend::output`]; with `follow`, until the session ends.
    pub async fn replay_log(&self, name: &str, follow: bool) -> Result<()> {
        self.run_on(name, move |context, name| context.replay_log(name, follow)).await
    }

    /// Adds to the session's log until `input` ends, for an agent whose output goes to a terminal.
    pub async fn record_output(&self, name: &str, input: impl std::io::Read + Send + 'static) -> Result<()> {
        self.run_on(name, |context, name| {
            crate::lifecycle::output::Log::open(&context.log_of(&context.find(name)?)).append_all(input);
            Ok(())
        })
        .await
    }

    /// The sessions of the newest attempts or team with this name, with their changes measured.
    pub async fn compare(&self, group: &str) -> Result<Vec<Session>> {
        self.run_on(group, |context, group| Ok(context.forecast(&context.group(group)?, true))).await
    }

    /// Lands one attempt and, if it lands, discards the others. The chosen one comes first.
    pub async fn pick(&self, name: &str, options: MergeOptions) -> Result<Vec<Session>> {
        self.run_on(name, move |context, name| context.pick(name, &options)).await
    }

    /// Makes an environment with no agent in it, and leaves it open.
    pub async fn create(&self, options: StartOptions) -> Result<Session> {
        self.run(move |context| context.start(&options, false)).await
    }

    /// Runs one more agent in a session: the named one, the one the caller is in, or the only one.
    pub async fn exec(&self, name: Option<&str>, agent: AgentOptions) -> Result<Executed> {
        let name = name.map(str::to_owned);
        self.run(move |context| context.exec(name.as_deref(), &agent)).await
    }

    /// Runs an agent again, in the kept environment or one rebuilt from the work.
    pub async fn resume(&self, name: &str, options: RunOptions) -> Result<Session> {
        self.run_on(name, move |context, name| context.resume(name, &options)).await
    }

    /// Stops the session's processes and captures its work, without landing it.
    pub async fn stop(&self, name: &str) -> Result<Session> {
        self.run_on(name, Context::stop).await
    }

    /// Captures afresh, and lands.
    pub async fn merge(&self, name: &str, options: MergeOptions) -> Result<Session> {
        self.run_on(name, move |context, name| context.merge(name, &options)).await
    }

    /// Drops the work, recoverably. With `force`, even if part of it cannot be captured and is lost.
    pub async fn discard(&self, name: &str, force: bool) -> Result<Session> {
        self.run_on(name, move |context, name| context.discard(name, force)).await
    }

    /// Takes back the named session's landing, or the most recent of all.
    pub async fn undo(&self, name: Option<&str>) -> Result<Session> {
        let name = name.map(str::to_owned);
        self.run(move |context| context.undo(name.as_deref())).await
    }

    /// Whether [`Self::do_chores`] has anything to do.
    pub async fn has_chores(&self) -> bool {
        let context = self.0.clone();
        off_runtime(move || Ok(context.has_chores())).await.unwrap_or(false)
    }

    /// Does what sessions leave undone so as not to be waited for: deleting the rest of large
    /// environments, and sweeping a long list of records. [`Self::gc`] does both too.
    pub async fn do_chores(&self) -> Result<()> {
        self.run(Context::do_chores).await
    }

    pub async fn gc(&self, dry_run: bool) -> Result<Collected> {
        self.run(move |context| context.gc(dry_run)).await
    }

    /// The queued, running, open and kept sessions, oldest first; with `all`, the finished ones too.
    pub async fn sessions(&self, all: bool) -> Result<Vec<Session>> {
        self.run(move |context| Ok(context.listed(all)?.iter().map(|record| record.view(context)).collect()))
            .await
    }

    /// The same, with each unfinished session's [`Forecast`](crate::Forecast) and present `files_changed`.
    pub async fn forecast(&self, all: bool) -> Result<Vec<Session>> {
        self.run(move |context| Ok(context.forecast(&context.listed(all)?, false))).await
    }

    pub async fn session(&self, name: &str) -> Result<Session> {
        self.run_on(name, |context, name| {
            let record = context.find(name)?;
            let mut session = record.view(context);
            if let Some(strategy) =
                context.strategy(&session.isolation).ok().filter(|_| session.has_environment)
            {
                session.environment = context.block_on(strategy.describe(&record.environment));
            }
            Ok(session)
        })
        .await
    }

    /// The session whose environment holds `path`.
    pub async fn session_at(&self, path: &Path) -> Result<Option<Session>> {
        let path = path.to_owned();
        self.run(move |context| {
            Ok(context.session_at(&Home::resolve(&path))?.map(|record| record.view(context)))
        })
        .await
    }

    /// The session's own changes as a patch, uncommitted ones included.
    pub async fn patch(&self, name: &str) -> Result<Vec<u8>> {
        self.run_on(name, |context, name| {
            let (before, after) = context.changed_trees(&context.find(name)?, true)?;
            Ok(context.project.git()?.patch(before, after)?)
        })
        .await
    }

    /// The session's own changes, file by file: as they are now with `live`, else as last captured.
    pub async fn diffstat(&self, name: &str, live: bool) -> Result<Vec<FileStat>> {
        self.run_on(name, move |context, name| {
            let (before, after) = context.changed_trees(&context.find(name)?, live)?;
            Ok(context.project.git()?.diffstat(before, after)?)
        })
        .await
    }

    /// Each setting that a session would start with, under `role` if one is given.
    pub async fn config(&self, role: Option<&str>) -> Result<Vec<ConfigValue>> {
        let role = role.map(str::to_owned);
        self.run(move |context| {
            let layers = Layers::from_files(context, &context.config_top())?
                .with_role(role.as_deref())?
                .with_variables()?;
            layers.resolve()?.role(role.as_deref())?;
            Ok(layers.values())
        })
        .await
    }

    /// Every config key, the strategies' included, as a JSON schema.
    pub fn config_schema(&self) -> serde_json::Value {
        self.0.json_schema()
    }

    /// Fails only if the config cannot be read.
    pub async fn diagnose(&self) -> Result<crate::Diagnosis> {
        self.run(Context::diagnose).await
    }

    /// The repository's settings that need trust, whether or not they have it.
    pub async fn sensitive_settings(&self) -> Result<Vec<ConfigValue>> {
        self.run(|context| Ok(Layers::from_files(context, &context.config_top())?.needing_trust())).await
    }

    /// Gives or withdraws consent to the repository's settings, and returns those that need it.
    pub async fn set_trust(&self, trusted: bool) -> Result<Vec<ConfigValue>> {
        self.run(move |context| {
            let layers = Layers::from_files(context, &context.config_top())?;
            layers.set_trust(trusted)?;
            Ok(layers.needing_trust())
        })
        .await
    }
}
