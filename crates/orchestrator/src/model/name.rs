//! What sessions and their branches are called.

use sha2::{Digest, Sha256};

use super::error::{Error, Result};
use super::template::fill_placeholders;

/// The branch that follows the most recently captured work.
pub(crate) const LATEST_BRANCH: &str = "strawpot/latest";

/// An id must be usable as both a folder and a branch.
pub(crate) fn check_id(id: &str) -> Result<()> {
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    let valid = (1..=64).contains(&id.len())
        && !id.starts_with(['-', '_'])
        && id.chars().all(allowed)
        && id != "latest";
    if valid { Ok(()) } else { Err(Error::InvalidName(id.to_owned())) }
}

/// A team's or task's name as part of an id.
pub(crate) fn to_id_part(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '.', '/'], "-")
}

/// Date, time and a random suffix.
pub(crate) fn new_id(uid: &str) -> String {
    format!("{}-{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"), uid.get(..6).unwrap_or(uid))
}

/// The first telling words of a task, such as `fix-flaky-test`. `None` if it has none.
pub(crate) fn from_task(task: &str) -> Option<String> {
    const WORDS: usize = 4;
    const LENGTH: usize = 24;
    const FILLERS: &str = "a an and are at be by can could for from i in is it its me my of on or our please \
        should so that the this to we with would you";

    let start = &task[..task.floor_char_boundary(500)];
    let ascii = deunicode::deunicode(start).to_lowercase().replace('\'', "");
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = String::new();
    for word in words.filter(|word| !FILLERS.split(' ').any(|filler| filler == *word)).take(WORDS) {
        if name.is_empty() {
            name = word.chars().take(LENGTH).collect();
        } else if name.len() + word.len() < LENGTH {
            name = format!("{name}-{word}");
        } else {
            break;
        }
    }
    // Digits alone would be taken for the start of a generated id.
    (check_id(&name).is_ok() && name.contains(|c: char| c.is_ascii_lowercase())).then_some(name)
}

/// Whether `name` is the time or the suffix of a generated `id`, whose start is the same all day.
pub(crate) fn is_short_for(name: &str, id: &str) -> bool {
    let parts: Vec<_> = id.split('-').collect();
    matches!(parts[..], [date, time, suffix] if date.len() == 8 && date.parse::<u32>().is_ok() && [time, suffix].contains(&name))
}

pub(crate) fn new_uid() -> String {
    short_hash(uuid::Uuid::new_v4().as_bytes())
}

/// The first 12 hex digits of a SHA-256.
pub(crate) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..6])
}

/// The name that `session.branch_template` gives a session's branch.
pub(crate) fn branch(template: &str, id: &str, base: &str, role: Option<&str>) -> Result<String> {
    let to_branch_part =
        |text: &str| text.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '/' | '.'), "-");
    let base = to_branch_part(base);
    let role = to_branch_part(role.unwrap_or("agent"));
    let date = jiff::Zoned::now().strftime("%Y-%m-%d").to_string();
    let uuid = uuid::Uuid::new_v4().to_string();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_safe_as_a_folder_and_a_branch() {
        for valid in ["a", "fix-2_b", &"x".repeat(64), &new_id(&new_uid())] {
            assert!(check_id(valid).is_ok(), "{valid}");
        }
        for invalid in ["", "-a", "_a", "A", "a/b", "..", "a@b", "latest", &"x".repeat(65)] {
            assert!(check_id(invalid).is_err(), "{invalid}");
        }
    }

    #[test]
    fn a_task_gives_a_short_name_if_it_has_words() {
        for (task, name) in [
            ("Fix the flaky test in the parser, and push", Some("fix-flaky-test-parser")),
            ("Please don't\nbreak `../Größe`!", Some("dont-break-grosse")),
            ("Internationalisation everywhere", Some("internationalisation")),
            (&"x".repeat(99), Some(&"x".repeat(24))),
            ("2026", None),
            ("latest", None),
            ("?!", None),
        ] {
            assert_eq!(from_task(task).as_deref(), name);
        }
    }

    #[test]
    fn only_a_generated_id_has_a_short_form() {
        assert!(is_short_for("101500", "20260101-101500-ab12cd"));
        assert!(is_short_for("ab12cd", "20260101-101500-ab12cd"));
        assert!(!is_short_for("20260101", "20260101-101500-ab12cd"));
        assert!(!is_short_for("the", "refactor-the-parser"));
    }

    #[test]
    fn a_branch_template_gives_a_name_that_git_accepts_or_an_error() {
        assert_eq!(branch("{role}/{base}/{session_id}", "s", "HEAD~2", None).unwrap(), "agent/HEAD-2/s");
        assert_eq!(branch("{role}", "s", "main", Some("code review")).unwrap(), "code-review");
        for template in ["strawpot/latest", "a..{session_id}", "{session_id}.lock"] {
            assert!(matches!(branch(template, "s", "main", None), Err(Error::InvalidBranch(_))));
        }
    }
}
