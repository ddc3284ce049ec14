//! `SOURCE:TARGET[:ro|rw]`, as in `docker run --volume`, but read-only unless it says otherwise.

use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::values::is_name;
use crate::paths::{HOME, WORKSPACE};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MountSource {
    Volume(String),
    Path(#[serde(with = "strawpot_fs::raw")] PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) source: MountSource,
    /// Absolute, and without `.` or `..`.
    pub(crate) target: PathBuf,
    pub(crate) writable: bool,
}

impl FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (source, target, writable) = match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [source, target] | [source, target, "ro"] if !source.is_empty() => (source, target, false),
            [source, target, "rw"] if !source.is_empty() => (source, target, true),
            _ => return Err(format!("takes \"SOURCE:TARGET\" or \"SOURCE:TARGET:rw\", not {text:?}")),
        };
        let source = if is_name(source) {
            MountSource::Volume(source.to_owned())
        } else {
            MountSource::Path(source.into())
        };
        let target = Path::new(target);
        let target =
            target.strip_prefix("~").map_or_else(|_| target.to_owned(), |rest| Path::new(HOME).join(rest));
        let target: PathBuf = target.components().collect();
        let refusal = if !target.is_absolute() || target.components().any(|part| part == Component::ParentDir)
        {
            "its target must start with / or ~/, and have no .."
        } else if [WORKSPACE, HOME].iter().any(|ours| Path::new(ours).starts_with(&target))
            || target.starts_with(Path::new(WORKSPACE).join(".git"))
        {
            "it would hide the session's own files"
        } else if target.starts_with(WORKSPACE) && matches!(source, MountSource::Path(_)) {
            "only volumes can go in /workspace; use `worktree.include` or `worktree.symlink_directories`"
        } else {
            return Ok(Self { source, target, writable });
        };
        Err(format!("cannot have {text:?}: {refusal}"))
    }
}
