//! What `gc` freed, and what it left.

use serde::Serialize;

/// The report of [`Orchestrator::gc`](crate::Orchestrator::gc), or one strategy's part of it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// Whether nothing was deleted, so that `freed` only says what would be.
    pub dry_run: bool,
    /// What was deleted.
    pub freed: Vec<Freed>,
    /// What was looked at and left in place.
    pub kept: Vec<Spared>,
}

/// Something that `gc` deleted, or in a dry run would delete.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Freed {
    /// The session that it belonged to, or another name for it.
    pub id: String,
    /// `environment`; `record`, with its logs, saved files and refs; `files`, for the trash; or a strategy's
    /// own word.
    pub what: &'static str,
    /// How much disk space it took.
    pub bytes: u64,
    /// Why it was no longer needed, for people.
    pub why: String,
}

/// Something that `gc` left in place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Spared {
    /// The session that it belongs to, or another name for it.
    pub id: String,
    /// Why it stays, for people.
    pub why: String,
    /// Whether strawpot cannot account for it, so that only a person can decide.
    pub needs_attention: bool,
}

impl Freed {
    /// An entry for a strategy's report. `what` is a noun, such as `image`.
    pub fn new(id: impl Into<String>, what: &'static str, bytes: u64, why: impl Into<String>) -> Self {
        Self { id: id.into(), what, bytes, why: why.into() }
    }
}

impl Spared {
    /// Something that stays for a known reason, and needs no attention.
    pub fn new(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { id: id.into(), why: why.into(), needs_attention: false }
    }

    /// Something that no record explains, which a person should look at.
    pub fn unaccounted(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { needs_attention: true, ..Self::new(id, why) }
    }
}
