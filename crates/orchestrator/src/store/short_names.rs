//! Sessions' short names. Each is a link to its session's id, so that taking or finding one reads no record.

use std::os::unix::fs::symlink;

use super::format::Record;
use super::records::names_in;
use crate::model::name;
use crate::project::Home;

/// After so many namesakes a random suffix is used, so that the search stays short.
const NUMBERED: u32 = 20;

/// Takes `wanted` for the session, or that with a number. A session can do without, so nothing here fails.
pub(crate) fn claim(home: &Home, record: &Record, wanted: &str) -> Option<String> {
    home.ensure(&home.names()).ok()?;
    let suffixes =
        (2..=NUMBERED).map(|number| number.to_string()).chain([record.uid.chars().take(6).collect()]);
    let mut names =
        std::iter::once(wanted.to_owned()).chain(suffixes.map(|suffix| format!("{wanted}-{suffix}")));
    // If `fix` finds the session `fix-login`, it must not come to find another.
    let ids = names_in(&home.sessions()).unwrap_or_default();
    names.find(|name| {
        !ids.iter().any(|id| id.starts_with(name)) && symlink(&record.id, home.names().join(name)).is_ok()
    })
}

/// The id of the session that has taken `name`.
pub(super) fn id_of(home: &Home, name: &str) -> Option<String> {
    let id = std::fs::read_link(home.names().join(name)).ok()?.into_os_string().into_string().ok()?;
    name::check_id(&id).is_ok().then_some(id)
}

pub(super) fn release(home: &Home, record: &Record) {
    if let Some(name) = record.name.as_deref().filter(|name| name::check_id(name).is_ok()) {
        let _ = std::fs::remove_file(home.names().join(name));
    }
}
