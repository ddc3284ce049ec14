//! What a forge last said about a session's pull request. Listings read only this, and so never wait for it.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::{remove_within, write_synced};

use super::format::Record;
use crate::model::{ForgeError, PullRequest, PullRequestState, PullRequestStatus, Result, to_json};

/// How long a forge is left alone once its rate limit is used up.
const PAUSE: Duration = Duration::from_secs(300);

/// Any process may write it, without the session's lock.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ForgeCache {
    /// The pull request that this is about.
    url: String,
    /// The last answer, and when it came.
    pub(crate) answer: Option<(PullRequest, Timestamp)>,
    /// When the forge was last asked, whether or not it answered.
    asked_at: Option<Timestamp>,
    /// Why it did not answer then.
    pub(crate) trouble: Option<String>,
    is_rate_limited: bool,
}

impl ForgeCache {
    /// Empty if nothing is known, or what is cannot be read.
    pub(crate) fn of(record: &Record) -> Self {
        let Some(url) = record.landings.pull_request_url() else { return Self::default() };
        let saved = std::fs::read(file(record)).ok().and_then(|text| serde_json::from_slice(&text).ok());
        saved
            .filter(|saved: &Self| saved.url == url)
            .unwrap_or(Self { url: url.to_owned(), ..Self::default() })
    }

    pub(crate) fn pull_request(&self) -> Option<&PullRequest> {
        self.answer.as_ref().map(|(pull_request, _)| pull_request)
    }

    /// Whether the session has a pull request, and its forge has not said that it is over.
    pub(crate) fn may_be_open(record: &Record) -> bool {
        record.has_pull_request()
            && Self::of(record).state().is_none_or(|state| state == PullRequestState::Open)
    }

    pub(crate) fn state(&self) -> Option<PullRequestState> {
        self.pull_request().map(|pull_request| pull_request.state)
    }

    pub(crate) fn status(&self, record: &Record) -> Option<PullRequestStatus> {
        let (pull_request, at) = self.answer.as_ref()?;
        Some(PullRequestStatus::new(pull_request, *at, record.landings.feedback_at()))
    }

    /// Whether it is older than `max_age`. Zero means that the user insists.
    pub(crate) fn is_due(&self, max_age: Duration) -> bool {
        let max_age = if self.is_rate_limited && !max_age.is_zero() { PAUSE } else { max_age };
        self.asked_at.is_none_or(|at| Timestamp::now().duration_since(at).unsigned_abs() >= max_age)
    }

    /// Notes that the forge is being asked, so that others do not ask too.
    pub(crate) fn note_question(record: &Record) -> Result<()> {
        Self { asked_at: Some(Timestamp::now()), ..Self::of(record) }.save(record)
    }

    /// A failure leaves the last answer in place.
    pub(crate) fn note_answer(
        record: &Record,
        answer: &std::result::Result<PullRequest, ForgeError>,
    ) -> Result<()> {
        let (mut cache, now) = (Self::of(record), Timestamp::now());
        cache.asked_at = Some(now);
        cache.trouble = answer.as_ref().err().map(ToString::to_string);
        cache.is_rate_limited = matches!(answer, Err(ForgeError::RateLimited));
        cache.answer = answer.clone().ok().map(|pull_request| (pull_request, now)).or(cache.answer);
        cache.save(record)
    }

    /// After a push, the checks are of other commits.
    pub(crate) fn clear(record: &Record) -> Result<()> {
        Ok(remove_within(&record.folder, &file(record))?)
    }

    fn save(&self, record: &Record) -> Result<()> {
        Ok(write_synced(&file(record), &to_json(self)?)?)
    }
}

fn file(record: &Record) -> PathBuf {
    record.folder.join("pull-request.json")
}
