//! Which of a repository's settings need the user's consent, and the record of having given it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use strawpot_fs::{FileLock, read_if_exists, write_synced};

use super::assignment::{Assignment, key_path};
use super::layers::Layers;
use super::schema::Sensitivity;
use crate::model::{ConfigValue, Error, Protection, Result, Source, parse_versioned, to_json};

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

/// Every assignment in order, with whether it needs trust.
fn judged<'a>(layers: &'a Layers<'_>) -> impl Iterator<Item = (&'a Assignment, bool)> {
    let mut users = UsersValues::new();
    layers.assignments.iter().map(move |assignment| {
        if !assignment.from_repository && assignment.source != Source::Default {
            users.insert(&assignment.path, &assignment.value);
        }
        (assignment, assignment.from_repository && is_sensitive(layers, assignment, &users))
    })
}

/// The repository's assignments that need trust, and that it does not override itlayers.
fn sensitive<'a>(layers: &'a Layers<'_>) -> Vec<&'a Assignment> {
    let from_files = judged(layers).filter(|(assignment, _)| assignment.from_repository);
    let winners: BTreeMap<_, _> = from_files.map(|judged| (&judged.0.path, judged)).collect();
    winners.into_values().filter_map(|(assignment, needs_trust)| needs_trust.then_some(assignment)).collect()
}

fn is_sensitive(layers: &Layers<'_>, assignment: &Assignment, users: &UsersValues<'_>) -> bool {
    let Some(setting) = layers.schema.find(&assignment.path) else { return true };
    let users_at = |path: &[String]| users.get(path).copied();
    let in_role = assignment.path.get(2..).filter(|_| assignment.path[0] == "roles");
    let users = users_at(&assignment.path).or_else(|| in_role.and_then(users_at));
    let value = &assignment.value;
    let amount = |value: &Value| value.as_u64().or(value.as_bool().map(u64::from));
    let protection = |value: &Value| layers.sources.inputs.catalog.protection(value.as_str()?);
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
                    .and_then(|name| layers.sources.inputs.catalog.find(name))
                    .is_some_and(|strategy| (strategy.obeys_files_of)(layers.sources.checkout()))
        }
    }
}

/// Stands for the settings that need trust. Consent is given to a digest.
pub(crate) fn digest(layers: &Layers<'_>) -> String {
    let settings: Vec<_> = sensitive(layers)
        .iter()
        .map(|assignment| serde_json::json!([assignment.path, assignment.value]))
        .collect();
    hex::encode(Sha256::digest(Value::from(settings).to_string()))
}

fn read_trusted(layers: &Layers<'_>) -> Result<Trusted> {
    let path = layers.sources.home.project().join("trust.json");
    match read_if_exists(&path).map_err(Error::Home)?.map(|text| parse_versioned(&path, &text, FORMAT)) {
        // Asking again is the safe way to mend a damaged file.
        None | Some(Err(Error::DamagedRecord { .. })) => Ok(Trusted { format: FORMAT, digests: Vec::new() }),
        Some(parsed) => parsed,
    }
}

pub(crate) fn is_trusted(layers: &Layers<'_>) -> Result<bool> {
    Ok(sensitive(layers).is_empty() || read_trusted(layers)?.digests.contains(&digest(layers)))
}

pub(crate) fn needing_trust(layers: &Layers<'_>) -> Vec<ConfigValue> {
    sensitive(layers).into_iter().map(Assignment::describe).collect()
}

/// Records consent to the settings as they are now, or withdraws all consent.
pub(crate) fn set(layers: &Layers<'_>, trusted: bool) -> Result<()> {
    let folder = layers.sources.home.project();
    layers.sources.home.ensure(&folder)?;
    let _writing = FileLock::acquire(&folder.join("trust.writer"))?;
    let mut record = read_trusted(layers)?;
    let digest = digest(layers);
    record.digests.retain(|known| trusted && *known != digest);
    record.digests.splice(..0, trusted.then_some(digest));
    record.digests.truncate(REMEMBERED);
    Ok(write_synced(&folder.join("trust.json"), &to_json(&record)?)?)
}

/// The retention period. A repository cannot shorten the user's own unless it is trusted.
pub(crate) fn cleanup_period_days(layers: &Layers<'_>) -> Result<u64> {
    let path = key_path("session.cleanup_period_days");
    let trusted = is_trusted(layers)?;
    let usable = judged(layers)
        .filter(|(assignment, needs_trust)| assignment.path == path && (trusted || !needs_trust));
    Ok(usable.last().and_then(|(assignment, _)| assignment.value.as_u64()).unwrap_or(u64::MAX))
}

/// Passes if the settings are trusted, or the user now consents.
pub(crate) fn require(layers: &Layers<'_>) -> Result<()> {
    if is_trusted(layers)? {
        return Ok(());
    }
    let settings = needing_trust(layers);
    let frontend = layers.sources.project.reporter.frontend();
    if frontend.is_attended() && frontend.consent(&settings) {
        set(layers, true)
    } else {
        Err(Error::Untrusted(settings))
    }
}
