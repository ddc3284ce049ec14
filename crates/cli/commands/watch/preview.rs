//! The lines that show the selected session: its screen, its log or its diff.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use strawpot_orchestrator::{Orchestrator, Session};

use crate::emulator::Emulator;
use crate::text::{is_unsafe, lines};
use crate::tmux::Pane;

const DIFF_BYTES: usize = 256 << 10;
const LOG_BYTES: u64 = 64 << 10;
const MOST_ROWS: usize = 2000;
/// The height that a log is played back at. It matters only to a program that moves the cursor.
const SCREEN_ROWS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Log,
    Diff,
}

/// Whose preview, which, and how wide.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) uid: String,
    pub(super) kind: Kind,
    pub(super) width: u16,
}

/// Whether its agent is at a terminal, whose screen is shown in place of the log.
pub(super) fn has_screen(session: &Session) -> bool {
    session.interactive && session.state.is_underway()
}

pub(super) async fn read(strawpot: &Orchestrator, session: Session, wanted: &Wanted) -> Vec<Line<'static>> {
    if wanted.kind == Kind::Diff {
        return match strawpot.patch(session.handle()).await {
            Ok(patch) => diff(&patch[..patch.len().min(DIFF_BYTES)]),
            Err(error) => vec![lines(&error.to_string()).into()],
        };
    }
    let width = wanted.width.into();
    let read = move || {
        let screen = has_screen(&session).then(|| Pane::of(&session).picture()).flatten();
        let log = || (width, end_of(&session.record.join("output.log")).unwrap_or_default());
        let (width, output) = screen.unwrap_or_else(log);
        as_a_terminal_shows(&output, width)
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

fn diff(patch: &[u8]) -> Vec<Line<'static>> {
    let styled = |line: &str| {
        let style = match line.chars().next() {
            Some('+') => Color::Green.into(),
            Some('-') => Color::Red.into(),
            Some('@') => Color::Cyan.into(),
            Some('d') => Style::new().bold(),
            _ => Style::new(),
        };
        Line::styled(line.replace('\t', "    "), style)
    };
    lines(&crate::ui::diff::patch(patch)).lines().map(styled).collect()
}

fn end_of(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (strawpot_fs::open_regular(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Plays `output` to an emulator, so that only characters and their colours reach the real terminal.
fn as_a_terminal_shows(output: &str, width: usize) -> Vec<Line<'static>> {
    let Ok(mut emulator) = Emulator::new(width, SCREEN_ROWS, MOST_ROWS) else { return Vec::new() };
    emulator.feed(&output.replace('\n', "\r\n"), &mut ());
    let mut rows: Vec<_> = emulator.terminal.screen().all_rows().collect();
    rows.truncate(rows.iter().rposition(|row| !row.text().trim().is_empty()).map_or(0, |last| last + 1));
    let span = |cells: &[avt::Cell]| {
        let text: String = cells.iter().filter(|cell| cell.width() > 0).map(avt::Cell::char).collect();
        Span::styled(text.replace(is_unsafe, " "), style_of(cells[0].pen()))
    };
    rows.iter()
        .map(|row| row.cells().chunk_by(|one, next| one.pen() == next.pen()).map(span).collect())
        .collect()
}

fn style_of(pen: &avt::Pen) -> Style {
    let colour = |colour| match colour {
        avt::Color::Indexed(index) => Color::Indexed(index),
        avt::Color::RGB(rgb) => Color::Rgb(rgb.r, rgb.g, rgb.b),
    };
    let modifiers = [
        (pen.is_bold(), Modifier::BOLD),
        (pen.is_faint(), Modifier::DIM),
        (pen.is_italic(), Modifier::ITALIC),
        (pen.is_underline(), Modifier::UNDERLINED),
        (pen.is_inverse(), Modifier::REVERSED),
    ];
    let add_modifier =
        modifiers.into_iter().filter(|(is_on, _)| *is_on).map(|(_, modifier)| modifier).collect();
    Style { fg: pen.foreground().map(colour), bg: pen.background().map(colour), add_modifier, ..Style::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cursor_movements_become_spaces_and_nothing_else_gets_through() {
        let shown =
            as_a_terminal_shows("\x1b]0;title\x07Do\x1b[4Gyou\x1b[C\x1b[31m日本\x1b[0m?\n50%\r100%\n", 20);
        let text: Vec<_> = shown.iter().map(|line| line.to_string().trim_end().to_owned()).collect();
        assert_eq!(text, ["Do you 日本?", "100%"]);
        assert_eq!(shown[0].spans[1], Span::styled("日本", Color::Indexed(1)));
    }
}
