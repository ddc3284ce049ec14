//! Helpers for checking a value that someone wrote.

use serde_json::Value;

/// What is wrong with a value. `expected` follows the key's name in the message.
#[derive(Debug)]
pub(super) struct Wrong {
    pub(super) expected: String,
    pub(super) nearest: Option<String>,
}

/// A key without what does not matter in it: case, dashes and underscores.
pub(super) fn bare(key: &str) -> String {
    key.replace(['-', '_'], "").trim().to_lowercase()
}

pub(super) fn wrong(expected: impl Into<String>) -> Wrong {
    Wrong { expected: expected.into(), nearest: None }
}

/// The items of a list. Any other value stands for a list of one.
pub(super) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A list of texts, or one text as a list of one.
pub(super) fn texts(value: &Value) -> Result<Vec<String>, Wrong> {
    let text = |item: &Value| item.as_str().filter(|text| !text.contains('\0')).map(str::to_owned);
    as_list(value)
        .iter()
        .map(|item| {
            text(item).ok_or_else(|| wrong(format!("must be a list of text in quotes, and {item} is not")))
        })
        .collect()
}
