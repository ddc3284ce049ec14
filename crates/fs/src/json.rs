//! Small files of JSON.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context as _, Result, read_if_exists, write_synced};

/// The value in `file`; `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    read_if_exists(file)?.map(|text| serde_json::from_slice(&text).doing("read", file)).transpose()
}

/// As [`write_synced`], for a value.
pub fn write_json(file: &Path, value: &impl Serialize) -> Result<()> {
    write_synced(file, &serde_json::to_vec(value).doing("write", file)?)
}
