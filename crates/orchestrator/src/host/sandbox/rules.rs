//! What every confined process may read and write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, children, lstat_within};
use strawpot_git::{Repository, hooks, ref_storage};

use super::policy::Policy;
use super::shared_git;
use crate::environment::{Environment, GitDirectory};
use crate::model::StrategyResult;
use crate::project::Project;

/// Of the `hidden` paths it sees only what it cannot work without: its own files, and the git directory.
pub(super) fn for_environment(
    project: &Project,
    environment: &Environment,
    git: GitDirectory,
    hidden: &[PathBuf],
) -> StrategyResult<Policy> {
    let mut policy = Policy::default();
    // Sorted, so that a folder comes before what it holds.
    BTreeSet::from_iter(hidden.iter().filter_map(|path| path.canonicalize().ok()))
        .iter()
        .for_each(|path| policy.hide(path));
    if policy.hides(&environment.home) {
        policy.stand_in(&environment.home);
    } else {
        policy.read_only(&environment.home);
    }
    policy.read_only(project.root());
    environment.provisions.linked.iter().for_each(|folder| policy.show(folder));
    users_git_config().for_each(|path| policy.read_only(&path));
    policy.writable(&environment.path);
    if let Some(repository) = project.repository() {
        protect_repository(&mut policy, repository, environment, git)?;
        for folder in environment.outside_the_cone(repository)? {
            if make_folder(&environment.path, &folder)? {
                policy.read_only(&environment.path.join(folder));
            }
        }
    }
    Ok(policy)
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
        policy.show(folder);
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
        policy.show(&ref_storage::refs_dir(repository));
        policy.show(repository.common_dir());
        if let GitDirectory::Private(git_dir) = &git {
            policy.writable(git_dir);
        }
    }
    Ok(())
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
