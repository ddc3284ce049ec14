//! Starting a process in an environment, watching over it, and ending it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

use derive_new::new;
use strawpot_fs::Context as _;

use super::launch::Launch;
use super::output::{Pump, Show};
use crate::environment::{Environment, Io, Process, ProcessSpec};
use crate::host;
use crate::model::{Error, EventKind, Exit, Notice, Reason, Result};
use crate::project::{Home, Project};
use crate::store::agent_runs::AgentEntry;
use crate::store::log::Log;
use crate::store::{Bell, Record, Waited, Waiter};
use crate::workspace::files;
use crate::workspace::isolation::Isolation;
use crate::workspace::variables::Inherited;

/// Why we stopped waiting for a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(Exit),
    Interrupted,
    TimedOut,
}

impl Ending {
    pub(crate) fn is_success(self) -> bool {
        self == Self::Exited(Exit::Code(0))
    }

    /// Why the session is parked. `on_failure` is the reason for a process that exited by itself.
    pub(crate) fn reason(self, on_failure: Reason) -> Reason {
        match self {
            Self::Exited(_) => on_failure,
            Self::Interrupted => Reason::Interrupted,
            Self::TimedOut => Reason::Timeout,
        }
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(formatter),
            Self::Interrupted => formatter.write_str("was interrupted"),
            Self::TimedOut => formatter.write_str("ran out of time"),
        }
    }
}

/// Where a process's input and output go.
#[derive(Clone, Copy)]
pub(crate) enum Streams {
    Terminal,
    Pipes { show: Show, inherit_stdin: bool },
}

impl Streams {
    /// The terminal for an interactive agent. Any other has its output shown and logged.
    pub(crate) fn for_agent(launch: &Launch, inherit_stdin: bool) -> Self {
        if launch.is_interactive { Self::Terminal } else { Self::Pipes { show: Show::Both, inherit_stdin } }
    }
}

/// A process that has been started. Give it to [`Runner::wait_for_end`], and then to [`Runner::end`].
pub(crate) struct Running {
    process: Box<dyn Process>,
    pump: Option<Pump>,
    /// For an agent: its file among the session's runs.
    entry: Option<AgentEntry>,
}

/// A process that is over.
pub(crate) struct Ended {
    pub(crate) exit: Result<Exit>,
    /// A cause that the exit does not tell, such as running out of memory.
    pub(crate) postmortem: Option<String>,
    /// The end of what it printed.
    pub(crate) output: String,
}

/// Runs processes in sessions' environments.
#[derive(new)]
pub(crate) struct Runner<'a> {
    project: &'a Project,
    home: &'a Home,
    isolation: &'a Isolation<'a>,
    waiter: &'a Waiter,
    /// The uids of the sessions for which [`Self::announce_variables`] has spoken.
    #[new(default)]
    announced: RefCell<BTreeSet<String>>,
}

impl Runner<'_> {
    /// Tells the user how their variables are changed in `environment`, once for each session.
    pub(crate) fn announce_variables(&self, record: &Record, environment: &Environment) {
        if self.announced.borrow_mut().insert(record.uid.clone()) {
            self.project.reporter.about(record).notices(self.inherited(record, environment).notices());
        }
    }

    /// Starts an agent in `subfolder`, or as near to it as the environment allows, and lists it in the session.
    pub(crate) fn spawn_agent(
        &self,
        record: &Record,
        launch: &Launch,
        subfolder: &Path,
        streams: Streams,
    ) -> Result<Running> {
        let reporter = self.project.reporter.about(record);
        let start_in = files::nearest_folder(record, subfolder);
        if start_in != subfolder {
            reporter.notice(Notice::NoSubfolder(subfolder.to_owned()));
        }
        if launch.drops_prompt {
            reporter.notice(Notice::PromptNotPassed(launch.name.clone()));
        }
        let mut running = self.spawn(record, &record.environment, launch, start_in, streams)?;
        let entry = AgentEntry::begin(record, launch.name.clone(), launch.role.clone(), running.process.id());
        running.entry = reporter.tolerate("record the agent's process", entry);
        self.announce_agent(record, EventKind::AgentStarted { agent: launch.name.clone() });
        Ok(running)
    }

    pub(crate) fn spawn(
        &self,
        record: &Record,
        environment: &Environment,
        launch: &Launch,
        subfolder: &Path,
        streams: Streams,
    ) -> Result<Running> {
        let (program, arguments) =
            launch.command.split_first().ok_or_else(|| Error::TaskNeeded(launch.name.clone()))?;
        let (pump, io) = match streams {
            Streams::Terminal => (None, Io::Terminal),
            Streams::Pipes { show, inherit_stdin } => {
                let log = Log::of_output(self.home, record);
                let frontend = self.project.reporter.frontend().clone();
                let (pump, io) =
                    Pump::start(&log, frontend, show, inherit_stdin).doing("log to", &log.path)?;
                (Some(pump), io)
            }
        };
        let inherited = self.inherited(record, environment);
        let is_agent = !launch.name.is_empty();
        let spec = ProcessSpec {
            program: if is_agent { inherited.locate_agent(program) } else { program.clone() },
            arguments: arguments.to_vec(),
            subfolder: subfolder.to_owned(),
            variables: [
                inherited.changed,
                launch.variables.clone(),
                session_variables(self.project, record, environment),
            ]
            .concat(),
            passed: launch.passed.clone(),
            io,
        };
        match self.isolation.spawn(record, environment, spec) {
            Ok(process) => Ok(Running { process, pump, entry: None }),
            Err(error) => {
                pump.map(Pump::finish);
                Err(error)
            }
        }
    }

    /// Waits until the process ends, time is up, or someone asks for the session to stop.
    pub(crate) fn wait_for_end(
        &self,
        record: &Record,
        running: &mut Running,
        deadline: Option<Instant>,
    ) -> Result<Ending> {
        let mut listener = self.waiter.listen(&Bell::supervisor(self.home, &record.key));
        loop {
            let waited = self.waiter.wait_for(deadline, async {
                tokio::select! {
                    biased;
                    exit = running.process.wait() => Some(exit),
                    () = listener.wake() => None,
                }
            });
            // First, because an agent that is told to stop may well exit 0.
            if self.waiter.should_stop(record) {
                return Ok(Ending::Interrupted);
            }
            match waited {
                Waited::Done(Some(exit)) => return Ok(Ending::Exited(exit?)),
                Waited::TimedOut => return Ok(Ending::TimedOut),
                Waited::Done(None) | Waited::Interrupted => {}
            }
        }
    }

    /// Ends the process if it still runs, politely first, and leaves the session's others alone.
    pub(crate) fn end(&self, record: &Record, running: Running) -> Ended {
        let Running { mut process, pump, entry } = running;
        let exit = self.waiter.block_on(async {
            process.terminate(false).await;
            if let Ok(exit) = tokio::time::timeout(host::GRACE, process.wait()).await {
                return exit;
            }
            process.terminate(true).await;
            process.wait().await
        });
        let output = pump.map(Pump::finish).unwrap_or_default();
        if let (Some(entry), Ok(exit)) = (entry, &exit) {
            let event = EventKind::AgentEnded { agent: entry.name.clone(), exit: *exit };
            self.project.reporter.about(record).tolerate("record the agent's exit", entry.end(*exit));
            self.announce_agent(record, event);
        }
        Ended { exit: exit.map_err(Error::from), postmortem: process.postmortem(), output }
    }

    fn announce_agent(&self, record: &Record, event: EventKind) {
        self.project.reporter.about(record).log(event);
        Bell::changes(self.home, &record.key).ring();
    }

    fn inherited(&self, record: &Record, environment: &Environment) -> Inherited {
        Inherited::of(self.project, self.home, self.isolation, record, environment)
    }
}

/// The variables that tell a process in `environment` about its session.
pub(crate) fn session_variables(
    project: &Project,
    record: &Record,
    environment: &Environment,
) -> Vec<(OsString, OsString)> {
    let variables = [
        ("STRAWPOT_SESSION_ID", Some(record.review_of.as_ref().unwrap_or(&record.id).into())),
        ("STRAWPOT_WORKDIR", Some(environment.path.clone().into())),
        ("STRAWPOT_PROJECT_DIR", Some(project.root().into())),
        ("STRAWPOT_BRANCH", record.environment.branch.clone().map(OsString::from)),
        ("STRAWPOT_BASE", record.start.base.map(|base| base.to_string().into())),
        ("STRAWPOT_PORT", record.port.map(|port| port.to_string().into())),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}
