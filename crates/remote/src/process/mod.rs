//! The session's processes. Each has a parent on the far side that keeps its output and its exit code, so any
//! strawpot can follow it, from where the last one stopped.

mod attend;
mod follower;
mod input;
mod launch;
mod run;
mod setting;
mod stdin;
mod terminal;

use std::path::PathBuf;
use std::time::Duration;

use strawpot_orchestrator::{
    Io, ProcessId, ProcessSpec, Project, Rejoining, StrategyError, StrategyResult, blocking,
};
use tokio::sync::Mutex;

pub use self::attend::RemoteProcess;
use self::attend::{Input, TERMINAL_LOST};
use self::follower::Follower;
use self::launch::Launch;
use self::run::{Run, Sinks};
pub use self::setting::{descriptors, exit_from, variables};
pub use self::stdin::forward_stdin;
pub use self::terminal::Terminal;
use crate::request::{AS_HELPER, COMMON, Request, compact, find};
use crate::{Fault, Remote};

const PROCESSES: &str =
    concat!(include_str!("../scripts/census.sh"), include_str!("../scripts/processes.sh"));
/// How long naming the processes may delay stopping them.
const LISTING_LIMIT: Duration = Duration::from_secs(3);

/// The command to run on the far side when that is about to be shut down. It kills the session's processes, and
/// returns once whoever follows an agent has fetched its work. Then it runs the shell command `afterwards`.
pub fn eviction_command(afterwards: &str) -> Vec<String> {
    let script = compact(&[COMMON, PROCESSES, "evict", afterwards]);
    AS_HELPER.map(str::to_owned).into_iter().chain(["-c".to_owned(), script]).collect()
}

impl Remote {
    /// `configured` are the strategy's variables, each `NAME` or `NAME=value`.
    pub async fn spawn(
        &self,
        project: &Project,
        process: ProcessSpec,
        configured: &[String],
    ) -> StrategyResult<RemoteProcess> {
        let run = Run::new(&self.folder, Terminal::is_for(&process.io));
        let resizes = run.has_terminal().then(Terminal::resizes).transpose()?;
        let has_input = !matches!(process.io, Io::Pipes { inherit_stdin: false, .. });
        let launch = Launch::new(&run, &process, configured, has_input)?;
        let mut follower = self.follower(project, &run, process.io, process.report).await?;

        let input = match (launch.start(&*self.link, &run).await?, resizes) {
            (Some(channel), Some(resizes)) => {
                let attached = run.clone();
                let _ = blocking(move || attached.mark("attached")).await;
                Input::Attached { channel, terminal: Terminal::take()?, resizes }
            }
            (_, Some(resizes)) => {
                follower.terminal = Some(Terminal::take()?);
                Input::Terminal { resizes, redraws: false }
            }
            _ if has_input => Input::Piped,
            _ => Input::None,
        };
        Ok(RemoteProcess::attend(self, project, run, follower, input))
    }

    /// See [`IsolationStrategy::rejoin`](strawpot_orchestrator::IsolationStrategy::rejoin).
    pub async fn rejoin(&self, project: &Project, process: Rejoining) -> StrategyResult<RemoteProcess> {
        let run = Run::named(&self.folder, &process.id)?;
        let asked = run.clone();
        let was_attached = blocking(move || Ok(asked.is_marked("attached"))).await?;
        let wants_terminal = run.has_terminal() && Terminal::is_for(&process.io);
        let mut follower = self.follower(project, &run, process.io, Some(process.report)).await?;
        let mut input = Input::None;
        if wants_terminal && was_attached {
            project.notice(TERMINAL_LOST.to_owned()).await;
        } else if wants_terminal {
            input = Input::Terminal { resizes: Terminal::resizes()?, redraws: true };
            follower.terminal = Some(Terminal::take()?);
        }

        let follower = Mutex::new(follower);
        Ok(match self.link.contact().persist(|| async { follower.lock().await.catch_up().await }).await? {
            Some(ending) => RemoteProcess::ended(self, run, ending),
            None => RemoteProcess::attend(self, project, run, follower.into_inner(), input),
        })
    }

    async fn follower(
        &self,
        project: &Project,
        run: &Run,
        io: Io,
        report: Option<PathBuf>,
    ) -> StrategyResult<Follower> {
        let ((_, outputs), opening) = (descriptors(io).map_err(StrategyError::other)?, run.clone());
        let is_agent = report.is_some();
        Ok(Follower::new(
            self,
            project,
            run,
            blocking(move || Sinks::open(&opening, outputs, report)).await?,
            is_agent,
        ))
    }

    /// One that cannot be reached may well be running. The far side is only asked if nobody follows it.
    pub async fn is_alive(&self, process: &ProcessId) -> bool {
        let Ok(run) = Run::named(&self.folder, process) else { return false };
        let asked = run.clone();
        let look = move || {
            Ok(if asked.is_marked("ended") { Some(false) } else { asked.is_followed().then_some(true) })
        };
        if let Ok(Some(is_alive)) = blocking(look).await {
            return is_alive;
        }
        let is_alive = match self.about_processes(["alive"], &run.id).await {
            Ok(frames) => find(&frames, "alive").is_some(),
            Err(fault) => !matches!(fault, Fault::Gone(_)),
        };
        if !is_alive {
            let _ = blocking(move || run.mark("ended")).await;
        }
        is_alive
    }

    /// Each as `name (pid N)`. Empty if the far side cannot be asked.
    pub async fn processes(&self) -> Vec<String> {
        if self.is_still().await {
            return Vec::new();
        }
        let listed = tokio::time::timeout(LISTING_LIMIT, self.about_processes(["list"], "")).await;
        let frames = listed.ok().and_then(Result::ok).unwrap_or_default();
        find(&frames, "names").unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Ends every process of the session, politely first.
    pub async fn stop(&self) -> Result<(), Fault> {
        if self.is_still().await {
            return Ok(());
        }
        match self.about_processes(["stop"], "").await {
            Ok(_) | Err(Fault::Gone(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    async fn signal(&self, run: &Run, signal: &str) -> Result<(), Fault> {
        self.about_processes(["signal", signal], &run.id).await.map(drop)
    }

    async fn about_processes<const N: usize>(
        &self,
        words: [&str; N],
        id: &str,
    ) -> Result<Vec<(String, String)>, Fault> {
        Request::new(&[PROCESSES]).set("id", id).arguments(words).ask(&*self.link).await
    }
}
