//! The project's hooks: files in a folder and, since git 2.54, commands in the config.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::no_hooks::configured;
use crate::{Oid, Repository};

/// The hooks that stand between an agent and a bad commit.
const COMMIT_HOOKS: &[&str] = &["commit-msg", "pre-commit", "pre-push", "prepare-commit-msg"];

#[doc(hidden)]
impl Repository {
    /// `core.hooksPath`. A relative one counts from the top of each checkout.
    pub fn hooks_path(&self) -> Option<PathBuf> {
        self.config_path("core.hookspath")
    }

    /// The folders that the project's hooks may be in.
    pub fn hook_folders(&self) -> impl Iterator<Item = PathBuf> {
        let configured = self.hooks_path().map(|path| self.root().join(path));
        [self.common_dir().join("hooks")].into_iter().chain(configured)
    }

    /// The names of the hook files that check a commit or a push made in `work_tree`.
    pub fn commit_hooks(&self, work_tree: &Path) -> Vec<PathBuf> {
        let folder =
            self.hooks_path().map_or_else(|| self.common_dir().join("hooks"), |path| work_tree.join(path));
        let is_program = |name: &str| {
            folder.join(name).metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
        };
        COMMIT_HOOKS.iter().filter(|name| is_program(name)).map(PathBuf::from).collect()
    }

    /// The names of the hooks that the config defines.
    pub fn configured_hooks(&self) -> impl Iterator<Item = &str> {
        configured(self.config_keys())
    }

    /// The command that runs the `post-checkout` hook as after a clone; `None` if there surely is none.
    pub fn post_checkout_hook(&self, commit: Oid) -> Option<Vec<String>> {
        let installed = self.hooks_path().is_some()
            || self.configured_hooks().next().is_some()
            || self.common_dir().join("hooks/post-checkout").exists();
        let arguments =
            format!("git hook run --ignore-missing post-checkout -- {} {commit} 1", self.hash_kind().null());
        installed.then(|| arguments.split(' ').map(str::to_owned).collect())
    }
}
