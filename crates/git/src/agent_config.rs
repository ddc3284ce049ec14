//! What git must be told in a session, so that it commits there as it would in the project, and safely.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use bstr::ByteSlice;

use crate::Repository;
use crate::config::setting;

const FIXED_SETTINGS: &[(&str, &str)] = &[
    // Without these, a power cut leaves a branch that names empty objects.
    ("core.fsync", "loose-object,reference,index"),
    ("core.fsyncMethod", "batch"),
    // Maintenance would run in the background, be stopped with the session, and leave its lock for good.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // A reftable has one lock for all agents, and git would wait only a tenth of a second for it.
    ("reftable.lockTimeout", "5000"),
];
/// The keys that decide who commits, what and how. Other keys can hold secrets, and are not copied.
const COMMIT_KEY_PREFIXES: &[&str] = &[
    "author.",
    "commit.",
    "committer.",
    "core.",
    "diff.",
    "filter.",
    "gpg.",
    "i18n.",
    "merge.",
    "rebase.",
    "tag.",
    "user.",
];
/// The keys that describe one checkout, and must not be copied to another.
const CHECKOUT_KEY_PREFIXES: &[&str] = &["core.bare", "core.sparse", "core.worktree"];

/// An agent's settings, as the text of a config file. The user's are only of use `on_this_host`.
pub(crate) fn settings(repository: &Repository, on_this_host: bool) -> Vec<u8> {
    let fixed = FIXED_SETTINGS.iter().map(|(key, value)| (*key, value.as_bytes()));
    let has_prefix = |prefixes: &[&str], key: &str| prefixes.iter().any(|prefix| key.starts_with(prefix));
    let is_wanted = |key: &&str| {
        on_this_host && has_prefix(COMMIT_KEY_PREFIXES, key) && !has_prefix(CHECKOUT_KEY_PREFIXES, key)
    };
    let copied = repository
        .location_dependent_keys()
        .filter(is_wanted)
        .filter_map(|key| Some((key, repository.config(key)?)));
    copied.chain(fixed).flat_map(|(key, value)| setting(key, value)).collect()
}

/// An entry for `GIT_CONFIG_PARAMETERS` that makes git include `file` in the project's linked
/// worktrees. Those cannot have a config of their own, and no other repository may be affected.
pub(crate) fn include_in_worktrees(repository: &Repository, file: &Path) -> OsString {
    let mut key = b"includeIf.gitdir:".to_vec();
    for byte in repository.common_dir().as_os_str().as_bytes() {
        if b"*?[\\".contains(byte) {
            key.push(b'\\');
        }
        // A key cannot hold a newline, but a pattern can match one.
        key.push(if *byte == b'\n' { b'?' } else { *byte });
    }
    key.extend(b"/worktrees/.path");
    let quoted = |text: &[u8]| [b"'", &text.replace("'", "'\\''")[..], b"'"].concat();
    OsString::from_vec([quoted(&key), quoted(file.as_os_str().as_bytes())].join(&b'='))
}
