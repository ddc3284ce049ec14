//! What sessions and their branches are called.

use crate::agent::fill_placeholders;
use crate::{Error, Result};

pub(crate) const LATEST_BRANCH: &str = "strawpot/latest";

pub(crate) fn check_id(id: &str) -> Result<()> {
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    let valid = (1..=64).contains(&id.len())
        && !id.starts_with(['-', '_'])
        && id.chars().all(allowed)
        && id != "latest";
    if valid { Ok(()) } else { Err(Error::InvalidName(id.to_owned())) }
}

/// A team's or task's name as part of an id.
pub(crate) fn tame(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '.', '/'], "-")
}

/// Date, time and a random suffix.
pub(crate) fn new_id(uid: &str) -> String {
    format!("{}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"), uid.get(..6).unwrap_or(uid))
}

/// Whether `name` is the time or the suffix of a generated `id`, whose start is the same all day.
pub(crate) fn is_short_for(name: &str, id: &str) -> bool {
    let parts: Vec<_> = id.split('-').collect();
    matches!(parts[..], [date, time, suffix] if date.len() == 8 && date.parse::<u32>().is_ok() && [time, suffix].contains(&name))
}

pub(crate) fn new_uid() -> String {
    crate::project::short_hash(uuid::Uuid::new_v4().as_bytes())
}

pub(crate) fn branch(template: &str, id: &str, base: &str, role: Option<&str>) -> Result<String> {
    let tame =
        |text: &str| text.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '/' | '.'), "-");
    let date = jiff::Zoned::now().strftime("%Y-%m-%d").to_string();
    let (uuid, base, role) = (uuid::Uuid::new_v4().to_string(), tame(base), tame(role.unwrap_or("agent")));
    let branch = fill_placeholders(
        template,
        &[("session_id", id), ("base", &base), ("date", &date), ("uuid", &uuid), ("role", &role)],
    );
    if strawpot_git::is_valid_branch_name(&branch) && branch != LATEST_BRANCH {
        Ok(branch)
    } else {
        Err(Error::InvalidBranch(branch))
    }
}
