//! Counting how much of a remote agent's output is in the log, since all of it comes again after a crash.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::model::Stream;

/// For each stream. The file has the counts of the logged bytes, as eight bytes each.
pub(super) struct Tally {
    file: File,
    logged: [u64; 2],
    read: [u64; 2],
}

impl Tally {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let logged = [0, 8].map(|place| {
            let mut count = [0; 8];
            file.read_exact_at(&mut count, place).map_or(0, |()| u64::from_le_bytes(count))
        });
        Ok(Self { file, logged, read: [0; 2] })
    }

    /// Splits the next `bytes` of a stream into those that were logged before, and the rest.
    pub(super) fn split<'a>(&mut self, stream: Stream, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let index = usize::from(stream == Stream::Stderr);
        let old = self.logged[index].saturating_sub(self.read[index]).min(bytes.len() as u64);
        self.read[index] += bytes.len() as u64;
        bytes.split_at(old as usize)
    }

    /// All that was read is now in the log. A kill just before this repeats the last piece, and loses none.
    pub(super) fn note_logged(&mut self, stream: Stream) {
        let index = usize::from(stream == Stream::Stderr);
        if self.read[index] > self.logged[index] {
            self.logged[index] = self.read[index];
            let _ = self.file.write_all_at(&self.logged[index].to_le_bytes(), 8 * index as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_reading_skips_what_was_logged_of_each_stream() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Tally::open(&folder.path().join("tally")).unwrap();
        let mut first = open();
        first.split(Stream::Stderr, b"abc");
        first.note_logged(Stream::Stderr);
        first.split(Stream::Stdout, b"never logged");

        let mut second = open();
        assert_eq!(second.split(Stream::Stdout, b"ne"), (&b""[..], &b"ne"[..]));
        assert_eq!(second.split(Stream::Stderr, b"ab"), (&b"ab"[..], &b""[..]));
        second.note_logged(Stream::Stderr);
        assert_eq!(second.split(Stream::Stderr, b"cde"), (&b"c"[..], &b"de"[..]));
    }
}
