//! A process that this strawpot follows: all that goes on here while it runs there.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use strawpot_orchestrator::{Exit, Process, ProcessId, Project, StrategyError, StrategyResult};
use tokio::signal::unix::Signal;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::follower::{Ending, Follower};
use super::input::{Feeder, relay};
use super::run::Run;
use super::terminal::Terminal;
use crate::{Channel, Remote};

/// How often an agent's work is fetched, unless that takes more than a tenth of the time.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
/// How long the end of a terminal and the end of its process may lie apart.
const TERMINAL_LAG: Duration = Duration::from_secs(3);
const SIGNAL_LIMIT: Duration = Duration::from_secs(10);
pub(super) const TERMINAL_LOST: &str = "The process runs on, but its terminal has been lost: only an image with \
    util-linux's `script` can keep one. Stop the session and resume it to get a new terminal.";

/// What a process gets from the user.
pub(super) enum Input {
    None,
    Piped,
    /// A terminal that outlives its connections. If it was there before, its screen is to be drawn again.
    Terminal {
        resizes: Signal,
        redraws: bool,
    },
    /// One from the container's runtime, which does not.
    Attached {
        channel: Channel,
        terminal: Terminal,
        resizes: Signal,
    },
}

/// A process on the far side. Dropping this leaves it running.
pub struct RemoteProcess {
    remote: Remote,
    run: Run,
    state: State,
    companions: Vec<Box<dyn Send>>,
}

enum State {
    Attended(JoinHandle<Ending>),
    Ended(Ending),
}

impl RemoteProcess {
    pub(super) fn attend(
        remote: &Remote,
        project: &Project,
        run: Run,
        follower: Follower,
        input: Input,
    ) -> Self {
        let takes_checkpoints = follower.takes_checkpoints;
        let (task_remote, project, id) = (remote.clone(), project.clone(), run.id.clone());
        let attending = tokio::spawn(async move {
            tokio::select! {
                ending = attend(&task_remote, &project, &id, follower, input) => ending,
                never = take_checkpoints(&task_remote, &project), if takes_checkpoints => match never {},
            }
        });
        Self { remote: remote.clone(), run, state: State::Attended(attending), companions: Vec::new() }
    }

    pub(super) fn ended(remote: &Remote, run: Run, ending: Ending) -> Self {
        Self { remote: remote.clone(), run, state: State::Ended(ending), companions: Vec::new() }
    }

    /// Keeps `companion` for as long as the process is followed.
    pub fn with(mut self, companion: impl Send + 'static) -> Box<dyn Process> {
        self.companions.push(Box::new(companion));
        Box::new(self)
    }
}

async fn attend(
    remote: &Remote,
    project: &Project,
    id: &str,
    mut follower: Follower,
    input: Input,
) -> Ending {
    let feeder = Feeder::new(remote, id, follower.breaks.subscribe());
    let feeding = |resizes, redraws| feeder.feed(resizes, redraws);
    let ending = match input {
        Input::None => follower.follow_to_end().await,
        Input::Piped => until_ended(&mut follower, feeding(None, false)).await,
        Input::Terminal { resizes, redraws } => {
            until_ended(&mut follower, feeding(Some(resizes), redraws)).await
        }
        Input::Attached { channel, terminal, resizes } => {
            let ending;
            (ending, follower.terminal) =
                with_relay(project, follower.follow_to_end(), relay(channel, terminal, resizes)).await;
            ending
        }
    };
    if let Some(terminal) = follower.terminal.take().filter(|_| !matches!(ending.exit, Ok(Exit::Code(_)))) {
        terminal.reset_screen().await;
    }
    ending
}

async fn until_ended(follower: &mut Follower, feeding: impl Future<Output = Infallible>) -> Ending {
    tokio::select! {
        ending = follower.follow_to_end() => ending,
        never = feeding => match never {},
    }
}

async fn with_relay(
    project: &Project,
    following: impl Future<Output = Ending>,
    relaying: impl Future<Output = Terminal>,
) -> (Ending, Option<Terminal>) {
    let (mut following, mut relaying) = (pin!(following), pin!(relaying));
    let terminal = tokio::select! {
        ending = &mut following => return (ending, timeout(TERMINAL_LAG, relaying).await.ok()),
        terminal = &mut relaying => terminal,
    };
    if let Ok(ending) = timeout(TERMINAL_LAG, &mut following).await {
        return (ending, Some(terminal));
    }
    terminal.reset_screen().await;
    project.notice(TERMINAL_LOST.to_owned()).await;
    (following.await, None)
}

async fn take_checkpoints(remote: &Remote, project: &Project) -> Infallible {
    let mut pause = CHECKPOINT_EVERY;
    loop {
        tokio::time::sleep(pause).await;
        let began = Instant::now();
        // After a failure the next one tries again, and so does capture.
        let has_arrived = remote.fetch(project).await.is_ok();
        pause = if has_arrived { CHECKPOINT_EVERY.max(began.elapsed() * 10) } else { CHECKPOINT_EVERY };
    }
}

#[async_trait]
impl Process for RemoteProcess {
    fn id(&self) -> ProcessId {
        ProcessId(self.run.id.clone())
    }

    async fn wait(&mut self) -> StrategyResult<Exit> {
        let ending = match &mut self.state {
            State::Attended(attending) => {
                attending.await.unwrap_or_else(|error| Ending::lost(error.to_string()))
            }
            State::Ended(ending) => ending.clone(),
        };
        self.state = State::Ended(ending.clone());
        ending.exit.map_err(StrategyError::other)
    }

    async fn terminate(&mut self, force: bool) {
        let State::Attended(attending) = &self.state else { return };
        if attending.is_finished() {
            return;
        }
        let (remote, signal) = (self.remote.clone(), if force { "KILL" } else { "TERM" });
        let sent = timeout(SIGNAL_LIMIT, remote.signal(&self.run.clone(), signal)).await;
        if force && !matches!(sent, Ok(Ok(()))) {
            attending.abort();
            self.state = State::Ended(Ending::lost("It is out of reach, and may still run"));
        }
    }

    fn postmortem(&self) -> Option<String> {
        if let State::Ended(ending) = &self.state { ending.cause.clone() } else { None }
    }
}

impl Drop for RemoteProcess {
    fn drop(&mut self) {
        if let State::Attended(attending) = &self.state {
            attending.abort();
        }
    }
}
