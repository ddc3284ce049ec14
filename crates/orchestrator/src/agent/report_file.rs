//! Reading what an agent appends to `STRAWPOT_REPORT`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::lines::{Lines, Piece};

const LONGEST_LINE: usize = 1 << 20;
/// Of what has been added between two looks, this much is read at each end. The middle is passed over.
const BACKLOG_END: u64 = 2 << 20;

/// The file stays open, so it does not matter what the agent puts in its place.
pub(super) struct ReportFile {
    path: PathBuf,
    file: File,
    lines: Lines,
}

impl ReportFile {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        Ok(Self { path: path.to_owned(), file, lines: Lines::new(LONGEST_LINE) })
    }

    /// For the file of a run whose strawpot has died.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = strawpot_fs::open_regular(path)?;
        Ok(Self { path: path.to_owned(), file, lines: Lines::new(LONGEST_LINE) })
    }

    /// Gives `take` each new line that is JSON. What cannot be read is passed over.
    pub(super) fn read_new(&mut self, mut take: impl FnMut(&Value)) {
        let mut parse = |line: &[u8]| serde_json::from_slice(line).iter().for_each(&mut take);
        let bytes = self.new_bytes().unwrap_or_default();
        self.lines.push(&bytes, |piece| {
            if let Piece::Line(line) = piece {
                parse(&line);
            }
        });
        // A whole object counts before its line break, which may never come.
        if !bytes.is_empty() && self.lines.unfinished().ends_with(b"}") {
            parse(self.lines.unfinished());
        }
    }

    fn new_bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len();
        if length < self.file.stream_position()? {
            // The agent has written with `>`.
            self.file.rewind()?;
            self.lines = Lines::new(LONGEST_LINE);
        }
        let mut bytes = Vec::new();
        (&self.file).take(BACKLOG_END).read_to_end(&mut bytes)?;
        if length.saturating_sub(BACKLOG_END) > self.file.stream_position()? {
            self.file.seek(SeekFrom::Start(length - BACKLOG_END))?;
            bytes.push(b'\n');
        }
        (&self.file).take(BACKLOG_END).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// What counts has been taken from it, and the rest may be large or hold secrets.
impl Drop for ReportFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
