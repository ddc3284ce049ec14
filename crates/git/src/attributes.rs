//! Which paths go through a filter, according to `.gitattributes` and the config.

use std::path::Path;

use bstr::ByteSlice;

use crate::{Checkout, Repository, Result};

/// The names of the filters that can change a file on its way into git.
pub fn clean_filters(repository: &Repository) -> impl Iterator<Item = &str> {
    let keys = repository.config_keys().filter_map(|key| key.strip_prefix("filter."));
    keys.filter_map(|key| key.strip_suffix(".clean").or(key.strip_suffix(".process")))
}

/// Those of `paths` that git does not simply merge by their lines.
pub fn merged_specially<'a>(repository: &Repository, paths: &[&'a Path]) -> Result<Vec<&'a Path>> {
    if paths.is_empty()
        || repository.config("merge.default").is_some()
        || repository.config_flag("merge.renormalize")
    {
        return Ok(paths.to_vec());
    }
    let answers = repository.git_with_attributes("check-attr -z --stdin merge").input_paths(paths).run()?;
    let drivers = answers.split_str("\0").skip(2).step_by(3);
    let is_special = |driver: &[u8]| !matches!(driver, b"unspecified" | b"set" | b"text");
    Ok(paths.iter().zip(drivers).filter(|(_, driver)| is_special(driver)).map(|(path, _)| *path).collect())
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
