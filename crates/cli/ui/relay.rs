//! Frontends for when a session does not have the terminal to itself.

use std::fs::OpenOptions;
use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anstream::adapter::strip_str;
use anstyle::AnsiColor;
use strawpot_orchestrator::{Event, Frontend, Interrupt, Session, Stream, Terminal};

use super::messages::describe;
use super::mutex::lock;
use super::print::{answer, remark, try_print};
use super::stream::Filter;
use crate::text::{lines, padded};
use crate::tmux::Pane;

/// A line that grows past this is passed on unfinished, so that memory stays bounded.
const LONGEST_LINE: usize = 8192;
const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Cyan, AnsiColor::Magenta, AnsiColor::Green, AnsiColor::Blue, AnsiColor::Yellow];

/// One session of a group. Whole lines go out, each behind the session's name.
pub(crate) struct Member {
    prefix: String,
    json: bool,
    unfinished: Mutex<[Vec<u8>; 2]>,
}

impl Member {
    pub(crate) fn new(id: &str, position: usize, width: usize, json: bool) -> Self {
        let style = COLOURS[position % COLOURS.len()].on_default();
        let prefix = format!("{style}{} |{style:#} ", padded(id, width));
        Self { prefix, json, unfinished: Mutex::default() }
    }

    fn say(&self, stream: Stream, text: &str) {
        let text = text.lines().map(|line| format!("{}{line}", self.prefix)).collect::<Vec<_>>().join("\n");
        if stream == Stream::Stdout && !self.json {
            answer(&text);
        } else {
            remark(&text);
        }
    }

    fn pass_on(&self, stream: Stream, bytes: &[u8]) {
        let text = lines(&String::from_utf8_lossy(bytes));
        if !text.is_empty() {
            self.say(stream, &text);
        }
    }

    pub(crate) fn finish(&self, last_words: &str) {
        let [stdout, stderr] = std::mem::take(&mut *lock(&self.unfinished));
        self.pass_on(Stream::Stdout, &stdout);
        self.pass_on(Stream::Stderr, &stderr);
        self.say(Stream::Stderr, last_words);
    }
}

impl Frontend for Member {
    fn event(&self, event: &Event<'_>) {
        // The group's own first line has said where they all start from.
        if let Some(text) = describe(event).filter(|_| !matches!(event, Event::Started(_))) {
            self.say(Stream::Stderr, &text);
        }
    }

    fn output(&self, stream: Stream, bytes: &[u8]) {
        let pending = &mut lock(&self.unfinished)[usize::from(stream == Stream::Stderr)];
        pending.extend(bytes);
        let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let ready = if pending.len() - whole > LONGEST_LINE { pending.len() } else { whole };
        self.pass_on(stream, pending.drain(..ready).as_slice());
    }

    fn answer(&self, text: &str) {
        if !self.json && !stdout().is_terminal() {
            self.output(Stream::Stdout, text.as_bytes());
        }
    }
}

/// A background supervisor. What it would have said waits in a file for `wait` and `show`.
pub(crate) struct Journal {
    path: PathBuf,
    terminal: Option<Pane>,
}

impl Journal {
    pub(crate) fn path(session: &Session) -> PathBuf {
        session.record.join("notes.log")
    }

    pub(crate) fn of(session: &Session, has_terminal: bool) -> Self {
        Self { path: Self::path(session), terminal: has_terminal.then(|| Pane::of(session)) }
    }

    pub(crate) fn write(&self, text: &str) {
        let file = OpenOptions::new().append(true).create(true).open(&self.path);
        let _ = file.and_then(|mut file| writeln!(file, "{}", strip_str(text)));
    }
}

impl Frontend for Journal {
    fn event(&self, event: &Event<'_>) {
        if let Some(text) =
            describe(event).filter(|_| matches!(event, Event::Notice(_) | Event::Repairing { .. }))
        {
            self.write(&text);
        }
    }

    fn is_attended(&self) -> bool {
        self.terminal.is_some()
    }

    fn terminal(&self) -> Option<Arc<dyn Terminal>> {
        Some(Arc::new(self.terminal.clone()?))
    }
}

/// A log on its way to stdout: as it is for a program, and without control codes for a terminal.
pub(crate) struct Relay {
    filter: Option<Mutex<Filter>>,
    /// Raised once nobody reads any more, as after `| head`.
    interrupt: Interrupt,
}

impl Relay {
    pub(crate) fn new(to_terminal: bool, interrupt: Interrupt) -> Self {
        Self { filter: to_terminal.then(Mutex::default), interrupt }
    }
}

impl Frontend for Relay {
    fn output(&self, _: Stream, bytes: &[u8]) {
        let filtered = self.filter.as_ref().map(|filter| lock(filter).plain(bytes));
        if try_print(filtered.as_ref().map_or(bytes, String::as_bytes)).is_err() {
            self.interrupt.raise();
        }
    }
}

/// Keeps output and notices for the caller to show.
#[derive(Default)]
pub(crate) struct Collector {
    output: Mutex<Vec<u8>>,
    note: Mutex<Option<String>>,
}

impl Collector {
    /// Twice the most that a session's logs hold.
    const LIMIT: usize = 64 << 20;

    pub(crate) fn take_output(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *lock(&self.output))).into_owned()
    }

    pub(crate) fn take_note(&self) -> Option<String> {
        lock(&self.note).take()
    }
}

impl Frontend for Collector {
    fn event(&self, event: &Event<'_>) {
        if let Some(text) = describe(event) {
            *lock(&self.note) = Some(text);
        }
    }

    fn output(&self, _: Stream, bytes: &[u8]) {
        let mut output = lock(&self.output);
        output.extend(bytes);
        if output.len() > Self::LIMIT {
            output.drain(..Self::LIMIT / 2);
        }
    }
}
