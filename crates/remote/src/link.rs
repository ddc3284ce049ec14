//! The way to the far side, and what to do when it breaks.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use strawpot_orchestrator::{Exit, Project, StrategyError};
use tokio::io::{AsyncRead, AsyncWrite};

/// For how long after the last answer a broken connection is tried again.
const PATIENCE: Duration = Duration::from_secs(60);
/// After that, for how long one failure stands for all others, so that a listing does not wait for each session.
const MEMORY: Duration = Duration::from_secs(5);

/// Runs commands on the far side.
#[async_trait]
pub trait Link: Send + Sync {
    /// Starts `command` with its input and output on a channel, and with a terminal if it is to have one.
    async fn open(&self, command: &[String], has_terminal: bool) -> Result<Channel, Fault>;

    /// Shared by all links to the same place.
    fn contact(&self) -> &Contact;

    /// Whether the files outlast what the processes run in. If not, an agent's work is fetched as it goes.
    fn has_lasting_storage(&self) -> bool;

    /// For lasting storage that has lost what ran on it: gets another. Returns whether there now is one.
    async fn revive(&self, _project: &Project) -> Result<bool, Fault> {
        Ok(false)
    }

    /// A process has vanished without an exit code. Says what it died of, or else why it is lost.
    async fn autopsy(&self) -> Result<(Exit, String), String>;

    /// Why the kernel would kill a process there, as in "the pod ran out of memory".
    fn out_of_memory(&self) -> String;

    /// Words for what processes run in, and for the settings that choose it.
    fn image(&self) -> (String, &'static str);
}

/// The streams of one command. Dropping them hangs up, which does not end the command.
pub struct Channel {
    /// To its standard input.
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    /// From its standard output.
    pub output: Box<dyn AsyncRead + Send + Unpin>,
    /// Gives its terminal so many rows and columns. It may also hold whatever keeps the streams open.
    pub resize: Box<dyn FnMut(u16, u16) + Send>,
}

/// Why a request has failed.
#[derive(Debug)]
pub enum Fault {
    /// The far side could not be reached, or the connection broke. It may work again.
    Cut(StrategyError),
    /// What it ran in has stopped or been removed, as this sentence says.
    Gone(String),
    /// Anything else.
    Failed(StrategyError),
}

impl<E: Into<StrategyError>> From<E> for Fault
where
    E: std::error::Error,
{
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Fault> for StrategyError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Cut(error) | Fault::Failed(error) => error,
            Fault::Gone(how) => Self::other(how),
        }
    }
}

/// When a place last answered, and when it last did not.
#[derive(Clone, Default)]
pub struct Contact(Arc<Mutex<History>>);

#[derive(Default)]
struct History {
    answered: Option<Instant>,
    gave_up: Option<(Instant, String)>,
}

impl Contact {
    fn with<T>(&self, work: impl FnOnce(&mut History) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The place has just answered.
    pub fn note(&self) {
        self.with(|history| *history = History { answered: Some(Instant::now()), gave_up: None });
    }

    /// Repeats an `attempt` whose connection is cut, but only if the place has answered a moment ago. So a
    /// running session rides out a short gap, while a new command that finds no network fails at once.
    pub async fn persist<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        if let Some((_, why)) =
            self.with(|history| history.gave_up.clone()).filter(|(at, _)| at.elapsed() < MEMORY)
        {
            return Err(Fault::Cut(StrategyError::other(why)));
        }
        let (mut pause, mut answered) = (Duration::from_millis(100), None);
        loop {
            let error = match attempt().await {
                Err(Fault::Cut(error)) => error,
                done => return done,
            };
            // Later answers do not count, or a request that always breaks halfway would never end.
            let answered = answered.get_or_insert_with(|| self.with(|history| history.answered));
            if answered.is_none_or(|at| at.elapsed() > PATIENCE) {
                self.with(|history| history.gave_up = Some((Instant::now(), error.to_string())));
                return Err(Fault::Cut(error));
            }
            tracing::info!("trying again: {error}");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(3));
        }
    }
}
