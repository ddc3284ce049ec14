//! Which lines of a file a change replaces. From that, two changes show whether they conflict, with no merge.

use std::collections::HashSet;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::{Change, Entry, Repository, Result};

/// Larger files are left to git.
const LARGEST: u64 = 8 << 20;
/// How far git looks for a NUL, which makes a file binary.
const SNIFFED: usize = 8000;

/// An edit of a text file, or a new one: each range of the old lines, in order, with the text that replaces it.
pub struct Hunks(Vec<(Range<u32>, Vec<u8>)>);

impl Hunks {
    /// `None` unless the change is to the lines of a text file, and to nothing else, and can be read in one way only.
    pub fn of(repository: &Repository, change: &Change) -> Result<Option<Self>> {
        let text = |entry: Entry| {
            let is_small = repository.size_of(entry.id).is_some_and(|size| size <= LARGEST);
            let bytes =
                (entry.kind.is_regular() && is_small).then(|| repository.read_object(entry.id, "blob"));
            let is_text =
                |bytes: &Vec<u8>| !bytes.is_empty() && !bytes.iter().take(SNIFFED).any(|byte| *byte == 0);
            Result::Ok(bytes.transpose()?.filter(is_text))
        };
        let keeps_kind = |after: &Entry| change.before.is_none_or(|before| before.kind == after.kind);
        let Some(after) = change.after.filter(keeps_kind) else { return Ok(None) };
        let before = change.before.map_or(Ok(Some(Vec::new())), text)?;
        Ok(before.zip(text(after)?).and_then(|(before, after)| Self::between(&before, &after)))
    }

    fn between(before: &[u8], after: &[u8]) -> Option<Self> {
        let input = InternedInput::new(before, after);
        let mut diff = Diff::compute(Algorithm::Histogram, &input);
        diff.postprocess_no_heuristic(&input);
        // Where a line goes in one place and comes in another, git may line the two texts up differently.
        let removed: HashSet<_> =
            diff.hunks().flat_map(|hunk| hunk.before).map(|line| input.before[line as usize]).collect();
        if diff.hunks().flat_map(|hunk| hunk.after).any(|line| removed.contains(&input.after[line as usize]))
        {
            return None;
        }
        let text = |lines: Range<u32>| {
            lines.flat_map(|line| input.interner[input.after[line as usize]]).copied().collect()
        };
        Some(Self(diff.hunks().map(|hunk| (hunk.before, text(hunk.after))).collect()))
    }

    /// Whether both change the same or neighbouring lines of one text, and not in the same way.
    pub fn conflict_with(&self, other: &Self) -> bool {
        self.0.iter().any(|ours @ (lines, _)| {
            let first = other.0.partition_point(|(theirs, _)| theirs.end < lines.start);
            other.0[first..]
                .iter()
                .take_while(|(theirs, _)| theirs.start <= lines.end)
                .any(|theirs| theirs != ours)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Git;

    #[test]
    fn random_edits_conflict_just_when_git_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let base: Vec<_> =
            (0..6).flat_map(|block| [format!("fn f{block}() {{\n"), "}\n".into(), "\n".into()]).collect();
        let mut conflicts = 0;
        for _ in 0..500 {
            let [ours, theirs] = [(); 2].map(|()| {
                let mut lines = base.clone();
                for _ in 0..random.usize(1..=2) {
                    let at = random.usize(..lines.len());
                    let new = (0..random.usize(..2))
                        .map(|_| random.choice(["a\n", "b\n", "}\n", "\n"]).unwrap().into());
                    let new: Vec<String> = new.collect();
                    lines.splice(at..at + random.usize(..2), new);
                }
                lines.concat()
            });
            for (name, text) in [("ours", &ours), ("base", &base.concat()), ("theirs", &theirs)] {
                std::fs::write(folder.path().join(name), text).unwrap();
            }
            let merge = Git::new(folder.path(), "merge-file -p ours base theirs").output().unwrap();
            let hunks = |text: &str| Hunks::between(base.concat().as_bytes(), text.as_bytes());
            let Some((one, other)) = hunks(&ours).zip(hunks(&theirs)) else { continue };
            assert_eq!(one.conflict_with(&other), !merge.status.success(), "{ours}--\n{theirs}");
            conflicts += usize::from(!merge.status.success());
        }
        assert!((30..270).contains(&conflicts), "{conflicts}");
    }
}
