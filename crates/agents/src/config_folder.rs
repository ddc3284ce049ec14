//! Where an agent on this machine keeps its own files.

use std::path::PathBuf;

/// The folder that `variable` names, or else `default` in the user's HOME.
pub(crate) fn config_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)))
}
