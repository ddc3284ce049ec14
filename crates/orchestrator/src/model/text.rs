//! Small helpers for the sentences that users read.

use std::ffi::OsStr;

/// The candidate that `typed` most resembles, unless none resembles it at all.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed: String = typed.chars().take(200).collect::<String>().to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.filter(|(score, _)| *score > 0.6).map(|(_, candidate)| candidate.to_owned())
}

/// Such as `1 commit` or `2 commits`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few paths or names, and how many more there are.
pub(crate) fn some_of(paths: &[impl AsRef<OsStr>]) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = paths.iter().take(SHOWN).map(|path| path.as_ref().to_string_lossy()).collect();
    match paths.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// At most `limit` bytes of `text`. The middle goes, since the end often holds a question.
pub(crate) fn abridged(text: &str, limit: usize) -> String {
    const GAP: &str = " […] ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let each = limit.saturating_sub(GAP.len()) / 2;
    [&text[..text.floor_char_boundary(each)], GAP, &text[text.ceil_char_boundary(text.len() - each)..]]
        .concat()
}

/// The end of a program's output.
pub(crate) fn last_lines(output: &str, count: usize) -> String {
    let lines: Vec<_> = output.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Someone else's text, with `> ` before each of its lines, however those are broken.
pub(crate) fn quoted(text: &str) -> String {
    let text = without_controls(text.trim());
    format!("> {}", text.replace(['\n', '\u{2028}', '\u{2029}'], "\n> "))
}

/// Line breaks and tabs stay.
pub(crate) fn without_controls(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_resembles_what_was_typed_is_suggested() {
        let names = ["merge", "rebase", "Squash"];
        assert_eq!(nearest("SQASH", names).as_deref(), Some("Squash"));
        assert_eq!(nearest("xyz", names), None);
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let names = ["a", "b", "c", "d", "e", "f", "g"];
        assert_eq!(some_of(&names[..5]), "a, b, c, d, e");
        assert_eq!(some_of(&names), "a, b, c, d, e and 2 more");
    }
}
