//! The messages of the commits that strawpot makes: the user's, else the agent's, else from the task.

use std::path::PathBuf;

use jiff::Timestamp;
use strawpot_git::{Oid, Repository, commit};

use crate::model::{Result, some_of, without_controls};
use crate::store::Record;
use crate::store::agent_runs::{self, AgentEntry};

const SUBJECT_WIDTH: usize = 72;

/// What a session's commit messages are made from.
#[derive(Default)]
pub(crate) struct Messages {
    session_id: String,
    /// Given for this one landing.
    for_landing: Option<String>,
    /// Given when the session was started or resumed.
    for_session: Option<String>,
    /// What the agent has proposed for the work as a whole.
    proposed: Option<String>,
    /// What it has proposed since the work was last pushed.
    proposed_since_push: Option<String>,
    /// Whether the agent's own commits count as its proposal, as those of a preset do.
    do_commits_propose: bool,
    first_task: Option<String>,
    last_task: Option<String>,
    /// The commits whose messages are ours, and so say nothing new.
    drafts: Vec<Oid>,
    folded: Vec<Oid>,
}

impl Messages {
    pub(crate) fn new(record: &Record, for_landing: Option<&str>) -> Self {
        let Record { runs, landings, captured, .. } = record;
        let publication = landings.publication.clone().unwrap_or_default();
        let entries = agent_runs::own(record);
        let start = described_since(record);
        Self {
            session_id: record.id.clone(),
            for_landing: for_landing.map(str::to_owned),
            for_session: record.message.clone(),
            // What it proposes in answer to a review is only about that answer.
            proposed: proposed_between(&entries, start, publication.first_pushed_at),
            proposed_since_push: proposed_between(&entries, start.max(publication.last_pushed_at), None),
            do_commits_propose: entries.iter().any(|run| run.has_driver),
            first_task: runs.follow_up.clone().or_else(|| runs.first_task.clone()),
            last_task: runs.follow_up.clone().or_else(|| runs.last.task.clone()),
            drafts: [&captured.drafts[..], &publication.drafts].concat(),
            folded: captured.folded.clone(),
        }
    }

    /// The latest message that one of the session's `runs` has proposed.
    pub(crate) fn proposal(runs: &[AgentEntry]) -> Option<String> {
        proposed_between(runs, None, None)
    }

    /// For the commit that holds what the latest run left uncommitted.
    pub(crate) fn for_draft(&self) -> String {
        let task = self.last_task.as_deref().or(self.first_task.as_deref());
        let chosen = self.for_session.clone().or_else(|| self.proposed_since_push.clone());
        chosen.or_else(|| task.map(from_task)).unwrap_or_else(|| self.fallback())
    }

    /// Whether the agent has proposed another message than `draft` has, and the user has given none.
    pub(super) fn has_better_than(&self, repository: &Repository, draft: Oid) -> Result<bool> {
        let proposed = self.proposed_since_push.as_ref().filter(|_| self.for_session.is_none());
        proposed.map_or(Ok(false), |proposed| Ok(commit::message(repository, draft)? != proposed.trim()))
    }

    /// For a draft that replaces one with the message `earlier`, and so holds the work of both runs.
    pub(super) fn replacing(&self, earlier: &str, latest: String) -> String {
        let earlier = earlier.trim_end();
        if self.for_session.is_some() || self.proposed_since_push.is_some() || earlier == self.fallback() {
            latest
        } else if earlier.contains(&latest) || latest == self.fallback() {
            earlier.to_owned()
        } else {
            format!("{earlier}\n\n{latest}")
        }
    }

    pub(crate) fn for_merge(&self) -> String {
        self.chosen().or_else(|| self.task()).unwrap_or_else(|| format!("Merge session {}", self.session_id))
    }

    /// For one commit in the place of `commits`.
    pub(crate) fn for_squash(&self, repository: &Repository, commits: &[Oid]) -> Result<String> {
        Ok(self.describe(repository, commits)?.unwrap_or_else(|| self.for_draft()))
    }

    /// What `commits` do as a whole; `None` if nobody has said anything about them.
    pub(crate) fn describe(&self, repository: &Repository, commits: &[Oid]) -> Result<Option<String>> {
        if let Some(chosen) = self.chosen() {
            return Ok(Some(chosen));
        }
        let mut own = Vec::new();
        for id in self.agents_commits(repository, commits)? {
            own.push(commit::message(repository, id)?);
        }
        Ok(self.with_agents_messages(own))
    }

    /// Those of `commits` that the agent made, behind those that one of ours has already taken the place of.
    pub(crate) fn agents_commits(&self, repository: &Repository, commits: &[Oid]) -> Result<Vec<Oid>> {
        let mut own: Vec<_> = self.folded.iter().copied().filter(|id| repository.has_object(*id)).collect();
        for id in commits.iter().filter(|id| !self.drafts.contains(id) && !self.folded.contains(id)) {
            if commit::read(repository, *id)?.parents.len() == 1 {
                own.push(*id);
            }
        }
        Ok(own)
    }

    /// For the changes to `paths` alone. The body of the whole could close an issue that the part does not solve.
    pub(crate) fn for_part(
        &self,
        repository: &Repository,
        commits: &[Oid],
        paths: &[PathBuf],
    ) -> Result<String> {
        let whole = self.for_squash(repository, commits)?;
        let subject = whole.lines().next().unwrap_or_default();
        Ok(self.for_landing.clone().unwrap_or_else(|| format!("{subject}\n\nOnly {}.", some_of(paths))))
    }

    fn with_agents_messages(&self, own: Vec<String>) -> Option<String> {
        let mut own: Vec<_> = own.into_iter().filter(|message| !message.is_empty()).collect();
        if let Some(task) = self.task().filter(|_| own.is_empty() || !self.do_commits_propose) {
            own.retain(|message| *message != task);
            own.insert(0, task);
        }
        (!own.is_empty()).then(|| own.join("\n\n"))
    }

    /// What the user, or else the agent, has chosen as the message for the work as a whole.
    fn chosen(&self) -> Option<String> {
        self.for_landing.as_ref().or(self.for_session.as_ref()).or(self.proposed.as_ref()).cloned()
    }

    fn task(&self) -> Option<String> {
        self.first_task.as_deref().map(from_task)
    }

    fn fallback(&self) -> String {
        format!("Changes from session {}", self.session_id)
    }
}

/// What was proposed before this is about work that has landed.
fn described_since(record: &Record) -> Option<Timestamp> {
    let landed_at =
        record.landings.done.iter().rfind(|landing| !landing.is_interim).map(|landing| landing.at);
    landed_at.max(record.landings.publication.as_ref().and_then(|publication| publication.merged_as_of))
}

fn proposed_between(runs: &[AgentEntry], start: Option<Timestamp>, end: Option<Timestamp>) -> Option<String> {
    let counts = |run: &&AgentEntry| {
        !run.is_guest && Some(run.started_at) > start && end.is_none_or(|end| run.started_at < end)
    };
    runs.iter()
        .rev()
        .filter(counts)
        .find_map(|run| run.report.commit_message.clone().filter(|it| !it.is_empty()))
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
    fn a_proposal_comes_between_a_given_message_and_the_task() {
        let proposed = Some("proposed".to_owned());
        let mut messages = Messages {
            first_task: Some("task".into()),
            proposed_since_push: proposed.clone(),
            proposed,
            ..Messages::default()
        };
        assert_eq!([messages.for_draft(), messages.for_merge()], ["proposed", "proposed"]);
        messages.for_session = Some("given".into());
        assert_eq!([messages.for_draft(), messages.for_merge()], ["given", "given"]);
    }

    #[test]
    fn the_agents_messages_follow_the_task_unless_they_are_its_proposal() {
        let mut messages = Messages { first_task: Some("task".into()), ..Messages::default() };
        let own = || vec!["one".to_owned(), "task".to_owned(), String::new()];
        assert_eq!(messages.with_agents_messages(own()).unwrap(), "task\n\none");
        messages.do_commits_propose = true;
        assert_eq!(messages.with_agents_messages(own()).unwrap(), "one\n\ntask");
        assert_eq!(messages.with_agents_messages(Vec::new()).unwrap(), "task");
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
