//! Which paths go through a filter, according to `.gitattributes` and the config.

use std::path::Path;

use bstr::ByteSlice;

use crate::{Checkout, Repository, Result};

/// The names of the filters that can change a file on its way into git.
pub fn clean_filters(repository: &Repository) -> impl Iterator<Item = &str> {
    let keys = repository.config_keys().filter_map(|key| key.strip_prefix("filter."));
    keys.filter_map(|key| key.strip_suffix(".clean").or(key.strip_suffix(".process")))
}

/// For each of `paths`, whether it goes through one of `filters`.
pub(crate) fn are_filtered(checkout: &Checkout, paths: &[&Path], filters: &[&str]) -> Result<Vec<bool>> {
    if paths.is_empty() || filters.is_empty() {
        return Ok(vec![false; paths.len()]);
    }
    let answers = checkout.git("check-attr -z --stdin filter").input_paths(paths).run()?;
    // Each answer is the path, the attribute and its value.
    let names = answers.split_str("\0").skip(2).step_by(3);
    Ok(names.map(|name| filters.iter().any(|filter| filter.as_bytes() == name)).collect())
}
