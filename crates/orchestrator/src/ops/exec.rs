//! `exec`: one more agent in a session's environment.

use std::path::{Path, PathBuf};

use derive_new::new;

use super::review::{Reviewed, Reviewer};
use super::steps::idle::IdleSessions;
use super::steps::notify::Notifier;
use crate::agent::launch::Launch;
use crate::agent::launcher::{Launcher, Memory};
use crate::agent::network;
use crate::agent::runner::{Ending, Runner, Running, Streams};
use crate::config::ConfigSources;
use crate::host;
use crate::model::{AgentOptions, Error, Exit, NetworkAccess, Notice, Protection, Result, Session};
use crate::project::Project;
use crate::store::{Locks, Record, Store, deadline_in};
use crate::workspace::isolation::Isolation;
use crate::workspace::{files, known_files, reboot};

/// How `exec` ran its agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Executed {
    /// In the session's own environment.
    Shared {
        /// How the agent ended.
        exit: Exit,
        /// Whether it was stopped because its time was up.
        timed_out: bool,
    },
    /// In a child session, because the role asks for isolation.
    Child(Box<Session>),
}

/// What became of an `exec`.
pub(crate) enum Execution {
    Done(Executed),
    /// The agent's role asks for isolation, so a child session is to be started from this folder.
    NeedsChild(PathBuf),
}

/// The session that is named; else the one that the caller is in; else the only one with an environment.
pub(crate) fn find_session(
    project: &Project,
    config_sources: ConfigSources<'_>,
    store: &Store,
    name: Option<&str>,
) -> Result<Record> {
    if let Some(name) = name {
        return store.find(name);
    }
    if let Some(record) = store.session_at(&project.directory)? {
        return Ok(record);
    }
    if let Some(id) = config_sources.variable("STRAWPOT_SESSION_ID") {
        return store.find(id);
    }
    let mut live = store.list(false)?;
    live.retain(|record| record.status.environment_is_ready());
    live.pop().filter(|_| live.is_empty()).ok_or(Error::SessionNeeded)
}

#[derive(new)]
pub(crate) struct Executor<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    launcher: &'a Launcher<'a>,
    runner: &'a Runner<'a>,
    notifier: &'a Notifier<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    reviewer: &'a Reviewer<'a>,
}

impl Executor<'_> {
    pub(crate) fn exec(&self, mut record: Record, agent: &AgentOptions) -> Result<Execution> {
        let _span = record.enter_span();
        let reporter = self.project.reporter.about(&record);
        let (mut launch, config) =
            self.launcher.launch(&record, agent, reporter.frontend().is_attended(), Memory::Fresh)?;
        launch.is_guest = true;
        let role = record.config.role(agent.role.as_deref())?;
        let roles_isolation = role.and_then(|role| role.settings.get("isolation")?.as_str());
        let wants_isolation = roles_isolation.and_then(|name| self.config_sources.catalog().protection(name))
            > Some(Protection::Nothing);
        // In a session that is read-only itself, nothing lands anyway.
        let needs_a_copy =
            role.is_some_and(|role| role.read_only) && record.is_isolated() && !record.read_only;
        let subfolder =
            self.project.directory.strip_prefix(&record.environment.path).unwrap_or(self.project.subfolder());

        if host::is_confined_in(&record.environment) {
            if wants_isolation {
                return Err(Error::CannotNest(record.id));
            }
            network::require_strict_enough(&record.environment, &launch)?;
            if needs_a_copy {
                reporter.notice(Notice::ReviewShares);
            }
            return self.run_from_within(record, &launch, subfolder, agent).map(Execution::Done);
        }
        if known_files::are_from_another_boot(&record) {
            let mut session = self.idle_sessions.lock(record.lookup_name())?;
            reboot::mend(self.project, self.isolation, &mut session)?;
            record = session.record.clone();
        }
        if needs_a_copy && (!wants_isolation || record.is_walled_off) {
            return Ok(Execution::Done(match self.reviewer.review(record, agent, subfolder)? {
                Reviewed::Ran { exit, timed_out } => Executed::Shared { exit, timed_out },
                Reviewed::Parked(session) => Executed::Child(session),
            }));
        }

        let (record, exec_lock) = self.locks.acquire_exec_lock(&record)?;
        if record.is_isolated() && !files::has_folder(self.project, &record, subfolder) {
            files::require(self.isolation, &record)?;
        }
        if wants_isolation {
            return Ok(Execution::NeedsChild(record.environment.path.join(subfolder_or_top(
                self.project,
                &record,
                subfolder,
            ))));
        }
        self.launcher.check_network(&record, &launch, &config)?;
        self.runner.announce_variables(&record, &record.environment);
        let running = self.runner.spawn_agent(&record, &launch, subfolder, streams_for(&launch, agent))?;
        drop(exec_lock);
        let executed = self.run_to_end(&record, running, agent);
        known_files::sync_commits(self.project, &reporter);
        executed.map(Execution::Done)
    }

    /// The caller is confined in the session and cannot write its record. The new agent inherits the
    /// confinement, the network and the mark, so it is stopped with the others though it is not listed.
    fn run_from_within(
        &self,
        mut record: Record,
        launch: &Launch,
        subfolder: &Path,
        agent: &AgentOptions,
    ) -> Result<Executed> {
        (record.environment.confine, record.environment.network) = (false, NetworkAccess::Open);
        let subfolder = subfolder_or_top(self.project, &record, subfolder);
        let running = self.runner.spawn(
            &record,
            &record.environment,
            launch,
            subfolder,
            streams_for(launch, agent),
            None,
        )?;
        self.run_to_end(&record, running, agent)
    }

    fn run_to_end(&self, record: &Record, mut running: Running, agent: &AgentOptions) -> Result<Executed> {
        let ending =
            self.runner.wait_for_end(record, &mut running, deadline_in(agent.timeout).into(), || {
                self.notifier.notify(record)
            });
        let ended = self.runner.end(record, running);
        let exit = match ended.exit? {
            Exit::Code(0) if ended.report.error.is_some() => Exit::Code(1),
            exit => exit,
        };
        Ok(Executed::Shared { exit, timed_out: ending? == Ending::TimedOut })
    }
}

fn subfolder_or_top<'a>(project: &Project, record: &Record, subfolder: &'a Path) -> &'a Path {
    if files::has_folder(project, record, subfolder) { subfolder } else { Path::new("") }
}

/// A command that the caller gave can be piped into. A configured agent cannot.
fn streams_for(launch: &Launch, agent: &AgentOptions) -> Streams {
    Streams::for_agent(launch, !agent.command.is_empty())
}
