//! Reading what a process prints and reports until it ends, over as many connections as that takes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use strawpot_orchestrator::{Exit, Project, StrategyError, blocking};
use tokio::sync::watch;

use super::run::{Run, STREAMS, Sinks};
use super::setting::exit_from;
use super::terminal::Terminal;
use crate::request::{Reply, Request};
use crate::{Fault, Found, Remote};

/// How long a connection may be down before the user is told.
const QUIET_GAP: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Ending {
    /// The error says how it was lost.
    pub(super) exit: Result<Exit, String>,
    pub(super) cause: Option<String>,
}

impl Ending {
    pub(super) fn lost(how: impl Into<String>) -> Self {
        Self { exit: Err(how.into()), cause: None }
    }
}

pub(super) struct Follower {
    remote: Remote,
    project: Project,
    run: Run,
    sinks: Arc<Mutex<Sinks>>,
    /// Set while the process's own terminal shows in ours.
    pub(super) terminal: Option<Terminal>,
    /// For an agent whose work would be lost with what it runs in.
    pub(super) takes_checkpoints: bool,
    reply: Option<Reply>,
    /// Changes whenever a connection has broken. Any other from before is then likely to be dead too.
    pub(super) breaks: watch::Sender<()>,
}

impl Follower {
    pub(super) fn new(remote: &Remote, project: &Project, run: &Run, sinks: Sinks, is_agent: bool) -> Self {
        let takes_checkpoints = is_agent && !remote.link.has_lasting_storage();
        let (remote, project, run) = (remote.clone(), project.clone(), run.clone());
        Self {
            remote,
            project,
            run,
            sinks: Arc::new(Mutex::new(sinks)),
            terminal: None,
            takes_checkpoints,
            reply: None,
            breaks: watch::Sender::new(()),
        }
    }

    /// Never gives up: the process goes on, however long this machine is away.
    pub(super) async fn follow_to_end(&mut self) -> Ending {
        let (mut gap, mut has_told) = (Duration::ZERO, false);
        loop {
            match self.catch_up().await {
                Ok(ending) => {
                    if std::mem::take(&mut has_told) {
                        self.project.notice("The connection is back.".to_owned()).await;
                    }
                    if let Some(ending) = ending {
                        return ending;
                    }
                    gap = Duration::ZERO;
                }
                Err(fault) => {
                    let problem = StrategyError::from(fault).to_string();
                    tracing::info!("trying again: {problem}");
                    if gap >= QUIET_GAP && !std::mem::replace(&mut has_told, true) {
                        self.project
                            .notice(format!(
                                "{problem}. The session goes on there, and strawpot keeps trying."
                            ))
                            .await;
                    }
                    let pause = gap.clamp(Duration::from_millis(100), QUIET_GAP);
                    tokio::time::sleep(pause).await;
                    gap += pause;
                }
            }
        }
    }

    /// Passes on all there is. `None` if the process goes on.
    pub(super) async fn catch_up(&mut self) -> Result<Option<Ending>, Fault> {
        let mut read = self.read().await;
        // The rest of its output may still be there, and its exit code too.
        if matches!(read, Err(Fault::Gone(_))) && self.remote.link.revive(&self.project).await? {
            read = self.read().await;
        }
        let ending = match read {
            Ok(None) => return Ok(None),
            Ok(Some(ending)) => ending,
            Err(Fault::Gone(how)) => Ending::lost(how),
            Err(fault) => {
                self.breaks.send_replace(());
                return Err(fault);
            }
        };
        let is_lost = ending.exit.is_err();
        self.with_sinks(move |sinks| sinks.end(is_lost)).await?;
        Ok(Some(ending))
    }

    async fn read(&mut self) -> Result<Option<Ending>, Fault> {
        let mut reply = match self.reply.take() {
            Some(reply) => reply,
            None => self.connect().await?,
        };
        while let Some(word) = reply.next().await? {
            // Only a whole piece counts, so that a cut connection leaves no doubt about where to go on.
            let bytes = reply.bytes().await?;
            match (word.as_str(), STREAMS.iter().position(|stream| *stream == word)) {
                (_, Some(index)) => {
                    self.terminal
                        .iter_mut()
                        .filter(|_| index == 0)
                        .for_each(|terminal| terminal.observe(&bytes));
                    self.with_sinks(move |sinks| sinks.pass_on(index, &bytes)).await?;
                }
                ("rewind", _) => self.with_sinks(Sinks::rewind_report).await?,
                // The reply is still open, which keeps an evicted pod alive.
                ("end", _) => return self.explain(&String::from_utf8_lossy(&bytes)).await.map(Some),
                _ => {
                    self.reply = Some(reply);
                    return Ok(None);
                }
            }
        }
        Err(StrategyError::other("The process's output has ended without its exit code").into())
    }

    async fn connect(&mut self) -> Result<Reply, Fault> {
        let offsets = self.with_sinks(|sinks| sinks.offsets()).await?;
        // Someone waits for each key's echo.
        let longest_pause = if self.terminal.is_some() { "0.03" } else { "0.2" };
        let request = Request::new(&[include_str!("../scripts/follow.sh")]);
        let request = request.set("id", &self.run.id).set("longest_pause", longest_pause);
        let request = STREAMS
            .into_iter()
            .zip(offsets)
            .fold(request, |request, (name, at)| request.set(name, at.to_string()));
        request.send(&*self.remote.link).await
    }

    async fn explain(&mut self, ending: &str) -> Result<Ending, Fault> {
        let link = self.remote.link.clone();
        // An agent's exit only counts once its work is safe. Otherwise an earlier checkpoint could land in its place.
        if self.takes_checkpoints && ending != "lost" {
            match self.remote.fetch(&self.project).await {
                Ok(Found::Nothing) | Err(Fault::Gone(_)) => return Ok(self.autopsy().await),
                Err(cut @ Fault::Cut(_)) => return Err(cut),
                Err(Fault::Failed(error)) if ending == "0" => {
                    return Ok(Ending::lost(format!(
                        "It has succeeded, but its work has not come home. {error}"
                    )));
                }
                Ok(Found::Workspace) | Err(Fault::Failed(_)) => {}
            }
        }
        let (code, cause) = ending.split_once(' ').unwrap_or((ending, ""));
        Ok(match code.parse() {
            Ok(code) => {
                Ending { exit: Ok(exit_from(code)), cause: (cause == "memory").then(|| link.out_of_memory()) }
            }
            Err(_) => self.autopsy().await,
        })
    }

    async fn autopsy(&mut self) -> Ending {
        match self.remote.link.autopsy().await {
            Ok((exit, cause)) => Ending { exit: Ok(exit), cause: Some(cause) },
            Err(how) => Ending::lost(how),
        }
    }

    async fn with_sinks<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Sinks) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let sinks = self.sinks.clone();
        Ok(blocking(move || Ok(work(&mut sinks.lock().unwrap_or_else(PoisonError::into_inner)))).await?)
    }
}
