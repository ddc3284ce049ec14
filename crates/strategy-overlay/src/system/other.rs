//! Other systems have no overlays. Choosing a driver fails there, before any of this is called.

use std::ffi::OsString;
use std::io::{self, ErrorKind::Unsupported};
use std::path::Path;

pub(crate) fn may_mount() -> bool {
    false
}

pub(crate) fn kernel_obstacle(_store: &Path) -> Option<String> {
    Some("it is not Linux".to_owned())
}

pub(crate) fn mount(_options: OsString, _target: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(crate) fn detach(_target: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(crate) fn make_whiteout(_path: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(crate) fn creator() -> String {
    String::new()
}
