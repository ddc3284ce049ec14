//! The copy of the config that a record holds: taking the secrets out, and getting them back for a later run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::assignment::{Assignment, key_path};
use super::catalog::Catalog;
use super::files;
use super::layers::Layers;
use super::resolved::{Argument, Config, Pace};
use super::schema::Schema;
use super::secrets::{self, HIDDEN, visit_variables};
use super::sources::ConfigSources;
use super::trust::Trust;
use crate::model::{Error, Notice, Result, Source, Subject};

/// A session's frozen config, and what is needed to find its secrets again.
pub(crate) struct Frozen<'a> {
    pub(crate) config: &'a Config,
    /// The checkout that the config was read in. `None` for a child session, which uses the main one.
    pub(crate) checkout: Option<&'a Path>,
    pub(crate) subfolder: &'a Path,
    pub(crate) role: Option<&'a str>,
    /// The digest of the settings that were trusted for this session alone.
    pub(crate) consent: Option<&'a str>,
    pub(crate) session: Subject,
}

/// `config` as a record may hold it.
pub(crate) fn without_secrets(config: &Config, catalog: &Catalog) -> Result<Config> {
    let mut config = edit_as_json(config, |value| secrets::hide(&Schema::new(catalog), &[], value))?;
    // The notify command's arguments often hold a webhook's secret address.
    for argument in config.session.notify_command.iter_mut().skip(1) {
        *argument = Argument::Plain(HIDDEN.to_owned());
    }
    Ok(config)
}

/// The words of `notify_command`. One with arguments is read anew, since the record does not hold those.
pub(crate) fn notify_command(sources: ConfigSources<'_>, frozen: Frozen<'_>) -> Result<Vec<String>> {
    let mut command = frozen.config.session.notify_command.clone();
    if command.len() > 1 {
        let current = trusted_values(sources, &frozen)?;
        let now = current.get(&key_path("session.notify_command"));
        let now = now.and_then(|value| Vec::deserialize(value).ok());
        command = now.unwrap_or_else(|| {
            sources.project.reporter.about(frozen.session).notice(Notice::NotifyCommandLost);
            Vec::new()
        });
    }
    Ok(command.iter().flat_map(Argument::words).cloned().collect())
}

/// The pace as it is configured now, so that a change also speeds up the sessions that already wait.
/// What nobody sets, or what cannot be read, stays as it was frozen.
pub(crate) fn pace(sources: ConfigSources<'_>, frozen: Frozen<'_>) -> Pace {
    let current = trusted_values(sources, &frozen).unwrap_or_default();
    let now = |key: &str| current.get(&key_path(key));
    let then = frozen.config.session.pace;
    Pace {
        verify_jobs: now("session.verify_jobs")
            .and_then(|it| usize::deserialize(it).ok())
            .unwrap_or(then.verify_jobs),
        verify_cache: now("session.verify_cache").and_then(Value::as_bool).unwrap_or(then.verify_cache),
    }
}

/// The agent for a lead's delegates: the one that is configured now, and else the lead's, unless only its role chose that.
pub(crate) fn agent_for_delegates(sources: ConfigSources<'_>, lead: Frozen<'_>) -> Option<String> {
    let role = lead.config.role(lead.role).ok().flatten();
    let leads =
        lead.config.agent.clone().filter(|_| role.is_none_or(|it| !it.settings.contains_key("agent")));
    let current = trusted_values(sources, &Frozen { role: None, ..lead }).unwrap_or_default();
    current.get(&key_path("agent")).and_then(Value::as_str).map(str::to_owned).or(leads)
}

pub(crate) struct AllowedHosts {
    pub(crate) hosts: Vec<String>,
    /// Whether the repository has added some that do not count, for want of trust.
    pub(crate) has_untrusted: bool,
}

/// The frozen `network.allow`, and whatever has been added since, so that a refused host can be let through.
pub(crate) fn allowed_hosts(sources: ConfigSources<'_>, frozen: Frozen<'_>) -> Result<AllowedHosts> {
    let (current, is_trusted) = read_anew(sources, &frozen)?;
    let then = &frozen.config.network;
    let now = current.last_for(&key_path("network.allow"));
    let listed = now.and_then(|it| Vec::<String>::deserialize(&it.value).ok()).unwrap_or_default();
    let mut new =
        listed.into_iter().filter(|host| !then.allow.contains(host) && !then.overridden.contains(host));
    Ok(if is_trusted || now.is_none_or(|it| !it.from_repository) {
        AllowedHosts { hosts: then.allow.iter().cloned().chain(new).collect(), has_untrusted: false }
    } else {
        AllowedHosts { hosts: then.allow.clone(), has_untrusted: new.next().is_some() }
    })
}

/// The frozen config, with the hidden values read anew from the files that it came from.
pub(crate) fn with_secrets(sources: ConfigSources<'_>, frozen: Frozen<'_>) -> Result<Config> {
    let schema = Schema::new(sources.catalog());
    let mut has_hidden_values = false;
    edit_as_json(frozen.config, |value| {
        visit_variables(&schema, &[], value, &mut |_, entries| {
            has_hidden_values |= entries.iter().any(|entry| hidden_name(entry).is_some());
        });
    })?;
    if !has_hidden_values {
        return Ok(frozen.config.clone());
    }

    let current = trusted_values(sources, &frozen)?;
    let reporter = sources.project.reporter.about(frozen.session);
    let mut restore = |path: &[String], entries: &mut Vec<Value>| {
        let now = current.get(path).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let by_name: BTreeMap<_, _> =
            now.iter().rev().filter_map(|entry| Some((entry.as_str()?.split_once('=')?.0, entry))).collect();
        entries.retain_mut(|entry| {
            let Some(name) = hidden_name(entry) else { return true };
            let found = by_name.get(name.as_str()).copied();
            match found {
                Some(found) => *entry = found.clone(),
                None => reporter.notice(Notice::VariableLost(name)),
            }
            found.is_some()
        });
    };
    edit_as_json(frozen.config, |value| visit_variables(&schema, &[], value, &mut restore))
}

/// The value of each setting that someone sets now, by its key. The repository's are left out unless they are trusted.
fn trusted_values(sources: ConfigSources<'_>, frozen: &Frozen<'_>) -> Result<BTreeMap<Vec<String>, Value>> {
    let (current, is_trusted) = read_anew(sources, frozen)?;
    let counts = |it: &Assignment| it.source != Source::Default && (is_trusted || !it.from_repository);
    let trusted = current.in_force().into_iter().filter(|(_, assignment)| counts(assignment));
    Ok(trusted.map(|(key, assignment)| (key.to_vec(), assignment.value.clone())).collect())
}

/// The layers as they are now, and whether the repository's are trusted.
fn read_anew<'a>(sources: ConfigSources<'a>, frozen: &Frozen<'_>) -> Result<(Layers<'a>, bool)> {
    let checkout = frozen.checkout.unwrap_or(sources.project.root());
    let current = files::read_at(sources, checkout, frozen.subfolder)?;
    let trust = Trust::of(sources, &current);
    let is_trusted = frozen.consent == Some(&trust.digest()) || trust.is_given()?;
    let reporter = sources.project.reporter.about(frozen.session.clone());
    // A role's copies of its settings no longer say that they came from the repository.
    Ok((current.with_role(frozen.role.filter(|_| is_trusted), &reporter)?.with_variables()?, is_trusted))
}

/// The frozen `config` of the session `id`, with `role` over it.
pub(crate) fn layers<'a>(
    sources: ConfigSources<'a>,
    id: &str,
    config: &Config,
    role: Option<&str>,
) -> Result<Layers<'a>> {
    Layers::from_frozen(sources.inputs, id, config)?.with_role(role, &sources.project.reporter)
}

/// The variable's name, if `entry` is one whose value was hidden.
fn hidden_name(entry: &Value) -> Option<String> {
    Some(entry.as_str()?.strip_suffix(HIDDEN)?.to_owned())
}

fn edit_as_json(config: &Config, edit: impl FnOnce(&mut Value)) -> Result<Config> {
    let edited = serde_json::to_value(config).and_then(|mut value| {
        edit(&mut value);
        serde_json::from_value(value)
    });
    edited.map_err(|error| Error::Internal(error.to_string()))
}
