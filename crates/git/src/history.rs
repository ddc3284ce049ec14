//! Questions about how commits relate, and what changed between them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bstr::ByteSlice;
use gix::objs::Kind;

use crate::command::{records, to_path};
use crate::{Oid, Repository, Result};

const MERGE_BASES_KEPT: usize = 256;
const WALKED_COMMITS_KEPT: usize = 10_000;

/// The commits that walks have read. The next walk, from a later tip, passes most of them again.
#[derive(Clone, Default)]
pub(crate) struct WalkedCommits(Arc<Mutex<HashMap<gix::ObjectId, Vec<u8>>>>);

impl gix::odb::pack::cache::Object for WalkedCommits {
    fn put(&mut self, id: gix::ObjectId, kind: Kind, data: &[u8]) {
        if let Ok(mut known) = self.0.lock()
            && kind == Kind::Commit
            && known.len() < WALKED_COMMITS_KEPT
        {
            known.insert(id, data.to_vec());
        }
    }

    fn get(&mut self, id: &gix::ObjectId, out: &mut Vec<u8>) -> Option<Kind> {
        out.clone_from(self.0.lock().ok()?.get(id)?);
        Some(Kind::Commit)
    }
}

/// One line of a diffstat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileStat {
    /// The file's path after the change, or before it if the file was deleted.
    pub path: PathBuf,
    /// The earlier path, if git sees the change as a rename.
    pub renamed_from: Option<PathBuf>,
    /// Lines added and removed; `None` for a binary file.
    pub lines: Option<(u64, u64)>,
}

impl Repository {
    /// The best common ancestor of two commits; `None` if their histories are unrelated.
    pub fn merge_base(&self, one: Oid, other: Oid) -> Result<Option<Oid>> {
        if one == other {
            return Ok(Some(one));
        }
        // A landing asks about one pair several times, and each walk passes all that has landed since.
        let pair = [one.min(other), one.max(other)];
        let cached = self.merge_bases().get(&pair).copied();
        let ask_gix = || {
            let (mut gix, walked) = (self.gix(), self.walked_commits().clone());
            gix.objects.set_object_cache(move || Box::new(walked.clone()));
            Some(Oid(gix.merge_base(one.0, other.0).ok()??.detach()))
        };
        if let Some(base) = cached.or_else(ask_gix) {
            let mut known = self.merge_bases();
            if known.len() == MERGE_BASES_KEPT {
                known.clear();
            }
            known.insert(pair, base);
            return Ok(Some(base));
        }
        let found = self.git("merge-base").oid(one).oid(other).run_optional()?;
        found.map(|hex| Oid::parse(&hex)).transpose()
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn contains(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(self.merge_base(tip, commit)? == Some(commit))
    }

    /// Like [`Self::contains`], for a `commit` that no ref of ours holds, so that `git gc` may have taken it.
    #[doc(hidden)]
    pub fn still_contains(&self, tip: Oid, commit: Oid) -> Result<bool> {
        Ok(self.has_object(commit) && self.contains(tip, commit)?)
    }

    /// The commits that `tip` has and none of `known` has, parents first.
    pub fn commits_since(&self, tip: Oid, known: &[Oid]) -> Result<Vec<Oid>> {
        if known.contains(&tip) {
            return Ok(Vec::new());
        }
        let git = self
            .git("rev-list --reverse --topo-order")
            .oid(tip)
            .args(known.iter().map(|known| format!("^{known}")));
        git.arg("--").run()?.lines().map(Oid::parse).collect()
    }

    /// As [`Self::commits_since`], but only those that change one of `paths`.
    #[doc(hidden)]
    pub fn commits_changing(&self, tip: Oid, known: Oid, paths: &[&Path]) -> Result<Vec<Oid>> {
        let git = self.git("rev-list --reverse --topo-order").env("GIT_LITERAL_PATHSPECS", "1");
        let git = git.oid(tip).arg(format!("^{known}")).arg("--").args(paths);
        git.run()?.lines().map(Oid::parse).collect()
    }

    /// The subjects of the latest commits up to `tip`, without merges.
    #[doc(hidden)]
    pub fn recent_subjects(&self, tip: Oid, count: usize) -> Result<Vec<String>> {
        let git = self.git("rev-list --no-merges --no-commit-header --encoding=UTF-8 --format=%s");
        let subjects = git.arg(format!("--max-count={count}")).oid(tip).arg("--").run()?;
        Ok(subjects.lines().map(|subject| subject.to_str_lossy().into_owned()).collect())
    }

    /// The tree `before` with only those of its differences from `after` that one of git's `pathspecs` matches.
    #[doc(hidden)]
    pub fn part_of(&self, before: Oid, after: Oid, pathspecs: &[PathBuf]) -> Result<Oid> {
        let git = self.git("diff-tree -r -z --name-only").oid(before).oid(after).arg("--").args(pathspecs);
        let chosen: BTreeSet<_> = records(&git.run()?).map(to_path).collect();
        let mut changes = self.diff_trees(before, after)?;
        changes.retain(|change| chosen.contains(&change.path));
        self.tree_with(before, changes.iter().map(|change| (change.path.as_path(), change.after)))
    }

    /// Whether any branch, local or remote, or any tag holds `commit`.
    #[doc(hidden)]
    pub fn is_on_a_branch(&self, commit: Oid) -> Result<bool> {
        let git =
            self.git("rev-list -1").oid(commit).args(["--not", "--branches", "--remotes", "--tags", "--"]);
        Ok(git.run()?.is_empty())
    }

    /// Whether a remote or a tag has `commit`, so that others may have it too.
    #[doc(hidden)]
    pub fn is_published(&self, commit: Oid) -> Result<bool> {
        Ok(self.git("rev-list -1").oid(commit).args(["--not", "--remotes", "--tags", "--"]).run()?.is_empty())
    }

    /// The diff between two commits or trees, with renames and binary files, as `git apply` takes it.
    pub fn patch(&self, before: Oid, after: Oid) -> Result<Vec<u8>> {
        self.git_with_attributes("diff-tree -r -p -M --binary").oid(before).oid(after).arg("--").run()
    }

    /// The lines added and removed in each file that differs between two commits or trees.
    pub fn diffstat(&self, before: Oid, after: Oid) -> Result<Vec<FileStat>> {
        let output = self
            .git_with_attributes("diff-tree -r -z -M --numstat")
            // git would read the whole index, only for attributes that are on disk too.
            .env("GIT_INDEX_FILE", self.strawpot_dir().join("no-index"))
            .oid(before)
            .oid(after)
            .arg("--")
            .run()?;
        let mut records = records(&output);
        let mut stats = Vec::new();
        while let Some(record) = records.next() {
            let mut fields = record.splitn_str(3, "\t");
            let mut count = || fields.next()?.to_str().ok()?.parse::<u64>().ok();
            let lines = count().zip(count());
            // For a rename the path field is empty, and the two paths follow as records.
            let (renamed_from, path) = match fields.next() {
                Some(path) if !path.is_empty() => (None, to_path(path)),
                _ => (records.next().map(to_path), records.next().map(to_path).unwrap_or_default()),
            };
            stats.push(FileStat { path, renamed_from, lines });
        }
        Ok(stats)
    }
}
