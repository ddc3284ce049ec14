//! Exchanging the stand-in that a sandbox holds for the real key, on the way to that key's provider.

use std::fmt;
use std::str::FromStr;

use hyper::header::HeaderValue;
use hyper::{Method, Request, Uri};
use serde::{Deserialize, Serialize};

use super::dial::Purpose;
use super::failure::Failure;
use crate::rules::{AllowList, Destination};

/// Where providers take a key. In any other header, an error message might quote it back.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// A provider's key, and what a sandbox has in its place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    /// Worth nothing but at this proxy.
    pub stand_in: String,
    /// The real one.
    pub secret: String,
    /// The only place that it is sent to.
    pub provider: BaseUrl,
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key")
    }
}

/// A URL that the paths of requests are added to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BaseUrl {
    url: Uri,
    destination: Destination,
}

impl BaseUrl {
    /// The entry of an allow-list for its host and port.
    pub fn entry(&self) -> String {
        self.destination.entry()
    }

    /// Whether `hosts` has its server by its whole name, or by its address and port. A wider entry may also
    /// cover a stranger's server, or the sandbox's own.
    pub fn is_listed_exactly(&self, hosts: &AllowList) -> bool {
        hosts.has_exactly(&self.destination)
    }

    pub(super) fn destination(&self) -> &Destination {
        &self.destination
    }

    pub(super) fn purpose(&self) -> Purpose {
        Purpose::of(&self.url).unwrap_or(Purpose::Https)
    }

    /// `listed`, and its own host.
    pub(super) fn hosts(&self, listed: &AllowList) -> AllowList {
        let mut hosts: AllowList = self.destination.to_string().parse().into_iter().collect();
        hosts.add(listed.clone());
        hosts
    }

    fn join(&self, request: &Uri) -> Option<Uri> {
        let path =
            request.path().to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
        // The server may have other tenants above the base.
        if !path.starts_with('/') || path.split(['/', '\\', ';']).any(|name| name == "..") {
            return None;
        }
        format!("{}{}", self.url.to_string().trim_end_matches('/'), request.path_and_query()?).parse().ok()
    }
}

impl FromStr for BaseUrl {
    /// It completes a sentence that starts with the setting's name, and quotes nothing: a URL can hold a secret.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_base = |url: &Uri| Purpose::of(url).is_ok() && url.query().is_none() && !text.contains('@');
        let url = text.trim().parse().ok().filter(is_base);
        url.and_then(|url| Some(Self { destination: Destination::of(&url)?, url }))
            .ok_or_else(|| "must be an http or https URL, with no login and no query".to_owned())
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<BaseUrl> for String {
    fn from(base: BaseUrl) -> Self {
        base.url.to_string()
    }
}

/// Puts the real keys into `request`, and aims it at their provider. The client has no say in where that is.
pub(super) fn exchange<'a, T>(keys: &'a [Key], request: &mut Request<T>) -> Result<&'a BaseUrl, Failure> {
    if request.method() == Method::TRACE {
        return Err(Failure::Malformed("TRACE would send the key back"));
    }
    let mut provider: Option<&BaseUrl> = None;
    for name in KEY_HEADERS {
        let Some(value) = request.headers().get(name).and_then(|value| value.to_str().ok()) else { continue };
        let (scheme, token) = value.strip_prefix("Bearer ").map_or(("", value), |token| ("Bearer ", token));
        let Some(key) = keys.iter().find(|key| key.stand_in == token) else { continue };
        if provider.get_or_insert(&key.provider).url != key.provider.url {
            return Err(Failure::Malformed("it has the keys of two providers"));
        }
        let real = HeaderValue::from_str(&format!("{scheme}{}", key.secret));
        request.headers_mut().insert(name, real.map_err(|_| Failure::Malformed("the real key is damaged"))?);
    }
    let provider = provider.ok_or(Failure::NoKey)?;
    *request.uri_mut() =
        provider.join(request.uri()).ok_or(Failure::Malformed("its path leaves the base URL"))?;
    Ok(provider)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The request as it would leave, or the failure.
    fn exchanged(method: &str, path: &str, headers: &[(&str, &str)]) -> String {
        let key = |name: &str, url: &str| Key {
            stand_in: format!("stand-in-{name}"),
            secret: format!("real-{name}"),
            provider: url.parse().unwrap(),
        };
        let keys = [key("a", "https://a.test"), key("b", "http://b.test:8080/v1/")];
        let request = Request::builder().method(method).uri(path);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut request = request.body(()).unwrap();
        match exchange(&keys, &mut request) {
            Ok(_) => format!("{} {:?}", request.uri(), request.headers()),
            Err(failure) => failure.to_string(),
        }
    }

    #[test]
    fn a_stand_in_becomes_its_key_only_where_a_key_belongs() {
        assert_eq!(
            exchanged("POST", "/v1/m?q", &[("x-api-key", "stand-in-a"), ("x-echo", "stand-in-a")]),
            r#"https://a.test/v1/m?q {"x-api-key": "real-a", "x-echo": "stand-in-a"}"#
        );
        assert_eq!(
            exchanged("GET", "//a.test/x", &[("authorization", "Bearer stand-in-b")]),
            r#"http://b.test:8080/v1//a.test/x {"authorization": "Bearer real-b"}"#
        );
    }

    #[test]
    fn a_key_cannot_be_sent_elsewhere_or_asked_back() {
        let (a, b) = (("x-api-key", "stand-in-a"), ("authorization", "Bearer stand-in-b"));
        for (method, path, headers, why) in [
            ("GET", "/", &[][..], "has no key"),
            ("GET", "/", &[("x-api-key", "stand-in-ab")], "has no key"),
            ("GET", "/", &[a, b], "two providers"),
            ("TRACE", "/", &[a], "TRACE"),
            ("GET", "/../other", &[b], "leaves the base"),
            ("GET", "/x/%2E%2e%2Fother", &[b], "leaves the base"),
            ("OPTIONS", "*", &[a], "leaves the base"),
        ] {
            assert!(exchanged(method, path, headers).contains(why), "{method} {path}");
        }
    }
}
