//! Confinement: the host as it is, but with what belongs to the user and to strawpot read-only.
//!
//! This file writes the [`Policy`]. Each platform's file turns that into a sandbox.

#[cfg_attr(target_os = "linux", path = "bubblewrap.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod policy;
mod shared_git;

use std::path::{Path, PathBuf};
use std::process::Command;

use strawpot_fs::{Context, children, lstat_within};
use strawpot_git::{Repository, hooks, ref_storage};

use self::platform::Sandbox;
use self::policy::Policy;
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
    platform::probe()
}

/// Whether this very process is confined in `environment`, and so cannot write its records.
pub(crate) fn is_confined_in(environment: &Environment) -> bool {
    use rustix::fs::{Access, access};
    environment.confine
        && Mark::of(environment).is_on_this_process()
        && access(&environment.home, Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
}

/// Makes the sandbox for one process of `environment`. This blocks.
pub(super) fn for_process(
    project: &Project,
    environment: &Environment,
    git: GitDirectory,
    report: Option<&Path>,
) -> StrategyResult<Sandbox> {
    let mut policy = Policy::default();
    policy.read_only(&environment.home);
    policy.read_only(project.root());
    environment.provisions.linked.iter().for_each(|folder| policy.read_only(folder));
    users_git_config().for_each(|path| policy.read_only(&path));
    policy.writable(&environment.path);
    report.into_iter().for_each(|file| policy.writable(file));
    if let Some(repository) = project.repository() {
        protect_repository(&mut policy, repository, environment, git)?;
        for folder in environment.outside_the_cone(repository)? {
            if make_folder(&environment.path, &folder)? {
                policy.read_only(&environment.path.join(folder));
            }
        }
    }
    Sandbox::new(policy, &environment.home)
}

/// Makes the user's checkouts, hooks and git directory read-only, except for what a commit in `git` needs.
fn protect_repository(
    policy: &mut Policy,
    repository: &Repository,
    environment: &Environment,
    mut git: GitDirectory,
) -> StrategyResult<()> {
    for checkout in repository.checkouts()? {
        if checkout.work_tree == environment.path {
            git = GitDirectory::Linked(checkout.git_dir);
        } else if !checkout.work_tree.starts_with(&environment.worktrees) {
            policy.read_only(&checkout.work_tree);
        }
    }
    // The first is the repository's own; the rest are those of others that it borrows from.
    for folder in repository.object_dirs()?.iter().skip(1) {
        policy.read_only(folder);
    }
    for folder in hooks::folders(repository).filter(|folder| folder.is_dir()) {
        let hooks = children(&folder)?.into_iter().chain([folder]);
        for real in hooks.filter_map(|path| path.canonicalize().ok()) {
            if !real.starts_with(repository.common_dir()) {
                policy.read_only(&real);
            }
        }
    }
    if let GitDirectory::Linked(git_dir) = &git {
        shared_git::allow_commits(policy, repository.common_dir(), git_dir)?;
        policy.read_only(&environment.path.join(".git"));
    } else {
        policy.read_only(&ref_storage::refs_dir(repository));
        policy.read_only(repository.common_dir());
        if let GitDirectory::Private(git_dir) = &git {
            policy.writable(git_dir);
        }
    }
    Ok(())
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

/// The host's git reads these, and would run what they name.
fn users_git_config() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = |path| variable("HOME").map(|home| home.join(path));
    let folder = variable("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(|config| config.join("git"));
    let paths = [variable("GIT_CONFIG_GLOBAL"), in_home(".gitconfig"), folder];
    // `/dev/null` is a common choice, and must stay writable.
    paths.into_iter().flatten().filter(|path| path.is_file() || path.is_dir())
}

/// Whether there is a folder at `path` afterwards. It follows no link that an earlier agent has left.
fn make_folder(root: &Path, path: &Path) -> StrategyResult<bool> {
    let is_folder = |path| Ok(lstat_within(root, path)?.is_some_and(|found| found.is_dir()));
    if is_folder(path.parent().unwrap_or(path)).is_ok_and(|is_folder| is_folder) {
        match std::fs::create_dir(root.join(path)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => made.doing("create", &root.join(path))?,
        }
    }
    is_folder(path)
}
