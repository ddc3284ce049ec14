//! The project's hooks: files in a folder and, since git 2.54, commands in the config.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{children, copy_tree, make_room};

use crate::no_hooks::configured;
use crate::{Oid, Repository, Result};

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

/// The folder that git takes hooks from in `work_tree`.
fn folder_in(repository: &Repository, work_tree: &Path) -> PathBuf {
    configured_path(repository)
        .map_or_else(|| repository.common_dir().join("hooks"), |path| work_tree.join(path))
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
}

/// The names of the hook files that check a commit or a push made in `work_tree`.
pub fn for_commits(repository: &Repository, work_tree: &Path) -> Vec<PathBuf> {
    let folder = folder_in(repository, work_tree);
    COMMIT_HOOKS.iter().filter(|name| is_program(&folder.join(name))).map(PathBuf::from).collect()
}

/// Those of `events` for which git would run a hook in `work_tree`. The one that Git LFS installs checks nothing.
pub fn that_check<'a>(repository: &Repository, work_tree: &Path, events: &[&'a str]) -> Result<Vec<&'a str>> {
    let mut configured = Vec::new();
    if in_config(repository).next().is_some() {
        let git = repository.git(r"config --get-regexp ^hook\..*\.event$").with_hook_settings();
        configured = git.run_optional()?.unwrap_or_default();
    }
    let folder = folder_in(repository, work_tree);
    let has_hook = |event: &&str| {
        let file = folder.join(event);
        (is_program(&file) && !only_runs_lfs(&file))
            || configured.lines().any(|line| line.ends_with_str(format!(" {event}")))
    };
    Ok(events.iter().copied().filter(has_hook).collect())
}

fn only_runs_lfs(hook: &Path) -> bool {
    let text = std::fs::read(hook).unwrap_or_default();
    let mut lines = text.lines().skip(1).filter(|line| !line.is_empty()).peekable();
    lines.peek().is_some()
        && lines.all(|line| line.starts_with(b"command -v git-lfs") || line == br#"git lfs pre-push "$@""#)
}

/// Whether `git push` would upload files to Git LFS, by its hook.
pub(crate) fn uploads_to_lfs(repository: &Repository) -> bool {
    let has_stored_files = repository.common_dir().join("lfs/objects").is_dir();
    (has_stored_files || repository.config("lfs.storage").is_some())
        && repository.config_keys().any(|key| key.starts_with("filter.lfs."))
}

/// Gives a fresh checkout at `top` the hooks that it lacks and the checkout `source` has. `git_dir` is that of one
/// which cannot see this machine. A relative `core.hooksPath` must still be named to git there.
pub fn copy_into(repository: &Repository, source: &Path, top: &Path, git_dir: Option<&Path>) -> Result<()> {
    let is_inside = |path: &PathBuf| path.is_relative() && path.iter().all(|name| name != "..");
    let (root, folder) = match (configured_path(repository).filter(is_inside), git_dir) {
        (Some(relative), _) => (top, relative),
        (None, Some(git_dir)) => (git_dir, "hooks".into()),
        (None, None) => return Ok(()),
    };
    for hook in children(&folder_in(repository, source))? {
        let copy = folder.join(hook.file_name().unwrap_or_default());
        if let Ok(original) = hook.canonicalize()
            && make_room(root, &copy)?
        {
            copy_tree(&original, &root.join(copy))?;
        }
    }
    Ok(())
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
