//! Turning an unattended agent's structured output into progress that people can read.

use super::knowledge::{Knowledge, SharedKnowledge};
use super::lines::{Lines, Piece};
use crate::model::{Stream, without_controls};

/// A line can hold a whole file or picture that the agent has read.
const LONGEST_LINE: usize = 16 << 20;

pub(super) struct Translator {
    knowledge: SharedKnowledge,
    lines: Lines,
    /// How much of the unfinished line has been passed on already.
    passed: usize,
    has_understood: bool,
}

impl Translator {
    pub(super) fn new(knowledge: SharedKnowledge) -> Self {
        Self { knowledge, lines: Lines::new(LONGEST_LINE), passed: 0, has_understood: false }
    }

    /// Takes a piece of stdout, and returns what to show. Progress goes to stderr, since stdout is for the answer.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<(Stream, Vec<u8>)> {
        let mut pieces = Vec::new();
        self.lines.push(bytes, |piece| pieces.push(piece));
        let mut shown: Vec<_> = pieces.into_iter().map(|piece| self.translate(piece)).collect();
        // Only JSON is worth waiting for.
        let unfinished = self.lines.unfinished();
        if !unfinished.starts_with(b"{") {
            shown.push((Stream::Stdout, unfinished[self.passed..].to_vec()));
            self.passed = unfinished.len();
        }
        shown
    }

    /// At the end of the output: what is left to show, and the answer if that has not reached stdout as it is.
    pub(super) fn finish(mut self) -> ((Stream, Vec<u8>), Option<String>) {
        let rest = self.translate(Piece::Line(self.lines.unfinished().to_vec()));
        let answer = self.knowledge.lock().report.last_message.clone().filter(|_| self.has_understood);
        (rest, answer.map(|answer| without_controls(answer.trim_end()) + "\n"))
    }

    fn translate(&mut self, piece: Piece) -> (Stream, Vec<u8>) {
        let passed = std::mem::take(&mut self.passed);
        if let Piece::Line(line) = &piece
            && let Knowledge { report, observer: Some(observer) } = &mut *self.knowledge.lock()
            && let Some(progress) = observer.output(String::from_utf8_lossy(line).trim_end(), report)
        {
            self.has_understood = true;
            let text: String = progress.iter().map(|line| without_controls(line.trim_end()) + "\n").collect();
            return (Stream::Stderr, text.into_bytes());
        }
        let (Piece::Line(mut bytes) | Piece::Overflow(mut bytes)) = piece;
        (Stream::Stdout, bytes.split_off(passed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Report;
    use crate::strategy::AgentObserver;

    /// Understands `{TEXT}`.
    struct Braces;

    impl AgentObserver for Braces {
        fn output(&mut self, line: &str, report: &mut Report) -> Option<Vec<String>> {
            let text = line.strip_prefix('{')?.strip_suffix('}')?;
            report.last_message = Some(text.to_owned());
            Some(vec![format!("said {text}")])
        }
    }

    #[test]
    fn what_is_not_understood_passes_once_however_the_output_is_cut() {
        let output = b"plain \xff\n{one}\n{odd\n{t\x1bwo}";
        for size in 1..output.len() {
            let mut translator = Translator::new(SharedKnowledge::new(Some(Box::new(Braces))));
            let mut shown: Vec<_> = output.chunks(size).flat_map(|bytes| translator.push(bytes)).collect();
            let (rest, answer) = translator.finish();
            shown.push(rest);
            let on = |wanted| {
                let pieces = shown.iter().filter(|(stream, _)| *stream == wanted);
                pieces.flat_map(|(_, bytes)| bytes.clone()).collect::<Vec<_>>()
            };
            assert_eq!(on(Stream::Stdout), b"plain \xff\n{odd\n");
            assert_eq!(on(Stream::Stderr), b"said one\nsaid two\n");
            assert_eq!(answer.as_deref(), Some("two\n"));
        }
    }
}
