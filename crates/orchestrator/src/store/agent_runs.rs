//! The runs of a session's agents. Each has a file of its own, since several processes start them at once.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::{children, copy_tree, create_private_dir, write_synced};

use super::format::Record;
use super::mailbox::Mailbox;
use crate::environment::ProcessId;
use crate::model::{Activity, Exit, Phase, Report, Result, RunStep, State, Usage, to_json};

/// The file of one run. Only the process that started the agent writes it, or recovery after that has died.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentEntry {
    #[serde(skip)]
    file: PathBuf,
    pub(crate) name: String,
    pub(crate) role: Option<String>,
    pub(crate) process: ProcessId,
    pub(crate) started_at: Timestamp,
    pub(crate) exit: Option<Exit>,
    /// Whether it was added with `exec`, and so is no part of the session's conversation.
    #[serde(default)]
    pub(crate) is_guest: bool,
    #[serde(default)]
    pub(crate) is_interactive: bool,
    /// Whether a driver knew its program, as for the presets.
    #[serde(default)]
    pub(crate) has_driver: bool,
    /// Whether it has begun a turn, so that being idle means that it has ended one.
    #[serde(default)]
    pub(crate) has_worked: bool,
    /// The conversation that it was started to continue.
    #[serde(default)]
    pub(crate) continued: Option<String>,
    #[serde(default)]
    pub(crate) report: Report,
}

impl AgentEntry {
    /// The entry of a run that is about to begin. It is not saved, and has no process yet.
    pub(crate) fn new(record: &Record, name: String, role: Option<String>) -> Self {
        let started_at = Timestamp::now();
        Self {
            file: folder_of(record).join(format!(
                "{}-{}.json",
                started_at.as_nanosecond(),
                std::process::id()
            )),
            name,
            role,
            process: ProcessId(String::new()),
            started_at,
            exit: None,
            is_guest: false,
            is_interactive: false,
            has_driver: false,
            has_worked: false,
            continued: None,
            report: Report::default(),
        }
    }

    pub(crate) fn begin(&mut self, record: &Record, process: ProcessId) -> Result<()> {
        self.process = process;
        create_private_dir(&folder_of(record))?;
        Ok(write_synced(&self.file, &to_json(self)?)?)
    }

    pub(crate) fn save(&self) -> Result<()> {
        // An agent from `exec` can outlast its session's record, which may have been archived by now.
        if self.file.exists() {
            write_synced(&self.file, &to_json(self)?)?;
        }
        Ok(())
    }

    /// The file that the agent appends its reports to, while it runs.
    pub(crate) fn report_file(&self, record: &Record) -> PathBuf {
        let folder = record.reports_folder().unwrap_or_else(|| record.folder.clone());
        folder.join(self.file.file_name().unwrap_or_default()).with_extension("report")
    }

    /// The file that says how much of a remote agent's output is in the log.
    pub(crate) fn tally_file(&self, record: &Record) -> PathBuf {
        record.folder.join("logged").join(self.file.file_stem().unwrap_or_default())
    }

    pub(crate) fn conversation(&self) -> Option<&str> {
        self.report.conversation.as_deref().or(self.continued.as_deref())
    }

    /// Whether the agent, if it runs, gets no further without its user.
    pub(crate) fn awaits_user(&self) -> bool {
        match self.report.activity {
            Some(Activity::Waiting) => true,
            Some(Activity::Idle) => self.is_interactive && self.has_worked,
            _ => false,
        }
    }
}

/// Each agent's name with the conversation of its last run, the latest first. Guests do not count.
pub(crate) fn conversations(entries: &[AgentEntry]) -> impl Iterator<Item = (&str, &str)> {
    let mut seen = BTreeSet::new();
    let last_runs = entries.iter().rev().filter(move |entry| !entry.is_guest && seen.insert(&entry.name));
    last_runs.filter_map(|entry| Some((entry.name.as_str(), entry.conversation()?)))
}

pub(crate) fn total_usage<'a>(entries: impl IntoIterator<Item = &'a AgentEntry>) -> Usage {
    entries.into_iter().fold(Usage::default(), |sum, entry| sum.plus(entry.report.usage))
}

fn folder_of(record: &Record) -> PathBuf {
    record.folder.join("agents")
}

/// Oldest first. A file that cannot be read is passed over.
pub(crate) fn list(record: &Record) -> impl Iterator<Item = AgentEntry> + use<> {
    let mut files = children(&folder_of(record)).unwrap_or_default();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.into_iter().filter_map(|file| {
        let entry = serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
        Some(AgentEntry { file, ..entry })
    })
}

/// The runs of the session's own agent, without those of guests.
pub(crate) fn own(record: &Record) -> Vec<AgentEntry> {
    list(record).filter(|entry| !entry.is_guest).collect()
}

/// The run that a remote session is in, or has just had. If its strawpot has died, another can see it through.
pub(crate) fn adoptable(record: &Record) -> Option<AgentEntry> {
    let parked_at = record.runs.awaits_delivery_since;
    let is_at_work = *record.status.phase() == Phase::Running(RunStep::Work) || parked_at.is_some();
    if !record.files.are_remote || !is_at_work || !record.status.environment_is_ready() {
        return None;
    }
    // After a guest or a request to stop, its work is no longer what the agent meant to leave.
    let has_new_guest = parked_at.is_some_and(|then| list(record).any(|run| run.started_at > then));
    if has_new_guest || record.stop_request_file().exists() {
        return None;
    }
    own(record).pop().filter(|run| Some(run.started_at) >= record.runs.counts_from)
}

/// Whether the session has such a run, and nobody who sees it through.
pub(crate) fn lacks_supervisor(record: &Record) -> bool {
    adoptable(record).is_some() && !Mailbox::of(record).has_reception()
}

/// Whether the agent of the last of `runs` had a terminal, and has no command for working without one.
pub(crate) fn only_runs_at_terminal(record: &Record, runs: &[AgentEntry]) -> bool {
    let last = runs.last().filter(|last| last.is_interactive && record.runs.last.command.is_empty());
    last.and_then(|last| record.config.agents.get(&last.name))
        .is_some_and(|agent| agent.task_command.is_empty())
}

/// Whether no agent was ever started in a running session, so that its environment holds no one's work.
pub(crate) fn never_ran(record: &Record) -> bool {
    record.state() == State::Running
        && record.runs.exit.is_none()
        && record.captured.work.is_none()
        && !folder_of(record).exists()
}

/// Lists the runs of one session among those of another.
pub(crate) fn copy(from: &Record, to: &Record) -> Result<()> {
    create_private_dir(&folder_of(to))?;
    Ok(copy_tree(&folder_of(from), &folder_of(to))?)
}
