//! Opening a file that someone else may have made a pipe or a device.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::libc::{O_NOCTTY, O_NONBLOCK};

/// Opens `path` for reading, unless reading might never end. `/dev/null` passes as an empty file.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let found = fs::metadata(path)?;
    let is_null = || fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == found.rdev());
    if !(found.is_file() || (found.file_type().is_char_device() && is_null())) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    // The file may have been replaced since the check.
    File::options().read(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)
}
