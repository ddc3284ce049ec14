//! Starting a process in an environment, watching over it, and ending it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

use derive_new::new;
use strawpot_fs::Context as _;

use super::follower::{Follower, LOOK_EVERY, News};
use super::launch::Launch;
use super::launcher::{Launcher, Prepared};
use super::network::NetworkPolicy;
use super::output::{Pump, Show};
use super::tools::{ToolProvider, Tools};
use crate::environment::{Environment, Io, Process, ProcessSpec};
use crate::host;
use crate::model::{Blocker, Error, EventKind, Exit, Notice, Reason, Report, Result};
use crate::project::{Home, Project};
use crate::store::agent_runs::AgentEntry;
use crate::store::log::Log;
use crate::store::{Bell, Record, Waited, Waiter};
use crate::workspace::isolation::Isolation;
use crate::workspace::variables::Inherited;
use crate::workspace::{files, room};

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

/// When to stop waiting for a process that does not end by itself.
#[derive(Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) deadline: Option<Instant>,
    /// Asked whenever the session's supervisor is woken. A yes counts as an interruption.
    pub(crate) is_called_off: &'a dyn Fn() -> bool,
}

impl From<Option<Instant>> for Limit<'_> {
    fn from(deadline: Option<Instant>) -> Self {
        Self { deadline, is_called_off: &|| false }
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
    pub(super) process: Box<dyn Process>,
    pub(super) pump: Option<Pump>,
    /// For an agent that is listed among the session's runs.
    pub(super) follower: Option<Follower>,
    /// For a lead, until it ends.
    pub(super) tools: Option<Tools>,
}

/// A process that is over.
pub(crate) struct Ended {
    pub(crate) exit: Result<Exit>,
    /// A cause that the exit does not tell, such as running out of memory.
    pub(crate) postmortem: Option<String>,
    /// The end of what it printed.
    pub(crate) output: String,
    /// What it has told, if it is an agent.
    pub(crate) report: Report,
}

/// Why the work of an agent that came to this `ending` must not land; `None` if the agent succeeded.
pub(crate) fn blocker_for(
    ending: Result<Ending>,
    postmortem: Option<String>,
    report: Report,
    is_interactive: bool,
) -> Option<Blocker> {
    const SIGINT: i32 = nix::sys::signal::Signal::SIGINT as i32;
    Some(match ending {
        Ok(ending) if ending.is_success() => {
            Blocker::new(Reason::AgentFailed, format!("The agent reported an error: {}", report.error?))
        }
        // Ctrl-C went to the agent alone, since it had the terminal.
        Ok(Ending::Exited(Exit::Signal(SIGINT))) if is_interactive => {
            Blocker::new(Reason::Interrupted, "The agent was interrupted")
        }
        Ok(ending) => {
            let cause = postmortem.or(report.error).map(|cause| format!(": {cause}")).unwrap_or_default();
            Blocker::new(ending.reason(Reason::AgentFailed), format!("The agent {ending}{cause}"))
        }
        Err(error) => Blocker::new(Reason::Crashed, format!("The agent was lost. {error}")),
    })
}

/// Runs processes in sessions' environments.
#[derive(new)]
pub(crate) struct Runner<'a> {
    project: &'a Project,
    home: &'a Home,
    isolation: &'a Isolation<'a>,
    launcher: &'a Launcher<'a>,
    network: &'a NetworkPolicy<'a>,
    tool_provider: &'a ToolProvider<'a>,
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
        let start_in = files::nearest_folder(self.project, record, subfolder);
        if start_in != subfolder {
            reporter.notice(Notice::NoSubfolder(subfolder.to_owned()));
        }
        let tools =
            (launch.is_lead && record.is_isolated()).then(|| self.tool_provider.open(record)).transpose()?;
        let Prepared { launch: prepared, observer } =
            self.launcher.prepare(record, launch, tools.as_ref().map(Tools::script))?;
        let mut entry = AgentEntry::new(record, launch.name.clone(), launch.role.clone());
        entry.is_guest = launch.is_guest;
        entry.is_interactive = launch.is_interactive;
        entry.has_driver = observer.is_some();
        entry.continued = launch.conversation();
        let terminal = launch.is_interactive.then(|| reporter.frontend().terminal()).flatten();
        let mut follower = Follower::new(record, entry, observer, terminal)?;

        let mut running =
            self.spawn(record, &record.environment, &prepared, start_in, streams, Some(&follower))?;
        if let Some(message) = &launch.message {
            reporter.tolerate("note that the message is delivered", message.remove());
        }
        reporter.tolerate("record the agent's process", follower.begin(record, running.process.id()));
        (running.follower, running.tools) = (Some(follower), tools);
        self.announce_agent(record, EventKind::AgentStarted { agent: launch.name.clone() });
        Ok(running)
    }

    /// Starts a process without listing it in the session. With no `follower`, nobody reads its reports.
    pub(crate) fn spawn(
        &self,
        record: &Record,
        environment: &Environment,
        launch: &Launch,
        subfolder: &Path,
        streams: Streams,
        follower: Option<&Follower>,
    ) -> Result<Running> {
        let (program, arguments) =
            launch.command.split_first().ok_or_else(|| Error::TaskNeeded(launch.name.clone()))?;
        room::wait(self.isolation, &self.project.reporter.about(record), record, environment)?;
        let (pump, io) = self.connect(record, streams, follower)?;
        let inherited = self.inherited(record, environment);
        let is_agent = !launch.name.is_empty();
        let report = follower.map(|follower| follower.entry().report_file(record));
        let report_variable = is_agent.then(|| {
            ("STRAWPOT_REPORT".into(), report.clone().map_or_else(|| "/dev/null".into(), OsString::from))
        });
        let mut spec = ProcessSpec {
            program: if is_agent { inherited.locate_agent(program) } else { program.clone() },
            arguments: arguments.to_vec(),
            subfolder: subfolder.to_owned(),
            variables: [
                inherited.changed,
                launch.variables.clone(),
                session_variables(self.project, record, environment),
                Vec::from_iter(report_variable),
            ]
            .concat(),
            passed: launch.passed.clone(),
            io,
            report,
            withheld: Vec::new(),
            uplink: None,
            tools_folder: launch.is_lead.then(|| record.tools_folder()),
        };
        let applied = self.network.apply(record, environment, launch, &mut spec);
        match applied.and_then(|()| self.isolation.spawn(record, environment, spec)) {
            Ok(process) => Ok(Running { process, pump, follower: None, tools: None }),
            Err(error) => {
                pump.map(Pump::finish);
                Err(error)
            }
        }
    }

    /// Makes what a process is to read from and write to.
    pub(super) fn connect(
        &self,
        record: &Record,
        streams: Streams,
        follower: Option<&Follower>,
    ) -> Result<(Option<Pump>, Io)> {
        let Streams::Pipes { show, inherit_stdin } = streams else { return Ok((None, Io::Terminal)) };
        let log = Log::of_output(self.home, record);
        let frontend = self.project.reporter.frontend().clone();
        let translator = follower.and_then(Follower::translator);
        let tally = follower.map_or(Ok(None), |follower| follower.tally(record))?;
        let (pump, io) =
            Pump::start(&log, frontend, show, inherit_stdin, translator, tally).doing("log to", &log.path)?;
        Ok((Some(pump), io))
    }

    /// Waits until the process ends, time is up, or someone asks for the session to stop.
    /// Meanwhile an agent is followed, and `on_awaiting_user` is called each time it comes to need its user.
    pub(crate) fn wait_for_end(
        &self,
        record: &Record,
        running: &mut Running,
        limit: Limit<'_>,
        on_awaiting_user: impl Fn(),
    ) -> Result<Ending> {
        let ending = self.follow(record, running, limit, on_awaiting_user);
        if let Some(tools) = running.tools.take() {
            self.waiter.block_on(tools.close());
        }
        ending
    }

    fn follow(
        &self,
        record: &Record,
        running: &mut Running,
        limit: Limit<'_>,
        on_awaiting_user: impl Fn(),
    ) -> Result<Ending> {
        let mut listener = self.waiter.listen(&Bell::supervisor(self.home, &record.key));
        let mut next_look = Instant::now() + LOOK_EVERY;
        loop {
            let waited = self.waiter.wait_for(limit.deadline, async {
                tokio::select! {
                    biased;
                    exit = running.process.wait() => Some(exit),
                    () = listener.wake() => None,
                    () = tokio::time::sleep_until(next_look.into()), if running.follower.is_some() => None,
                }
            });
            // First, because an agent that is told to stop may well exit 0.
            if self.waiter.should_stop(record) {
                return Ok(Ending::Interrupted);
            }
            match waited {
                Waited::Done(Some(exit)) => return Ok(Ending::Exited(exit?)),
                Waited::TimedOut => return Ok(Ending::TimedOut),
                _ if (limit.is_called_off)() => return Ok(Ending::Interrupted),
                Waited::Done(None) | Waited::Interrupted => {}
            }
            if let Some(follower) = running.follower.as_mut().filter(|_| Instant::now() >= next_look) {
                self.waiter.block_on(running.process.fetch_report());
                let news = follower.look();
                if news != News::None {
                    Bell::changes(self.home, &record.key).ring();
                }
                if news == News::AwaitsUser {
                    on_awaiting_user();
                }
                next_look = Instant::now() + LOOK_EVERY;
            }
        }
    }

    /// Ends the process if it still runs, politely first, and leaves the session's others alone.
    pub(crate) fn end(&self, record: &Record, running: Running) -> Ended {
        let Running { mut process, pump, follower, .. } = running;
        let exit = self.waiter.block_on(async {
            process.terminate(false).await;
            if let Ok(exit) = tokio::time::timeout(host::GRACE, process.wait()).await {
                return exit;
            }
            process.terminate(true).await;
            process.wait().await
        });
        let output = pump.map(Pump::finish).unwrap_or_default();
        let mut report = Report::default();
        if let Some(follower) = follower {
            self.waiter.block_on(process.fetch_report());
            let (agent, exit) = (follower.entry().name.clone(), exit.as_ref().ok().copied());
            let saved;
            (report, saved) = follower.end(exit);
            self.project.reporter.about(record).tolerate("record the agent's exit", saved);
            exit.inspect(|&exit| self.announce_agent(record, EventKind::AgentEnded { agent, exit }));
        }
        Ended { exit: exit.map_err(Error::from), postmortem: process.postmortem(), output, report }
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
        ("STRAWPOT_PORT", record.port_of(environment).map(|port| port.to_string().into())),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}
