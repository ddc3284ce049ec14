//! Following a remote agent again, after the strawpot that started it has died.

use std::cell::Cell;
use std::time::{Duration, Instant};

use derive_new::new;
use strawpot_fs::remove_within;

use super::follower::Follower;
use super::launcher::Launcher;
use super::output::Show;
use super::runner::{Ended, Runner, Running, Streams};
use crate::environment::Rejoining;
use crate::model::{Reporter, Result};
use crate::store::agent_runs::AgentEntry;
use crate::store::{Record, Waiter};
use crate::workspace::isolation::Isolation;

/// How long to wait before trying again to reach the agent.
const PAUSE: Duration = Duration::from_secs(3);

/// Its methods are for a session that has an [adoptable](crate::store::agent_runs::adoptable) run.
#[derive(new)]
pub(crate) struct Rejoiner<'a> {
    reporter: &'a Reporter,
    isolation: &'a Isolation<'a>,
    launcher: &'a Launcher<'a>,
    runner: &'a Runner<'a>,
    waiter: &'a Waiter,
    /// Whether the user has been told that an agent is out of reach.
    #[new(default)]
    has_complained: Cell<bool>,
}

impl Rejoiner<'_> {
    /// Brings the run's log and its report up to date. `None` if it goes on, or cannot be reached.
    pub(crate) fn catch_up(&self, record: &Record, run: &AgentEntry) -> Option<Ended> {
        if let Some(ended) = Ended::earlier(run) {
            return Some(ended);
        }
        let mut running =
            self.try_to_rejoin(record, run, Streams::Pipes { show: Show::Nothing, inherit_stdin: false })?;
        if self.waiter.wait_for(Some(Instant::now()), running.process.wait()).done().is_some() {
            return Some(self.runner.end(record, running));
        }
        let Running { process, pump, follower, .. } = running;
        drop(process);
        if let Some(pump) = pump {
            pump.let_go();
        }
        follower.map(|mut follower| follower.look());
        None
    }

    /// Follows the run from now on. It tries until the agent is reached, or the session is to stop.
    pub(crate) fn rejoin(&self, record: &Record, run: &AgentEntry) -> Result<Running> {
        let has_terminal = run.is_interactive && self.reporter.frontend().is_attended();
        let streams = if has_terminal {
            Streams::Terminal
        } else {
            Streams::Pipes { show: Show::Both, inherit_stdin: false }
        };
        loop {
            if let Some(running) = self.try_to_rejoin(record, run, streams) {
                return Ok(running);
            }
            self.waiter.pause(record, PAUSE)?;
        }
    }

    fn try_to_rejoin(&self, record: &Record, run: &AgentEntry, streams: Streams) -> Option<Running> {
        match self.connect(record, run.clone(), streams) {
            Err(_) if self.has_complained.replace(true) => None,
            rejoined => self
                .reporter
                .about(record)
                .tolerate(format_args!("follow the agent of {}", record.id), rejoined),
        }
    }

    fn connect(&self, record: &Record, run: AgentEntry, streams: Streams) -> Result<Running> {
        let (id, report) = (run.process.clone(), run.report_file(record));
        remove_within(&record.folder, &report)?;
        let observer = self.launcher.observer_of(record, &run)?;
        let terminal =
            matches!(streams, Streams::Terminal).then(|| self.reporter.frontend().terminal()).flatten();
        let follower = Follower::new(record, run, observer, terminal)?;
        let (pump, io) = self.runner.connect(record, streams, Some(&follower))?;
        match self.isolation.rejoin(record, Rejoining { id, io, report }) {
            Ok(process) => Ok(Running { process, pump, follower: Some(follower), tools: None }),
            Err(error) => {
                if let Some(pump) = pump {
                    pump.let_go();
                }
                Err(error)
            }
        }
    }
}

impl Ended {
    /// For a run whose end has been seen before.
    pub(crate) fn earlier(run: &AgentEntry) -> Option<Self> {
        Some(Self {
            exit: Ok(run.exit?),
            postmortem: None,
            output: String::new(),
            report: run.report.clone(),
        })
    }
}
