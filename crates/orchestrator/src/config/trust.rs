//! Which of a repository's settings need the user's consent, and the record of having given it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use strawpot_fs::{FileLock, read_if_exists, write_synced};

use super::Layers;
use super::layers::Assignment;
use crate::session::store::parse_versioned;
use crate::{ConfigValue, Error, Protection, Result, Sensitivity};

const FORMAT: u64 = 1;
/// Several are remembered, so that switching between branches does not ask again.
const REMEMBERED: usize = 16;

#[derive(Serialize, Deserialize)]
struct Trusted {
    format: u64,
    digests: Vec<String>,
}

/// What the user's own files have set so far, by key.
type UsersValues<'a> = BTreeMap<&'a [String], &'a Value>;

impl Layers<'_> {
    /// Every assignment in order, with whether it needs trust.
    fn judged(&self) -> impl Iterator<Item = (&Assignment, bool)> {
        let mut users = UsersValues::new();
        self.assignments.iter().map(move |assignment| {
            if !assignment.from_repository && assignment.source != crate::Source::Default {
                users.insert(&assignment.path, &assignment.value);
            }
            (assignment, assignment.from_repository && self.is_sensitive(assignment, &users))
        })
    }

    fn sensitive(&self) -> Vec<&Assignment> {
        let from_files = self.judged().filter(|(assignment, _)| assignment.from_repository);
        let winners: BTreeMap<_, _> = from_files.map(|judged| (&judged.0.path, judged)).collect();
        winners
            .into_values()
            .filter_map(|(assignment, needs_trust)| needs_trust.then_some(assignment))
            .collect()
    }

    fn is_sensitive(&self, assignment: &Assignment, users: &UsersValues<'_>) -> bool {
        let Some(setting) = self.schema.find(&assignment.path) else { return true };
        let users_at = |path: &[String]| users.get(path).copied();
        let in_role = assignment.path.get(2..).filter(|_| assignment.path[0] == "roles");
        let users = users_at(&assignment.path).or_else(|| in_role.and_then(users_at));
        let value = &assignment.value;
        let amount = |value: &Value| value.as_u64().or(value.as_bool().map(u64::from));
        let protection = |value: &Value| self.context.protection(value.as_str()?);
        let is_empty = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
        match setting.sensitivity {
            Sensitivity::Never => false,
            Sensitivity::Always => !is_empty(value) || users.is_some_and(|users| !is_empty(users)),
            Sensitivity::OneOf(values) => value.as_str().is_some_and(|value| values.contains(&value)),
            Sensitivity::Unless(values) => value.as_str().is_none_or(|value| !values.contains(&value)),
            Sensitivity::IfOverriding => users.is_some_and(|users| users != value),
            Sensitivity::IfLowered => amount(value) < users.and_then(amount),
            Sensitivity::IfCommands => {
                value.as_array().into_iter().flatten().any(|task| task.get("command").is_some())
            }
            Sensitivity::IfOff => *value == false,
            Sensitivity::IfLessIsolated => {
                protection(value) == Some(Protection::Nothing)
                    || protection(value) < users.and_then(protection)
                    || value
                        .as_str()
                        .and_then(|name| self.context.strategy(name).ok())
                        .is_some_and(|strategy| strategy.obeys_files_of(&self.context.config_top()))
            }
        }
    }

    pub(crate) fn digest(&self) -> String {
        let settings: Vec<_> = self
            .sensitive()
            .iter()
            .map(|assignment| serde_json::json!([assignment.path, assignment.value]))
            .collect();
        hex::encode(Sha256::digest(Value::from(settings).to_string()))
    }

    fn read_trusted(&self) -> Result<Trusted> {
        let path = self.context.home.project().join("trust.json");
        match read_if_exists(&path).map_err(Error::Home)?.map(|text| parse_versioned(&path, &text, FORMAT)) {
            // Asking again is the safe way to mend a damaged file.
            None | Some(Err(Error::DamagedRecord { .. })) => {
                Ok(Trusted { format: FORMAT, digests: Vec::new() })
            }
            Some(parsed) => parsed,
        }
    }

    pub(crate) fn is_trusted(&self) -> Result<bool> {
        Ok(self.sensitive().is_empty() || self.read_trusted()?.digests.contains(&self.digest()))
    }

    pub(crate) fn needing_trust(&self) -> Vec<ConfigValue> {
        self.sensitive().into_iter().map(Assignment::describe).collect()
    }

    /// Records consent to the settings as they are now, or withdraws all consent.
    pub(crate) fn set_trust(&self, trusted: bool) -> Result<()> {
        let folder = self.context.home.project();
        self.context.home.ensure(&folder)?;
        let _writing = FileLock::acquire(&folder.join("trust.writer"))?;
        let (mut record, digest) = (self.read_trusted()?, self.digest());
        record.digests.retain(|known| trusted && *known != digest);
        record.digests.splice(..0, trusted.then_some(digest));
        record.digests.truncate(REMEMBERED);
        Ok(write_synced(&folder.join("trust.json"), &crate::session::store::to_json(&record)?)?)
    }

    /// The retention period. A repository cannot shorten the user's own unless it is trusted.
    pub(crate) fn cleanup_period_days(&self) -> Result<u64> {
        let path = super::layers::key_path("session.cleanup_period_days");
        let trusted = self.is_trusted()?;
        let usable = self
            .judged()
            .filter(|(assignment, needs_trust)| assignment.path == path && (trusted || !needs_trust));
        Ok(usable.last().and_then(|(assignment, _)| assignment.value.as_u64()).unwrap_or(u64::MAX))
    }

    /// Passes if the settings are trusted, or the user now consents.
    pub(crate) fn require_trust(&self) -> Result<()> {
        if self.is_trusted()? {
            return Ok(());
        }
        let (settings, frontend) = (self.needing_trust(), &self.context.frontend);
        if frontend.is_attended() && frontend.consent(&settings) {
            self.set_trust(true)
        } else {
            Err(Error::Untrusted(settings))
        }
    }
}
