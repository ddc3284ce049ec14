//! The programs that the user has chosen for git. Each is a piece of a shell line.

use std::ffi::OsString;

use crate::command::line_to_path;
use crate::{Repository, Result};

/// The pager; `None` if the user wants none.
pub fn pager(repository: &Repository) -> Result<Option<OsString>> {
    let pager = line_to_path(&repository.git("var GIT_PAGER").run()?).into_os_string();
    let is_off = repository.config("pager.diff").is_some_and(|value| value == b"false");
    Ok(Some(pager).filter(|pager| !is_off && !pager.is_empty() && pager != "cat"))
}

/// The editor; `None` if none is set and the terminal is too plain for git's default.
pub fn editor(repository: &Repository) -> Option<OsString> {
    Some(line_to_path(&repository.git("var GIT_EDITOR").run().ok()?).into_os_string())
}
