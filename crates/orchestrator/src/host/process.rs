//! Starting a process on this machine, and waiting for it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use async_trait::async_trait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::child::Child;
use super::gateway::Lease;
use super::mark::Mark;
use super::sandbox::closed;
use super::terminal::Foreground;
use super::{roster, sandbox, table};
use crate::environment::{
    Environment, GitDirectory, Io, Process, ProcessId, ProcessSpec, SESSION_VARIABLES, blocking,
};
use crate::model::{Exit, StrategyError, StrategyResult, on_own_thread};
use crate::project::Project;

/// Fails if `program` is a bare name that is not on PATH. A path may yet appear in the environment.
pub async fn require_program(program: Option<&OsString>) -> StrategyResult<()> {
    let Some(program) = program.filter(|program| !program.as_bytes().contains(&b'/')).cloned() else {
        return Ok(());
    };
    blocking(move || which::which(&program).map(drop).map_err(|_| StrategyError::NoSuchProgram(program)))
        .await
}

/// Starts a process in a group of its own, marked so that [`stop`](super::stop) finds it and all that it starts.
///
/// Confined, it can commit if the environment is a linked worktree. See also [`spawn_with_git`].
pub async fn spawn(
    project: &Project,
    environment: &Environment,
    process: ProcessSpec,
) -> StrategyResult<Box<dyn Process>> {
    spawn_with_git(project, environment, process, GitDirectory::None).await
}

/// Like [`spawn`], for an environment whose git directory a confined process needs to write to.
pub async fn spawn_with_git(
    project: &Project,
    environment: &Environment,
    process: ProcessSpec,
    git: GitDirectory,
) -> StrategyResult<Box<dyn Process>> {
    let mut directory = environment.path.clone();
    directory.extend(&process.subfolder);
    let mut command = tokio::process::Command::new(&process.program);
    command.args(&process.arguments).current_dir(&directory).env("PWD", &directory).process_group(0);
    for variable in strawpot_git::REPOSITORY_VARIABLES.iter().chain(SESSION_VARIABLES) {
        command.env_remove(variable);
    }
    for variable in &process.withheld {
        command.env_remove(variable);
    }
    command.envs(process.variables);
    let (mut lease, mut sibling) = (None, None);
    if environment.confine {
        sandbox::advise_git(command.as_std_mut(), environment);
        let entrance = if let Some(uplink) = process.uplink {
            // tmux would otherwise look for its socket in the folder of the user's, which is hidden.
            command.env("TMUX_TMPDIR", closed::RUN).env_remove("TMUX").env_remove("TMUX_PANE");
            let (entrance, taken) = closed::enter(project, environment, git, uplink).await?;
            lease = Some(taken);
            entrance
        } else {
            let (project, environment) = (project.clone(), environment.clone());
            let (report, tools) = (process.report, process.tools_folder);
            blocking(move || sandbox::for_process(&project, &environment, git, report, tools)).await?
        };
        sibling = entrance.run_inside(command.as_std_mut(), &directory)?;
    }
    if environment.network.is_closed() && lease.is_none() {
        return Err(StrategyError::other("The session's network is closed, and this process would not be"));
    }
    // After the sandbox, so that a file which the mark opens is opened inside.
    let mark = Mark::of(environment);
    mark.apply(command.as_std_mut());
    let failed = |cause: std::io::Error| match cause.kind() {
        std::io::ErrorKind::NotFound if directory.is_dir() => {
            StrategyError::NoSuchProgram(process.program.clone())
        }
        _ => StrategyError::Spawn { program: process.program.clone(), cause },
    };
    let foreground = match process.io {
        Io::Terminal => Some(Foreground::prepare(&mut command).map_err(failed)?),
        Io::Pipes { inherit_stdin, stdout, stderr } => {
            command
                .stdin(if inherit_stdin { Stdio::inherit() } else { Stdio::null() })
                .stdout(stdout)
                .stderr(stderr);
            None
        }
    };
    strawpot_fs::kill_point("spawn");
    let child = Child::spawn(command, sibling).await.map_err(failed)?;
    let id = id_of(child.pid);
    record_group(&mark, child.pid).await;
    Ok(Box::new(HostProcess { child, id, foreground, unrecorded: Some(mark), _lease: lease }))
}

pub(super) fn id_of(pid: Pid) -> ProcessId {
    ProcessId(format!("{pid} {}", table::birth(pid).unwrap_or_default()))
}

/// What others know this process by. This blocks.
pub(crate) fn own_id() -> ProcessId {
    id_of(Pid::this())
}

/// Whether the process is suspended, as by Ctrl-Z. This blocks.
pub(crate) fn is_suspended(process: &ProcessId) -> bool {
    roster::parse(&process.0)
        .is_some_and(|(pid, birth)| table::is_stopped(pid) && table::birth(pid) == Some(birth))
}

async fn record_group(mark: &Mark, group: Pid) {
    if Mark::needs_roster() {
        let mark = mark.clone();
        let _ = on_own_thread(move || mark.record_group(group)).await;
    }
}

struct HostProcess {
    child: Child,
    id: ProcessId,
    foreground: Option<Foreground>,
    /// Its mark, until what it leaves behind in its group has been recorded.
    unrecorded: Option<Mark>,
    _lease: Option<Lease>,
}

#[async_trait]
impl Process for HostProcess {
    fn id(&self) -> ProcessId {
        self.id.clone()
    }

    async fn wait(&mut self) -> StrategyResult<Exit> {
        let pid = self.child.pid;
        let status = match &mut self.foreground {
            Some(foreground) => tokio::select! {
                status = self.child.wait() => status,
                never = foreground.follow_stops(pid) => match never {},
            },
            None => self.child.wait().await,
        };
        let exit = Exit::from(status.map_err(StrategyError::other)?);
        if let Some(mut foreground) = self.foreground.take() {
            foreground.ended(exit);
        }
        if let Some(mark) = &self.unrecorded {
            record_group(mark, pid).await;
            self.unrecorded = None;
        }
        Ok(exit)
    }

    async fn terminate(&mut self, force: bool) {
        // Until it is reaped, its id cannot have gone to another process.
        if !self.child.is_reaped() {
            let _ = killpg(self.child.pid, if force { Signal::SIGKILL } else { Signal::SIGTERM });
            let _ = killpg(self.child.pid, Signal::SIGCONT);
        }
    }
}

/// Whether the very process that [`spawn`] started still runs: same id, start time and boot.
pub async fn is_alive(process: &ProcessId) -> bool {
    let Some((pid, birth)) = roster::parse(&process.0) else { return false };
    blocking(move || Ok(table::birth(pid) == Some(birth))).await.unwrap_or(true)
}
