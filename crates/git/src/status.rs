//! What a checkout's files hold that an index does not.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::command::{records, to_path};
use crate::index::{Index, ScratchIndex};
use crate::{Checkout, Oid, Repository, Result};

/// Submodules are left out: git would run inside them, under config that an agent can write.
const STATUS: &str = "status --porcelain -z --no-renames --ignore-submodules=all";

#[derive(Default)]
pub(crate) struct Status {
    /// Modified, deleted and untracked files.
    pub(crate) changed: Vec<PathBuf>,
    /// Ignored files, and folders that are ignored whole.
    pub(crate) ignored: Vec<PathBuf>,
    /// Untracked folders that are repositories of their own.
    pub(crate) repositories: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
}

impl ScratchIndex {
    pub(crate) fn status(&self) -> Result<Status> {
        self.status_of(None)
    }

    /// How the files differ from this index; with `within`, only at and below those paths.
    pub(crate) fn status_of(&self, within: Option<&[PathBuf]>) -> Result<Status> {
        if within.is_some_and(<[_]>::is_empty) {
            return Ok(Status::default());
        }
        let git =
            self.git_read_only(STATUS, within)?.args(["--untracked-files=all", "--ignored=matching", "--"]);
        let git = git.args(within.unwrap_or_default()).env("GIT_LITERAL_PATHSPECS", "1");
        let output = git.env("GIT_OPTIONAL_LOCKS", "0").checked()?;
        let mut status = Status::default();
        for (code, path) in records(&output.stdout).filter_map(|record| record.split_at_checked(3)) {
            // The second letter compares the file with the index. Only a nested repository or an
            // ignored folder is listed with a slash.
            match (code[1], path.strip_suffix(b"/")) {
                (b' ', _) => {}
                (b'!', folder) => status.ignored.push(to_path(folder.unwrap_or(path))),
                (_, Some(folder)) => status.repositories.push(to_path(folder)),
                (_, None) => status.changed.push(to_path(path)),
            }
        }
        for line in output.stderr.lines() {
            if let Some(rest) = line.strip_prefix(b"warning: could not open directory '") {
                let folder = rest.rsplit_once_str("/': ").map_or(rest, |(folder, _)| folder);
                status.unreadable.push(to_path(folder));
            } else if let Some(path) =
                line.strip_suffix(b": Permission denied").filter(|path| !path.starts_with(b"warning: "))
            {
                status.unreadable.push(to_path(path));
            }
        }
        Ok(status)
    }
}

/// How many paths are staged, modified or untracked. An untracked folder counts once.
pub fn count_uncommitted(checkout: &Checkout) -> Result<usize> {
    Ok(uncommitted(checkout, &[])?.len())
}

/// A tree of the checkout's files as they are now, and the paths that it could not hold.
/// Paths that are not `wanted` stay as the tree `committed` has them.
pub fn working_tree(
    repository: &Repository,
    checkout: &Checkout,
    committed: Oid,
    wanted: &dyn Fn(&Path) -> bool,
    scratch: &Path,
) -> Result<(Oid, Vec<PathBuf>)> {
    let index = ScratchIndex::copy(repository, checkout, scratch)?;
    let status = index.status()?;
    let unreadable = index.stage_from_disk(status.changed.into_iter().filter(|path| wanted(path)))?;
    let mut tree = index.write_tree()?;
    let mut unwanted = repository.diff_trees(committed, tree)?;
    unwanted.retain(|change| !wanted(&change.path));
    if !unwanted.is_empty() {
        index.set(unwanted.iter().map(|change| (change.path.as_path(), change.before)))?;
        tree = index.write_tree()?;
    }
    let submodules: Vec<_> = index.original.submodules().map(|(path, _)| path).collect();
    let changed_submodules =
        if submodules.is_empty() { submodules } else { uncommitted(checkout, &submodules)? };
    Ok((tree, [unreadable, status.unreadable, status.repositories, changed_submodules].concat()))
}

/// The files with edits that skip-worktree or assume-unchanged has kept out of `working_tree`.
pub fn hidden_edits(
    repository: &Repository,
    checkout: &Checkout,
    working_tree: Oid,
    scratch: &Path,
) -> Result<Vec<PathBuf>> {
    let mut flagged: Vec<_> =
        Index::read(repository, &checkout.git_dir.join("index"))?.hidden_from_status().collect();
    // Outside a sparse cone there are many, and none is on disk.
    flagged.retain(|(path, entry)| entry.kind.is_regular() && checkout.work_tree.join(path).is_file());
    flagged.retain(|(path, entry)| {
        repository.entry_at(working_tree, path).is_ok_and(|found| found == Some(*entry))
    });
    if flagged.is_empty() {
        return Ok(Vec::new());
    }
    let index = ScratchIndex::copy(repository, checkout, scratch)?;
    index.set(flagged.iter().map(|(path, entry)| (path.as_path(), Some(*entry))))?;
    let flagged: BTreeSet<_> = flagged.into_iter().map(|(path, _)| path).collect();
    Ok(index.status()?.changed.into_iter().filter(|path| flagged.contains(path)).collect())
}

/// Whether the checkout's index has `path`, or a link or submodule that leads to it.
pub fn tracks(checkout: &Checkout, path: &Path) -> Result<bool> {
    let Some(top) = path.iter().next() else { return Ok(false) };
    let mut pathspec = std::ffi::OsString::from(":(icase,literal)");
    pathspec.push(top);
    let listing = checkout.git("ls-files -z --").arg(pathspec).run()?;
    Ok(records(&listing).any(|tracked| {
        path.ancestors().any(|part| part.as_os_str().as_bytes().eq_ignore_ascii_case(tracked))
    }))
}

/// The untracked files that match `patterns` (gitignore syntax) and are ignored. A folder that
/// matches and is ignored as a whole is listed once.
pub fn ignored_matching(checkout: &Checkout, patterns: &[String]) -> Result<Vec<PathBuf>> {
    let matching = |options: &[&str], within: &[PathBuf]| {
        let git =
            checkout.git("ls-files -z --others --ignored").args(options).env("GIT_LITERAL_PATHSPECS", "1");
        let git =
            git.args(patterns.iter().map(|pattern| format!("--exclude={pattern}"))).arg("--").args(within);
        Ok::<Vec<_>, crate::Error>(records(&git.run()?).map(to_path).collect())
    };
    // A negated pattern can carve files out of a folder, so then none is taken whole.
    let whole_folders = !patterns.iter().any(|pattern| pattern.starts_with('!'));
    let candidates = matching(if whole_folders { &["--directory"] } else { &[] }, &[])?;
    let mut found = ignored_among(checkout, &candidates)?;
    let is_folder = |path: &PathBuf| path.as_os_str().as_bytes().ends_with(b"/");
    let mixed: Vec<_> =
        candidates.into_iter().filter(|path| is_folder(path) && !found.contains(path)).collect();
    if !mixed.is_empty() {
        found.extend(ignored_among(checkout, &matching(&[], &mixed)?)?);
    }
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    // Collecting the components drops a folder's trailing slash.
    Ok(found.iter().map(|path| path.components().collect()).collect())
}

/// The checkout's ignored files, and the folders that are ignored whole, without their content.
pub fn ignored_paths(checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let listing = checkout.git("ls-files -z --others --ignored --exclude-standard --directory").run()?;
    Ok(records(&listing).map(|path| to_path(path).components().collect()).collect())
}

/// Those of `paths` that the checkout's ignore rules match, tracked or not.
pub fn ignored_among(checkout: &Checkout, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    // The `./` keeps a name that starts with a colon from being read as pathspec magic.
    let git = checkout
        .git("check-ignore --no-index -z --stdin")
        .input_paths(paths.iter().map(|path| Path::new(".").join(path)));
    let listing = git.run_optional()?.unwrap_or_default();
    Ok(records(&listing).map(|path| to_path(path.strip_prefix(b"./").unwrap_or(path))).collect())
}

/// What `git status` lists in the user's own checkout, submodules included; with `within`, only there.
pub(crate) fn uncommitted(checkout: &Checkout, within: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let git = checkout.git("status --porcelain -z --no-renames --untracked-files=normal --").args(within);
    // This runs while a session starts, and git's twenty threads would crowd that off a small machine.
    let git = if strawpot_fs::cores() <= 2 { git.config("core.preloadIndex=false") } else { git };
    let listing = git.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_LITERAL_PATHSPECS", "1").run()?;
    Ok(records(&listing).filter_map(|record| record.get(3..)).map(to_path).collect())
}
