//! Passing an unattended process's output on, and logging it, in constant memory.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::tally::Tally;
use super::translator::Translator;
use crate::environment::Io;
use crate::model::{Frontend, Stream};
use crate::store::log::{Log, LogWriter};

const TAIL_BYTES: usize = 4096;
const ANSWER_BYTES: usize = 1 << 20;

/// This shell waits for its input to end, as happens if we die, and then logs in our place. Without it the
/// agent's next write would kill the agent too. Its stdout and stderr slots hold the pipes' read ends.
/// It cannot start a new log, so at twice the limit it goes on reading and drops the rest.
const STANDBY: &str = r#"read -r _; exec 3<&1 4<&2 >>"$0" 2>/dev/null; trap '' XFSZ; ulimit -f 65536
    log() { cat || cat >/dev/null; }; log <&3 & log <&4"#;

/// What the frontend gets of the output. The log gets all of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Show {
    /// Each stream as what it is.
    Both,
    /// All as status, because stdout is for the command's own answer.
    AsStatus,
    Nothing,
    /// Nothing, and nor does the log: it is an answer for the caller.
    ToCaller,
}

/// A thread that reads a process's output, and a shell that takes over from it if we die.
pub(super) struct Pump {
    /// Also returns whether both pipes have ended.
    thread: JoinHandle<(Sink, bool)>,
    /// Closing this tells the thread to stop.
    finish: PipeWriter,
    /// Output that has a tally is kept elsewhere, and needs none.
    standby: Option<Child>,
}

impl Pump {
    /// Also returns the pipes to give to the process.
    pub(super) fn start(
        log: &Log,
        frontend: Arc<dyn Frontend>,
        show: Show,
        inherit_stdin: bool,
        translator: Option<Translator>,
        tally: Option<Tally>,
    ) -> io::Result<(Self, Io)> {
        let (from_stdout, stdout) = io::pipe()?;
        let (from_stderr, stderr) = io::pipe()?;
        let (finishing, finish) = io::pipe()?;
        let standby = tally.is_none().then(|| start_standby(log, &from_stdout, &from_stderr)).transpose()?;
        let mut sink = Sink { log: log.writer(), tail: Vec::new(), frontend, show, translator, tally };

        let thread = std::thread::Builder::new().spawn(move || {
            let ended =
                sink.drain(vec![(Stream::Stdout, from_stdout), (Stream::Stderr, from_stderr)], &finishing);
            (sink, ended)
        })?;
        Ok((Self { thread, finish, standby }, Io::Pipes { inherit_stdin, stdout, stderr }))
    }

    /// Passes on what is left and returns the end of the output.
    pub(super) fn finish(self) -> String {
        let Some(mut sink) = self.stop() else { return String::new() };
        sink.finish();
        String::from_utf8_lossy(&sink.tail).into_owned()
    }

    /// For a process that goes on without us.
    pub(super) fn let_go(self) {
        self.stop();
    }

    /// If something still holds the pipes, such as a server that `setup` started, the standby goes on logging for it.
    fn stop(self) -> Option<Sink> {
        let Self { thread, finish, standby } = self;
        drop(finish);
        let (sink, ended) = thread.join().ok().unzip();
        match standby {
            Some(mut standby) if ended == Some(true) => {
                let _ = standby.kill();
                let _ = standby.wait();
            }
            Some(mut standby) => drop(std::thread::Builder::new().spawn(move || standby.wait())),
            None => {}
        }
        sink
    }
}

fn start_standby(log: &Log, stdout: &PipeReader, stderr: &PipeReader) -> io::Result<Child> {
    let mut standby = Command::new("/bin/sh");
    standby.args(["-c", STANDBY]).arg(&log.path).current_dir("/").process_group(0);
    standby
        .stdin(std::process::Stdio::piped())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()
}

struct Sink {
    log: LogWriter,
    tail: Vec<u8>,
    frontend: Arc<dyn Frontend>,
    show: Show,
    /// For the stdout of an agent that has a driver.
    translator: Option<Translator>,
    tally: Option<Tally>,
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
        let (old, new) = self.tally.as_mut().map_or((&[][..], bytes), |tally| tally.split(stream, bytes));
        match self.translator.as_mut().filter(|_| stream == Stream::Stdout) {
            Some(translator) => {
                // The driver must hear all of it, though the log has it.
                translator.push(old);
                translator.push(new).iter().for_each(|(stream, bytes)| self.pass_on(*stream, bytes));
            }
            None => self.pass_on(stream, new),
        }
        self.tally.iter_mut().for_each(|tally| tally.note_logged(stream));
    }

    fn finish(&mut self) {
        let Some(((stream, rest), answer)) = self.translator.take().map(Translator::finish) else { return };
        self.pass_on(stream, &rest);
        answer.filter(|_| self.show != Show::Nothing).inspect(|answer| self.frontend.answer(answer));
    }

    fn pass_on(&mut self, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        match self.show {
            Show::Both => self.frontend.output(stream, bytes),
            Show::AsStatus => self.frontend.output(Stream::Stderr, bytes),
            Show::Nothing => {}
            Show::ToCaller => return self.tail.extend(bytes.iter().take(ANSWER_BYTES - self.tail.len())),
        }
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.log.append(bytes);
    }
}
