//! Serde for paths and arguments, for `#[serde(with = ..)]`.
//!
//! UTF-8 is stored as a string, anything else as `{"hex": ".."}`, so no byte is lost.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes { hex: String },
}

impl Stored {
    fn new(value: &OsStr) -> Self {
        match value.to_str() {
            Some(text) => Self::Text(text.to_owned()),
            None => Self::Bytes { hex: hex::encode(value.as_bytes()) },
        }
    }

    fn restore<T: From<OsString>, E: serde::de::Error>(self) -> Result<T, E> {
        Ok(T::from(match self {
            Self::Text(text) => text.into(),
            Self::Bytes { hex } => OsString::from_vec(hex::decode(hex).map_err(E::custom)?),
        }))
    }
}

/// Writes a string if `value` is UTF-8, and hex otherwise.
pub fn serialize<S: Serializer>(value: &impl AsRef<OsStr>, serializer: S) -> Result<S::Ok, S::Error> {
    Stored::new(value.as_ref()).serialize(serializer)
}

/// Reads either form that [`serialize`] writes.
pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(deserializer: D) -> Result<T, D::Error> {
    Stored::deserialize(deserializer)?.restore()
}

/// The same, for a `Vec` of them.
pub mod list {
    use super::{Deserialize, Deserializer, OsStr, OsString, Serializer, Stored};

    /// Writes a sequence, choosing a string or hex for each value separately.
    pub fn serialize<S: Serializer>(values: &[impl AsRef<OsStr>], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(|value| Stored::new(value.as_ref())))
    }

    /// Reads a sequence in which strings and hex may be mixed.
    pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(
        deserializer: D,
    ) -> Result<Vec<T>, D::Error> {
        Vec::<Stored>::deserialize(deserializer)?.into_iter().map(Stored::restore).collect()
    }
}
