//! Turning what a program sends to its terminal into text that can be read from top to bottom.
//!
//! An agent draws and redraws a screen. A row is written out once: when it scrolls away, or has stood still.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write, stdin};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use avt::{Observation, Observer, Row};
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::emulator::Emulator;
use crate::ui::stream::Filter;

/// After so long without output, the screen is taken as it is.
const QUIET_MILLISECONDS: u16 = 250;
/// While output goes on, a row has to stand this long, which a spinner's count of seconds never does.
const STEADY: Duration = Duration::from_millis(1500);
/// A line that wraps for longer is written in parts.
const LONGEST_LINE: usize = 1 << 16;

/// Reads a terminal's output from stdin until it ends, and writes its text to `log`. This blocks.
pub(crate) fn record(tty: Option<&Path>, mut log: impl Write) -> io::Result<()> {
    let mut input = File::from(stdin().as_fd().try_clone_to_owned()?);
    let mut transcript = Transcript::new()?;
    let (mut buffer, mut decoder) = (vec![0; 1 << 16], Filter::default());
    let mut patience = PollTimeout::NONE;
    let mut last_settled = Instant::now();
    loop {
        if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], patience) == Ok(0) {
            log.write_all(transcript.settle(Settled::All).as_bytes())?;
            patience = PollTimeout::NONE;
            continue;
        }
        let count = input.read(&mut buffer)?;
        if count == 0 {
            return log.write_all(transcript.settle(Settled::All).as_bytes());
        }
        if let Some((columns, rows)) = tty.and_then(size_of) {
            transcript.emulator.terminal.resize_with(columns, rows, &mut transcript.written);
        }
        log.write_all(transcript.feed(&decoder.styled(&buffer[..count])).as_bytes())?;
        if last_settled.elapsed() > STEADY {
            log.write_all(transcript.settle(Settled::SinceLastTime).as_bytes())?;
            last_settled = Instant::now();
        }
        patience = QUIET_MILLISECONDS.into();
    }
}

/// It changes whenever someone attaches.
fn size_of(tty: &Path) -> Option<(usize, usize)> {
    let device = File::options().read(true).custom_flags(O_NOCTTY | O_NONBLOCK).open(tty).ok()?;
    let size = rustix::termios::tcgetwinsize(device).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then_some((size.ws_col.into(), size.ws_row.into()))
}

/// Which of the screen's lines count as standing still.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Settled {
    All,
    SinceLastTime,
}

struct Transcript {
    emulator: Emulator,
    written: Written,
    /// The screen's lines at the last [`Self::settle`].
    earlier: Vec<String>,
}

#[derive(Default)]
struct Written {
    /// How many times each line that may still be on the screen has been written out.
    counts: HashMap<String, usize>,
    /// The start of a line that has scrolled away, and whose end has not.
    wrapped: String,
    new: String,
}

impl Transcript {
    fn new() -> io::Result<Self> {
        let emulator = Emulator::new(80, 24, 0).map_err(io::Error::other)?;
        Ok(Self { emulator, written: Written::default(), earlier: Vec::new() })
    }

    /// Returns the lines that have scrolled away unwritten.
    fn feed(&mut self, output: &str) -> String {
        // Clearing the screen in one step scrolls it away, and what is then drawn again would count as new.
        self.emulator.feed(&output.replace("\x1b[2J", "\x1b[1J\x1b[J"), &mut self.written);
        std::mem::take(&mut self.written.new)
    }

    /// Returns the lines on the screen that are new.
    fn settle(&mut self, settled: Settled) -> String {
        let mut lines = self.emulator.terminal.screen().text();
        lines.iter_mut().take(1).for_each(|first| first.insert_str(0, &self.written.wrapped));
        lines.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
        let mut counts = HashMap::new();
        for line in &lines {
            let is_steady = settled == Settled::All || self.earlier.contains(line);
            let was_written = self.written.take(line);
            if !was_written && is_steady {
                self.written.write(line);
            }
            if was_written || is_steady {
                *counts.entry(line.clone()).or_default() += 1;
            }
        }
        (self.written.counts, self.earlier) = (counts, lines);
        std::mem::take(&mut self.written.new)
    }
}

impl Written {
    /// Whether `line` has been written out more often than it has been taken.
    fn take(&mut self, line: &str) -> bool {
        self.counts.get_mut(line).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }

    /// Blank lines and rules only lay out a screen.
    fn write(&mut self, line: &str) {
        if line.chars().any(|c| !c.is_whitespace() && !matches!(c, '\u{2500}'..='\u{257f}')) {
            self.new.extend([line, "\n"]);
        }
    }
}

impl Observer for Written {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        self.wrapped += &row.text();
        if !row.wraps_to_next() || self.wrapped.len() > LONGEST_LINE {
            let line = std::mem::take(&mut self.wrapped);
            if !self.take(line.trim_end()) {
                self.write(line.trim_end());
            }
        }
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript_of(pieces: &[&str]) -> String {
        let mut transcript = Transcript::new().unwrap();
        pieces.iter().map(|piece| transcript.feed(piece) + &transcript.settle(Settled::All)).collect()
    }

    #[test]
    fn a_screen_that_is_drawn_again_is_written_once_with_its_spaces() {
        let question = "\x1b[H\x1b[2J\x1b[1mDo\x1b[4Gyou\x1b[Cwant\x1b[0m?\r\n────\r\n";
        assert_eq!(transcript_of(&[question, question, "Yes\r\n"]), "Do you want?\nYes\n");
    }

    #[test]
    fn no_line_is_lost_or_repeated_as_it_scrolls() {
        let lines: Vec<_> =
            (0..100).map(|number| format!("{}\n", (number % 7).to_string().repeat(number + 1))).collect();
        let lines = [lines, vec!["same\n".to_owned(); 60]].concat();
        for at_once in [1, 5, 160] {
            let pieces: Vec<_> =
                lines.chunks(at_once).map(|lines| lines.concat().replace('\n', "\r\n")).collect();
            assert_eq!(transcript_of(&pieces.iter().map(String::as_str).collect::<Vec<_>>()), lines.concat());
        }
    }

    #[test]
    fn a_spinner_is_left_out_while_it_turns() {
        let mut transcript = Transcript::new().unwrap();
        let frame = |second| {
            transcript.feed(&format!("\x1b[HHello\r\nWorking {second}s"))
                + &transcript.settle(Settled::SinceLastTime)
        };
        assert_eq!((0..5).map(frame).collect::<String>(), "Hello\n");
    }
}
