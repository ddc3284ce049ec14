//! Fixed paths in the container, and how paths of this host relate to them.

use std::path::{Path, PathBuf};

pub(crate) use strawpot_remote::{HOME, WORKSPACE};

/// Where a container with a gateway has the relay's program, and the socket that leads to the gateway.
pub(crate) const RELAY_FILES: &str = "/.strawpot/relay";
pub(crate) const LINK: &str = "/.strawpot/link";

/// Whether a folder of this host can have the same path in a container.
pub(crate) fn fits_inside(folder: &Path) -> bool {
    let is_apart = |ours: &&str| !folder.starts_with(ours) && !Path::new(ours).starts_with(folder);
    folder.to_str().is_some() && [WORKSPACE, HOME].iter().all(is_apart)
}

/// A path from the settings: absolute, below `~`, or relative to the top of the checkout.
pub(crate) fn locate(top: &Path, written: impl AsRef<Path>) -> PathBuf {
    strawpot_fs::in_home(written.as_ref()).unwrap_or_else(|| top.join(written))
}
