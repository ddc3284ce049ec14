//! What follows from the notes of those ahead in a landing queue. Each list has the nearest first.
//!
//! None of this decides what lands. A wrong guess only wastes a run, since the front of the queue looks at
//! the real target and lands no tree that has not passed.

use strawpot_git::Oid;

use crate::model::QueueStage::{Conflicting, Failed, Landing, Passed, Verifying, VerifyingAlone};
use crate::store::{Holder, Note};

/// Whether the holder's work is expected to land.
fn counts(note: &Note) -> bool {
    matches!(note.stage, Verifying | Passed | Landing)
}

/// What the target is expected to be once all of `ahead` are done. `None` if the nearest does not tell.
pub(super) fn expected_base(ahead: &[Note], is_uncommitted: bool) -> Option<Oid> {
    let nearest = ahead.first()?;
    let build = nearest.build.filter(|build| build.is_uncommitted == is_uncommitted)?;
    match nearest.stage {
        _ if counts(nearest) => Some(build.result),
        Failed | VerifyingAlone | Conflicting => Some(build.base),
        _ => None,
    }
}

/// No run starts when one that has failed is about to be repeated alone.
pub(super) fn may_start_run(ahead: &[Note]) -> bool {
    let first_to_matter = ahead.iter().rfind(|note| note.stage == Failed || note.stage.runs_gate());
    first_to_matter.is_none_or(|note| !matches!(note.stage, Failed | VerifyingAlone))
}

pub(super) fn must_give_way(ahead: &[Note]) -> bool {
    ahead.iter().any(|note| note.stage == VerifyingAlone)
}

/// The keys of those whose work the last in `line` is built on. Here the first in line comes first.
pub(super) fn built_on(line: &[Holder]) -> Vec<&str> {
    let Some((_, ahead)) = line.split_last().filter(|(last, _)| last.note.build.is_some()) else {
        return Vec::new();
    };
    ahead.iter().filter(|holder| counts(&holder.note) && !holder.can_be_passed()).map(Holder::key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::QueueStage::{self, Restarting, Waiting};
    use crate::store::Build;

    fn commit(digit: &str) -> Oid {
        digit.repeat(40).parse().unwrap()
    }

    fn notes(stages: &[QueueStage]) -> Vec<Note> {
        let build = Some(Build { base: commit("a"), result: commit("b"), is_uncommitted: false });
        stages.iter().map(|&stage| Note { stage, build, ..Note::default() }).collect()
    }

    #[test]
    fn work_that_has_failed_or_conflicts_is_built_around() {
        for (stage, expected) in [
            (Verifying, Some("b")),
            (Passed, Some("b")),
            (Landing, Some("b")),
            (Failed, Some("a")),
            (VerifyingAlone, Some("a")),
            (Conflicting, Some("a")),
            (Waiting, None),
            (Restarting, None),
        ] {
            assert_eq!(expected_base(&notes(&[stage, Passed]), false), expected.map(commit), "{stage:?}");
            assert_eq!(expected_base(&notes(&[stage]), true), None);
        }
        assert_eq!(expected_base(&[Note { stage: Verifying, ..Note::default() }], false), None);
    }

    #[test]
    fn runs_start_behind_a_failure_only_while_it_cannot_be_repeated_yet() {
        for (nearest_first, expected) in [
            (&[Verifying, Passed][..], true),
            (&[Failed, Verifying], true),
            (&[Failed, Passed, Landing], false),
            (&[Verifying, Failed], false),
            (&[Passed, VerifyingAlone], false),
            (&[Conflicting], true),
        ] {
            assert_eq!(may_start_run(&notes(nearest_first)), expected, "{nearest_first:?}");
        }
    }
}
