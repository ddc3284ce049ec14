//! The user's own proxy, as `HTTPS_PROXY` and its kin name it.

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::dial::Purpose;
use super::failure::Failure;
use crate::rules::Destination;

/// A proxy that no URL is sent to, in place of one that cannot be read.
const UNREADABLE: &str = "unreadable.invalid";

pub(crate) struct Upstreams(Matcher);

impl Upstreams {
    pub(crate) fn none() -> Self {
        Self(Matcher::builder().build())
    }

    pub(crate) fn from_variables() -> Self {
        let variable = |name: &str| {
            let values =
                [name.to_lowercase(), name.to_owned()].map(|name| std::env::var_os(name).unwrap_or_default());
            values
                .into_iter()
                .find(|value| !value.is_empty())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        // The matcher would pass over such a value, and so go around the user's proxy.
        let proxy = |name| {
            let url = variable(name);
            let is_readable =
                Matcher::builder().all(&url).build().intercept(&Uri::from_static("http://a")).is_some();
            if url.is_empty() || is_readable { url } else { UNREADABLE.to_owned() }
        };
        let matcher =
            Matcher::builder().all(proxy("ALL_PROXY")).http(proxy("HTTP_PROXY")).https(proxy("HTTPS_PROXY"));
        Self(matcher.no(variable("NO_PROXY")).build())
    }

    /// `None` if `destination` is to be reached directly.
    pub(super) fn choose(
        &self,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Option<Intercept>, Failure> {
        let scheme = if purpose == Purpose::Http { "http" } else { "https" };
        let url = format!("{scheme}://{destination}")
            .parse()
            .map_err(|why| Failure::unreachable(destination, why))?;
        match self.0.intercept(&url) {
            Some(upstream) if upstream.uri().host() == Some(UNREADABLE) => {
                Err(Failure::unreachable(destination, "the variable with the user's own proxy holds no URL"))
            }
            upstream => Ok(upstream),
        }
    }
}

/// False if the variables name a proxy that cannot be gone through, such as one that speaks SOCKS.
pub fn can_use_upstream() -> bool {
    let Upstreams(matcher) = Upstreams::from_variables();
    let chosen =
        ["http://a.invalid", "https://a.invalid"].map(|url| matcher.intercept(&Uri::from_static(url)));
    chosen.iter().flatten().all(|it| it.uri().host() != Some(UNREADABLE) && Purpose::of(it.uri()).is_ok())
}
