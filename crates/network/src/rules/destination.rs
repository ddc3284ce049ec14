//! Where a request wants to go, in one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use hyper::Uri;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Host {
    /// In lower case, with no dot at its end.
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let address = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::from),
            None => text.parse(),
        };
        if let Ok(address) = address {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // A resolver would read `127.1` or `0x7f000001` as an address.
        let last = name.rsplit('.').next()?;
        let is_number = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        (name.len() <= 253 && name.split('.').all(is_label) && !is_number).then_some(Self::Name(name))
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Destination {
    /// Of a URL, or of the `host:port` in a `CONNECT`.
    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let port = match (uri.port_u16(), uri.scheme_str()) {
            (Some(port), _) => port,
            // What follows the host is no port.
            _ if !uri.authority()?.as_str().ends_with(uri.host()?) => return None,
            (None, Some("http")) => 80,
            (None, Some("https")) => 443,
            _ => return None,
        };
        Some(Self { host: Host::parse(uri.host()?)?, port })
    }

    /// The entry of an allow-list that a person would write for it.
    pub(crate) fn entry(&self) -> String {
        match (&self.host, self.port) {
            (Host::Name(name), 80 | 443) => name.clone(),
            _ => self.to_string(),
        }
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: Host::Address(address.ip().to_canonical()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(uri: &str) -> Option<String> {
        Some(Destination::of(&uri.parse().ok()?)?.entry())
    }

    #[test]
    fn each_way_of_writing_a_destination_comes_to_one() {
        for (uri, expected) in [
            ("https://Example.ORG./a", "example.org"),
            ("example.org:443", "example.org"),
            ("http://example.org@example.com:8080/", "example.com:8080"),
            ("http://[::ffff:127.0.0.1]/", "127.0.0.1:80"),
            ("[0:0::1]:22", "[::1]:22"),
        ] {
            assert_eq!(entry(uri).as_deref(), Some(expected), "{uri}");
        }
    }

    #[test]
    fn what_a_resolver_might_read_otherwise_is_no_destination() {
        let uris = "127.1:80 2130706433:80 0x7f000001:80 0177.0.0.1:80 a..b:80 a%2eb:80 [fe80::1%25eth0]:80 \
            example.com ftp://example.com http://example.com:99999/ /path";
        for uri in uris.split_whitespace() {
            assert_eq!(entry(uri), None, "{uri}");
        }
    }
}
