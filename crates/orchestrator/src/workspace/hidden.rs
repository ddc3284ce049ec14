//! Keeping a link or a copy from showing what `hide` hides.

use std::path::{Path, PathBuf};

use crate::environment::Environment;

/// An environment's hidden paths, as the checkout that provides for it sees them.
pub(super) struct Hidden<'a> {
    checkout: &'a Path,
    /// Without links.
    paths: Vec<PathBuf>,
}

impl<'a> Hidden<'a> {
    pub(super) fn of(environment: &Environment, checkout: &'a Path) -> Self {
        Self { checkout, paths: environment.hidden.iter().filter_map(|it| it.canonicalize().ok()).collect() }
    }

    /// Whether `real`, a path without links, is hidden or holds something that is.
    pub(super) fn touches(&self, real: &Path) -> bool {
        // Whoever hides their home still wants what the project provides.
        let is_above_checkout = |hidden: &Path| hidden != self.checkout && self.checkout.starts_with(hidden);
        let counts = |hidden: &&PathBuf| !(is_above_checkout(hidden) && real.starts_with(self.checkout));
        self.paths.iter().filter(counts).any(|hidden| real.starts_with(hidden) || hidden.starts_with(real))
    }

    /// Those in the checkout, from its top.
    pub(super) fn in_checkout(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter_map(|path| path.strip_prefix(self.checkout).ok())
    }
}
