//! The repository's config, as git resolves it in the main checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::Result;
use crate::command::{Git, records, to_path};

#[derive(Clone, Default)]
pub(crate) struct Config {
    /// The last value of each key.
    pub(crate) values: BTreeMap<String, Vec<u8>>,
    /// The files of the `includeIf` sections whose condition holds.
    pub(crate) conditional: Vec<PathBuf>,
    /// The keys whose value comes from one of those files, or from the checkout's own `config.worktree`.
    pub(crate) location_dependent: BTreeSet<String>,
}

impl Config {
    /// Runs `git config` in `top`: the main checkout, which an `includeIf` may ask for, or else `common_dir`.
    pub(crate) fn read(common_dir: &Path, top: &Path) -> Result<Self> {
        let git = Git::new(top, "config --list -z --show-origin").with_hook_settings();
        let listing = git.env("GIT_DIR", common_dir).run()?;
        let mut config = Self::default();
        let mut records = records(&listing);
        // The origin and value of the previous line, if that was a conditional include.
        let mut pending_include = None;
        while let Some((origin, record)) = records.next().zip(records.next()) {
            let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
            let key = key.to_str_lossy().into_owned();
            let file = origin.strip_prefix(b"file:").map(|file| top.join(to_path(file))).unwrap_or_default();
            // An included file's settings are listed right after the line that names it.
            let starts_included_file = pending_include.is_some_and(|(includer, path): (_, PathBuf)| {
                includer != origin
                    && path.file_name() == file.file_name()
                    && file != common_dir.join("config")
            });
            if starts_included_file {
                config.conditional.push(file.clone());
            }
            let is_conditional = config.conditional.contains(&file);
            let includes = key.starts_with("includeif.") || (is_conditional && key == "include.path");
            pending_include = includes.then(|| (origin, to_path(value)));
            if is_conditional || file.ends_with("config.worktree") {
                config.location_dependent.insert(key.clone());
            } else {
                config.location_dependent.remove(&key);
            }
            config.values.insert(key, value.to_vec());
        }
        crate::no_hooks::note_configured(config.values.keys().map(String::as_str));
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

/// The line that sets `name`, for use below its section's header.
pub(crate) fn line(name: &str, value: &[u8]) -> Vec<u8> {
    [format!("\t{name} = ").as_bytes(), &quoted(value), b"\n"].concat()
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"\"", &text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n")[..], b"\""].concat()
}
