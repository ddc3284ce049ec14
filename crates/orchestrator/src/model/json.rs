//! Writing and parsing the JSON that strawpot stores.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{Error, Result};

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(value).map_err(|error| Error::Internal(error.to_string()))
}

/// Parses a file that has a `format` field, and refuses one that is newer than `known`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(path: &Path, text: &[u8], known: u64) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    let damaged =
        |error: serde_json::Error| Error::DamagedRecord { path: path.to_owned(), cause: error.to_string() };
    match serde_json::from_slice::<Versioned>(text).map_err(damaged)?.format {
        format if format > known => Err(Error::NewerFormat { path: path.to_owned(), format }),
        _ => serde_json::from_slice(text).map_err(damaged),
    }
}
