//! Processes on this machine: what a strategy uses unless it runs them somewhere else.

mod confine;
mod descriptor;
mod lineage;
mod mark;
mod roster;
mod table;
mod terminal;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use self::mark::Mark;
use self::terminal::Foreground;
use crate::{
    Environment, Exit, GitDirectory, Io, Process, ProcessId, ProcessSpec, Project, StrategyError,
    StrategyResult, blocking,
};

/// How long a process has between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

/// Fails if `program` is a bare name that is not on PATH. A path may yet appear in the environment.
pub async fn require_program(program: Option<&OsString>) -> StrategyResult<()> {
    let Some(program) = program.filter(|program| !program.as_bytes().contains(&b'/')).cloned() else {
        return Ok(());
    };
    blocking(move || which::which(&program).map(drop).map_err(|_| StrategyError::NoSuchProgram(program)))
        .await
}

/// Fails, saying how to mend that, unless processes can be confined here.
pub async fn require_confinement() -> StrategyResult<()> {
    blocking(confine::probe).await
}

/// Whether this very process is confined in `environment`, and so cannot write its records.
pub(crate) fn is_confined_in(environment: &Environment) -> bool {
    use rustix::fs::{Access, access};
    environment.confine
        && Mark::of(environment).is_ours()
        && access(&environment.home, Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
}

/// Prepares a helper that may outlive us: it gets none of our open files, no signal from the
/// terminal, and not the mark of a session that we ourselves run in.
pub fn set_apart(command: &mut std::process::Command) -> &mut std::process::Command {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, which closes nothing before
    // the exec. Where the kernel lacks it, the helper only holds the caller's files for longer.
    unsafe {
        use nix::libc::{CLOSE_RANGE_CLOEXEC, SYS_close_range, c_uint, syscall};
        command.pre_exec(|| {
            syscall(SYS_close_range, 3, c_uint::MAX, CLOSE_RANGE_CLOEXEC);
            Ok(())
        });
    }
    Mark::withhold(command);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
}

/// Starts a process in a group of its own, marked so that [`stop`] finds it and all that it starts.
///
/// Confined, it can commit if the environment is a linked worktree. See also [`spawn_with_git`].
pub async fn spawn(
    project: &Project,
    environment: &Environment,
    process: ProcessSpec,
) -> StrategyResult<Box<dyn Process>> {
    spawn_with_git(project, environment, process, GitDirectory::None).await
}

/// The same, for an environment whose git directory a confined process needs to write to.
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
    for variable in strawpot_git::REPOSITORY_VARIABLES.iter().chain(crate::agent::SESSION_VARIABLES) {
        command.env_remove(variable);
    }
    command.envs(process.variables);
    if environment.confine {
        confine::advise_git(command.as_std_mut(), environment);
        let (project, environment) = (project.clone(), environment.clone());
        let sandbox = blocking(move || confine::sandbox(&project, &environment, git)).await?;
        sandbox.admit(command.as_std_mut(), &directory)?;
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
    let child = command.spawn().map_err(failed)?;
    let pid = Pid::from_raw(
        child
            .id()
            .and_then(|pid| i32::try_from(pid).ok())
            .ok_or_else(|| StrategyError::other("a new process has no id"))?,
    );
    let id = ProcessId(format!("{pid} {}", table::birth(pid).unwrap_or_default()));
    record_group(&mark, pid).await;
    Ok(Box::new(HostProcess { child, pid, id, foreground, unrecorded: Some(mark) }))
}

async fn record_group(mark: &Mark, group: Pid) {
    if Mark::needs_roster() {
        let mark = mark.clone();
        let _ = tokio::task::spawn_blocking(move || mark.record_group(group)).await;
    }
}

struct HostProcess {
    child: tokio::process::Child,
    pid: Pid,
    id: ProcessId,
    foreground: Option<Foreground>,
    /// Its mark, until what it leaves behind in its group has been recorded.
    unrecorded: Option<Mark>,
}

#[async_trait]
impl Process for HostProcess {
    fn id(&self) -> ProcessId {
        self.id.clone()
    }

    async fn wait(&mut self) -> StrategyResult<Exit> {
        let status = match &mut self.foreground {
            Some(foreground) => tokio::select! {
                status = self.child.wait() => status,
                never = foreground.follow_stops(self.pid) => match never {},
            },
            None => self.child.wait().await,
        };
        let exit = Exit::from(status.map_err(StrategyError::other)?);
        if let Some(mut foreground) = self.foreground.take() {
            foreground.ended(exit);
        }
        if let Some(mark) = &self.unrecorded {
            record_group(mark, self.pid).await;
            self.unrecorded = None;
        }
        Ok(exit)
    }

    async fn terminate(&mut self, force: bool) {
        // Until it is reaped, its id cannot have gone to another process.
        if self.child.id().is_some() {
            let _ = killpg(self.pid, if force { Signal::SIGKILL } else { Signal::SIGTERM });
            let _ = killpg(self.pid, Signal::SIGCONT);
        }
    }
}

/// Whether the very process that [`spawn`] started still runs: same id, start time and boot.
pub async fn is_alive(process: &ProcessId) -> bool {
    let Some((pid, birth)) = roster::parse(&process.0) else { return false };
    blocking(move || Ok(table::birth(pid) == Some(birth))).await.unwrap_or(true)
}

/// Names the processes that [`stop`] would end, each as `name (pid N)`.
pub async fn processes(environment: &Environment) -> Vec<String> {
    let mark = Mark::of(environment);
    let describe = |pid| Some(format!("{} (pid {pid})", table::name(pid)?));
    blocking(move || Ok(mark.search().look().into_iter().filter_map(describe).collect()))
        .await
        .unwrap_or_default()
}

/// Ends every process that carries the environment's mark, whichever group or parent it has now.
pub async fn stop(environment: &Environment) -> StrategyResult<()> {
    let mark = Mark::of(environment);
    blocking(move || stop_marked(&mark)).await
}

fn stop_marked(mark: &Mark) -> StrategyResult<()> {
    let started = Instant::now();
    let mut asked = BTreeSet::new();
    let mut next_round = started;
    let mut search = mark.search();
    loop {
        // Looked for twice, since a process can fork and exit while the first list is being read.
        let alive = Some(search.look()).filter(|alive| !alive.is_empty()).unwrap_or_else(|| search.look());
        if alive.is_empty() {
            mark.forget();
            return Ok(());
        }
        if started.elapsed() > 2 * GRACE {
            return Err(StrategyError::Unstoppable(alive.iter().map(|pid| pid.as_raw()).collect()));
        }
        if started.elapsed() > GRACE {
            for pid in alive {
                let _ = kill(pid, Signal::SIGKILL);
            }
        } else if Instant::now() >= next_round {
            // In rounds, so that what a process starts in order to clean up gets a moment to do so.
            next_round = Instant::now() + Duration::from_secs(2);
            for pid in alive.into_iter().filter(|pid| asked.insert(*pid)) {
                let _ = kill(pid, Signal::SIGTERM);
                let _ = kill(pid, Signal::SIGCONT);
            }
        }
        std::thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}
