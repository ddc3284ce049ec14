//! Finding the agents' keys, in order to keep them out of a session whose network is closed.

use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use memchr::memmem;

use super::catalog::Catalog;
use super::resolved::Config;
use super::secrets;

/// A shorter value is no real key, and would be found everywhere.
const SHORTEST: usize = 8;
/// A shorter word with a key's prefix is an example.
const SHORTEST_BY_PREFIX: usize = 40;
/// A larger file is not searched.
const LARGEST_FILE: u64 = 1 << 20;
const PLACEHOLDER: &[u8] = b"withheld-by-strawpot";

#[derive(Clone, Default)]
pub(crate) struct RealKeys {
    values: Vec<Vec<u8>>,
    /// For a key that is only in a file, as a saved login's is.
    prefixes: Vec<String>,
}

impl std::fmt::Debug for RealKeys {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("RealKeys")
    }
}

impl RealKeys {
    /// What our own variables and `config`, which must have its secrets, give to any agent's `keys`.
    pub(crate) fn of(config: &Config, catalog: &Catalog) -> Self {
        let names = config.providers_with_keys().flat_map(|it| &it.keys);
        let ours = names.filter_map(std::env::var_os).map(OsStringExt::into_vec);
        let entries = secrets::variables_in(catalog, &[], serde_json::to_value(config).unwrap_or_default());
        let configured = entries.iter().filter_map(|entry| entry.split_once('='));
        let configured = configured.filter(|(name, _)| config.is_key_variable(name.as_ref()));
        let values = ours.chain(configured.map(|(_, value)| value.into())).map(|it| it.trim_ascii().to_vec());
        Self {
            values: values.filter(|value| value.len() >= SHORTEST).collect(),
            prefixes: config.providers_with_keys().flat_map(|it| it.key_prefixes.clone()).collect(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.prefixes.is_empty()
    }

    pub(crate) fn are_in(&self, text: &[u8]) -> bool {
        !self.places_in(text).is_empty()
    }

    /// The content of `file` with a placeholder for each key. `None` if it has none, or is no small file.
    pub(crate) fn taken_out_of(&self, file: &Path) -> Option<Vec<u8>> {
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
        let mut content = Vec::new();
        strawpot_fs::open_regular(file).ok()?.take(LARGEST_FILE).read_to_end(&mut content).ok()?;
        self.are_in(&content).then(|| self.with_placeholders(&content))
    }

    fn with_placeholders(&self, text: &[u8]) -> Vec<u8> {
        let (mut cleared, mut copied) = (Vec::new(), 0);
        for place in self.places_in(text) {
            if let Some(before) = text.get(copied..place.start) {
                cleared.extend([before, PLACEHOLDER].concat());
            }
            copied = copied.max(place.end);
        }
        [&cleared, &text[copied..]].concat()
    }

    /// Where `text` has a key, sorted by start. Two places may overlap.
    fn places_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for value in &self.values {
            places.extend(memmem::find_iter(text, value).map(|start| start..start + value.len()));
        }
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        for prefix in &self.prefixes {
            let starts = memmem::find_iter(text, prefix)
                .filter(|start| !text[..*start].last().is_some_and(is_in_word));
            let words = starts
                .map(|start| start..start + text[start..].iter().take_while(|it| is_in_word(it)).count());
            places.extend(words.filter(|word| word.len() >= SHORTEST_BY_PREFIX));
        }
        places.sort_by_key(|place| place.start);
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_by_its_value_or_as_a_long_word_with_its_prefix() {
        let long = format!("sk-a-{}", "x_9-".repeat(10));
        let keys =
            RealKeys { values: vec![b"my.value".into(), long[..20].into()], prefixes: vec!["sk-a-".into()] };
        let other = long.replace('x', "y");
        let text = format!("amy.valuez '{long}' {other}\nsk-a-your-key-here ta{other}");
        assert_eq!(
            String::from_utf8(keys.with_placeholders(text.as_bytes()))
                .unwrap()
                .replace("withheld-by-strawpot", "*"),
            format!("a*z '*' *\nsk-a-your-key-here ta{other}")
        );
    }
}
