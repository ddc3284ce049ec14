//! Where an image comes from: a name to pull or a Dockerfile to build, perhaps with features on top.

use std::path::PathBuf;

use crate::settings::ImageName;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Recipe {
    Named(ImageName),
    Build(Build),
    /// One of the others, with a devcontainer's features on top.
    WithFeatures(Box<Recipe>, Features),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Features {
    /// The top of the checkout, from which the other paths start.
    pub(super) top: PathBuf,
    pub(super) file: PathBuf,
    /// `features`, and the file's other keys that bear on them.
    pub(super) keys: serde_json::Map<String, serde_json::Value>,
    /// The features that are folders of the checkout, and the lock file.
    pub(super) local: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Build {
    pub(super) dockerfile: PathBuf,
    pub(super) context: PathBuf,
    /// `NAME=value`.
    pub(super) arguments: Vec<String>,
    pub(super) target: Option<String>,
    pub(super) offline: bool,
}
