//! Which lines of a file a change replaces. From that, two changes show whether they conflict, with no merge.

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
    /// `None` unless the change is to the lines of a text file, and to nothing else.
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
        Ok(before.zip(text(after)?).map(|(before, after)| Self::between(&before, &after)))
    }

    /// The lines are compared as git's merge compares them.
    fn between(before: &[u8], after: &[u8]) -> Self {
        let input = InternedInput::new(before, after);
        let mut diff = Diff::compute(Algorithm::Histogram, &input);
        diff.postprocess_no_heuristic(&input);
        let text = |lines: Range<u32>| {
            lines.flat_map(|line| input.interner[input.after[line as usize]]).copied().collect()
        };
        Self(diff.hunks().map(|hunk| (hunk.before, text(hunk.after))).collect())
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
        let base: Vec<_> = (0..16).map(|line| format!("line {line}\n")).collect();
        let mut conflicts = 0;
        for _ in 0..300 {
            let [ours, theirs] = [(); 2].map(|()| {
                let mut lines = base.clone();
                for _ in 0..random.usize(1..=2) {
                    let at = random.usize(..lines.len());
                    let new = (0..random.usize(..2)).map(|_| format!("new {}\n", random.u8(..3)));
                    let new: Vec<_> = new.collect();
                    lines.splice(at..at + random.usize(..2), new);
                }
                lines.concat()
            });
            for (name, text) in [("ours", &ours), ("base", &base.concat()), ("theirs", &theirs)] {
                std::fs::write(folder.path().join(name), text).unwrap();
            }
            let merge = Git::new(folder.path(), "merge-file -p ours base theirs").output().unwrap();
            let hunks = |text: &str| Hunks::between(base.concat().as_bytes(), text.as_bytes());
            assert_eq!(
                hunks(&ours).conflict_with(&hunks(&theirs)),
                !merge.status.success(),
                "{ours}\n{theirs}"
            );
            conflicts += usize::from(!merge.status.success());
        }
        assert!((30..270).contains(&conflicts), "{conflicts}");
    }
}
