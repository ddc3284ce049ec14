//! Running agents and shell commands in an environment, and watching over them.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use strawpot_fs::Context as _;

use super::output::Pump;
pub(crate) use super::output::Show;
use crate::agent::Launch;
use crate::context::Context;
use crate::session::{AgentEntry, Held, Record};
use crate::{Environment, Error, Exit, Io, Notice, Process, ProcessSpec, Reason, Result, Step};

const TEARDOWN_LIMIT: Duration = Duration::from_secs(600);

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

    pub(super) fn reason(self, on_failure: Reason) -> Reason {
        match self {
            Self::Exited(_) => on_failure,
            Self::Interrupted => Reason::Interrupted,
            Self::TimedOut => Reason::Timeout,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(formatter),
            Self::Interrupted => formatter.write_str("was interrupted"),
            Self::TimedOut => formatter.write_str("ran out of time"),
        }
    }
}

/// A shell command that did not succeed.
pub(crate) struct Failed {
    pub(crate) command: String,
    pub(crate) ending: Ending,
    /// The end of what it printed.
    pub(crate) output: String,
}

pub(super) struct Running {
    pub(super) process: Box<dyn Process>,
    pump: Option<Pump>,
}

impl Running {
    pub(super) fn finish(self) -> String {
        self.pump.map(Pump::finish).unwrap_or_default()
    }
}

pub(super) enum Attach {
    Terminal,
    Pipes { show: Show, inherit_stdin: bool },
}

impl Context {
    pub(crate) fn stop_request(&self, record: &Record) -> PathBuf {
        self.folder_of(record).join("stop-requested")
    }

    pub(crate) fn log_of(&self, record: &Record) -> PathBuf {
        self.home.sessions().join(record.review_of.as_ref().unwrap_or(&record.key)).join("output.log")
    }

    pub(crate) fn should_stop(&self, record: &Record) -> bool {
        self.interrupt.is_raised() || self.stop_request(record).exists()
    }

    /// The variables that tell a process about its session.
    pub(crate) fn session_variables(
        &self,
        record: &Record,
        environment: &Environment,
    ) -> Vec<(OsString, OsString)> {
        let variables = [
            ("STRAWPOT_SESSION_ID", Some(record.review_of.as_ref().unwrap_or(&record.id).into())),
            ("STRAWPOT_WORKDIR", Some(environment.path.clone().into())),
            ("STRAWPOT_PROJECT_DIR", Some(self.project.root().into())),
            ("STRAWPOT_BRANCH", record.environment.branch.clone().map(OsString::from)),
            ("STRAWPOT_BASE", record.base.map(|base| base.to_string().into())),
            ("STRAWPOT_PORT", record.port.map(|port| port.to_string().into())),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    pub(super) fn spawn(
        &self,
        record: &Record,
        environment: &Environment,
        launch: &Launch,
        subfolder: &Path,
        attach: Attach,
    ) -> Result<Running> {
        let (program, arguments) =
            launch.command.split_first().ok_or_else(|| Error::TaskNeeded(launch.name.clone()))?;
        let (strategy, environment) =
            (self.strategy(&record.config.isolation)?, self.unsealed(record, environment)?);
        let (pump, io) = match attach {
            Attach::Terminal => (None, Io::Terminal),
            Attach::Pipes { show, inherit_stdin } => {
                let log = self.log_of(record);
                let (pump, io) =
                    Pump::start(&log, self.frontend.clone(), show, inherit_stdin).doing("log to", &log)?;
                (Some(pump), io)
            }
        };
        let inherited = self.inherited_variables(record, &environment);
        let program = inherited.locate(program, &launch.name);
        let variables =
            [inherited.changed, launch.variables.clone(), self.session_variables(record, &environment)]
                .concat();
        let spec = ProcessSpec {
            program,
            arguments: arguments.to_vec(),
            subfolder: subfolder.to_owned(),
            variables,
            passed: launch.passed.clone(),
            io,
        };
        match self.block_on(strategy.spawn(&self.project, &environment, spec)) {
            Ok(process) => Ok(Running { process, pump }),
            Err(error) => {
                pump.map(Pump::finish);
                Err(error.into())
            }
        }
    }

    /// Starts an agent in `subfolder`, or as near to it as the environment allows, and records it.
    pub(super) fn spawn_agent(
        &self,
        record: &Record,
        launch: &Launch,
        subfolder: &Path,
        inherit_stdin: bool,
    ) -> Result<(Running, Option<AgentEntry>)> {
        let exists = |folder: &&Path| matches!(strawpot_fs::lstat_within(&record.environment.path, folder), Ok(Some(found)) if found.is_dir());
        let start_in = subfolder.ancestors().find(exists).unwrap_or(Path::new(""));
        if start_in != subfolder {
            self.notice(Notice::NoSubfolder(subfolder.to_owned()));
        }
        if launch.drops_prompt {
            self.notice(Notice::PromptNotPassed(launch.name.clone()));
        }
        let attach = if launch.interactive {
            Attach::Terminal
        } else {
            Attach::Pipes { show: Show::Both, inherit_stdin }
        };
        let running = self.spawn(record, &record.environment, launch, start_in, attach)?;
        let entry = AgentEntry::begin(self, record, launch, running.process.id());
        Ok((running, self.tolerate(|| "record the agent's process".to_owned(), entry)))
    }

    /// Waits until the process ends, time is up, or someone asks for the session to stop.
    pub(super) fn supervise(
        &self,
        record: &Record,
        process: &mut dyn Process,
        deadline: Option<Instant>,
    ) -> Result<Ending> {
        loop {
            let pause =
                deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            let exit = self.block_on(async {
                tokio::select! {
                    biased;
                    exit = process.wait() => Some(exit),
                    () = self.interrupt.raised() => None,
                    () = tokio::time::sleep(pause.min(Duration::from_millis(100))) => None,
                }
            });
            // First, because an agent that is told to stop may well exit 0.
            if self.should_stop(record) {
                return Ok(Ending::Interrupted);
            }
            match exit {
                Some(exit) => return Ok(Ending::Exited(exit?)),
                None if pause.is_zero() => return Ok(Ending::TimedOut),
                None => {}
            }
        }
    }

    /// Ends one process, politely first, and leaves the session's others alone.
    pub(super) fn end_process(&self, process: &mut dyn Process) -> Result<Exit> {
        Ok(self.block_on(async {
            process.terminate(false).await;
            if let Ok(exit) = tokio::time::timeout(crate::host::GRACE, process.wait()).await {
                return exit;
            }
            process.terminate(true).await;
            process.wait().await
        })?)
    }
}

pub(crate) fn deadline_in(limit: Option<Duration>) -> Option<Instant> {
    limit.and_then(|limit| Instant::now().checked_add(limit))
}

impl Held<'_> {
    fn run_command(
        &self,
        environment: &Environment,
        command: Vec<OsString>,
        deadline: Option<Instant>,
        show: Show,
    ) -> Result<(Ending, String)> {
        let launch = Launch {
            name: String::new(),
            role: None,
            command,
            variables: Vec::new(),
            passed: Vec::new(),
            drops_prompt: false,
            interactive: false,
            task: None,
        };
        let mut running = self.context.spawn(
            &self.record,
            environment,
            &launch,
            Path::new(""),
            Attach::Pipes { show, inherit_stdin: false },
        )?;
        let ending = self.context.supervise(&self.record, &mut *running.process, deadline);
        let ended = self.context.end_process(&mut *running.process);
        let output = running.finish();
        ended?;
        Ok((ending?, output))
    }

    /// Runs shell `commands` at the top of `environment`, until one fails.
    pub(crate) fn run_commands(
        &self,
        environment: &Environment,
        commands: &[String],
        step: fn(&str) -> Step<'_>,
        deadline: Option<Instant>,
        show: Show,
    ) -> Result<Option<Failed>> {
        for command in commands {
            let _working = self.context.working(step(command));
            let (ending, output) = self.run_command(
                environment,
                vec!["sh".into(), "-c".into(), command.into()],
                deadline,
                show,
            )?;
            if !ending.is_success() {
                return Ok(Some(Failed { command: command.clone(), ending, output }));
            }
        }
        Ok(None)
    }

    pub(super) fn checkout_hook(&self, environment: &Environment) -> Result<Option<Vec<String>>> {
        // The hook is a program of this host's.
        let (repository, on_host) =
            (self.repository()?, self.strategy()?.protection() < crate::Protection::Host);
        Ok(environment.commit.filter(|_| on_host).and_then(|commit| repository.post_checkout_hook(commit)))
    }

    /// The `post-checkout` hook, as after a clone, and then `setup`.
    pub(crate) fn run_setup(
        &self,
        environment: &Environment,
        deadline: Option<Instant>,
        show: Show,
    ) -> Result<Option<Failed>> {
        if let Some(hook) = self.checkout_hook(environment)? {
            let (ending, output) = self.run_command(
                environment,
                hook.into_iter().map(OsString::from).collect(),
                deadline,
                show,
            )?;
            match ending {
                Ending::Exited(exit) if exit.is_success() => {}
                Ending::Exited(_) => self.context.notice(Notice::CommandFailed {
                    what: "The post-checkout hook".to_owned(),
                    how: ending.to_string(),
                }),
                _ => return Ok(Some(Failed { command: "post-checkout".to_owned(), ending, output })),
            }
        }
        self.run_commands(
            environment,
            &self.record.config.session.setup,
            |command| Step::Setup(command),
            deadline,
            show,
        )
    }

    /// A failure is reported, and changes nothing: the work is already safe.
    pub(crate) fn run_teardown(&self, environment: &Environment) {
        for command in self.record.config.session.teardown.chunks(1) {
            let result = self.run_commands(
                environment,
                command,
                |command| Step::Teardown(command),
                deadline_in(Some(TEARDOWN_LIMIT)),
                Show::AsStatus,
            );
            if let Some(Some(Failed { command, ending, .. })) =
                self.context.tolerate(|| "run teardown".to_owned(), result)
            {
                self.context.notice(Notice::CommandFailed {
                    what: format!("The teardown command `{command}`"),
                    how: ending.to_string(),
                });
            }
        }
    }
}
