//! Object ids.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result};

/// The id of a git object, SHA-1 or SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(pub(crate) gix::ObjectId);

impl Oid {
    pub(crate) fn parse(hex: &[u8]) -> Result<Self> {
        let invalid =
            |_| Error::unreadable("an object id", format!("git gave {:?}", String::from_utf8_lossy(hex)));
        gix::ObjectId::from_hex(hex.trim_ascii()).map(Self).map_err(invalid)
    }

    /// The first eight hex digits, for people to read. They may not be unique.
    pub fn short(&self) -> String {
        self.0.to_hex_with_len(8).to_string()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Serialize for Oid {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Oid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?.as_bytes()).map_err(serde::de::Error::custom)
    }
}

impl std::str::FromStr for Oid {
    type Err = Error;

    fn from_str(hex: &str) -> Result<Self> {
        Self::parse(hex.as_bytes())
    }
}
