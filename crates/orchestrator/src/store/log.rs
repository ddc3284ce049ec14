//! Logs of bounded size, which several processes append to and others follow.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use strawpot_fs::{Context as _, lstat};

use super::bell::Bell;
use super::format::Record;
use crate::model::Result;
use crate::project::Home;

const OUTPUT_LIMIT: u64 = 16 << 20;
const BUFFER_SIZE: usize = 1 << 16;

/// Where a log is. Past `limit` bytes it starts anew, and the part before is kept as `NAME.1`.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) path: PathBuf,
    pub(super) limit: u64,
    /// Rung whenever the log has grown.
    pub(crate) bell: Bell,
}

impl Log {
    /// What a session's processes print. A review writes to the log of the session that it looks at.
    pub(crate) fn of_output(home: &Home, record: &Record) -> Self {
        let key = record.review_of.as_ref().unwrap_or(&record.key);
        let path = home.sessions().join(key).join("output.log");
        Self { path, limit: OUTPUT_LIMIT, bell: Bell::output(home, key) }
    }

    fn earlier_part(&self) -> PathBuf {
        self.path.with_added_extension("1")
    }

    pub(crate) fn writer(&self) -> LogWriter {
        LogWriter { log: self.clone(), file: File::options().append(true).create(true).open(&self.path).ok() }
    }

    /// Reads all that is kept of the log, and then what is added.
    pub(crate) fn reader_from_start(&self) -> LogReader {
        LogReader { path: self.path.clone(), file: File::open(self.earlier_part()).ok() }
    }

    /// Reads only what is added from now on.
    pub(super) fn reader_from_end(&self) -> Result<LogReader> {
        let mut file = File::open(&self.path).ok();
        if let Some(file) = &mut file {
            file.seek(SeekFrom::End(0)).doing("read", &self.path)?;
        }
        Ok(LogReader { path: self.path.clone(), file })
    }
}

/// A full disk costs the log, and not the agent's run, so nothing here fails.
pub(crate) struct LogWriter {
    log: Log,
    file: Option<File>,
}

impl LogWriter {
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        if let Ok(ours) = file.write_all(bytes).and_then(|()| file.metadata())
            && ours.len() > self.log.limit
        {
            // Another writer may have started the new part already.
            if std::fs::metadata(&self.log.path).is_ok_and(|named| named.ino() == ours.ino()) {
                let _ = std::fs::rename(&self.log.path, self.log.earlier_part());
            }
            *self = self.log.writer();
        }
        self.log.bell.ring();
    }

    pub(crate) fn append_all(&mut self, mut input: impl Read) {
        let mut buffer = vec![0; BUFFER_SIZE];
        while let Ok(count @ 1..) = input.read(&mut buffer) {
            self.append(&buffer[..count]);
        }
    }
}

pub(crate) struct LogReader {
    path: PathBuf,
    file: Option<File>,
}

impl LogReader {
    /// Gives `take` what has not been read yet, in pieces.
    pub(crate) fn read_new(&mut self, mut take: impl FnMut(&[u8])) -> Result<()> {
        // Asked first: once another file has the log's name, ours is complete.
        let named = lstat(&self.path)?.map(|found| found.ino());
        self.read_open_file(&mut take)?;
        let open = self.file.as_ref().and_then(|file| file.metadata().ok()).map(|file| file.ino());
        if named.is_some() && named != open {
            self.file = File::open(&self.path).ok();
            self.read_open_file(&mut take)?;
        }
        Ok(())
    }

    fn read_open_file(&mut self, take: &mut impl FnMut(&[u8])) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut buffer = vec![0; BUFFER_SIZE];
        while let count @ 1.. = file.read(&mut buffer).doing("read", &self.path)? {
            take(&buffer[..count]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_misses_nothing_when_the_log_starts_anew() {
        let folder = tempfile::tempdir().unwrap();
        let bell = Bell::events(&Home::new(folder.path().to_owned(), "hash"));
        let log = Log { path: folder.path().join("log"), limit: 4, bell };
        let mut writer = log.writer();
        writer.append(b"a");
        let mut follower = log.reader_from_end().unwrap();
        writer.append(b"bcde");
        writer.append(b"f");

        let read = |reader: &mut LogReader| {
            let mut bytes = Vec::new();
            reader.read_new(|piece| bytes.extend(piece)).unwrap();
            String::from_utf8(bytes).unwrap()
        };
        assert_eq!(read(&mut follower), "bcdef");
        assert_eq!(read(&mut follower), "");
        assert_eq!(read(&mut log.reader_from_start()), "abcdef");
        assert_eq!(std::fs::read(&log.path).unwrap(), b"f");
    }
}
