//! The user's own `config.toml`. A `-c` of ours takes the place of what that says.

use std::io::read_to_string;
use std::path::Path;

use crate::config_folder::config_folder;

/// `None` if the user's config is there and cannot be understood.
pub(super) fn users() -> Option<toml::Table> {
    read(&config_folder("CODEX_HOME", ".codex")?)
}

/// The same for the one in `folder`.
pub(super) fn read(folder: &Path) -> Option<toml::Table> {
    let file = folder.join("config.toml");
    if !file.exists() {
        return Some(toml::Table::new());
    }
    strawpot_fs::open_regular(&file).and_then(read_to_string).ok()?.parse().ok()
}
