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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_overlap_if_they_are_equal_or_one_lies_in_the_other() {
        let set = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<BTreeSet<_>>();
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
