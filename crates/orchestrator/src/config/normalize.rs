//! Checking one value, and bringing it into one spelling.

use std::path::{Component, Path};

use serde_json::Value;

use super::setting::SettingKind;
use super::team_task;
use super::values::{Wrong, as_list, texts, wrong};
use crate::model::nearest;

/// `value` in the one form that the rest of the code expects of its `kind`.
pub(super) fn normalize(kind: &SettingKind, value: Value) -> Result<Value, Wrong> {
    let word = match &value {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    let must_be = |what: &str| wrong(format!("must be {what}, not {value}"));
    let text = || value.as_str().filter(|text| !text.contains('\0')).ok_or_else(|| must_be("text in quotes"));
    match kind {
        SettingKind::Flag => match word.as_str() {
            "true" | "yes" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "off" | "0" => Ok(false.into()),
            _ => Err(must_be("true or false")),
        },
        SettingKind::Count => word
            .trim_end_matches(".0")
            .parse::<u32>()
            .map(Value::from)
            .map_err(|_| must_be("a whole number from 0 to 4294967295")),
        SettingKind::PositiveCount => word
            .trim_end_matches(".0")
            .parse::<std::num::NonZeroU32>()
            .map(|count| count.get().into())
            .map_err(|_| must_be("a whole number from 1 to 4294967295")),
        SettingKind::Text => text().map(|text| text.trim().into()),
        SettingKind::Choice(choices) if choices.contains(&word.as_str()) => Ok(word.into()),
        SettingKind::Choice(choices) => Err(Wrong {
            nearest: nearest(&word, choices.iter().copied()),
            ..must_be(&format!("one of {}", choices.join(", ")))
        }),
        SettingKind::Duration => {
            let word = if word.parse::<u32>().is_ok() { format!("{word}s") } else { word };
            let valid = humantime::parse_duration(&word).is_ok_and(|duration| !duration.is_zero());
            if valid { Ok(word.into()) } else { Err(must_be("a length of time such as \"90s\" or \"30m\"")) }
        }
        SettingKind::Texts => texts(&value).map(Value::from),
        SettingKind::Word if value.is_number() => Ok(word.into()),
        SettingKind::Word => text().map(Value::from),
        SettingKind::Words => {
            as_list(&value).iter().map(|item| normalize(&SettingKind::Word, item.clone())).collect()
        }
        SettingKind::Folders => texts(&value)?.iter().map(|path| folder(path).map(Value::from)).collect(),
        SettingKind::Template(allowed) => check_placeholders(text()?, allowed).map(|()| value.clone()),
        SettingKind::Command(allowed) => {
            let words = if value.is_string() { split(text()?)? } else { texts(&value)? };
            words.iter().try_for_each(|word| check_placeholders(word, allowed))?;
            if words.is_empty() { Err(must_be("a command")) } else { Ok(words.into()) }
        }
        SettingKind::Arguments => match &value {
            Value::Array(items) => {
                for item in items {
                    texts(item)?;
                }
                Ok(value.clone())
            }
            _ => split(text()?).map(Value::from),
        },
        SettingKind::Tasks => team_task::normalize(&value),
        SettingKind::Variables => variables(&value).map(Value::from),
    }
}

fn split(line: &str) -> Result<Vec<String>, Wrong> {
    shell_words::split(line).map_err(|_| wrong("has a quote that is never closed"))
}

/// `./pkg/a/` and `pkg\a` both become `pkg/a`.
fn folder(written: &str) -> Result<String, Wrong> {
    let path = written.trim().replace('\\', "/");
    let mut names = Vec::new();
    for part in Path::new(&path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if names.pop().is_some() => {}
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") && name != "~" => {
                names.push(name.to_string_lossy())
            }
            _ => return Err(outside_the_repository(written, &path)),
        }
    }
    if names.is_empty() {
        Err(wrong(format!("must name folders below the top of the repository, and {written:?} does not")))
    } else {
        Ok(names.join("/"))
    }
}

/// The error for a folder, with the same path inside the repository as a suggestion.
fn outside_the_repository(written: &str, path: &str) -> Wrong {
    let inside = path.trim_start_matches(['.', '/', '~']);
    let is_usable = !inside.is_empty() && !inside.contains("..") && !path.to_lowercase().contains(".git");
    Wrong {
        expected: format!(
            "must name folders inside the repository, relative to its top, and {written:?} does not"
        ),
        nearest: is_usable.then(|| inside.to_owned()),
    }
}

/// Refuses a `{lower_case}` name that is not `allowed`. Other braces are left to whatever gets the text.
fn check_placeholders(text: &str, allowed: &[&str]) -> Result<(), Wrong> {
    for (start, _) in text.match_indices('{') {
        let rest = &text[start + 1..];
        let after_name = rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '_');
        let name = &rest[..rest.len() - after_name.len()];
        // `${name}` belongs to a shell that the command itself starts.
        let is_placeholder = !name.is_empty() && after_name.starts_with('}') && !text[..start].ends_with('$');
        if is_placeholder && !allowed.contains(&name) {
            let expected = format!("has no placeholder {{{name}}}, only {{{}}}", allowed.join("}, {"));
            return Err(Wrong { expected, nearest: nearest(name, allowed.iter().copied()) });
        }
    }
    Ok(())
}

/// `NAME` and `NAME=value` entries, from a list or a table. The error quotes no value, which may be a secret.
fn variables(value: &Value) -> Result<Vec<String>, Wrong> {
    let malformed = || wrong("must be a list of \"NAME\" or \"NAME=value\", or a table of values");
    let entry = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}={text}"),
        other => format!("{name}={other}"),
    };
    let entries = match value {
        Value::Object(table) => table.iter().map(entry).collect(),
        _ => texts(value).map_err(|_| malformed())?,
    };
    let is_valid = |entry: &String| {
        let name = entry.split('=').next().unwrap_or_default();
        !entry.contains('\0') && !name.is_empty() && !name.contains(char::is_whitespace)
    };
    if entries.iter().all(is_valid) { Ok(entries) } else { Err(malformed()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SettingKind::*;
    use super::*;

    #[test]
    fn each_way_of_writing_a_value_comes_to_one_form() {
        for (kind, written, normal) in [
            (Flag, json!(" Yes"), json!(true)),
            (Flag, json!(0), json!(false)),
            (Count, json!("10"), json!(10)),
            (Count, json!(10.0), json!(10)),
            (Choice(vec!["squash"]), json!("Squash "), json!("squash")),
            (Duration, json!(90), json!("90s")),
            (Texts, json!("make"), json!(["make"])),
            (Words, json!([80, "443:443"]), json!(["80", "443:443"])),
            (Folders, json!(["./a/b/", "a\\c", "a/../d"]), json!(["a/b", "a/c", "d"])),
            (
                Command(&["id"]),
                json!("sh -c 'x {id} ${y} {Z} {}'"),
                json!(["sh", "-c", "x {id} ${y} {Z} {}"]),
            ),
            (Arguments, json!(["x", ["-p", "{prompt}"]]), json!(["x", ["-p", "{prompt}"]])),
            (Variables, json!({ "A": 1, "B": "b=c" }), json!(["A=1", "B=b=c"])),
            (
                Tasks,
                json!({ "Name": "a", "command": "make", "after": "b" }),
                json!([{ "name": "a", "command": ["sh", "-c", "make"], "after": ["b"] }]),
            ),
        ] {
            assert_eq!(normalize(&kind, written).unwrap(), normal);
        }
    }

    #[test]
    fn a_wrong_value_is_refused_with_what_was_expected() {
        for (kind, written, expected, suggestion) in [
            (Flag, json!("maybe"), "must be true or false", None),
            (Count, json!(-1), "must be a whole number", None),
            (PositiveCount, json!(0), "must be a whole number from 1", None),
            (Text, json!("a\0b"), "must be text", None),
            (Choice(vec!["merge", "squash"]), json!("sqash"), "must be one of merge, squash", Some("squash")),
            (Duration, json!(0), "must be a length of time", None),
            (Folders, json!("/src"), "must name folders inside", Some("src")),
            (Folders, json!("../other"), "must name folders inside", Some("other")),
            (Folders, json!("a/.GIT"), "must name folders inside", None),
            (Folders, json!("."), "must name folders below", None),
            (Template(&["role"]), json!("x/{{rol}"), "has no placeholder {rol}", Some("role")),
            (Command(&[]), json!("gh 'pr"), "has a quote that is never closed", None),
            (Tasks, json!([{ "task": "t" }]), "has a task, number 1, with no `name`", None),
        ] {
            let wrong = normalize(&kind, written).unwrap_err();
            assert!(wrong.expected.starts_with(expected), "{wrong:?}");
            assert_eq!(wrong.nearest.as_deref(), suggestion);
        }
    }

    #[test]
    fn refusing_variables_quotes_no_value() {
        for written in [json!(["A B=hunter2"]), json!([["A=hunter2"]]), json!({ "": "hunter2" })] {
            assert!(!normalize(&Variables, written).unwrap_err().expected.contains("hunter2"));
        }
    }
}
