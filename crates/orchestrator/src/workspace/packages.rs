//! Where `node_modules` and a Python environment keep their packages.

use std::path::{Path, PathBuf};

use strawpot_fs::{Result, children};

/// The folders at and below `dependencies` that change when a package is added or removed.
pub(super) fn folders(dependencies: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = site_packages(dependencies)?;
    folders.extend(children(dependencies)?.into_iter().filter(|entry| is_scope(entry)));
    folders.push(dependencies.to_owned());
    Ok(folders)
}

/// One for each version of Python.
pub(super) fn site_packages(venv: &Path) -> Result<Vec<PathBuf>> {
    Ok(children(&venv.join("lib"))?.iter().map(|python| python.join("site-packages")).collect())
}

/// Whether an entry of `node_modules` is a folder of packages, such as `@types`.
pub(super) fn is_scope(entry: &Path) -> bool {
    entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"))
}
