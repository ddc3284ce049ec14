//! What the screens of most agents have in common.

use strawpot_orchestrator::Screen;

/// A dialog ends the screen. Anything higher up may only be the agent's talk about one.
const FOOTER_ROWS: usize = 2;
const DIALOG_ROWS: usize = 10;

const DIALOG_FOOTERS: [&str; 9] = [
    "esc to cancel",
    "esc to close",
    "esc to go back",
    "esc back",
    "enter to confirm",
    "enter to select",
    "(y/n)",
    "[y/n]",
    "(y)es/(n)o",
];

/// The rows that are not blank, from the bottom up, without indents or a frame.
pub(crate) fn rows_upwards(screen: &Screen) -> impl Iterator<Item = &str> {
    let rows = screen
        .text
        .lines()
        .rev()
        .map(|row| row.trim_matches(|c: char| c.is_whitespace() || "│┃".contains(c)));
    rows.filter(|row| !row.is_empty())
}

/// Whether one of the last `count` rows has `text`, which is in lower case.
pub(crate) fn last_rows_have(screen: &Screen, count: usize, text: &str) -> bool {
    rows_upwards(screen).take(count).any(|row| row.to_lowercase().contains(text))
}

/// Whether the screen ends in a question that a key would answer.
pub(crate) fn shows_dialog(screen: &Screen) -> bool {
    DIALOG_FOOTERS.iter().any(|footer| last_rows_have(screen, FOOTER_ROWS, footer)) || shows_menu(screen)
}

/// Whether it ends in a numbered choice with a cursor on it, such as `❯ 1. Yes`.
pub(crate) fn shows_menu(screen: &Screen) -> bool {
    let is_selected_choice = |row: &str| {
        let choice =
            row.strip_prefix(['❯', '›', '>', '●']).and_then(|rest| rest.trim_start().split_once(". "));
        choice.is_some_and(|(number, _)| number.parse::<u8>().is_ok())
    };
    rows_upwards(screen).take(DIALOG_ROWS).any(is_selected_choice)
}

pub(crate) fn title_has_spinner(screen: &Screen) -> bool {
    screen.title.starts_with(|c| matches!(c, '\u{2801}'..='\u{28ff}' | '◐'..='◓'))
}
