//! Sessions that outlive the command that started them: `--detach`, `attach`, `logs` and `wait`.

use std::io::{IsTerminal, stdout};
use std::process::Stdio;
use std::sync::Arc;

use strawpot_orchestrator::{
    AgentOptions, MergeOptions, MergeStrategy, Reason, Session, StartOptions, State,
};

use super::{App, Outcome};
use crate::failure::Failure;
use crate::outcome::Code;
use crate::text::lines;
use crate::tmux;
use crate::ui::relay::{Collector, Journal, Relay};
use crate::ui::{self, CYAN, DIM, summary};

impl App<'_> {
    /// Whether a detached agent gets a terminal. One that has no task cannot do without.
    pub(super) async fn wants_terminal(&self, agent: &AgentOptions) -> Result<bool, Failure> {
        let (attended, has_command) = (self.ui.is_at_terminal(), !agent.command.is_empty());
        if agent.task.is_some() || (!attended && (has_command || agent.role.is_some())) {
            return Ok(false);
        }
        match (tmux::is_installed().await, has_command) {
            (true, _) => Ok(true),
            (false, true) => Ok(false),
            (false, false) => Err(Failure {
                exit: Code::Failure,
                hint: Some("Install tmux, or let the agent work unattended with `--task`.".to_owned()),
                ..Failure::usage("no_tmux", "An interactive agent needs tmux to run in the background")
            }),
        }
    }

    pub(super) async fn start_detached(&self, options: StartOptions) -> Outcome {
        let terminal = self.wants_terminal(&options.agent).await?;
        let queued = self.strawpot.enqueue(options).await?;
        let (begun, code) = self.detach(&[queued], terminal).await?;
        begun.iter().filter(|_| self.ui.json).for_each(ui::print_json);
        Ok(code)
    }

    /// Gives each queued session a supervisor in the background, and says where each stands.
    pub(super) async fn detach(
        &self,
        queued: &[Session],
        terminal: bool,
    ) -> Result<(Vec<Session>, Code), Failure> {
        for (position, session) in queued.iter().enumerate() {
            if let Err(error) = self.spawn_supervisor(session, terminal).await {
                for orphan in &queued[position..] {
                    self.strawpot.stop(orphan.handle()).await?;
                }
                return Err(error.into());
            }
            // One by one, so that they take their places under `max_parallel` in order.
            self.strawpot.wait_until_begun(session.handle()).await?;
        }
        let (mut begun, mut code) = (Vec::new(), Code::Done);
        for session in queued {
            let session = self.strawpot.session(session.handle()).await?;
            // With no environment and no agent, it never started. Any other ending is for `wait` to tell.
            if session.state == State::Kept && !session.has_environment && session.agents.is_empty() {
                self.summarize(&session).await;
                code = Code::Failure;
            } else {
                self.ui.status(&summary::started(&session));
            }
            if !self.ui.json {
                ui::answer(&session.id);
            }
            begun.push(session);
        }
        let run = |command: &str| format!("{CYAN}strawpot {command}{CYAN:#}");
        let steps = match &begun[..] {
            [only] if terminal => format!("{} joins it", run(&format!("attach {}", only.id))),
            [only] => format!(
                "{} follows it, {} waits for it",
                run(&format!("logs -f {}", only.id)),
                run(&format!("wait {}", only.id))
            ),
            _ => format!("{} or {} shows how they are doing", run("watch"), run("sessions")),
        };
        if code == Code::Done {
            self.ui.status(&format!("{DIM}Next:{DIM:#} {steps}"));
        }
        Ok((begun, code))
    }

    async fn spawn_supervisor(&self, session: &Session, terminal: bool) -> std::io::Result<()> {
        if terminal {
            tmux::open(session, &std::env::current_exe()?, &self.strawpot).await
        } else {
            self.in_background(&["supervise", &session.id])
        }
    }

    /// Runs one of our own commands, holding none of the caller's streams open.
    pub(super) fn in_background(&self, arguments: &[&str]) -> std::io::Result<()> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.arg("-C").arg(self.strawpot.project().root()).args(arguments).current_dir("/");
        command.env("STRAWPOT_HOME", self.strawpot.home());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
    }

    pub(super) async fn supervise(&self, name: &str, terminal: bool) -> Outcome {
        let journal = Arc::new(Journal::of(&self.strawpot.session(name).await?, terminal));
        match self.strawpot.with_frontend(journal.clone()).run_queued(name).await {
            Ok(session) => Ok(Code::of(&session)),
            Err(error) => {
                let failure = Failure::from(error);
                journal.write(&ui::complaint(&failure));
                Err(failure)
            }
        }
    }

    /// What a background supervisor would have said.
    pub(super) async fn replay_notes(&self, session: &Session) {
        if let Ok(notes) = tokio::fs::read(Journal::path(session)).await {
            self.ui.status(lines(&String::from_utf8_lossy(&notes)).trim_end());
        }
    }

    pub(super) async fn logs(&self, name: &str, follow: bool) -> Outcome {
        let session = self.strawpot.session(name).await?;
        if self.ui.json {
            let collector = Arc::new(Collector::default());
            self.strawpot.with_frontend(collector.clone()).replay_log(session.handle(), follow).await?;
            ui::print_json(&serde_json::json!({ "id": session.id, "output": collector.take_output() }));
        } else {
            let relay = Arc::new(Relay::new(stdout().is_terminal(), self.ui.interrupt()));
            self.strawpot.with_frontend(relay).replay_log(session.handle(), follow).await?;
        }
        Ok(Code::Done)
    }

    pub(super) async fn wait(&self, names: &[String]) -> Outcome {
        let mut ended = Vec::new();
        for session in self.look_up(names).await? {
            let session = self.strawpot.wait(session.handle()).await?;
            self.replay_notes(&session).await;
            self.summarize(&session).await;
            ended.push(session);
        }
        if self.ui.json {
            ui::print_json(&ended);
        }
        Ok(ended.iter().map(Code::of).max().unwrap_or(Code::Done))
    }

    pub(super) async fn attach(&self, name: &str) -> Outcome {
        let session = self.strawpot.session(name).await?;
        if !tmux::is_open(&session).await {
            if session.state.is_underway() {
                self.ui.status(&format!(
                    "{DIM}{} has no terminal to join. This is its output; Ctrl-C leaves it running.{DIM:#}",
                    session.id
                ));
            }
            if !self.ui.json {
                self.logs(session.handle(), true).await?;
            }
        } else if self.ui.is_at_terminal() {
            tmux::attach(&session, &self.ui.interrupt()).await?;
            if tmux::is_open(&session).await {
                self.ui.status(&format!(
                    "{} goes on. {CYAN}strawpot attach {0}{CYAN:#} joins it again.",
                    session.id
                ));
                return Ok(Code::Done);
            }
        } else {
            return Err(Failure {
                hint: Some(format!("`strawpot logs -f {}` follows its output.", session.id)),
                ..Failure::usage("no_terminal", "Attaching needs a terminal")
            });
        }
        if self.ui.is_interrupted() {
            return Ok(Code::Done);
        }
        let mut ended = self.strawpot.wait(session.handle()).await?;
        self.replay_notes(&ended).await;
        let is_undecided =
            ended.merge_strategy == MergeStrategy::Ask && ended.reason == Some(Reason::Requested);
        if session.state.is_underway() && is_undecided && !ended.attempt && self.ui.is_at_terminal() {
            let mut options = MergeOptions::default();
            options.merge_strategy = Some(MergeStrategy::Ask);
            ended = self.strawpot.merge(ended.handle(), options).await?;
        }
        self.report(&ended).await
    }
}
