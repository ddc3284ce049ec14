//! Diffstats and patches for a terminal.

use anstyle::Style;
use strawpot_orchestrator::FileStat;

use super::text::{counted, one_line, path, table};
use super::{BOLD, CYAN, DIM, GREEN, RED};

/// How many files the diffstat at the end of a session lists.
pub(crate) const SUMMARY_ROWS: usize = 20;
const BAR_WIDTH: u64 = 30;

pub(crate) fn stat(changes: &[FileStat], most_rows: Option<usize>) -> String {
    let counts = || changes.iter().filter_map(|change| change.lines);
    let largest = counts().map(|(added, removed)| added + removed).max().unwrap_or(0).max(BAR_WIDTH);
    let digits = counts().map(|(added, removed)| (added + removed).to_string().len()).max().unwrap_or(1);
    let bar = |count: u64, sign: &str| {
        sign.repeat(usize::try_from((count * BAR_WIDTH).div_ceil(largest)).unwrap_or(0))
    };
    let row = |change: &FileStat| {
        let from =
            change.renamed_from.as_deref().map(|from| format!("{} => ", path(from))).unwrap_or_default();
        let amount = match change.lines {
            Some((0, 0)) => format!("{:>digits$}", 0),
            Some((added, removed)) => format!(
                "{:>digits$} {GREEN}{}{GREEN:#}{RED}{}{RED:#}",
                added + removed,
                bar(added, "+"),
                bar(removed, "-")
            ),
            None => "binary".to_owned(),
        };
        vec![format!("  {from}{}", path(&change.path)), format!("| {amount}")]
    };
    let rows: Vec<_> = changes.iter().take(most_rows.unwrap_or(usize::MAX)).map(row).collect();
    let mut text = if rows.is_empty() { String::new() } else { table(&rows) + "\n" };
    if rows.len() < changes.len() {
        text += &format!("  {DIM}and {} more{DIM:#}\n", changes.len() - rows.len());
    }
    let (added, removed) = counts().fold((0, 0), |total, lines| (total.0 + lines.0, total.1 + lines.1));
    text + &format!(
        "  {} changed, {GREEN}+{added}{GREEN:#} {RED}-{removed}{RED:#}",
        counted(changes.len(), "file")
    )
}

/// Coloured, with control characters spelled out and binary data left out.
pub(crate) fn patch(patch: &[u8]) -> String {
    let (mut in_header, mut in_binary) = (false, false);
    let mut shown = Vec::new();
    for line in String::from_utf8_lossy(patch).lines() {
        let starts_file = line.starts_with("diff --git ");
        (in_header, in_binary) =
            (starts_file || (in_header && !line.starts_with("@@")), in_binary && !starts_file);
        let style = match line.chars().next() {
            _ if in_header => BOLD,
            Some('@') => CYAN,
            Some('+') => GREEN,
            Some('-') => RED,
            _ => Style::new(),
        };
        if !in_binary {
            shown.push(format!(
                "{style}{}{style:#}",
                line.split('\t').map(one_line).collect::<Vec<_>>().join("\t")
            ));
        }
        in_binary |= line == "GIT binary patch";
    }
    shown.join("\n")
}
