//! Taking agents' conversations from one environment to the next, where each has a HOME of its own.

use std::path::PathBuf;

use super::isolation::Isolation;
use crate::model::Result;
use crate::store::{Record, agent_runs};

/// For an environment that is about to be destroyed. It does nothing where HOME is the user's own.
pub(super) fn save(isolation: &Isolation<'_>, record: &Record) -> Result<()> {
    let entries: Vec<_> = agent_runs::list(record).collect();
    let agents = agent_runs::conversations(&entries).filter_map(|(name, _)| record.config.agents.get(name));
    let paths: Vec<_> = agents.flat_map(|agent| agent.conversation_files.clone()).collect();
    if paths.is_empty() { Ok(()) } else { isolation.save_home(record, &paths, &archive(record)) }
}

/// For an environment that has just been made.
pub(super) fn restore(isolation: &Isolation<'_>, record: &Record) -> Result<()> {
    let archive = archive(record);
    if archive.exists() { isolation.restore_home(record, &archive) } else { Ok(()) }
}

fn archive(record: &Record) -> PathBuf {
    record.folder.join("conversations")
}
