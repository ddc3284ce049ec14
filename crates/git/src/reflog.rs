//! What reflogs tell: where a HEAD has been, and what a branch used to have.

use std::path::Path;

use bstr::ByteSlice;
use strawpot_fs::read_if_exists;

use crate::{Oid, Repository, Result, branch_ref, ref_storage};

/// How a reflog's message begins when git has made a new commit.
const COMMIT_PREFIXES: &[&str] = &["commit", "cherry-pick", "revert", "am:", "strawpot: land"];
/// What the message contains when a rebase or a merge has made one.
const COMMIT_PHRASES: &[&str] =
    &["(pick)", "(continue)", "(edit)", "(reword)", "(squash)", "(fixup)", "Merge made by"];

/// Each value that a ref has had, oldest first, with git's message for the move.
pub(crate) struct Reflog(Vec<(Oid, Vec<u8>)>);

impl Reflog {
    pub(crate) fn from_file(text: &[u8]) -> Self {
        let entry = |line: &[u8]| {
            let (values, message) = line.split_once_str("\t").unwrap_or((line, b""));
            Some((Oid::parse(values.split_str(" ").nth(1)?).ok()?, message.to_vec()))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().map(|(id, _)| *id)
    }

    /// Each switch of this HEAD, as the branch or commit that it left and the one that it went to.
    fn switches(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let places = self.0.iter().filter_map(|(_, message)| message.strip_prefix(b"checkout: moving from "));
        places.filter_map(|places| places.split_once_str(" to "))
    }

    /// The detached commits that this HEAD has been moved away from.
    pub(crate) fn detached_commits_left(&self) -> impl Iterator<Item = Oid> {
        self.switches().filter_map(|(from, _)| Oid::parse(from).ok())
    }

    pub(crate) fn visited(&self) -> impl Iterator<Item = String> {
        self.switches().map(|(_, to)| to.to_str_lossy().into_owned())
    }

    /// The commits that were made at this HEAD, and not just checked out or merged in.
    pub(crate) fn made_here(&self) -> impl Iterator<Item = Oid> {
        let is_made = |message: &[u8]| {
            !message.ends_with(b": fast-forward")
                && (COMMIT_PREFIXES.iter().any(|start| message.starts_with_str(start))
                    || COMMIT_PHRASES.iter().any(|word| message.contains_str(word)))
        };
        self.0.iter().filter(move |(_, message)| is_made(message)).map(|(id, _)| *id)
    }
}

/// Empty for a ref that has no reflog, or does not exist. `git_dir` tells whose HEAD is meant.
pub(crate) fn read(repository: &Repository, git_dir: &Path, name: &str) -> Result<Reflog> {
    if ref_storage::is_plain(repository) {
        return Ok(Reflog::from_file(&read_if_exists(&git_dir.join("logs").join(name))?.unwrap_or_default()));
    }
    // The command is split at spaces, which no ref's name can hold.
    let command =
        format!("log --walk-reflogs --ignore-missing --no-show-signature --format=%H%x09%gs {name} --");
    let listing = repository.query_git_dir(git_dir, &command)?.unwrap_or_default();
    let entries = listing.lines().rev().filter_map(|line| line.split_once_str("\t"));
    entries.map(|(id, message)| Ok((Oid::parse(id)?, message.to_vec()))).collect::<Result<_>>().map(Reflog)
}

/// The commits that the ref has been at, oldest first, as far as git remembers. Some may be gone.
pub fn former_values(repository: &Repository, name: &str) -> Result<Vec<Oid>> {
    Ok(read(repository, repository.common_dir(), name)?.values().collect())
}

/// The commits that were made on `branch`, in whichever checkout.
pub fn made_on(repository: &Repository, branch: &str) -> Result<Vec<Oid>> {
    Ok(read(repository, repository.common_dir(), &branch_ref(branch))?.made_here().collect())
}
