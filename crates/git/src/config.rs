//! The repository's config, as git resolves it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::Result;
use crate::command::{Git, records, to_path};

#[derive(Default)]
pub(crate) struct Config {
    /// The last value of each key.
    pub(crate) values: BTreeMap<String, Vec<u8>>,
    /// The files of the `includeIf` sections whose condition holds.
    pub(crate) conditional: Vec<PathBuf>,
}

impl Config {
    pub(crate) fn read(common_dir: &Path) -> Result<Self> {
        // With hooks, or our own setting that turns them off would hide the user's.
        let git = Git::new(common_dir, "config --list -z --show-origin").with_hooks();
        let listing = git.env("GIT_DIR", common_dir).run()?;
        let (mut config, mut records, mut offered) = (Self::default(), records(&listing), None);
        while let Some((origin, record)) = records.next().zip(records.next()) {
            let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
            // An included file's settings are listed right after the line that names it.
            let file = origin.strip_prefix(b"file:").map(|file| common_dir.join(to_path(file)));
            let is_offered = |file: &PathBuf| {
                offered.as_ref().is_some_and(|(by, path): &(_, PathBuf)| {
                    *by != origin && path.file_name() == file.file_name()
                })
            };
            config
                .conditional
                .extend(file.filter(|file| is_offered(file) && *file != common_dir.join("config")));
            offered = key.starts_with(b"includeif.").then(|| (origin, to_path(value)));
            config.values.insert(key.to_str_lossy().into_owned(), value.to_vec());
        }
        Ok(config)
    }
}
