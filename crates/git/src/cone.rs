//! Sparse checkouts in cone mode.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::to_path;
use crate::{Checkout, Result};

/// The settings for a checkout of the whole tree, whatever the user's own checkout is.
pub(crate) const FULL_CHECKOUT: &[&str] = &["core.sparseCheckout=false", "core.untrackedCache=false"];
/// The settings for a checkout of a cone, with a sparse index.
pub(crate) const SPARSE_CHECKOUT: &[&str] = &[
    "core.sparseCheckout=true",
    "core.sparseCheckoutCone=true",
    "index.sparse=true",
    "sparse.expectFilesOutsideOfPatterns=false",
    "core.untrackedCache=false",
];

/// What `git sparse-checkout set --cone` would write for these folders.
pub fn cone_patterns(cone: &[PathBuf]) -> Vec<u8> {
    let outermost =
        cone.iter().filter(|folder| !cone.iter().any(|other| other != *folder && folder.starts_with(other)));
    let whole: BTreeSet<&Path> = outermost.map(PathBuf::as_path).collect();
    let parents: BTreeSet<_> = whole.iter().flat_map(|folder| folder.ancestors().skip(1)).collect();
    let escaped = |folder: &Path| {
        let mut text = b"/".to_vec();
        for byte in folder.as_os_str().as_encoded_bytes() {
            if b"*?[\\".contains(byte) {
                text.push(b'\\');
            }
            text.push(*byte);
        }
        text
    };
    let mut patterns = b"/*\n!/*/\n".to_vec();
    for parent in parents.into_iter().filter(|parent| !parent.as_os_str().is_empty()).map(escaped) {
        patterns.extend([&parent[..], b"/\n!", &parent, b"/*/\n"].concat());
    }
    patterns.extend(whole.into_iter().flat_map(|folder| [escaped(folder), b"/\n".to_vec()].concat()));
    patterns
}

/// Whether a sparse checkout of `cone` has `file`.
///
/// Cone mode takes the named folders whole, and the files that lie directly in their parents.
/// An empty `cone` stands for the whole tree.
pub fn in_cone(cone: &[PathBuf], file: &Path) -> bool {
    let parent = file.parent().unwrap_or(Path::new(""));
    cone.is_empty() || cone.iter().any(|folder| file.starts_with(folder) || folder.starts_with(parent))
}

impl Checkout {
    /// The folders of the checkout's cone; empty if it is not sparse, or not in cone mode.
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
        // An empty list would mean the whole tree, so a cone of only top-level files needs some entry.
        // No tree has a `.git`.
        Ok(listing.stdout.lines().map(to_path).chain([".git".into()]).collect())
    }
}
