//! Sparse checkouts in cone mode.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::to_path;
use crate::{Checkout, Result};

/// Cone mode takes the named folders whole, and the files that lie directly in their parents.
/// An empty `cone` stands for the whole tree.
pub fn in_cone(cone: &[PathBuf], file: &Path) -> bool {
    let parent = file.parent().unwrap_or(Path::new(""));
    cone.is_empty() || cone.iter().any(|folder| file.starts_with(folder) || folder.starts_with(parent))
}

impl Checkout {
    /// The folders of its cone; empty if it has none, or its patterns are not a cone's.
    pub(crate) fn cone(&self) -> Result<Vec<PathBuf>> {
        if !self.git_dir.join("info/sparse-checkout").exists() {
            return Ok(Vec::new());
        }
        let mode = self.git("config --bool core.sparseCheckoutCone").output()?.stdout;
        let listing = self.git("sparse-checkout list").config("core.quotePath=false").output()?;
        // A quoted name would be misread, and a file would then be kept off the disk wrongly.
        if mode != b"true\n" || !listing.status.success() || listing.stdout.contains(&b'"') {
            return Ok(Vec::new());
        }
        // No tree has a `.git`, so that entry keeps a cone of top-level files only from being empty.
        Ok(listing.stdout.lines().map(to_path).chain([".git".into()]).collect())
    }
}
