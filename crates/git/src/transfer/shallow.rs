//! Choosing the part of the history that is sent.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use bstr::ByteSlice;
use strawpot_fs::{read_if_exists, remove_within, write_synced};

use crate::{Oid, Repository, Result, commit};

/// Of the local branches, only so many of the latest are sent.
const BRANCHES: usize = 20;

/// Makes the new private repository at `git_dir` a shallow one, with about `count` commits up to `start` and
/// up to each of the latest branches. Of its other refs it keeps those that lead into that history.
pub fn cut_history(repository: &Repository, git_dir: &Path, start: Oid, count: usize) -> Result<()> {
    let format = "--format=%(refname)%20%(objectname)%20%(*objectname)";
    let listing = repository.git("for-each-ref --sort=-committerdate").arg(format);
    let listing = listing.args(["refs/heads", "refs/remotes", "refs/tags"]).run()?;
    // A tag's line ends with the commit that it leads to.
    let refs = listing.lines().filter_map(|line| {
        Some((line.split_once_str(" ")?.0, Oid::parse(line.trim_ascii().rsplit_once_str(" ")?.1).ok()?))
    });
    let refs: Vec<_> = refs.filter(|(name, _)| !name.starts_with(b"refs/heads/strawpot/")).collect();

    let branches = refs.iter().filter(|(name, _)| name.starts_with(b"refs/heads/")).take(BRANCHES);
    let (mut sent, mut with_parents) = (BTreeSet::new(), BTreeSet::new());
    for tip in [start].into_iter().chain(branches.map(|(_, tip)| *tip)) {
        sent.extend(latest_commits(repository, tip, count, &mut with_parents)?);
    }
    let shallow: String = sent.difference(&with_parents).map(|commit| format!("{commit}\n")).collect();
    if !shallow.is_empty() {
        write_synced(&git_dir.join("shallow"), shallow.as_bytes())?;
    }

    let unsent = refs.iter().filter(|(_, commit)| !sent.contains(commit)).map(|(name, _)| *name);
    let unsent = BTreeSet::from_iter(unsent);
    let packed = read_if_exists(&git_dir.join("packed-refs"))?.unwrap_or_default();
    let is_sent =
        |line: &&[u8]| line.split_once_str(" ").is_some_and(|(_, name)| !unsent.contains(name.trim_ascii()));
    write_synced(
        &git_dir.join("packed-refs"),
        &Vec::from_iter(packed.lines_with_terminator().filter(is_sent)).concat(),
    )?;
    // Such as a remote's HEAD, which has a file of its own.
    for name in unsent.iter().filter(|name| name.ends_with(b"/HEAD")) {
        remove_within(git_dir, &git_dir.join(crate::command::to_path(name)))?;
    }
    Ok(())
}

/// Goes back from `tip` until it has `count` commits. Those of which it has taken all parents are noted.
fn latest_commits(
    repository: &Repository,
    tip: Oid,
    count: usize,
    with_parents: &mut BTreeSet<Oid>,
) -> Result<BTreeSet<Oid>> {
    let (mut found, mut pending) = (BTreeSet::from([tip]), VecDeque::from([tip]));
    while let Some(next) = pending.pop_front() {
        let parents = commit::read(repository, next)?.parents;
        let has_room = found.len() < count || parents.iter().all(|parent| found.contains(parent));
        // The project may be shallow itself.
        if has_room && parents.iter().all(|parent| repository.has_object(*parent)) {
            with_parents.insert(next);
            pending.extend(parents.into_iter().filter(|parent| found.insert(*parent)));
        }
    }
    Ok(found)
}
