//! The repository's config, as git resolves it in the main checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::{Git, line_to_path, records, to_path};
use crate::{Repository, Result};

#[derive(Default)]
pub(crate) struct Config {
    /// The last value of each key.
    pub(crate) values: BTreeMap<String, Vec<u8>>,
    /// The files of the `includeIf` sections whose condition holds.
    pub(crate) conditional: Vec<PathBuf>,
    /// The keys whose value comes from one of those, or from the checkout's own `config.worktree`.
    pub(crate) location_dependent: BTreeSet<String>,
}

impl Config {
    /// `top` is the main checkout, which a condition may ask for, or else `common_dir`.
    pub(crate) fn read(common_dir: &Path, top: &Path) -> Result<Self> {
        let git = Git::new(top, "config --list -z --show-origin").with_hook_settings();
        let listing = git.env("GIT_DIR", common_dir).run()?;
        let mut config = Self::default();
        let mut records = records(&listing);
        let mut offered = None;
        while let Some((origin, record)) = records.next().zip(records.next()) {
            let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
            let key = key.to_str_lossy().into_owned();
            let file = origin.strip_prefix(b"file:").map(|file| top.join(to_path(file))).unwrap_or_default();
            // An included file's settings are listed right after the line that names it.
            let is_offered = offered.is_some_and(|(by, path): (_, PathBuf)| {
                by != origin && path.file_name() == file.file_name() && file != common_dir.join("config")
            });
            config.conditional.extend(is_offered.then(|| file.clone()));
            let is_conditional = config.conditional.contains(&file);
            let includes = key.starts_with("includeif.") || (is_conditional && key == "include.path");
            offered = includes.then(|| (origin, to_path(value)));
            if is_conditional || file.ends_with("config.worktree") {
                config.location_dependent.insert(key.clone());
            } else {
                config.location_dependent.remove(&key);
            }
            config.values.insert(key, value.to_vec());
        }
        crate::hooks::note_configured(config.values.keys().map(String::as_str));
        Ok(config)
    }
}

/// Each key and value of one config file, in order, without the files that it includes.
pub(crate) fn entries_of(file: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let listing = Git::new(Path::new("/"), "config --list -z --no-includes --file").arg(file).run()?;
    let entries = records(&listing).map(|record| record.split_once_str("\n").unwrap_or((record, b"true")));
    Ok(entries.map(|(key, value)| (key.to_str_lossy().into_owned(), value.to_vec())).collect())
}

/// The lines of a config file that set `key`.
pub(crate) fn setting(key: &str, value: &[u8]) -> Vec<u8> {
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match section.split_once('.') {
        Some((section, subsection)) => {
            [format!("[{section} ").as_bytes(), &quoted(subsection.as_bytes()), b"]\n"].concat()
        }
        None => format!("[{section}]\n").into_bytes(),
    };
    [header, line(name, value)].concat()
}

/// One of those lines, below its section's header.
pub(crate) fn line(name: &str, value: &[u8]) -> Vec<u8> {
    [format!("\t{name} = ").as_bytes(), &quoted(value), b"\n"].concat()
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"\"", &text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n")[..], b"\""].concat()
}

impl Repository {
    /// A config value that is a path. `None` also for an optional one that does not exist.
    pub(crate) fn config_path(&self, key: &str) -> Option<PathBuf> {
        let value = self.config(key)?;
        if !matches!(value.first(), Some(b'~' | b'%' | b':')) {
            return Some(to_path(value));
        }
        // git keeps adding forms that it expands, such as `%(prefix)/` and `:(optional)`.
        let expanded = self.git("config --type=path --get").with_hook_settings().arg(key).run_optional();
        expanded.ok().flatten().map(|line| line_to_path(&line))
    }

    /// The file that `core.<key>` names, or else the one called `default` in the user's folder for git.
    pub(crate) fn users_file(&self, key: &str, default: &str) -> PathBuf {
        if let Some(configured) = self.config_path(&format!("core.{key}")) {
            return self.root().join(configured);
        }
        let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        let folder = chosen.map(PathBuf::from).or_else(|| strawpot_fs::in_home("~/.config".as_ref()));
        folder.unwrap_or_default().join("git").join(default)
    }

    /// The keys and values of the repository's own config file, as it is now.
    #[doc(hidden)]
    pub fn own_config(&self) -> Result<Vec<(String, Vec<u8>)>> {
        entries_of(&self.common_dir().join("config"))
    }
}
