//! The trait that each way of isolating a session implements.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::sweep::Sweep;
use crate::config::Setting;
use crate::environment::{
    Created, Environment, Export, Pause, Pipes, Process, ProcessId, ProcessSpec, Rejoining, Room,
};
use crate::host;
use crate::model::{Collected, Protection, StrategyError, StrategyResult};
use crate::project::Project;

/// Gives a session a place to work. Preparing, capturing and landing are the orchestrator's job.
///
/// A strategy keeps no state in memory: any process must be able to join, export or destroy an
/// environment from its [`Environment`] alone.
#[async_trait]
pub trait IsolationStrategy: Send + Sync {
    /// What users write after `--isolation`, and the name of the strategy's config table.
    fn name(&self) -> &'static str;

    /// What the strategy keeps out of an agent's reach.
    fn protection(&self) -> Protection;

    /// The keys of the strategy's config table. Their values arrive in [`Environment::settings`].
    fn settings(&self) -> Vec<Setting> {
        Vec::new()
    }

    /// Whether `confine` is on, where it works, unless the user says otherwise.
    fn confines_by_default(&self) -> bool {
        false
    }

    /// Whether it enforces a closed [`Environment::network`]. Otherwise such a session is refused.
    /// [`host::spawn`] does, so a strategy whose processes start that way only has to say so.
    fn closes_networks(&self) -> bool {
        false
    }

    /// For a strategy that gives an environment a HOME of its own: whether these `settings` put something of
    /// the user's there, which could be an agent's login.
    fn shares_into_home(&self, _settings: &serde_json::Value) -> bool {
        false
    }

    /// Whether files in this checkout, other than the config, would tell it what to run. The
    /// repository then needs trust in order to choose this strategy. This blocks.
    fn obeys_files_of(&self, _checkout: &Path) -> bool {
        false
    }

    /// Fails, before anything is created, if this host cannot provide the environment or run `program` in it.
    async fn check(
        &self,
        project: &Project,
        environment: &Environment,
        program: Option<&OsString>,
    ) -> StrategyResult<()>;

    /// For `doctor`: as [`Self::check`], but it downloads and builds nothing.
    async fn probe(&self, project: &Project, environment: &Environment) -> StrategyResult<()> {
        self.check(project, environment, None).await
    }

    /// Whether [`Self::probe`] would use a login of the user's that may be meant for something else. `doctor` then
    /// only calls it if the config chooses the strategy, or sets a key of its table.
    fn probes_with_a_login(&self) -> bool {
        false
    }

    /// For `doctor`, and a strategy whose processes run elsewhere: makes an environment with no files, in which
    /// a closed network can be tried. It returns false if that would take a download or a build.
    /// [`Self::destroy`] is called afterwards.
    async fn create_for_trial(&self, _project: &Project, _environment: &Environment) -> StrategyResult<bool> {
        Ok(false)
    }

    /// For a strategy that may have to wait for a place to run in, or may lose it: gets one. It is called before
    /// [`Self::create`] and [`Self::spawn`], and again after a pause for as long as the answer is [`Room::Awaited`].
    /// It should answer within seconds. [`Self::destroy`] must undo it.
    async fn make_room(&self, _project: &Project, _environment: &Environment) -> StrategyResult<Room> {
        Ok(Room::Ready)
    }

    /// Puts the files of [`Environment::commit`] at [`Environment::path`], whose parent exists.
    /// After a failure or a crash, [`Self::destroy`] is called.
    async fn create(&self, project: &Project, environment: &Environment) -> StrategyResult<Created>;

    /// The orchestrator has written at [`Environment::path`], after `create` or `export`, and no
    /// process is running. A strategy whose files live elsewhere sends them there.
    async fn import(&self, _project: &Project, _environment: &Environment) -> StrategyResult<()> {
        Ok(())
    }

    /// For a [remote](Created::is_remote) environment: puts the tracked files at and below `paths` in
    /// [`Environment::path`], so that someone can read, change or delete them there. An empty path stands for all.
    async fn fill_in(
        &self,
        _project: &Project,
        _environment: &Environment,
        _paths: &[PathBuf],
    ) -> StrategyResult<()> {
        Ok(())
    }

    /// For a remote environment: `setup` has ended, so the ignored files that it has now need never come home.
    async fn end_setup(&self, _project: &Project, _environment: &Environment) -> StrategyResult<()> {
        Ok(())
    }

    /// For a remote environment: no process runs, and all that it holds is captured. Until the next
    /// [`Self::make_room`], the strategy may give its place to another.
    async fn let_rest(&self, _environment: &Environment) -> StrategyResult<()> {
        Ok(())
    }

    /// For a remote environment: follows a process again. It returns once all that the process has printed so far
    /// is passed on, and if it has ended, [`Process::wait`] is then ready at once. Dropping the result leaves the
    /// process running. After an error it is taken to run on.
    async fn rejoin(
        &self,
        _project: &Project,
        _environment: &Environment,
        _process: Rejoining,
    ) -> StrategyResult<Box<dyn Process>> {
        Err(StrategyError::other("this isolation cannot follow a process again"))
    }

    /// Starts a process in the environment, such that [`Self::stop`] finds it and all that it starts.
    async fn spawn(
        &self,
        project: &Project,
        environment: &Environment,
        process: ProcessSpec,
    ) -> StrategyResult<Box<dyn Process>> {
        host::spawn(project, environment, process).await
    }

    /// Whether a session under it can be a lead, which takes [`Self::open_pipes`] and [`Self::pause`].
    fn can_hold_a_lead(&self) -> bool {
        self.protection() < Protection::Host
    }

    /// Runs a shell `script` of strawpot's with these `arguments`, where the environment's processes can use the
    /// named pipes that it makes. By default that is on this host, and unconfined.
    async fn open_pipes(
        &self,
        _project: &Project,
        _environment: &Environment,
        script: &str,
        arguments: &[OsString],
    ) -> StrategyResult<Pipes> {
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).args(arguments);
        host::spawn_with_pipes(command).map_err(StrategyError::other)
    }

    /// The orchestrator is about to read or write at [`Environment::path`] while processes run. A strategy that
    /// protects the host keeps them from changing those files until the pause ends: by swapping a folder for a
    /// link, they could lead the orchestrator to any file of the user's. Several may ask at once.
    async fn pause(&self, _environment: &Environment) -> StrategyResult<Pause> {
        Ok(Pause::default())
    }

    /// Whether a process from [`Self::spawn`] still runs, whoever started it.
    async fn is_alive(&self, _environment: &Environment, process: &ProcessId) -> bool {
        host::is_alive(process).await
    }

    /// The environment's live processes, for people, each as `name (pid N)`. The name is the
    /// program's alone, since arguments may hold secrets. It must be cheap when there are none.
    async fn processes(&self, environment: &Environment) -> Vec<String> {
        host::processes(environment).await
    }

    /// Ends every process in the environment, politely first, and returns once all are gone.
    async fn stop(&self, environment: &Environment) -> StrategyResult<()> {
        host::stop(environment).await
    }

    /// Makes the files and commits readable on this host. `None` means that the environment is lost.
    async fn export(&self, project: &Project, environment: &Environment) -> StrategyResult<Option<Export>>;

    /// For a strategy that gives an environment a HOME of its own, before [`Self::destroy`]: writes the
    /// files and folders at `paths` in that HOME to the file `archive`, in any format.
    async fn save_home(
        &self,
        _environment: &Environment,
        _paths: &[PathBuf],
        _archive: &Path,
    ) -> StrategyResult<()> {
        Ok(())
    }

    /// Puts what [`Self::save_home`] wrote into the HOME of an environment that has just been made.
    async fn restore_home(&self, _environment: &Environment, _archive: &Path) -> StrategyResult<()> {
        Ok(())
    }

    /// Removes all that [`Self::create`] made, however far it got. Calling it again does no harm.
    async fn destroy(&self, project: &Project, environment: &Environment) -> StrategyResult<()>;

    /// The project has been moved, and with it [`Environment::path`] and [`Environment::store`].
    /// Mends whatever names their old places. No process is running. It may be called again.
    async fn relocate(&self, _project: &Project, _environment: &Environment) -> StrategyResult<()> {
        Ok(())
    }

    /// Facts for `show`, by label, such as published ports.
    async fn describe(&self, _environment: &Environment) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// For `gc`: frees what the strategy keeps beyond its environments, and says what stays.
    async fn collect(&self, _project: &Project, _sweep: &Sweep) -> StrategyResult<Collected> {
        Ok(Collected::default())
    }
}
