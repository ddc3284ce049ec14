//! The list of hosts, and what it lets through.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::address::is_public;
use super::destination::{Destination, Host};

/// One entry of an [`AllowList`]: `example.org`, `*.example.com` or an address, each with an optional `:port`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    host: Host,
    /// Whether it stands for the names below `host`, and not for that itself.
    is_wildcard: bool,
    /// `None` for every port.
    port: Option<u16>,
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let (is_wildcard, text) = text.strip_prefix("*.").map_or((false, text), |rest| (true, rest));
        let (host, port) = match Host::parse(text) {
            Some(host) => (host, None),
            None => {
                let (host, port) = text.rsplit_once(':')?;
                (Host::parse(host)?, Some(port.parse().ok().filter(|port| *port > 0)?))
            }
        };
        (!is_wildcard || matches!(host, Host::Name(_))).then_some(Self { host, is_wildcard, port })
    }

    fn matches(&self, destination: &Destination) -> bool {
        let is_its_host = match (&self.host, &destination.host) {
            (Host::Name(parent), Host::Name(name)) if self.is_wildcard => {
                name.strip_suffix(parent).is_some_and(|front| front.ends_with('.'))
            }
            (listed, asked) => listed == asked,
        };
        is_its_host && self.port.is_none_or(|port| port == destination.port)
    }
}

impl FromStr for Rule {
    /// It completes a sentence that starts with the setting's name.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).ok_or_else(|| {
            // Whatever stands before an `@` may be a password.
            let shown = text.rsplit('@').next().unwrap_or(text);
            let host = shown.rsplit("://").next().and_then(|rest| rest.split('/').next());
            match host.filter(|_| text.contains("://")).and_then(Self::parse) {
                Some(rule) => format!("takes hosts, not URLs: write \"{rule}\""),
                None if shown != text => "takes hosts, with no login before them".to_owned(),
                None => format!(
                    "takes hosts such as \"example.org\", \"*.example.com\" or \"10.0.0.5:8080\", not {shown:?}"
                ),
            }
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

/// The hosts that may be reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AllowList(BTreeSet<Rule>);

impl AllowList {
    /// The names for loopback that mean the sandbox itself, since no rule takes them for this machine.
    pub fn own_loopback(&self) -> Vec<&'static str> {
        let is_listed = |name: &str| self.0.iter().any(|rule| Host::parse(name).as_ref() == Some(&rule.host));
        ["localhost", "127.0.0.1", "::1", "0.0.0.0"].into_iter().filter(|name| !is_listed(name)).collect()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Only what is listed may be looked up, since a lookup alone tells a stranger's server the name.
    pub(crate) fn has(&self, destination: &Destination) -> bool {
        self.0.iter().any(|rule| rule.matches(destination))
    }

    /// Whether it is listed by its whole name, or by its address and port. `localhost` counts as an address.
    pub(crate) fn has_exactly(&self, destination: &Destination) -> bool {
        let is_exact = |rule: &&Rule| match rule.host {
            Host::Name(_) if !rule.host.is_loopback() => !rule.is_wildcard,
            _ => rule.port.is_some(),
        };
        self.0.iter().filter(is_exact).any(|rule| rule.matches(destination))
    }

    /// Whether a listed host may lead to `address`. Its owner can point a name anywhere.
    pub(crate) fn admits(&self, address: SocketAddr) -> bool {
        is_public(address.ip()) || self.has(&address.into())
    }
}

impl FromIterator<Rule> for AllowList {
    fn from_iter<T: IntoIterator<Item = Rule>>(rules: T) -> Self {
        Self(rules.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &str) -> AllowList {
        entries.split(' ').map(|entry| entry.parse().unwrap()).collect()
    }

    #[test]
    fn a_rule_matches_whole_labels_and_its_own_port() {
        let list = list("Example.org. *.example.com git.test:22 10.0.0.5 [::1]:80");
        let listed = "example.org:443 example.org:1 a.example.com:80 a.b.example.com:80 git.test:22 10.0.0.5:9 [::1]:80";
        let unlisted = "www.example.org:443 xexample.org:443 example.org.test:443 example.com:80 badexample.com:80 \
            a.example.com.test:80 git.test:443 10.0.0.50:9 [::1]:81 127.0.0.1:80 localhost:80";
        for (destinations, expected) in [(listed, true), (unlisted, false)] {
            for text in destinations.split_whitespace() {
                assert_eq!(list.has(&Destination::of(&text.parse().unwrap()).unwrap()), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_wildcard_or_a_whole_address_singles_no_server_out() {
        let list = list("a.test *.b.test localhost 127.0.0.1 10.0.0.5:80");
        let is_named = |text: &&str| list.has_exactly(&Destination::of(&text.parse().unwrap()).unwrap());
        let asked = ["a.test:8", "x.b.test:443", "localhost:80", "127.0.0.1:80", "10.0.0.5:80"];
        assert_eq!(Vec::from_iter(asked.into_iter().filter(is_named)), ["a.test:8", "10.0.0.5:80"]);
    }

    #[test]
    fn an_address_of_ones_own_networks_must_be_listed_as_an_address() {
        let list = list("localhost *.internal 10.0.0.5:443 192.168.0.1");
        for (address, expected) in [
            ("1.1.1.1:443", true),
            ("10.0.0.5:443", true),
            ("[::ffff:10.0.0.5]:443", true),
            ("192.168.0.1:9", true),
            ("10.0.0.5:22", false),
            ("127.0.0.1:80", false),
            ("[::1]:80", false),
            ("169.254.169.254:80", false),
        ] {
            assert_eq!(list.admits(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn an_entry_is_read_back_as_it_is_written_or_refused_with_advice() {
        for entry in ["example.org", "*.example.com:8443", "[::1]", "[::1]:80", "10.0.0.5:1"] {
            assert_eq!(entry.parse::<Rule>().unwrap().to_string(), entry);
        }
        for entry in
            ["", "*", "*.", "a.*.b", "*a.b", "*.1.2.3.4", "a:0", "a:65536", "a:", "a b", "10.0.0.0/8", "é.fr"]
        {
            assert!(entry.parse::<Rule>().unwrap_err().starts_with("takes hosts such as"), "{entry}");
        }
        let advice = "https://me:hunter2@example.org:8443/api".parse::<Rule>().unwrap_err();
        assert_eq!(advice, "takes hosts, not URLs: write \"example.org:8443\"");
    }

    #[test]
    fn loopback_is_the_sandboxs_own_unless_it_is_listed() {
        assert_eq!(list("example.org").own_loopback(), ["localhost", "127.0.0.1", "::1", "0.0.0.0"]);
        assert_eq!(list("127.0.0.1:5432").own_loopback(), ["localhost", "::1", "0.0.0.0"]);
    }
}
