//! Passing an unattended process's output on, and logging it, in constant memory.

use std::fs::{File, OpenOptions};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Frontend, Io, Stream};

/// Past this size the log starts anew, and the one before is kept as `output.log.1`.
const LOG_LIMIT: u64 = 16 << 20;
const TAIL_BYTES: usize = 4096;

/// Waits for its input to end, which it does if we die, and then logs in our place. Without it the
/// agent's next write would kill the agent too. Its stdout and stderr slots hold the pipes' read ends.
/// It cannot start a new log, so at twice the limit it goes on reading and drops the rest.
const STANDBY: &str = r#"read -r _; exec 3<&1 4<&2 >>"$0" 2>/dev/null; trap '' XFSZ; ulimit -f 65536
    log() { cat || cat >/dev/null; }; log <&3 & log <&4"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Show {
    /// Each stream as what it is.
    Both,
    /// All as status, because stdout is for the command's own answer.
    AsStatus,
    Nothing,
}

pub(super) struct Pump {
    thread: JoinHandle<(Vec<u8>, bool)>,
    finish: PipeWriter,
    standby: Child,
}

impl Pump {
    pub(super) fn start(
        log: &Path,
        frontend: Arc<dyn Frontend>,
        show: Show,
        inherit_stdin: bool,
    ) -> io::Result<(Self, Io)> {
        let ((from_stdout, stdout), (from_stderr, stderr), (finishing, finish)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut sink = Sink { log: Log::open(log), tail: Vec::new(), frontend, show };
        let mut standby = Command::new("/bin/sh");
        standby
            .args(["-c", STANDBY])
            .arg(log)
            .current_dir("/")
            .process_group(0)
            .stdin(std::process::Stdio::piped());
        let standby = standby.stdout(from_stdout.try_clone()?).stderr(from_stderr.try_clone()?).spawn()?;
        let thread = std::thread::Builder::new().spawn(move || {
            let ended =
                sink.drain(vec![(Stream::Stdout, from_stdout), (Stream::Stderr, from_stderr)], &finishing);
            (sink.tail, ended)
        })?;
        Ok((Self { thread, finish, standby }, Io::Pipes { inherit_stdin, stdout, stderr }))
    }

    /// Passes on what is left and returns the end of the output. If something still holds the
    /// pipes, such as a server that `setup` started, the standby goes on logging for it.
    pub(super) fn finish(self) -> String {
        let Self { thread, finish, mut standby } = self;
        drop(finish);
        let (tail, ended) = thread.join().unwrap_or_default();
        if ended {
            let _ = standby.kill();
            let _ = standby.wait();
        } else {
            let _ = std::thread::Builder::new().spawn(move || standby.wait());
        }
        String::from_utf8_lossy(&tail).into_owned()
    }
}

pub(super) fn earlier(log: &Path) -> PathBuf {
    log.with_added_extension("1")
}

/// A log of bounded size. A full disk costs the log, and not the agent's run, so nothing here fails.
pub(crate) struct Log {
    path: PathBuf,
    file: Option<File>,
}

impl Log {
    pub(crate) fn open(path: &Path) -> Self {
        Self { path: path.to_owned(), file: OpenOptions::new().append(true).create(true).open(path).ok() }
    }

    fn append(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        if let Ok(ours) = file.write_all(bytes).and_then(|()| file.metadata())
            && ours.len() > LOG_LIMIT
        {
            // Another agent of the session may have started the new one already.
            if std::fs::metadata(&self.path).is_ok_and(|named| named.ino() == ours.ino()) {
                let _ = std::fs::rename(&self.path, earlier(&self.path));
            }
            *self = Self::open(&self.path);
        }
    }

    pub(crate) fn append_all(&mut self, mut input: impl Read) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = input.read(&mut buffer) {
            self.append(&buffer[..count]);
        }
    }
}

struct Sink {
    log: Log,
    tail: Vec<u8>,
    frontend: Arc<dyn Frontend>,
    show: Show,
}

impl Sink {
    /// Returns whether both pipes reached their end.
    fn drain(&mut self, mut pipes: Vec<(Stream, PipeReader)>, finishing: &PipeReader) -> bool {
        // Enough reads to empty a full pipe, but not to follow a writer that never stops.
        let mut reads_left = 64;
        let mut buffer = vec![0; 1 << 16];
        while !pipes.is_empty() && reads_left > 0 {
            let descriptors = pipes.iter().map(|(_, pipe)| pipe.as_fd()).chain([finishing.as_fd()]);
            let mut polled: Vec<_> =
                descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
            match poll(&mut polled, PollTimeout::NONE) {
                Ok(_) => {}
                Err(nix::errno::Errno::EINTR) => continue,
                Err(_) => break,
            }
            let mut ready: Vec<_> = polled.iter().map(|polled| polled.any().unwrap_or(true)).collect();
            if ready.pop() == Some(true) {
                reads_left = if ready.contains(&true) { reads_left - 1 } else { 0 };
            }
            let mut ready = ready.into_iter();
            pipes.retain_mut(|(stream, pipe)| {
                match ready.next().filter(|ready| *ready).map(|_| pipe.read(&mut buffer)) {
                    Some(Ok(0)) => false,
                    Some(Ok(count)) => {
                        self.take(*stream, &buffer[..count]);
                        true
                    }
                    Some(Err(error)) => error.kind() == io::ErrorKind::Interrupted,
                    None => true,
                }
            });
        }
        pipes.is_empty()
    }

    fn take(&mut self, stream: Stream, bytes: &[u8]) {
        match self.show {
            Show::Both => self.frontend.output(stream, bytes),
            Show::AsStatus => self.frontend.output(Stream::Stderr, bytes),
            Show::Nothing => {}
        }
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.log.append(bytes);
    }
}
