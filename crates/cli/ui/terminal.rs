//! The terminal that a command was started from.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr, stdin};
use std::sync::Mutex;

use strawpot_orchestrator::Interrupt;

use super::messages::complaint;
use super::print::{print_json, remark};
use super::progress::Progress;
use super::stream::Filter;
use crate::failure::Failure;
use crate::text;

/// Prints status lines, and knows whether a person or a script is reading.
pub(crate) struct Ui {
    pub(crate) json: bool,
    interrupt: Interrupt,
    pub(super) progress: Progress,
    /// For the stdout and the stderr of a session's programs.
    pub(super) filters: Mutex<[Filter; 2]>,
    /// The notes that have been shown, of those that each look at the remote would repeat.
    pub(super) noted: Mutex<BTreeSet<String>>,
}

impl Ui {
    pub(crate) fn new(json: bool, interrupt: Interrupt) -> Self {
        Self {
            json,
            interrupt,
            progress: Progress::default(),
            filters: Mutex::default(),
            noted: Mutex::default(),
        }
    }

    pub(crate) fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Prints styled lines on stderr, wrapped and clear of the spinner.
    pub(crate) fn status(&self, text: &str) {
        let columns = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| usize::from(size.ws_col));
        let is_prose = |line: &str| {
            let plain = anstream::adapter::strip_str(line).to_string();
            columns > 0
                && ["note: ", "hint: ", "error: ", "Next: "].iter().any(|label| plain.starts_with(label))
        };
        let fit = |line: &str| if is_prose(line) { text::wrapped(line, columns) } else { line.to_owned() };
        let text = text.split('\n').map(fit).collect::<Vec<_>>().join("\n");
        self.progress.around(|| remark(&text));
    }

    pub(crate) fn is_at_terminal(&self) -> bool {
        !self.json && stdin().is_terminal() && stderr().is_terminal()
    }

    pub(crate) fn complain(&self, failure: &Failure) {
        self.status(&complaint(failure));
    }

    pub(crate) fn fail(&self, failure: &Failure) {
        self.complain(failure);
        if self.json {
            print_json(&failure.to_json());
        }
    }
}
