//! A pull request, as its forge tells of it. None of its text is trusted.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_git::Oid;

/// A pull request, or a merge request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PullRequest {
    /// Its page.
    pub url: String,
    /// Its number in its project.
    pub number: u64,
    /// Its title.
    pub title: String,
    /// Whether it is still open.
    pub state: PullRequestState,
    /// Whether it is marked as not ready for review.
    pub draft: bool,
    /// The project that it is opened on, such as `owner/name`.
    pub base_project: String,
    /// The branch that it is to be merged into.
    pub base_branch: String,
    /// The project that has its commits. That differs from the base's for a fork, and is empty if it is gone.
    pub head_project: String,
    /// The branch that has its commits.
    pub head_branch: String,
    /// Its last commit.
    pub head_commit: Option<Oid>,
    /// Whether the forge has found that it conflicts with its base.
    pub conflicts: bool,
    /// What its reviewers have decided, if anything.
    pub review: Option<Verdict>,
    /// The checks on its last commit.
    pub checks: Vec<Check>,
    /// Its threads that are not resolved, and its comments that cannot be.
    pub threads: Vec<Thread>,
}

/// Whether a pull request is still open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PullRequestState {
    /// It can still be merged.
    #[default]
    Open,
    /// Its base has its work.
    Merged,
    /// It was closed without being merged.
    Closed,
}

impl fmt::Display for PullRequestState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What a pull request's reviewers have decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It has the approvals that it needs.
    Approved,
    /// A reviewer wants it changed first.
    ChangesRequested,
}

/// One job or status on a commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Check {
    /// What the forge calls it.
    pub name: String,
    /// `None` until it has ended.
    pub passed: Option<bool>,
    /// Its page.
    pub url: Option<String>,
    /// What it has said about itself.
    pub summary: String,
    /// The id of the job whose log the forge can give.
    pub job: Option<u64>,
}

/// Comments that belong together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Thread {
    /// The file that it is about, if it is about one.
    pub path: Option<String>,
    /// The line in that file.
    pub line: Option<u64>,
    /// Whether someone can mark it as resolved. Any other counts as dealt with once the agent has had it.
    pub resolvable: bool,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

/// What one person has written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Comment {
    /// Their name on the forge.
    pub author: String,
    /// The text.
    pub body: String,
    /// When it was written.
    pub at: Timestamp,
}

impl Thread {
    /// Whether anything was written in it after `time`.
    pub(crate) fn is_newer_than(&self, time: Option<Timestamp>) -> bool {
        self.comments.iter().any(|comment| Some(comment.at) > time)
    }
}

impl PullRequest {
    pub(crate) fn failed_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.passed == Some(false))
    }

    /// The threads that are open, given when the agent was last `told` of any.
    pub(crate) fn open_threads(&self, told: Option<Timestamp>) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(move |thread| thread.resolvable || thread.is_newer_than(told))
    }
}

/// How a session's pull request stood when its forge was last asked.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PullRequestStatus {
    /// Its number in its project.
    pub number: u64,
    /// Its title.
    pub title: String,
    /// Whether it is still open.
    pub state: PullRequestState,
    /// Whether it is marked as not ready for review.
    pub draft: bool,
    /// Whether it conflicts with its base.
    pub conflicts: bool,
    /// What its reviewers have decided, if anything.
    pub review: Option<Verdict>,
    /// How many checks have passed.
    pub checks_passed: usize,
    /// How many checks have yet to end.
    pub checks_pending: usize,
    /// The names of the checks that have failed.
    pub checks_failed: Vec<String>,
    /// How many threads are open.
    pub open_threads: usize,
    /// How many of those have a comment that the agent has not had.
    pub new_threads: usize,
    /// When the forge said so.
    pub checked_at: Timestamp,
}

impl PullRequestStatus {
    /// `told` is when the agent was last given the pull request's comments.
    pub(crate) fn new(pull_request: &PullRequest, checked_at: Timestamp, told: Option<Timestamp>) -> Self {
        let count = |passed| pull_request.checks.iter().filter(|check| check.passed == passed).count();
        Self {
            number: pull_request.number,
            title: pull_request.title.clone(),
            state: pull_request.state,
            draft: pull_request.draft,
            conflicts: pull_request.conflicts,
            review: pull_request.review,
            checks_passed: count(Some(true)),
            checks_pending: count(None),
            checks_failed: pull_request.failed_checks().map(|check| check.name.clone()).collect(),
            open_threads: pull_request.open_threads(told).count(),
            new_threads: pull_request.threads.iter().filter(|thread| thread.is_newer_than(told)).count(),
            checked_at,
        }
    }

    /// Whether it has something new for the agent to mend.
    pub fn needs_work(&self) -> bool {
        self.state == PullRequestState::Open
            && (self.conflicts || !self.checks_failed.is_empty() || self.new_threads > 0)
    }

    /// Whether it only waits for someone to merge it.
    pub(crate) fn is_ready(&self) -> bool {
        self.state == PullRequestState::Open
            && self.review == Some(Verdict::Approved)
            && self.checks_pending == 0
            && !self.needs_work()
    }
}

/// Why a forge could not tell about a pull request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ForgeError {
    /// This program is not on PATH.
    #[error("`{0}` is not installed")]
    NotInstalled(&'static str),
    /// The forge could not be reached, or did not answer in time.
    #[error("the forge cannot be reached")]
    Offline,
    /// This program has no login that the forge accepts.
    #[error("`{0}` is not logged in; run `{0} auth login`")]
    LoggedOut(&'static str),
    /// The forge refuses more requests for now.
    #[error("the forge's rate limit is used up")]
    RateLimited,
    /// Anything else, in the forge's own words.
    #[error("{0}")]
    Other(String),
}
