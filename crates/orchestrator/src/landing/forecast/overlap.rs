//! Whether two sets of changed paths can get in each other's way.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};

/// Whether `path` is, lies in or holds one of `paths`.
pub(super) fn touches(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    // Paths sort name by name, so whatever lies in a folder comes right after it.
    let next = paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded)).next();
    next.is_some_and(|other| other.starts_with(path)) || path.ancestors().any(|above| paths.contains(above))
}

pub(super) fn overlap(one: &BTreeSet<PathBuf>, other: &BTreeSet<PathBuf>) -> bool {
    one.iter().any(|path| touches(other, path))
}

/// Where one session's changes lie.
pub(super) struct Footprint<'a> {
    pub(super) paths: &'a BTreeSet<PathBuf>,
    /// The name of its group, if it is one of several attempts.
    pub(super) attempt_at: Option<&'a str>,
}

/// The pairs that are worth a trial merge, as indices, the earlier first. Attempts at one task are no
/// such pair, since only one of them will land.
pub(super) fn possible_clashes(footprints: &[Footprint<'_>]) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for (later, ours) in footprints.iter().enumerate() {
        for (earlier, theirs) in footprints[..later].iter().enumerate() {
            let are_rivals = ours.attempt_at.is_some() && ours.attempt_at == theirs.attempt_at;
            if !are_rivals && overlap(ours.paths, theirs.paths) {
                pairs.push([earlier, later]);
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(paths: &[&str]) -> BTreeSet<PathBuf> {
        paths.iter().map(PathBuf::from).collect()
    }

    #[test]
    fn overlapping_sessions_may_clash_unless_they_are_attempts_at_one_task() {
        let (shared, apart) = (set(&["a"]), set(&["b"]));
        let footprints = [
            (&shared, Some("x")),
            (&shared, Some("x")),
            (&apart, None),
            (&shared, Some("y")),
            (&apart, None),
        ]
        .map(|(paths, attempt_at)| Footprint { paths, attempt_at });
        assert_eq!(possible_clashes(&footprints), [[0, 3], [1, 3], [2, 4]]);
    }

    #[test]
    fn paths_overlap_if_they_are_equal_or_one_lies_in_the_other() {
        for (one, other, expected) in [
            (set(&["a", "b"]), set(&["b", "c"]), true),
            (set(&["a"]), set(&["a/b/c"]), true),
            (set(&["a"]), set(&["a-b", "a.txt", "a/b"]), true),
            (set(&["a"]), set(&["a-b", "ab/c"]), false),
            (set(&["a/b"]), set(&["a/c"]), false),
            (set(&[]), set(&["a"]), false),
        ] {
            assert_eq!(overlap(&one, &other), expected, "{one:?} {other:?}");
            assert_eq!(overlap(&other, &one), expected, "{other:?} {one:?}");
        }
    }
}
