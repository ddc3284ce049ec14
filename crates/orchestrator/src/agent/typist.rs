//! Typing messages into an interactive agent's terminal, so that the agent gets them and nothing else does.

use std::sync::Arc;

use crate::model::{Activity, Terminal, without_controls};
use crate::store::{Mailbox, Message};

/// Every terminal holds this much input, and can tell how much of it is unread.
const INPUT_BYTES: usize = 1000;
/// The most that a terminal holds of one line, for a program that reads line by line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
/// The Enter behind a message is harmless, so a message counts as read while only that is not.
const ENTER_BYTES: usize = 1;

pub(super) struct Typist {
    terminal: Arc<dyn Terminal>,
    mailbox: Mailbox,
    state: State,
    has_typed: bool,
}

enum State {
    Ready,
    /// The first `length` bytes of the message are typed, and the agent has not read them all.
    Typed {
        message: Message,
        length: usize,
    },
    /// The agent has shown that it reads nothing while it works.
    AwaitingTurnsEnd,
    /// What the agent has read cannot be taken out of the mailbox, and would be typed again and again.
    Stuck,
}

impl Typist {
    pub(super) fn new(terminal: Arc<dyn Terminal>, mailbox: Mailbox) -> Self {
        Self { terminal, mailbox, state: State::Ready, has_typed: false }
    }

    /// Sees what has become of the last message. `activity` is what the agent is doing now.
    pub(super) fn check(&mut self, activity: Option<Activity>) {
        self.note_if_read();
        match (&self.state, activity) {
            // Left there, it would be the answer to the agent's next prompt.
            (State::Typed { .. }, Some(Activity::Waiting)) => self.take_back(State::Ready),
            (State::Typed { .. }, Some(Activity::Working)) => self.take_back(State::AwaitingTurnsEnd),
            (State::AwaitingTurnsEnd, _) if activity != Some(Activity::Working) => self.state = State::Ready,
            _ => {}
        }
    }

    /// Types the oldest message, if there is one and the last has been read. Returns whether it has.
    pub(super) fn type_next(&mut self) -> bool {
        let oldest = matches!(self.state, State::Ready).then(|| self.mailbox.oldest()).flatten();
        let Some(mut message) = oldest else { return false };
        message.text = without_controls(&message.text).trim_end().to_owned();
        let keys =
            if self.terminal.reads_by_line() { first_lines(&message.text) } else { Some(&*message.text) };
        let Some(length) = keys.filter(|keys| self.terminal.enter(keys).is_ok()).map(str::len) else {
            return false;
        };
        (self.state, self.has_typed) = (State::Typed { message, length }, true);
        self.note_if_read();
        true
    }

    /// For an agent that has ended. What it has not read would go to the user's shell, and be run there.
    pub(super) fn end(&mut self) {
        if self.has_typed {
            self.take_back(State::Ready);
        }
    }

    fn note_if_read(&mut self) {
        if matches!(self.state, State::Typed { .. }) && self.terminal.unread() <= ENTER_BYTES {
            self.leave_in_mailbox(0, State::Ready);
        }
    }

    fn take_back(&mut self, next: State) {
        let unread = self.terminal.unread();
        self.terminal.drop_unread();
        self.leave_in_mailbox(unread, next);
    }

    /// Cuts the typed message down to the lines that the agent has yet to read.
    fn leave_in_mailbox(&mut self, unread: usize, next: State) {
        if let State::Typed { message, length } = std::mem::replace(&mut self.state, next) {
            let rest = unread_lines(&message.text, length, unread);
            let noted = if rest.is_empty() { message.remove() } else { message.put_back(rest) };
            if noted.is_err() {
                self.state = State::Stuck;
            }
        }
    }
}

/// As many lines as the terminal holds, and at least one. `None` if any line would be cut short.
fn first_lines(text: &str) -> Option<&str> {
    if text.lines().any(|line| line.len() > LONGEST_LINE) {
        return None;
    }
    let mut ends = text.match_indices('\n').map(|(at, _)| at).filter(|at| *at > 0).chain([text.len()]);
    let first = ends.next()?;
    Some(&text[..ends.take_while(|end| *end < INPUT_BYTES).last().unwrap_or(first)])
}

/// What is left of `text`, if its first `length` bytes and Enter were typed and `unread` bytes still wait.
fn unread_lines(text: &str, length: usize, unread: usize) -> &str {
    let read = match unread {
        ..=ENTER_BYTES => return text.get(length + ENTER_BYTES..).unwrap_or_default(),
        // More than the terminal holds was typed, so the count does not tell how far the agent has got.
        _ if length >= INPUT_BYTES => 0,
        _ => (length + ENTER_BYTES).saturating_sub(unread),
    };
    let line_start = text.as_bytes()[..read].iter().rposition(|byte| *byte == b'\n');
    &text[line_start.map_or(0, |at| at + 1)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_add_up_to_the_message() {
        let text = format!("\n{}\n\n\n{}end", "é".repeat(1000), "short line\n\n".repeat(300));
        let (mut rest, mut typed) = (text.as_str(), String::new());
        while !rest.is_empty() {
            let piece = first_lines(rest).unwrap();
            assert!(!piece.is_empty() && (piece.len() < INPUT_BYTES || !piece.trim().contains('\n')));
            typed.extend([piece, "\n"]);
            rest = unread_lines(rest, piece.len(), 0);
        }
        assert_eq!(typed, text + "\n");
        assert_eq!(first_lines(&format!("short\n{}", "x".repeat(LONGEST_LINE + 1))), None);
    }

    #[test]
    fn a_line_counts_as_read_only_as_a_whole() {
        let rest = [1, 2, 4, 5, 8, 99].map(|unread| unread_lines("one\ntwo\nnext", 7, unread));
        let all = "one\ntwo\nnext";
        assert_eq!(rest, ["next", "two\nnext", "two\nnext", all, all, all]);
    }
}
