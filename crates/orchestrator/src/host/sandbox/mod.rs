//! Confinement: the host as it is, but with what belongs to the user and to strawpot read-only.
//!
//! `rules` writes the policy, and `closed` adds to it where the network is closed. Each platform's
//! module turns that into a sandbox.

pub(super) mod closed;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod policy;
mod rules;
mod shared_git;

use std::path::PathBuf;
use std::process::Command;

use self::platform::Entrance;
use super::mark::Mark;
use crate::environment::{Environment, GitDirectory, blocking};
use crate::model::StrategyResult;
use crate::project::Project;

/// Fails, saying how to mend that, unless processes can be confined here.
pub async fn require_confinement() -> StrategyResult<()> {
    blocking(probe_confinement).await
}

/// [`require_confinement`], for blocking code.
pub(crate) fn probe_confinement() -> StrategyResult<()> {
    platform::probe(false)
}

/// The same for a closed network.
pub(crate) fn probe_closed_network() -> StrategyResult<()> {
    platform::probe(true)
}

/// Whether this very process is confined in `environment`, and so cannot write its records.
pub(crate) fn is_confined_in(environment: &Environment) -> bool {
    use rustix::fs::{Access, access};
    environment.confine
        && Mark::of(environment).is_on_this_process()
        && access(&environment.home, Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
}

/// Makes the sandbox for one process of an `environment` whose network is open. This blocks.
pub(super) fn for_process(
    project: &Project,
    environment: &Environment,
    git: GitDirectory,
    report: Option<PathBuf>,
    tools_folder: Option<PathBuf>,
) -> StrategyResult<Entrance> {
    let mut policy = rules::for_environment(project, environment, git, &environment.hidden)?;
    report.iter().for_each(|file| policy.writable(file));
    tools_folder.iter().for_each(|folder| policy.show(folder));
    platform::confine(policy, &environment.home)
}

/// Tells a confined process's git what it could not find out, in addition to any settings that
/// `command` or our own variables give it this way.
pub(super) fn advise_git(command: &mut Command, environment: &Environment) {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    // The project's git directory is the user's to clean up, and cannot be from in here.
    let mut settings = vec![("gc.auto", "0"), ("maintenance.auto", "false")];
    // Else the empty folders outside the cone make git unfold its sparse index, and say so each time.
    settings
        .extend((!environment.sparse.is_empty()).then_some(("sparse.expectFilesOutsideOfPatterns", "true")));
    let given =
        command.get_envs().find(|(name, _)| *name == COUNT).and_then(|(_, count)| count.map(Into::into));
    let mut count: usize =
        given.or_else(|| std::env::var_os(COUNT)).and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
    for (key, value) in settings {
        command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
        count = count.saturating_add(1);
    }
    command.env(COUNT, count.to_string());
}
