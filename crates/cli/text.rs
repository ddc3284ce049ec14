//! Text that came from users, agents or repositories, made safe and readable for a terminal.

use std::path::Path;

use anstream::adapter::strip_str;
use serde::Deserialize;
use strawpot_orchestrator::{ConfigValue, Source, TeamTask};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Control characters, and those that reorder text, which could disguise a command.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The controls that need no ESC before them, such as U+009B for `ESC [`.
pub(crate) fn is_c1(c: char) -> bool {
    matches!(c, '\u{80}'..='\u{9f}')
}

fn escaped(text: &str, needs_escape: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) { shown += &escape(c) } else { shown.push(c) }
    }
    shown
}

/// Shows anything unsafe, line breaks included, as an escape.
pub(crate) fn one_line(text: &str) -> String {
    escaped(text, is_unsafe, |c| c.escape_default().to_string())
}

/// The same for finished output, which has our own styles and line breaks. All of it passes through here.
pub(crate) fn printable(styled: &str) -> String {
    escaped(
        styled,
        |c| is_unsafe(c) && !matches!(c, '\x1b' | '\n' | '\t'),
        |c| c.escape_default().to_string(),
    )
}

/// The same JSON, with escapes for the unsafe characters that JSON lets stand.
pub(crate) fn printable_json(json: &str) -> String {
    escaped(json, |c| is_unsafe(c) && c != '\n', |c| format!("\\u{:04x}", u32::from(c)))
}

/// Keeps line breaks and tabs, and drops colours and anything unsafe.
pub(crate) fn lines(text: &str) -> String {
    strip_str(text).to_string().chars().filter(|c| matches!(c, '\n' | '\t') || !is_unsafe(*c)).collect()
}

pub(crate) fn path(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

/// With `~` for the home folder.
pub(crate) fn short_path(full: &Path) -> String {
    let home = std::env::var_os("HOME").filter(|home| home.len() > 1);
    home.and_then(|home| full.strip_prefix(home).ok())
        .map_or_else(|| path(full), |rest| path(&Path::new("~").join(rest)))
}

/// The first few, and how many more there are.
pub(crate) fn paths(all: &[std::path::PathBuf]) -> String {
    const SHOWN: usize = 8;
    let names: Vec<_> = all.iter().take(SHOWN).map(|name| path(name)).collect();
    names.join(", ")
        + &all
            .len()
            .checked_sub(SHOWN)
            .filter(|more| *more > 0)
            .map(|more| format!(" and {more} more"))
            .unwrap_or_default()
}

pub(crate) fn source(source: &Source) -> String {
    match source {
        Source::File { path, line } => {
            short_path(path) + &line.map(|line| format!(":{line}")).unwrap_or_default()
        }
        other => one_line(&other.to_string()),
    }
}

pub(crate) fn setting(value: &ConfigValue) -> String {
    let (key, origin) = (one_line(&value.key), source(&value.source));
    match Vec::<TeamTask>::deserialize(&value.value) {
        Ok(tasks) if !tasks.is_empty() && value.key.starts_with("teams.") => {
            let line = |task: &TeamTask| {
                format!("\n    {}: {}", one_line(&task.name), one_line(&what_it_does(task)))
            };
            format!("{key}  ({origin}){}", tasks.iter().map(line).collect::<String>())
        }
        _ => format!("{key} = {}  ({origin})", one_line(&value.value.to_string())),
    }
}

pub(crate) fn what_it_does(task: &TeamTask) -> String {
    match &task.command[..] {
        [] => task.task.as_deref().unwrap_or_default().trim().to_owned(),
        [shell, flag, line] if shell == "sh" && flag == "-c" => format!("$ {line}"),
        words => format!("$ {}", words.join(" ")),
    }
}

/// Breaks a sentence between words, but never inside a command: one that is styled or in backticks.
pub(crate) fn wrapped(line: &str, columns: usize) -> String {
    let (mut text, mut width, mut piece) = (String::new(), 0, String::new());
    for word in line.split(' ') {
        piece += word;
        let is_styled = piece.rfind("\x1b[").is_some_and(|last| !piece[last..].starts_with("\x1b[0m"));
        if is_styled || piece.matches('`').count() % 2 == 1 {
            piece.push(' ');
            continue;
        }
        let length = display_width(&piece);
        let (gap, start) = match width {
            0 => ("", 0),
            _ if width + 1 + length > columns => ("\n      ", 6),
            _ => (" ", width + 1),
        };
        (text, width) = (text + gap + &std::mem::take(&mut piece), start + length);
    }
    if piece.is_empty() { text } else { format!("{text} {}", piece.trim_end()) }
}

/// How many columns of a terminal one line takes. It may be styled.
pub(crate) fn display_width(line: &str) -> usize {
    strip_str(line).map(UnicodeWidthStr::width).sum()
}

/// With spaces after it, up to `width` columns.
pub(crate) fn padded(line: &str, width: usize) -> String {
    format!("{line}{}", " ".repeat(width.saturating_sub(display_width(line))))
}

/// At most `width` columns of it.
pub(crate) fn clipped(text: &str, width: usize) -> String {
    if text.width() <= width { text.to_owned() } else { format!("{}…", text.unicode_truncate(width - 1).0) }
}

/// For a path, whose start and end both matter.
pub(crate) fn clipped_in_the_middle(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let (start, used) = text.unicode_truncate(width / 2);
    format!("{start}…{}", text.unicode_truncate_start(width - used - 1).0)
}

/// A message without the middle of any line that quotes something huge.
pub(crate) fn brief(message: &str) -> String {
    const KEPT_AT_EACH_END: usize = 400;
    let shorten = |line: &str| match line.len().checked_sub(KEPT_AT_EACH_END) {
        Some(end) if end > KEPT_AT_EACH_END => {
            format!(
                "{}…{}",
                &line[..line.floor_char_boundary(KEPT_AT_EACH_END)],
                &line[line.ceil_char_boundary(end)..]
            )
        }
        _ => line.to_owned(),
    };
    message.split('\n').map(shorten).collect::<Vec<_>>().join("\n")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Left-aligned columns. Cells may be styled.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns)
        .map(|column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| display_width(cell)).max().unwrap_or(0)
        })
        .collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, full)| padded(cell, full + 2)).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_never_broken() {
        let line = "hint: wait, or run `strawpot stop x` or \x1b[36mstrawpot show x\x1b[0m now";
        let broken =
            "hint: wait, or run\n      `strawpot stop x` or\n      \x1b[36mstrawpot show x\x1b[0m now";
        assert_eq!(super::wrapped(line, 28), broken);
        assert_eq!(super::wrapped("note: an odd ` here", 80), "note: an odd ` here");
    }
}
