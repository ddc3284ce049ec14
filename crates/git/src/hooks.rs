//! The project's hooks: files in a folder and, since git 2.54, commands in the config.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::{Oid, Repository};

/// The events that our own commands can raise.
const OUR_EVENTS: &[&str] = &["post-checkout", "post-index-change", "pre-auto-gc", "reference-transaction"];
/// The hooks that stand between an agent and a bad commit.
const COMMIT_HOOKS: &[&str] = &["commit-msg", "pre-commit", "pre-push", "prepare-commit-msg"];

/// The names of the hooks in every config that was read. git 2.54 can only turn one off by its name.
static CONFIGURED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn configured<'a>(keys: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    keys.filter_map(|key| key.strip_prefix("hook.")?.strip_suffix(".event"))
}

pub(crate) fn note_configured<'a>(keys: impl Iterator<Item = &'a str>) {
    // `-c` would end the key at an equals sign.
    let names = configured(keys).filter(|name| !name.contains('=')).map(str::to_owned);
    CONFIGURED.lock().unwrap_or_else(PoisonError::into_inner).extend(names);
}

pub(crate) fn disabling_settings() -> Vec<String> {
    let configured = CONFIGURED.lock().unwrap_or_else(PoisonError::into_inner);
    let names = OUR_EVENTS.iter().copied().chain(configured.iter().map(String::as_str));
    let disabled = names.map(|name| format!("hook.{name}.enabled=false"));
    ["core.hooksPath=/dev/null", "core.fsmonitor=false"]
        .map(str::to_owned)
        .into_iter()
        .chain(disabled)
        .collect()
}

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

    /// The hook files that check a commit or a push that is made in `work_tree`.
    pub fn commit_hooks(&self, work_tree: &Path) -> Vec<PathBuf> {
        let folder =
            self.hooks_path().map_or_else(|| self.common_dir().join("hooks"), |path| work_tree.join(path));
        let is_program = |name: &&&str| {
            folder.join(name).metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
        };
        COMMIT_HOOKS.iter().filter(is_program).map(PathBuf::from).collect()
    }

    /// The names of the hooks that the config defines.
    pub fn configured_hooks(&self) -> impl Iterator<Item = &str> {
        configured(self.config_keys())
    }

    /// The command that runs what git would run after a clone, if the repository may have any.
    pub fn post_checkout_hook(&self, commit: Oid) -> Option<Vec<String>> {
        let installed = self.hooks_path().is_some()
            || self.configured_hooks().next().is_some()
            || self.common_dir().join("hooks/post-checkout").exists();
        let arguments =
            format!("git hook run --ignore-missing post-checkout -- {} {commit} 1", self.hash_kind().null());
        installed.then(|| arguments.split(' ').map(str::to_owned).collect())
    }
}
