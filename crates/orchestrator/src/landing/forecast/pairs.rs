//! Which sessions conflict with each other.
//!
//! There are far more pairs than sessions. So each session's changes are read once, and most pairs are
//! decided by the lines that they replace. git merges only the rest, all in one go.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use strawpot_fs::in_parallel;
use strawpot_git::{Change, Hunks, Merged, Oid, Repository, attributes, merge};

use super::overlap::touches;
use super::trial::Work;
use crate::model::Result;

/// Two positions in a list of works, the earlier first.
type Pair = [usize; 2];

/// Those of `pairs` whose works conflict, in order. `target` is the tree that they are all to land on.
pub(super) fn that_conflict(
    repository: &Repository,
    target: Oid,
    works: &[&Work],
    pairs: &[Pair],
) -> Result<Vec<Pair>> {
    let sides = on_common_ground(repository, target, works, pairs)?;
    let edits = read_edits(repository, sides.iter().flatten().flatten().copied().collect())?;
    let (mut conflicting, mut open) = (Vec::new(), Vec::new());
    for (pair, sides) in pairs.iter().zip(sides) {
        match sides.and_then(|[one, other]| edits[&one].conflict_with(&edits[&other])) {
            Some(conflicts) => conflicting.extend(conflicts.then_some(*pair)),
            None => open.push(*pair),
        }
    }
    conflicting.extend(by_merging(repository, works, open)?);
    conflicting.sort_unstable();
    Ok(conflicting)
}

/// A change from one tree to another.
type Side = [Oid; 2];

/// Each pair's works as changes to one tree: where both begin or else, if both apply there, the target.
fn on_common_ground(
    repository: &Repository,
    target: Oid,
    works: &[&Work],
    pairs: &[Pair],
) -> Result<Vec<Option<[Side; 2]>>> {
    let begin_apart = |[one, other]: &&Pair| works[*one].from != works[*other].from;
    let to_move = BTreeSet::from_iter(pairs.iter().filter(begin_apart).flatten().copied());
    let moves: Vec<_> = to_move.iter().map(|at| [works[*at].from, target, works[*at].to]).collect();
    let moved: BTreeMap<_, _> = to_move.into_iter().zip(merge::many(repository, &moves)?).collect();
    let on_target = |at: usize| match moved[&at] {
        Merged::Clean(tree) => Some([target, tree]),
        Merged::Conflict(_) => None,
    };
    let sides = |pair: &Pair| match begin_apart(&pair) {
        true => Some([on_target(pair[0])?, on_target(pair[1])?]),
        false => Some(pair.map(|at| [works[at].from, works[at].to])),
    };
    Ok(pairs.iter().map(sides).collect())
}

/// What one side changes.
struct Edits {
    paths: BTreeSet<PathBuf>,
    /// The hunks are only there for a text file that another side changes too, and that git merges by its lines.
    files: BTreeMap<PathBuf, (Change, Option<Hunks>)>,
    /// Then a deletion may be a rename.
    adds_files: bool,
}

impl Edits {
    /// `None` if only a merge can tell.
    fn conflict_with(&self, other: &Self) -> Option<bool> {
        let mut verdict = Some(false);
        for (path, (ours, our_hunks)) in self.files.iter().filter(|(path, _)| touches(&other.paths, path)) {
            let may_be_renamed = ours.after.is_none() && (self.adds_files || other.adds_files);
            match (our_hunks, other.files.get(path)) {
                (_, Some((theirs, _))) if ours == theirs && !may_be_renamed => {}
                (Some(ours), Some((_, Some(theirs)))) if ours.conflict_with(theirs) => return Some(true),
                (Some(_), Some((_, Some(_)))) if ours.before.is_some() => {}
                _ => verdict = None,
            }
        }
        verdict
    }
}

fn read_edits(repository: &Repository, sides: BTreeSet<Side>) -> Result<BTreeMap<Side, Edits>> {
    let changes = sides.iter().map(|[from, to]| Ok(repository.diff_trees(*from, *to)?));
    let changes = changes.collect::<Result<Vec<_>>>()?;
    let mut seen = BTreeSet::new();
    let paths = changes.iter().flatten().map(|change| change.path.as_path());
    let mut shared: BTreeSet<&Path> = paths.filter(|path| !seen.insert(*path)).collect();
    for special in attributes::merged_specially(repository, &Vec::from_iter(shared.iter().copied()))? {
        shared.remove(special);
    }
    let read = |changes: &Vec<Change>| {
        let mut files = BTreeMap::new();
        for change in changes {
            let hunks =
                if shared.contains(change.path.as_path()) { Hunks::of(repository, change)? } else { None };
            files.insert(change.path.clone(), (change.clone(), hunks));
        }
        let adds_files = changes.iter().any(|change| change.before.is_none());
        Ok(Edits { paths: files.keys().cloned().collect(), files, adds_files })
    };
    sides
        .into_iter()
        .zip(in_parallel(&changes, read))
        .map(|(side, edits): (_, Result<_>)| Ok((side, edits?)))
        .collect()
}

/// Moves the earlier work of each pair to where the later begins, and merges the two there.
fn by_merging(repository: &Repository, works: &[&Work], pairs: Vec<Pair>) -> Result<Vec<Pair>> {
    let the_move = |[earlier, later]: &Pair| [works[*earlier].from, works[*earlier].to, works[*later].from];
    let moves = Vec::from_iter(BTreeSet::from_iter(pairs.iter().map(the_move)));
    // Where a move conflicts, the markers are as much in the way as the session's own lines.
    let moved: BTreeMap<_, _> = moves.iter().zip(merge::many_marked(repository, &moves)?).collect();
    let trial = |pair @ [_, later]: &Pair| [works[*later].from, moved[&the_move(pair)].0, works[*later].to];
    let tried = merge::many(repository, &Vec::from_iter(pairs.iter().map(trial)))?;
    let is_theirs = |pair: &Pair, path: &PathBuf| pair.iter().any(|at| touches(&works[*at].paths, path));
    let conflicts = |(pair, merged): (Pair, Merged)| {
        matches!(merged, Merged::Conflict(paths) if paths.iter().any(|path| is_theirs(&pair, path)))
            .then_some(pair)
    };
    Ok(pairs.into_iter().zip(tried).filter_map(conflicts).collect())
}
