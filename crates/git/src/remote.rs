//! The remotes: which is for what, where it is, and fetching from it.

use std::time::Duration;

use bstr::ByteSlice;

use crate::command::Git;
use crate::{Error, Oid, Repository, Result, branch_ref};

const USUAL_DEFAULT_BRANCHES: [&str; 2] = ["main", "master"];

fn names(repository: &Repository) -> impl Iterator<Item = &str> {
    repository.config_keys().filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url"))
}

/// `origin`, or else the first remote there is.
pub fn default(repository: &Repository) -> Option<String> {
    names(repository).find(|name| *name == "origin").or_else(|| names(repository).next()).map(str::to_owned)
}

/// Where `git push` would send work that is meant for `branch`.
pub fn for_pushing(repository: &Repository, branch: &str) -> Option<String> {
    let keys = [
        format!("branch.{branch}.pushremote"),
        "remote.pushdefault".to_owned(),
        format!("branch.{branch}.remote"),
    ];
    let configured =
        keys.iter().filter_map(|key| repository.config(key)?.to_str().ok()).find(|name| *name != ".");
    configured.map(str::to_owned).or_else(|| default(repository))
}

/// The remote that a pull request for `branch` is opened on. As for the forges' own programs, that is the
/// one which the user has chosen there, and otherwise `upstream` comes before the user's own fork.
pub fn for_pull_requests(repository: &Repository, branch: &str) -> Option<String> {
    let chosen = repository.config_keys().find_map(|key| {
        let (name, setting) = key.strip_prefix("remote.")?.rsplit_once('.')?;
        (setting.ends_with("-resolved") && repository.config(key)? == b"base").then_some(name)
    });
    let followed = followed(repository, Some(branch));
    let is_own = followed == for_pushing(repository, branch);
    let upstream = names(repository).find(|name| *name == "upstream" && is_own);
    chosen.or(upstream).map(str::to_owned).or(followed)
}

/// Each remote's name.
pub fn all(repository: &Repository) -> Vec<String> {
    names(repository).map(str::to_owned).collect()
}

/// The address that `remote` is fetched from, as the config spells it. It may hold credentials.
pub fn address(repository: &Repository, remote: &str) -> String {
    repository.config(&format!("remote.{remote}.url")).map_or(remote.into(), |url| url.to_str_lossy().into())
}

/// The same for pushing.
pub fn push_address(repository: &Repository, remote: &str) -> String {
    let own = repository.config(&format!("remote.{remote}.pushurl"));
    own.map_or_else(|| address(repository, remote), |url| url.to_str_lossy().into())
}

/// The host and the path in an address, such as `example.com` and `owner/project`. A folder has no host.
pub fn split_address(address: &str) -> (&str, &str) {
    let (authority, path) = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => address.split_once(':').filter(|(host, _)| !host.contains('/')).unwrap_or(("", address)),
    };
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    (host, path.trim_matches('/').trim_end_matches(".git"))
}

/// The remote that the user's work is based on. The `current` branch's own remote is often a fork,
/// so it counts last, unless the branch tracks one of another name.
pub fn followed(repository: &Repository, current: Option<&str>) -> Option<String> {
    let remote_of = |branch: &str| repository.config(&format!("branch.{branch}.remote"))?.to_str().ok();
    let follows_another = |branch: &&str| {
        repository
            .config(&format!("branch.{branch}.merge"))
            .is_some_and(|merge| merge != branch_ref(branch).as_bytes())
    };
    let branches = current.filter(follows_another).into_iter().chain(USUAL_DEFAULT_BRANCHES).chain(current);
    let mut candidates = branches
        .filter_map(remote_of)
        .chain(repository.config("checkout.defaultremote").and_then(|name| name.to_str().ok()));
    candidates
        .find(|name| names(repository).any(|remote| remote == *name))
        .map(str::to_owned)
        .or_else(|| default(repository))
}

/// The branch that `remote`'s HEAD names, as last seen, else `main` or `master` if it has one.
pub fn default_branch(repository: &Repository, remote: &str) -> Result<Option<String>> {
    let prefix = format!("refs/remotes/{remote}/");
    let head = repository
        .git("symbolic-ref --quiet")
        .arg(format!("{prefix}HEAD"))
        .run_optional()?
        .unwrap_or_default();
    let head = head.trim_ascii().to_str_lossy();
    for branch in head.strip_prefix(&prefix).into_iter().chain(USUAL_DEFAULT_BRANCHES) {
        if repository.read_ref(&format!("{prefix}{branch}"))?.is_some() {
            return Ok(Some(branch.to_owned()));
        }
    }
    Ok(None)
}

/// Updates the remote-tracking branches, and returns the remote's default branch if the remote names
/// one. Each step is given up after `limit`.
pub fn fetch(repository: &Repository, remote: &str, limit: Duration) -> Result<Option<String>> {
    let head = head_of(repository, remote, |git| git.run_fetch_step(limit))?;
    let fetched = fetch_refs(repository, remote, None, limit);
    let Some((branch, tip)) = head else { return fetched.map(|()| None) };
    // A single-branch clone fetches no other branch by itself, and fails once its own is gone.
    let tracking = format!("refs/remotes/{remote}/{branch}");
    if repository.read_ref(&tracking)? != Some(tip) {
        fetch_refs(repository, remote, Some(&format!("+{}:{tracking}", branch_ref(&branch))), limit)?;
    }
    Ok(Some(branch))
}

/// The branch that `remote`'s HEAD names now, with its tip. `run` runs the command.
pub(crate) fn head_of(
    repository: &Repository,
    remote: &str,
    run: impl Fn(Git) -> Result<Vec<u8>>,
) -> Result<Option<(String, Oid)>> {
    let heads = run(repository.git("ls-remote --symref --").arg(remote).arg("HEAD"))?;
    let mut values = heads.lines().filter_map(|line| line.strip_suffix(b"\tHEAD"));
    let branch = values.next().and_then(|value| value.strip_prefix(b"ref: refs/heads/")?.to_str().ok());
    Ok(branch.map(str::to_owned).zip(values.next().map(Oid::parse).transpose()?))
}

fn fetch_refs(repository: &Repository, remote: &str, refspec: Option<&str>, limit: Duration) -> Result<()> {
    fetch_with(repository, remote, refspec, |git| git.run_fetch_step(limit))
}

/// Fetches, with `run` running the command.
pub(crate) fn fetch_with(
    repository: &Repository,
    remote: &str,
    refspec: Option<&str>,
    run: impl Fn(Git) -> Result<Vec<u8>>,
) -> Result<()> {
    let options =
        "fetch --quiet --no-tags --no-write-fetch-head --no-auto-maintenance --no-recurse-submodules --";
    let fetch = || run(repository.git(options).arg(remote).args(refspec)).map(drop);
    match fetch() {
        // Another fetch, such as an editor's, has moved the same branch.
        Err(Error::Failed { message, .. }) if message.contains("cannot lock ref") => fetch(),
        fetched => fetched,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_an_address_has_its_host_and_path() {
        for (address, host, path) in [
            ("https://me:s3cr@t@example.com:8443/own/project.git/", "example.com", "own/project"),
            ("git@example.com:group/sub/project.git", "example.com", "group/sub/project"),
            ("ssh://git@example.com:22/own/project", "example.com", "own/project"),
            ("/srv/a:b/project.git", "", "srv/a:b/project"),
        ] {
            assert_eq!(super::split_address(address), (host, path));
        }
    }
}
