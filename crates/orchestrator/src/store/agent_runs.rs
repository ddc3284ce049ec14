//! The runs of a session's agents. Each has a file of its own, since several processes start them at once.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::{children, copy_tree, create_private_dir, write_synced};

use super::format::Record;
use crate::environment::ProcessId;
use crate::model::{Exit, Result, State, to_json};

/// The file of one run.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentEntry {
    #[serde(skip)]
    file: PathBuf,
    pub(crate) name: String,
    pub(crate) role: Option<String>,
    pub(crate) process: ProcessId,
    pub(crate) started_at: Timestamp,
    pub(crate) exit: Option<Exit>,
}

impl AgentEntry {
    pub(crate) fn begin(
        record: &Record,
        name: String,
        role: Option<String>,
        process: ProcessId,
    ) -> Result<Self> {
        let folder = folder_of(record);
        create_private_dir(&folder)?;
        let started_at = Timestamp::now();
        let file = folder.join(format!("{}-{}.json", started_at.as_nanosecond(), std::process::id()));
        let entry = Self { file, name, role, process, started_at, exit: None };
        write_synced(&entry.file, &to_json(&entry)?)?;
        Ok(entry)
    }

    pub(crate) fn end(mut self, exit: Exit) -> Result<()> {
        // An agent from `exec` can outlast its session's record, which may have been archived by now.
        if !self.file.exists() {
            return Ok(());
        }
        self.exit = Some(exit);
        Ok(write_synced(&self.file, &to_json(&self)?)?)
    }
}

fn folder_of(record: &Record) -> PathBuf {
    record.folder.join("agents")
}

/// Oldest first. A file that cannot be read is passed over.
pub(crate) fn list(record: &Record) -> impl Iterator<Item = AgentEntry> + use<> {
    let mut files = children(&folder_of(record)).unwrap_or_default();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.into_iter().filter_map(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok())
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
