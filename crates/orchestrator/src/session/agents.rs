//! The agents of a session. Each has a file of its own, since several processes start them at once.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::{children, write_synced};

use super::store::to_json;
use super::{Record, Stage};
use crate::agent::Launch;
use crate::context::Context;
use crate::{Exit, ProcessId, Result};

/// One run of an agent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentRun {
    pub name: String,
    pub role: Option<String>,
    pub running: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub started_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AgentEntry {
    #[serde(skip)]
    file: PathBuf,
    name: String,
    role: Option<String>,
    process: ProcessId,
    started_at: Timestamp,
    exit: Option<Exit>,
}

impl AgentEntry {
    pub(crate) fn begin(
        context: &Context,
        record: &Record,
        launch: &Launch,
        process: ProcessId,
    ) -> Result<Self> {
        let (folder, started_at) = (context.folder_of(record).join("agents"), Timestamp::now());
        strawpot_fs::create_private_dir(&folder)?;
        let file = folder.join(format!("{}-{}.json", started_at.as_nanosecond(), std::process::id()));
        let entry = Self {
            file,
            name: launch.name.clone(),
            role: launch.role.clone(),
            process,
            started_at,
            exit: None,
        };
        write_synced(&entry.file, &to_json(&entry)?)?;
        Ok(entry)
    }

    pub(crate) fn end(mut self, exit: Exit) -> Result<()> {
        self.exit = Some(exit);
        Ok(write_synced(&self.file, &to_json(&self)?)?)
    }
}

fn entries(context: &Context, record: &Record) -> impl Iterator<Item = AgentEntry> {
    let mut files = children(&context.folder_of(record).join("agents")).unwrap_or_default();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.into_iter().filter_map(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok())
}

/// Lists the runs of a review that has ended among those of the session that it looked at.
pub(crate) fn copy_agents_to_reviewed(context: &Context, review: &Record) -> Result<()> {
    let reviewed = review.review_of.as_ref().map(|key| context.load(key)).transpose()?.flatten();
    let Some(folder) = reviewed.map(|reviewed| context.folder_of(&reviewed).join("agents")) else {
        return Ok(());
    };
    strawpot_fs::create_private_dir(&folder)?;
    Ok(strawpot_fs::copy_tree(&context.folder_of(review).join("agents"), &folder)?)
}

pub(crate) fn names_of_agents(context: &Context, record: &Record) -> Vec<String> {
    entries(context, record).map(|entry| entry.name).collect()
}

pub(super) fn list(context: &Context, record: &Record) -> Vec<AgentRun> {
    let strategy = context.strategy(&record.config.isolation).ok().filter(|_| record.stage == Stage::Ready);
    let is_alive = |process| {
        strategy.is_some_and(|strategy| context.block_on(strategy.is_alive(&record.environment, &process)))
    };
    let describe = |entry: AgentEntry| AgentRun {
        running: entry.exit.is_none() && is_alive(entry.process),
        exit_code: entry.exit.and_then(Exit::code),
        signal: entry.exit.and_then(Exit::signal),
        name: entry.name,
        role: entry.role,
        started_at: entry.started_at,
    };
    entries(context, record).map(describe).collect()
}

pub(crate) fn any_alive(context: &Context, record: &Record) -> bool {
    list(context, record).iter().any(|agent| agent.running)
}
