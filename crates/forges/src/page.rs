//! The address of a pull request's page.

use strawpot_orchestrator::ForgeError;

/// Its parts are plain enough to go into an API's path or a program's arguments.
#[derive(Debug, PartialEq)]
pub(crate) struct Page<'a> {
    pub(crate) host: &'a str,
    /// Such as `owner/name`.
    pub(crate) project: &'a str,
    pub(crate) number: u64,
}

impl<'a> Page<'a> {
    /// `marker` stands between the project and the number.
    pub(crate) fn parse(url: &'a str, marker: &str) -> Result<Self, ForgeError> {
        let is_plain = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c) || more.contains(c))
        };
        let parse = || {
            let (host, path) =
                url.strip_prefix("https://").or(url.strip_prefix("http://"))?.split_once('/')?;
            let (project, rest) = path.split_once(marker)?;
            let number = rest.split(['/', '#', '?']).next()?.parse().ok()?;
            let is_valid = is_plain(host, ":") && is_plain(project, "/") && project.contains('/');
            is_valid.then_some(Self { host, project, number })
        };
        parse().ok_or_else(|| ForgeError::Other(format!("{url} is not the page of a pull request")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_address_with_a_project_and_a_number_is_a_page() {
        let page = Page::parse("https://git.example:8443/a/b.c/pull/12/files#x", "/pull/");
        assert_eq!(page, Ok(Page { host: "git.example:8443", project: "a/b.c", number: 12 }));
        for url in [
            "https://x/pull/1",
            "https://x/a/b/pull/new",
            "https://-x/a/b/pull/1",
            "https://x/a/b?c/pull/1",
            "a/b/pull/1",
        ] {
            assert!(Page::parse(url, "/pull/").is_err(), "{url}");
        }
    }
}
