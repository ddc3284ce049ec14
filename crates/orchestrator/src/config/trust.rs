//! The user's consent to a repository's sensitive settings, and the record of having given it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use strawpot_fs::{FileLock, read_if_exists, write_synced};

use super::assignment::{Assignment, key_path};
use super::layers::Layers;
use super::sensitive;
use super::sources::ConfigSources;
use crate::model::{ConfigValue, Error, Result, parse_versioned, to_json};

const FORMAT: u64 = 1;
/// Several digests are remembered, so that switching between branches does not ask again.
const REMEMBERED: usize = 16;

/// `trust.json`.
#[derive(Serialize, Deserialize)]
struct TrustFile {
    format: u64,
    /// The newest comes first.
    digests: Vec<String>,
}

/// A repository's settings that need trust, and the user's consent to them.
pub(crate) struct Trust<'a> {
    sources: ConfigSources<'a>,
    /// Every assignment, with whether it needs trust.
    judged: Vec<(&'a Assignment, bool)>,
    /// Those that consent is given to.
    sensitive: Vec<&'a Assignment>,
}

impl<'a> Trust<'a> {
    pub(crate) fn of(sources: ConfigSources<'a>, layers: &'a Layers<'a>) -> Self {
        let judged = sensitive::judge(layers, sources.checkout());
        Self { sources, sensitive: sensitive::assignments(&judged), judged }
    }

    /// The settings that need trust, whether or not they have it.
    pub(crate) fn settings(&self) -> Vec<ConfigValue> {
        self.sensitive.iter().map(|assignment| assignment.describe()).collect()
    }

    /// Stands for the settings that need trust. Consent is given to a digest.
    pub(crate) fn digest(&self) -> String {
        let settings = self.sensitive.iter().map(|assignment| json!([assignment.path, assignment.value]));
        hex::encode(Sha256::digest(Value::from_iter(settings).to_string()))
    }

    /// Whether the user has consented to these very settings, or none needs that.
    pub(crate) fn is_given(&self) -> Result<bool> {
        Ok(self.sensitive.is_empty() || self.read()?.digests.contains(&self.digest()))
    }

    /// Passes if trust is given, or the user now consents.
    pub(crate) fn require(&self) -> Result<()> {
        if self.is_given()? {
            return Ok(());
        }
        let settings = self.settings();
        let frontend = self.sources.project.reporter.frontend();
        if frontend.is_attended() && frontend.consent(&settings) {
            self.give()
        } else {
            Err(Error::Untrusted(settings))
        }
    }

    /// Records consent to the settings as they are now.
    pub(crate) fn give(&self) -> Result<()> {
        let digest = self.digest();
        self.update(|digests| {
            digests.retain(|known| *known != digest);
            digests.insert(0, digest);
            digests.truncate(REMEMBERED);
        })
    }

    /// Withdraws all consent, to earlier settings too.
    pub(crate) fn withdraw(&self) -> Result<()> {
        self.update(Vec::clear)
    }

    /// How long finished sessions stay. A repository cannot shorten the user's own period unless it is trusted.
    pub(crate) fn cleanup_period_days(&self) -> Result<u64> {
        let path = key_path("session.cleanup_period_days");
        let is_given = self.is_given()?;
        let last_usable = self
            .judged
            .iter()
            .rfind(|(assignment, needs_trust)| assignment.path == path && (is_given || !needs_trust));
        Ok(last_usable.and_then(|(assignment, _)| assignment.value.as_u64()).unwrap_or(u64::MAX))
    }

    fn path(&self) -> PathBuf {
        self.sources.home.project().join("trust.json")
    }

    fn read(&self) -> Result<TrustFile> {
        let path = self.path();
        match read_if_exists(&path).map_err(Error::Home)?.map(|text| parse_versioned(&path, &text, FORMAT)) {
            // Asking again is the safe way to mend a damaged file.
            None | Some(Err(Error::DamagedRecord { .. })) => {
                Ok(TrustFile { format: FORMAT, digests: Vec::new() })
            }
            Some(parsed) => parsed,
        }
    }

    fn update(&self, change: impl FnOnce(&mut Vec<String>)) -> Result<()> {
        let home = self.sources.home;
        home.ensure(&home.project())?;
        let _writing = FileLock::acquire(&home.project().join("trust.writer"))?;
        let mut file = self.read()?;
        change(&mut file.digests);
        Ok(write_synced(&self.path(), &to_json(&file)?)?)
    }
}
