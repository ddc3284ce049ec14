//! The small values of the table. Each error completes a sentence that starts with the key.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// As Docker names its networks and volumes.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ImageName(pub(crate) String);

impl FromStr for ImageName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(['/', ':', '@']).all(|part| is_name(part.trim_start_matches('_'))) {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("must name an image, such as \"node:22\", and {text:?} does not"))
        }
    }
}

impl ImageName {
    /// Asked for a name without a tag, the engine pulls every tag.
    pub(crate) fn tagged(&self) -> String {
        let has_tag = self.0.rsplit('/').next().is_some_and(|last| last.contains(':'));
        if has_tag { self.0.clone() } else { format!("{}:latest", self.0) }
    }
}

pub(crate) struct Network(pub(crate) String);

impl Default for Network {
    fn default() -> Self {
        Self("bridge".to_owned())
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = is_name(text).then(|| Self(text.to_owned()));
        named.ok_or_else(|| format!("must be \"bridge\", \"none\" or the name of a network, not {text:?}"))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Port {
    /// `None` lets the engine choose a free one.
    pub(crate) outside: Option<u16>,
    /// As in `3000/tcp`.
    pub(crate) inside: String,
}

impl FromStr for Port {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u16>().ok().filter(|port| *port > 0);
        let lower = text.to_ascii_lowercase();
        let (ports, protocol) = lower.split_once('/').unwrap_or((&lower, "tcp"));
        let ports = match ports.split(':').collect::<Vec<_>>()[..] {
            _ if !["tcp", "udp"].contains(&protocol) => None,
            [inside] | ["127.0.0.1" | "localhost", "", inside] => number(inside).map(|inside| (None, inside)),
            [outside, inside] | ["127.0.0.1" | "localhost", outside, inside] => {
                number(outside).map(Some).zip(number(inside))
            }
            _ => None,
        };
        let port = ports.map(|(outside, inside)| Self { outside, inside: format!("{inside}/{protocol}") });
        port.ok_or_else(|| {
            format!("takes ports such as 3000, \"8080:3000\" or \"53/udp\", always on loopback, not {text:?}")
        })
    }
}

/// In billionths of a core.
pub(crate) struct Cpus(pub(crate) i64);

impl FromStr for Cpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cores = text.parse::<f64>().ok().filter(|cores| (0.01..1e6).contains(cores));
        let cpus = cores.map(|cores| Self((cores * 1e9).round() as i64));
        cpus.ok_or_else(|| format!("must be a number of cores, such as 2 or 0.5, not {text:?}"))
    }
}

/// In bytes.
pub(crate) struct Memory(pub(crate) i64);

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SMALLEST: f64 = (6 << 20) as f64;
        let lower = text.to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let units = ["", "k", "m", "g", "t"];
        let power = units.iter().position(|known| *known == unit.trim_end_matches('b').trim_end_matches('i'));
        let bytes = number.trim().parse::<f64>().ok().zip(power);
        let bytes = bytes.map(|(number, power)| number * 1024_f64.powi(power as i32));
        let memory = bytes.filter(|bytes| (SMALLEST..1e18).contains(bytes)).map(|bytes| Self(bytes as i64));
        memory.ok_or_else(|| {
            format!("must be a size of 6 MiB or more, such as \"512m\" or \"4g\", not {text:?}")
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pids(pub(crate) u32);

impl Pids {
    pub(crate) const DEFAULT: Self = Self(4096);
}

impl FromStr for Pids {
    type Err = String;

    /// The runtime's own threads count while it starts a process.
    fn from_str(text: &str) -> Result<Self, String> {
        let pids = text.parse().ok().filter(|pids| *pids >= 16).map(Self);
        pids.ok_or_else(|| format!("must be a whole number, 16 or more, not {text:?}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ids {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

impl Ids {
    pub(crate) const ROOT: Self = Self { uid: 0, gid: 0 };

    pub(crate) fn ours() -> Self {
        Self { uid: nix::unistd::geteuid().as_raw(), gid: nix::unistd::getegid().as_raw() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum User {
    Ids(Ids),
    /// One of the image's accounts.
    Named(String),
}

impl FromStr for User {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (user, group) = text.split_once(':').unwrap_or((text, text));
        match (user.parse(), group.parse()) {
            (Ok(uid), Ok(gid)) => Ok(Self::Ids(Ids { uid, gid })),
            _ if (user, group) == ("root", "root") => Ok(Self::Ids(Ids::ROOT)),
            _ if is_name(text.trim_start_matches('_')) => Ok(Self::Named(text.to_owned())),
            _ => Err(format!("must be a user's name, or numbers such as \"1000:1000\", not {text:?}")),
        }
    }
}

impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ids(Ids { uid, gid }) => write!(formatter, "{uid}:{gid}"),
            Self::Named(name) => formatter.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["1.5g", "1536M", "1.5 GiB", "1.5GB", "1536Mi", "1610612736"] {
            assert_eq!(text.parse::<Memory>().map(|memory| memory.0), Ok(1536 << 20), "{text}");
        }
        for text in ["512", "-1g", "lots", "1,5g", "4x", "nan", "1é"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn ports_are_only_ever_on_loopback() {
        let port = |outside, inside: &str| Ok(Port { outside, inside: inside.to_owned() });
        assert_eq!("3000".parse(), port(None, "3000/tcp"));
        assert_eq!("127.0.0.1:8053:53/UDP".parse(), port(Some(8053), "53/udp"));
        for text in ["0.0.0.0:80:80", "0", "70000", "80/sctp", "80-90"] {
            assert!(text.parse::<Port>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_image_name_gets_a_tag_and_cannot_leave_its_place_in_a_url() {
        let tagged = |text: &str| text.parse::<ImageName>().map(|name| name.tagged());
        assert_eq!(tagged("localhost:5000/team/dev").as_deref(), Ok("localhost:5000/team/dev:latest"));
        assert_eq!(tagged("dev@sha256:00ff").as_deref(), Ok("dev@sha256:00ff"));
        for text in ["../containers/x", "a?b", "a b", "-a", "a:"] {
            assert!(tagged(text).is_err(), "{text}");
        }
    }
}
