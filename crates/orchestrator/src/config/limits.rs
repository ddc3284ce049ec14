//! How much a file of settings may hold. The limits keep reading quick, and messages short.

use serde_json::Value;

pub(super) const LARGEST_FILE: usize = 4 << 20;
const LONGEST_KEY: usize = 1 << 10;
/// More than a program can be given as one argument.
pub(super) const LONGEST_VALUE: usize = 256 << 10;

pub(super) fn check_key(key: &str) -> Result<(), String> {
    check_length("key", key, LONGEST_KEY)
}

pub(super) fn check_text(text: &str) -> Result<(), String> {
    check_length("value", text, LONGEST_VALUE)
}

/// Checks every key and text in `value`.
pub(super) fn check_value(value: &Value) -> Result<(), String> {
    match value {
        Value::String(text) => check_text(text),
        Value::Array(items) => items.iter().try_for_each(check_value),
        Value::Object(table) => {
            table.iter().try_for_each(|(key, value)| check_key(key).and(check_value(value)))
        }
        _ => Ok(()),
    }
}

fn check_length(what: &str, text: &str, limit: usize) -> Result<(), String> {
    if text.len() > limit { Err(format!("a {what} is longer than {} KiB", limit >> 10)) } else { Ok(()) }
}
