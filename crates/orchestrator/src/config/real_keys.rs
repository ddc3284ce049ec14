//! The values of the agents' keys, in order to keep them out of a session whose network is closed.

use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use memchr::memmem;

use super::catalog::Catalog;
use super::resolved::Config;
use super::secrets;

/// A shorter value is no real key, and would be found everywhere.
const SHORTEST: usize = 8;
/// A larger file is not searched.
const LARGEST_FILE: u64 = 1 << 20;
const PLACEHOLDER: &[u8] = b"withheld-by-strawpot";

#[derive(Clone, Default)]
pub(crate) struct RealKeys(Vec<Vec<u8>>);

impl std::fmt::Debug for RealKeys {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("RealKeys")
    }
}

impl RealKeys {
    /// What our own variables and `config`, which must have its secrets, give to any agent's `keys`.
    pub(crate) fn of(config: &Config, catalog: &Catalog) -> Self {
        let names: Vec<_> = config.agents.values().flat_map(|agent| &agent.provider.keys).collect();
        let ours = names.iter().filter_map(std::env::var_os).map(OsStringExt::into_vec);
        let entries = secrets::variables_in(catalog, &[], serde_json::to_value(config).unwrap_or_default());
        let configured = entries.iter().filter_map(|entry| entry.split_once('='));
        let configured = configured.filter(|(name, _)| names.iter().any(|key| key == name));
        let values = ours.chain(configured.map(|(_, value)| value.into()));
        Self(
            values.map(|value| value.trim_ascii().to_vec()).filter(|value| value.len() >= SHORTEST).collect(),
        )
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn are_in(&self, text: &[u8]) -> bool {
        self.0.iter().any(|key| memmem::find(text, key).is_some())
    }

    /// The content of `file` with a placeholder for each key. `None` if it has none, or is no small file.
    pub(crate) fn taken_out_of(&self, file: &Path) -> Option<Vec<u8>> {
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
        let mut content = Vec::new();
        strawpot_fs::open_regular(file).ok()?.take(LARGEST_FILE).read_to_end(&mut content).ok()?;
        self.are_in(&content).then(|| self.0.iter().fold(content, |content, key| without(key, &content)))
    }
}

fn without(key: &[u8], content: &[u8]) -> Vec<u8> {
    let (mut cleared, mut copied) = (Vec::new(), 0);
    for start in memmem::find_iter(content, key) {
        cleared.extend([&content[copied..start], PLACEHOLDER].concat());
        copied = start + key.len();
    }
    [&cleared, &content[copied..]].concat()
}
