//! Hashing a file of any size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

pub(crate) fn add_content(digest: &mut Sha256, file: &Path) -> std::io::Result<()> {
    let (mut file, mut buffer) = (File::open(file)?, vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(()),
            count => digest.update(&buffer[..count]),
        }
    }
}
