//! The file in which each running Claude Code notes its status. It is undocumented, so the screen comes first.

use std::path::{Path, PathBuf};

use serde_json::Value;
use strawpot_orchestrator::{Activity, read_json_settings};

use crate::config_folder::config_folder;

/// What the Claude on this machine that has `conversation` is doing.
pub(super) fn activity(conversation: &str) -> Option<Activity> {
    activity_in(&config_folder("CLAUDE_CONFIG_DIR", ".claude")?.join("sessions"), conversation)
}

fn activity_in(folder: &Path, conversation: &str) -> Option<Activity> {
    let files = strawpot_fs::children(folder).ok()?;
    let is_status = |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "json");
    let statuses = files.iter().filter(is_status).filter_map(|file| read_json_settings(file).ok()?);
    // One that was killed has left its file behind.
    let started_at = |status: &Value| status["startedAt"].as_u64();
    let status = statuses.filter(|status| status["sessionId"] == conversation).max_by_key(started_at)?;
    match status["status"].as_str()? {
        "busy" => Some(Activity::Working),
        "waiting" => Some(Activity::Waiting),
        "idle" => Some(Activity::Idle),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_process_of_the_conversation_counts() {
        let folder = tempfile::tempdir().unwrap();
        for (pid, conversation, started_at, status) in
            [(1, "c", 20, "idle"), (2, "c", 10, "busy"), (3, "d", 30, "busy")]
        {
            let file =
                serde_json::json!({ "sessionId": conversation, "startedAt": started_at, "status": status });
            std::fs::write(folder.path().join(format!("{pid}.json")), file.to_string()).unwrap();
        }
        assert_eq!(["c", "e"].map(|id| activity_in(folder.path(), id)), [Some(Activity::Idle), None]);
    }
}
