//! The project's hooks: files in a folder and, since git 2.54, commands in the config.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::no_hooks::configured;
use crate::{Oid, Repository};

/// The hooks that stand between an agent and a bad commit.
const COMMIT_HOOKS: &[&str] = &["commit-msg", "pre-commit", "pre-push", "prepare-commit-msg"];

/// `core.hooksPath`. A relative one counts from the top of each checkout.
pub fn configured_path(repository: &Repository) -> Option<PathBuf> {
    repository.config_path("core.hookspath")
}

/// The folders that the project's hooks may be in.
pub fn folders(repository: &Repository) -> impl Iterator<Item = PathBuf> {
    let configured = configured_path(repository).map(|path| repository.root().join(path));
    [repository.common_dir().join("hooks")].into_iter().chain(configured)
}

/// The names of the hook files that check a commit or a push made in `work_tree`.
pub fn for_commits(repository: &Repository, work_tree: &Path) -> Vec<PathBuf> {
    let folder = configured_path(repository)
        .map_or_else(|| repository.common_dir().join("hooks"), |path| work_tree.join(path));
    let is_program =
        |name: &str| folder.join(name).metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
    COMMIT_HOOKS.iter().filter(|name| is_program(name)).map(PathBuf::from).collect()
}

/// The names of the hooks that the config defines.
pub fn in_config(repository: &Repository) -> impl Iterator<Item = &str> {
    configured(repository.config_keys())
}

/// The command that runs the `post-checkout` hook as after a clone; `None` if there surely is none.
pub fn post_checkout(repository: &Repository, commit: Oid) -> Option<Vec<String>> {
    let installed = configured_path(repository).is_some()
        || in_config(repository).next().is_some()
        || repository.common_dir().join("hooks/post-checkout").exists();
    let arguments = format!(
        "git hook run --ignore-missing post-checkout -- {} {commit} 1",
        repository.hash_kind().null()
    );
    installed.then(|| arguments.split(' ').map(str::to_owned).collect())
}
