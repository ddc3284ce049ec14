//! Where an image comes from: a name to pull, or a Dockerfile to build.

use std::path::PathBuf;

use crate::settings::ImageName;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Recipe {
    Named(ImageName),
    Build(Build),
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
