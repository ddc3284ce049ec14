//! Diffstats and patches for a terminal.

use anstyle::Style;
use serde_json::json;
use strawpot_orchestrator::FileStat;

use super::style::{BOLD, CYAN, DIM, GREEN, RED};
use crate::text::{clipped_in_the_middle, counted, display_width, one_line, padded, path};

/// How many files a summary lists.
const SUMMARY_ROWS: usize = 20;
// Together, these keep a summary within 80 columns.
const NAME_WIDTH: usize = 46;
const BAR_WIDTH: u64 = 20;

/// Every file, by its whole name.
pub(crate) fn stat(changes: &[FileStat]) -> String {
    stat_with(changes, changes.iter().map(name).collect())
}

/// The first few files, with long names shortened.
pub(crate) fn short_stat(changes: &[FileStat]) -> String {
    let short_name = |change| clipped_in_the_middle(&name(change), NAME_WIDTH);
    stat_with(changes, changes.iter().take(SUMMARY_ROWS).map(short_name).collect())
}

fn name(change: &FileStat) -> String {
    let to = path(&change.path);
    change.renamed_from.as_deref().map(|from| rename(&path(from), &to)).unwrap_or(to)
}

/// What both paths start and end with is said once: `src/{old => new}/lib.rs`.
fn rename(from: &str, to: &str) -> String {
    let (from, to): (Vec<_>, Vec<_>) = (from.split('/').collect(), to.split('/').collect());
    let most_shared = from.len().min(to.len()) - 1;
    let is_shared = |(one, other): &(&&str, &&str)| one == other;
    let start = from.iter().zip(&to).take(most_shared).take_while(is_shared).count();
    let end = from.iter().rev().zip(to.iter().rev()).take(most_shared - start).take_while(is_shared).count();
    let own = |names: &[&str]| names[start..names.len() - end].join("/");
    let moved = format!("{} => {}", own(&from), own(&to));
    if start + end == 0 {
        return moved;
    }
    [&to[..start], &[&format!("{{{moved}}}")], &to[to.len() - end..]].concat().join("/")
}

/// A row for each of `names`, which belong to the first of `changes`.
fn stat_with(changes: &[FileStat], names: Vec<String>) -> String {
    let counts = || changes.iter().filter_map(|change| change.lines);
    let largest = counts().map(|(added, removed)| added + removed).max().unwrap_or(0).max(BAR_WIDTH);
    let digits = counts().map(|(added, removed)| (added + removed).to_string().len()).max().unwrap_or(1);
    let width = names.iter().map(|name| display_width(name)).max().unwrap_or(0).min(NAME_WIDTH);
    let bar = |count: u64, sign: &str| {
        sign.repeat(usize::try_from((count * BAR_WIDTH).div_ceil(largest)).unwrap_or(0))
    };
    let row = |(name, change): (&String, &FileStat)| {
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
        format!("  {}  | {amount}\n", padded(name, width))
    };
    let mut text: String = names.iter().zip(changes).map(row).collect();
    if names.len() < changes.len() {
        text += &format!("  {DIM}and {} more{DIM:#}\n", changes.len() - names.len());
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

/// The changes of the session `id`, for scripts.
pub(crate) fn to_json(id: &str, changes: &[FileStat], patch: Option<&[u8]>) -> serde_json::Value {
    let file = |change: &FileStat| {
        let (added, removed) = change.lines.unzip();
        let from = change.renamed_from.as_deref().map(|from| from.to_string_lossy());
        json!({ "path": change.path.to_string_lossy(), "renamed_from": from, "added": added, "removed": removed })
    };
    let files: Vec<_> = changes.iter().map(file).collect();
    json!({ "id": id, "files": files, "patch": patch.map(String::from_utf8_lossy) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rename_says_once_what_its_paths_share() {
        for (from, to, shown) in [
            ("a", "b", "a => b"),
            ("src/a", "src/b", "src/{a => b}"),
            ("src/old/lib.rs", "src/new/lib.rs", "src/{old => new}/lib.rs"),
            ("old/lib.rs", "new/deep/lib.rs", "{old => new/deep}/lib.rs"),
            ("a/a", "a/a/a", "a/{a => a/a}"),
            ("lib.rs", "src/lib.rs", "lib.rs => src/lib.rs"),
        ] {
            assert_eq!(super::rename(from, to), shown);
        }
    }
}
