//! A terminal emulator for output that cannot be trusted to be of a sensible size.

use avt::ansi::Function;
use avt::{InvalidSize, Observer, Parser, Terminal};

pub(crate) struct Emulator {
    pub(crate) terminal: Terminal,
    parser: Parser,
}

impl Emulator {
    pub(crate) fn new(columns: usize, rows: usize, scrollback: usize) -> Result<Self, InvalidSize> {
        Ok(Self {
            terminal: Terminal::with_scrollback(columns, rows, Some(scrollback))?,
            parser: Parser::new(),
        })
    }

    /// A few bytes can ask for 65,535 copies of a character, or scroll a whole screen away. So no repeat is
    /// longer than a row, and the scrollback is cut to its limit after each step.
    pub(crate) fn feed(&mut self, output: &str, observer: &mut impl Observer) {
        let columns = u16::try_from(self.terminal.size().0).unwrap_or(u16::MAX);
        for mut step in self.parser.feed(output) {
            if let Function::Rep(count) = &mut step {
                *count = columns.min(*count);
            }
            self.terminal.execute_with(step, &mut *observer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_fills_at_most_a_row() {
        let mut emulator = Emulator::new(8, 3, 0).unwrap();
        ["-\x1b[2b\r\nx\x1b[65", "535b"].iter().for_each(|piece| emulator.feed(piece, &mut ()));
        assert_eq!(emulator.terminal.screen().text()[..2], ["---", "xxxxxxxxx"]);
    }
}
