//! What `gc` freed, and what it left.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    pub dry_run: bool,
    pub freed: Vec<Freed>,
    pub kept: Vec<Spared>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Freed {
    pub id: String,
    /// `environment`; `record`, with its logs, saved files and refs; or a strategy's own word.
    pub what: &'static str,
    pub bytes: u64,
    pub why: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Spared {
    pub id: String,
    pub why: String,
    /// Whether strawpot cannot account for it, so that only a person can decide.
    pub needs_attention: bool,
}

impl Freed {
    pub fn new(id: impl Into<String>, what: &'static str, bytes: u64, why: impl Into<String>) -> Self {
        Self { id: id.into(), what, bytes, why: why.into() }
    }
}

impl Spared {
    pub fn new(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { id: id.into(), why: why.into(), needs_attention: false }
    }

    pub fn unaccounted(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { needs_attention: true, ..Self::new(id, why) }
    }
}
