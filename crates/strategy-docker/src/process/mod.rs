//! The session's processes in its container.

mod ending;
mod listing;
mod report;

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use bollard::errors::Error as ApiError;
use bollard::models::ExecConfig;
use strawpot_orchestrator::host::Lease;
use strawpot_orchestrator::{
    Exit, Process, ProcessId, ProcessSpec, Project, StrategyError, StrategyResult, Stream,
};
use strawpot_remote::{Terminal, descriptors, forward_stdin};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::Signal;
use tokio::task::JoinHandle;

use self::ending::Ending;
pub(crate) use self::ending::{REMOVED, STOPPED, out_of_memory};
pub(crate) use self::listing::list;
use self::report::Report;
use crate::container::exec::{Exec, Launched, launching, resize};
use crate::container::{Container, make};
use crate::engine::{QUICK_ANSWER_LIMIT, found, status};
use crate::error::unavailable;
use crate::paths::WORKSPACE;
use crate::settings::{Settings, Transfer};
use crate::{copy, network};

pub(crate) async fn spawn(
    mut container: Container,
    project: &Project,
    mut process: ProcessSpec,
) -> StrategyResult<Box<dyn Process>> {
    let lease = network::join(&mut container, project, process.uplink.take()).await?;
    let configured = Settings::read(&container.environment.settings)?.env;
    if let Some(remote) = container.remote() {
        return Ok(remote.spawn(project, process, &configured).await?.with(lease));
    }
    let is_terminal = Terminal::is_for(&process.io);
    let report = process.report.clone().map(Report::new);
    let env = variables(&configured, &process, report.as_ref())?;
    let (has_stdin, outputs) = descriptors(process.io).map_err(StrategyError::other)?;
    let mut folder = PathBuf::from(WORKSPACE);
    folder.extend(&process.subfolder);
    let command: Vec<_> =
        std::iter::once(&process.program).chain(&process.arguments).map(OsString::as_os_str).collect();
    let config = ExecConfig {
        env: Some(env),
        attach_stdin: Some(has_stdin),
        ..launching(folder.as_os_str(), &command, is_terminal)
    };

    let mut exec = start_exec(&mut container, project, config).await?;
    let terminal = if is_terminal { Some(take_terminal(&container, &mut exec).await?) } else { None };
    let pid = match exec
        .output
        .launched()
        .await
        .map_err(|error| container.failed("run a command in", &error))?
    {
        Launched::Running { pid } => pid,
        Launched::Missing => {
            return Err(unavailable(
                format!(
                    "There is no program named {:?} in the image {}",
                    process.program, container.blueprint.image.name
                ),
                "Use an image that has it (`docker.image`, `docker.dockerfile`), or install it with `session.setup`.",
            ));
        }
        Launched::Failed(why) => {
            let problem = format!("Cannot run {:?} in the container: {why}", process.program);
            return Err(
                explain(&container, unavailable(problem, "Check the image, and `docker.user`.")).await
            );
        }
    };
    let id = exec.id.clone();
    let attending = tokio::spawn(attend(container.clone(), exec, has_stdin, outputs, terminal));
    Ok(Box::new(ContainerProcess { container, id, pid, attending, report, ending: None, _lease: lease }))
}

/// Starts the container first, if it does not run.
pub(crate) async fn start_exec(
    container: &mut Container,
    project: &Project,
    config: ExecConfig,
) -> StrategyResult<Exec> {
    let mut started = Exec::start(container, config.clone()).await;
    if started.as_ref().is_err_and(|error| status(error).is_some()) {
        revive(container, project).await?;
        started = Exec::start(container, config).await;
    }
    match started {
        Ok(exec) => Ok(exec),
        Err(error) => Err(explain(container, container.failed("run a command in", &error)).await),
    }
}

/// The container was stopped after an earlier run, or removed by someone.
async fn revive(container: &mut Container, project: &Project) -> StrategyResult<()> {
    let alone = container.lock().await?;
    let is_new = make::restore(container, project).await?.is_none();
    drop(alone);
    if is_new && container.transfer() == Transfer::Copy {
        copy::send(container, project).await?;
    }
    container.start().await
}

/// The usual reason why nothing can run is an image without a shell, which ends the keeper at once.
pub(crate) async fn explain(container: &Container, error: StrategyError) -> StrategyError {
    container.stops_within(Duration::from_secs(1)).await;
    let state = container.inspect().await.ok().flatten().and_then(|found| found.state);
    if !state.is_some_and(|state| matches!(state.exit_code, Some(126 | 127))) {
        return error;
    }
    unavailable(
        format!("The image {} has no /bin/sh that can be run", container.blueprint.image.name),
        "Use an image with a shell, built for the engine's processor.",
    )
}

/// The process waits for a line from us, so that it starts at the right size.
async fn take_terminal(container: &Container, exec: &mut Exec) -> StrategyResult<(Terminal, Signal)> {
    let resizes = Terminal::resizes()?;
    resize(container, &exec.id, Terminal::size()).await;
    // If this fails, so does reading the announcement, which tells more.
    let _ = exec.input.write_all(b"\n").await;
    let _ = exec.input.flush().await;
    Ok((Terminal::take()?, resizes))
}

async fn follow_size(resizes: Option<Signal>, container: &Container, exec: &str) -> Infallible {
    if let Some(mut resizes) = resizes {
        while resizes.recv().await.is_some() {
            resize(container, exec, Terminal::size()).await;
        }
    }
    std::future::pending().await
}

fn variables(
    configured: &[String],
    process: &ProcessSpec,
    report: Option<&Report>,
) -> StrategyResult<Vec<String>> {
    let entry = |(name, value): (OsString, OsString)| match value.to_str() {
        // That folder is not in the container, so its exact bytes are of no use there.
        None if name != "STRAWPOT_PROJECT_DIR" => Err(unavailable(
            format!("The value of {} is not UTF-8, so the engine cannot pass it on", name.display()),
            "Change it, or take it out of `env`.",
        )),
        _ => Ok(format!("{}={}", name.display(), value.display())),
    };
    strawpot_remote::variables(configured, process, report.map(Report::path)).into_iter().map(entry).collect()
}

/// Relays a process's input and output until it ends, and then finds out how it did.
async fn attend(
    container: Container,
    exec: Exec,
    has_stdin: bool,
    outputs: [OwnedFd; 2],
    terminal: Option<(Terminal, Signal)>,
) -> Ending {
    let Exec { id, mut output, mut input } = exec;
    let mut outputs = outputs.map(|descriptor| tokio::fs::File::from_std(descriptor.into()));
    let (mut terminal, resizes) = terminal.unzip();
    let relay = async {
        while let Ok(Some((stream, bytes))) = output.next().await {
            terminal.iter_mut().for_each(|terminal| terminal.observe(&bytes));
            let file = &mut outputs[usize::from(stream == Stream::Stderr)];
            // If no one reads any more, the process still runs to its end.
            let _ = file.write_all(&bytes).await;
            let _ = file.flush().await;
        }
    };
    let feed = async {
        if has_stdin {
            forward_stdin(&mut input).await;
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = relay => {}
        () = feed => {}
        never = follow_size(resizes, &container, &id) => match never {},
    }
    // Before asking the engine, which may take long if the connection is what ended.
    terminal.iter_mut().for_each(Terminal::restore_modes);
    let ending = Ending::find_out(&container, &id).await;
    if let Some(terminal) = terminal.filter(|_| !matches!(ending.exit, Ok(Exit::Code(_)))) {
        terminal.reset_screen().await;
    }
    ending
}

struct ContainerProcess {
    container: Container,
    id: String,
    pid: u32,
    attending: JoinHandle<Ending>,
    report: Option<Report>,
    ending: Option<Ending>,
    _lease: Option<Lease>,
}

#[async_trait]
impl Process for ContainerProcess {
    fn id(&self) -> ProcessId {
        ProcessId(self.id.clone())
    }

    async fn wait(&mut self) -> StrategyResult<Exit> {
        let ending = match self.ending.take() {
            Some(ending) => ending,
            None => (&mut self.attending).await.unwrap_or_else(|error| Ending::lost(error.to_string())),
        };
        self.ending.insert(ending).exit.clone().map_err(StrategyError::other)
    }

    async fn terminate(&mut self, force: bool) {
        if self.attending.is_finished() {
            return;
        }
        // The runtime makes each process the leader of a group.
        let script =
            r#"for signal in "$1" CONT; do kill -s "$signal" -- "-$2" || kill -s "$signal" "$2"; done; :"#;
        let command =
            ["/bin/sh", "-c", script, "sh", if force { "KILL" } else { "TERM" }, &self.pid.to_string()];
        let sent = Exec::run(&self.container, &command.map(OsStr::new)).await;
        // At its limit of processes the container has no room for `kill`.
        if force && !sent.is_ok_and(|(_, succeeded)| succeeded) && self.container.stop().await.is_err() {
            self.attending.abort();
        }
    }

    async fn fetch_report(&mut self) {
        if let Some(report) = &mut self.report {
            report.fetch(&self.container, self.ending.is_some()).await;
        }
    }

    fn postmortem(&self) -> Option<String> {
        self.ending.as_ref()?.cause.clone()
    }
}

impl Drop for ContainerProcess {
    fn drop(&mut self) {
        self.attending.abort();
    }
}

pub(crate) async fn is_running(container: &Container, process: &ProcessId) -> Result<bool, ApiError> {
    let api = container.engine.api.clone().with_timeout(QUICK_ANSWER_LIMIT);
    Ok(found(api.inspect_exec(&process.0).await)?.is_some_and(|exec| exec.running == Some(true)))
}
