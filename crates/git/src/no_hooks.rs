//! Keeping the project's hooks from running for strawpot's own git commands.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// The events that our own commands can raise.
const OUR_EVENTS: &[&str] = &["post-checkout", "post-index-change", "pre-auto-gc", "reference-transaction"];

/// The names of the hooks in every config that was read, since git 2.54 can only disable one by name.
///
/// Each read of a config adds to the set. None is ever removed: disabling a hook that is gone does no harm.
static CONFIGURED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The names of the hooks that these config keys define.
pub(crate) fn configured<'a>(keys: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    keys.filter_map(|key| key.strip_prefix("hook.")?.strip_suffix(".event"))
}

/// Disables the hooks that these config keys define, for all later commands.
pub(crate) fn note_configured<'a>(keys: impl Iterator<Item = &'a str>) {
    // `-c` would end the key at an equals sign.
    let names = configured(keys).filter(|name| !name.contains('=')).map(str::to_owned);
    CONFIGURED.lock().unwrap_or_else(PoisonError::into_inner).extend(names);
}

/// The `-c` settings under which git runs no hook.
pub(crate) fn disabling_settings() -> Vec<String> {
    let configured = CONFIGURED.lock().unwrap_or_else(PoisonError::into_inner);
    let names = OUR_EVENTS.iter().copied().chain(configured.iter().map(String::as_str));
    let mut settings = vec!["core.hooksPath=/dev/null".to_owned(), "core.fsmonitor=false".to_owned()];
    settings.extend(names.map(|name| format!("hook.{name}.enabled=false")));
    settings
}
