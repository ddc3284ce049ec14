//! Writing to stdout and stderr.
//!
//! A closed pipe or a lost terminal must not end a session half-way, so write errors are dropped.

use std::io::{IsTerminal, Write, stdout};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::text::{self, printable, printable_json};

pub(crate) fn print_bytes(bytes: &[u8]) {
    let _ = try_print(bytes);
}

/// Prints on stdout, for a caller that must know when nobody reads any more.
pub(super) fn try_print(bytes: &[u8]) -> std::io::Result<()> {
    let mut stdout = stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

pub(crate) fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    print_bytes(format!("{}\n", printable_json(&json)).as_bytes());
}

/// Prints styled lines on stdout.
pub(crate) fn answer(text: &str) {
    let _ = anstream::stdout().write_all(format!("{}\n", printable(text)).as_bytes());
}

/// Prints styled lines on stderr, as they are.
pub(crate) fn remark(text: &str) {
    let _ = anstream::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

/// Prints a path on stdout: byte for byte for a script, and escaped for a terminal.
pub(crate) fn print_path(path: &Path) {
    if stdout().is_terminal() {
        answer(&text::path(path));
    } else {
        print_bytes(&[path.as_os_str().as_bytes(), b"\n"].concat());
    }
}
