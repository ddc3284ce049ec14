//! Cutting a stream into lines, in bounded memory.

/// What a [`Lines`] has cut off.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece {
    /// A whole line, with its line break if it has one.
    Line(Vec<u8>),
    /// Part of a line that is too long to be held.
    Overflow(Vec<u8>),
}

pub(super) struct Lines {
    longest: usize,
    unfinished: Vec<u8>,
    is_overflowing: bool,
}

impl Lines {
    pub(super) fn new(longest: usize) -> Self {
        Self { longest, unfinished: Vec::new(), is_overflowing: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8], mut take: impl FnMut(Piece)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(part);
            self.is_overflowing |= self.unfinished.len() > self.longest;
            let ends_line = part.ends_with(b"\n");
            if self.is_overflowing {
                take(Piece::Overflow(std::mem::take(&mut self.unfinished)));
                self.is_overflowing = !ends_line;
            } else if ends_line {
                take(Piece::Line(std::mem::take(&mut self.unfinished)));
            }
        }
    }

    /// The start of the line that has yet to end.
    pub(super) fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_passed_on_in_parts_and_spoils_no_other() {
        let input = b"a\nmuch too long\nb\nc";
        for size in 1..input.len() {
            let (mut lines, mut whole, mut overflow) = (Lines::new(4), Vec::new(), Vec::new());
            for bytes in input.chunks(size) {
                lines.push(bytes, |piece| match piece {
                    Piece::Line(line) => whole.push(line),
                    Piece::Overflow(part) => overflow.extend(part),
                });
            }
            assert_eq!(whole, [b"a\n", b"b\n"]);
            assert_eq!((&overflow[..], lines.unfinished()), (&b"much too long\n"[..], &b"c"[..]));
        }
    }
}
