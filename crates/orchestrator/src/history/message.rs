//! The messages of the commits that strawpot makes: as the user gave them, else from the task.

use strawpot_git::{Oid, Repository, commit};

use crate::model::{Result, without_controls};
use crate::store::Record;

const SUBJECT_WIDTH: usize = 72;

/// What a session's commit messages are made from.
#[derive(Default)]
pub(crate) struct Messages {
    session_id: String,
    /// Given for this one landing.
    for_landing: Option<String>,
    /// Given when the session was started or resumed.
    for_session: Option<String>,
    first_task: Option<String>,
    last_task: Option<String>,
    /// The commits whose messages are ours, and so say nothing new.
    drafts: Vec<Oid>,
}

impl Messages {
    pub(crate) fn new(record: &Record, for_landing: Option<&str>) -> Self {
        let runs = &record.runs;
        Self {
            session_id: record.id.clone(),
            for_landing: for_landing.map(str::to_owned),
            for_session: record.message.clone(),
            first_task: runs.follow_up.clone().or_else(|| runs.first_task.clone()),
            last_task: runs.follow_up.clone().or_else(|| runs.last.task.clone()),
            drafts: record.captured.drafts.clone(),
        }
    }

    /// For the commit that holds what the latest run left uncommitted.
    pub(crate) fn for_draft(&self) -> String {
        let task = self.last_task.as_deref().or(self.first_task.as_deref());
        self.for_session.clone().or_else(|| task.map(from_task)).unwrap_or_else(|| self.fallback())
    }

    /// For a draft that replaces one with the message `earlier`, and so holds the work of both runs.
    pub(super) fn replacing(&self, earlier: &str, latest: String) -> String {
        let earlier = earlier.trim_end();
        if self.for_session.is_some() || earlier == self.fallback() {
            latest
        } else if earlier.contains(&latest) || latest == self.fallback() {
            earlier.to_owned()
        } else {
            format!("{earlier}\n\n{latest}")
        }
    }

    pub(crate) fn for_merge(&self) -> String {
        self.stated().unwrap_or_else(|| format!("Merge session {}", self.session_id))
    }

    /// With nothing stated, what the agent wrote in its own `commits` is the best description there is.
    pub(crate) fn for_squash(&self, repository: &Repository, commits: &[Oid]) -> Result<String> {
        if let Some(stated) = self.stated() {
            return Ok(stated);
        }
        let mut messages = Vec::new();
        for id in commits.iter().filter(|id| !self.drafts.contains(id)) {
            let commit = commit::read(repository, *id)?;
            let message = String::from_utf8_lossy(&commit.message).trim().to_owned();
            if commit.parents.len() == 1 && !message.is_empty() {
                messages.push(message);
            }
        }
        Ok(if messages.is_empty() { self.for_draft() } else { messages.join("\n\n") })
    }

    /// What the user has said about the work as a whole.
    fn stated(&self) -> Option<String> {
        let given = self.for_landing.as_ref().or(self.for_session.as_ref());
        given.cloned().or_else(|| self.first_task.as_deref().map(from_task))
    }

    fn fallback(&self) -> String {
        format!("Changes from session {}", self.session_id)
    }
}

/// A task as a commit message. A first line that is too long for a subject is repeated in the body.
fn from_task(task: &str) -> String {
    let task = without_controls(task.trim());
    let (first_line, rest) = task.split_once('\n').unwrap_or((&task, ""));
    if first_line.chars().count() <= SUBJECT_WIDTH {
        return format!("{first_line}\n\n{}", rest.trim_start_matches('\n')).trim_end().to_owned();
    }
    let start: String = first_line.chars().take(SUBJECT_WIDTH - "...".len()).collect();
    let whole_words = start.rsplit_once(' ').map_or(&*start, |(words, _)| words);
    format!("{whole_words}...\n\n{task}")
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn a_given_message_comes_before_the_task_and_the_task_before_the_id() {
        let both = |messages: &Messages| [messages.for_draft(), messages.for_merge()];
        let mut messages = Messages { session_id: "s".into(), ..Messages::default() };
        assert_eq!(both(&messages), ["Changes from session s", "Merge session s"]);
        messages.first_task = Some("first".into());
        messages.last_task = Some("last".into());
        assert_eq!(both(&messages), ["last", "first"]);
        messages.for_session = Some("session".into());
        messages.for_landing = Some("landing".into());
        assert_eq!(both(&messages), ["session", "landing"]);
    }

    #[test]
    fn a_draft_that_replaces_another_tells_of_both_runs_once() {
        let messages = Messages { session_id: "s".into(), ..Messages::default() };
        assert_eq!(messages.replacing("one\n", "two".into()), "one\n\ntwo");
        assert_eq!(messages.replacing("one\n\ntwo", "two".into()), "one\n\ntwo");
        assert_eq!(messages.replacing("Changes from session s", "two".into()), "two");
        assert_eq!(messages.replacing("one", "Changes from session s".into()), "one");
    }
}
