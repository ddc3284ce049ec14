//! A program's output on its way to a terminal. It comes in pieces that may end within a character.

use anstream::adapter::StripBytes;

use crate::text::{is_c1, is_unsafe};

#[derive(Default)]
pub(crate) struct Filter {
    /// What may be the start of a character.
    unfinished: Vec<u8>,
    escapes: StripBytes,
}

impl Filter {
    /// The next piece with its colours and cursor movements, but with no C1 control or stray byte.
    pub(crate) fn styled(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes).replace(is_c1, "")
    }

    /// The next piece with no control but those that lay out lines.
    pub(super) fn plain(&mut self, bytes: &[u8]) -> String {
        let text = self.decode(bytes);
        let stripped: Vec<_> = self.escapes.strip_next(text.as_bytes()).flatten().copied().collect();
        String::from_utf8_lossy(&stripped).replace(|c| is_unsafe(c) && !matches!(c, '\n' | '\r' | '\t'), "")
    }

    fn decode(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend(bytes);
        let held = self.unfinished.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let ready = self.unfinished.len() - held;
        String::from_utf8_lossy(self.unfinished.drain(..ready).as_slice()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::Filter;

    #[test]
    fn it_makes_no_difference_where_the_pieces_end() {
        let output = ["a\u{9b}日\x1b[1m\x1b]0;✳\x07b".as_bytes(), b"\x9b\xc2\n"].concat();
        for size in 1..output.len() {
            let (mut one, mut other) = (Filter::default(), Filter::default());
            let plain: String = output.chunks(size).map(|piece| one.plain(piece)).collect();
            let styled: String = output.chunks(size).map(|piece| other.styled(piece)).collect();
            assert_eq!(
                [plain, styled],
                ["a日b\u{fffd}\u{fffd}\n", "a日\x1b[1m\x1b]0;✳\x07b\u{fffd}\u{fffd}\n"]
            );
        }
    }
}
