//! Commit messages: from `--message`, else from the task.

use crate::session::{Held, Record};
use crate::{Oid, Result};

const SUBJECT_WIDTH: usize = 72;

/// A task as a commit message. A first line that is too long for a subject is repeated in the body.
fn from_task(task: &str) -> String {
    let task: String = task.trim().chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect();
    let (first, rest) = task.split_once('\n').unwrap_or((&task, ""));
    match first.char_indices().nth(SUBJECT_WIDTH - 3).filter(|_| first.chars().count() > SUBJECT_WIDTH) {
        Some((end, _)) => format!(
            "{}...\n\n{task}",
            first[..end].rsplit_once(' ').map_or(&first[..end], |(words, _)| words)
        ),
        None => format!("{first}\n\n{}", rest.trim_start_matches('\n')).trim_end().to_owned(),
    }
}

impl Record {
    fn stated_message(&self, given: Option<&str>) -> Option<String> {
        given
            .map(str::to_owned)
            .or_else(|| self.message.clone())
            .or_else(|| self.task.as_deref().map(from_task))
    }

    /// For the commit that holds what the latest run left uncommitted.
    pub(crate) fn draft_message(&self) -> String {
        let stated = self
            .message
            .clone()
            .or_else(|| self.launched.task.as_deref().map(from_task))
            .or_else(|| self.stated_message(None));
        stated.unwrap_or_else(|| self.fallback_message())
    }

    /// For a draft that replaces one with the message `earlier`, and so holds the work of both runs.
    pub(super) fn message_in_place_of(&self, earlier: &str, latest: String) -> String {
        let earlier = earlier.trim_end();
        if self.message.is_some() || earlier == self.fallback_message() {
            latest
        } else if earlier.contains(&latest) || latest == self.fallback_message() {
            earlier.to_owned()
        } else {
            format!("{earlier}\n\n{latest}")
        }
    }

    fn fallback_message(&self) -> String {
        format!("Changes from session {}", self.id)
    }

    pub(super) fn merge_message(&self, given: Option<&str>) -> String {
        self.stated_message(given).unwrap_or_else(|| format!("Merge session {}", self.id))
    }
}

impl Held<'_> {
    /// With nothing stated, what the agent wrote in its own `commits` is the best description there is.
    pub(super) fn squash_message(&self, given: Option<&str>, commits: &[Oid]) -> Result<String> {
        if let Some(stated) = self.record.stated_message(given) {
            return Ok(stated);
        }
        let mut messages = Vec::new();
        for id in commits.iter().filter(|id| !self.record.captured.drafts.contains(id)) {
            let commit = self.repository()?.read_commit(*id)?;
            let message = String::from_utf8_lossy(&commit.message).trim().to_owned();
            messages.extend((commit.parents.len() == 1 && !message.is_empty()).then_some(message));
        }
        Ok(if messages.is_empty() { self.record.draft_message() } else { messages.join("\n\n") })
    }
}

#[cfg(test)]
mod tests {
    use super::from_task;

    #[test]
    fn a_task_becomes_a_subject_and_a_body() {
        assert_eq!(from_task("Fix the parser\x1b"), "Fix the parser");
        assert_eq!(from_task("Fix it\nand test it\n"), "Fix it\n\nand test it");
        let long = "é word".repeat(20);
        let message = from_task(&long);
        let (subject, body) = message.split_once("\n\n").unwrap();
        assert!(subject.chars().count() <= 72 && subject.ends_with("..."));
        assert_eq!(body, long);
    }
}
