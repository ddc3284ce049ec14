//! A part of a session's changes, chosen by paths.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use strawpot_git::{Authorship, Oid, Repository, commit};

use super::fork::{self, Fork, ForkKind, Purpose};
use crate::model::{Error, Result};
use crate::project::Project;
use crate::store::Record;

/// The changes to some paths, as a commit on the fork. The rest of the work counts from it once it has landed.
pub(crate) struct Part {
    pub(crate) fork: Fork,
    pub(crate) commit: Oid,
    pub(crate) paths: Vec<PathBuf>,
}

impl Part {
    /// `None` if `paths` are none, or cover all of the work. Fails if one of them matches no change.
    pub(crate) fn of(
        project: &Project,
        record: &Record,
        paths: &[PathBuf],
        purpose: Purpose,
    ) -> Result<Option<Self>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let (repository, work) = (project.git()?, record.work()?);
        let tip = record.target_tip_or_base(repository)?;
        let fork =
            Fork { kind: ForkKind::Recorded, ..fork::find_for(repository, record, tip, work, purpose)? };
        let whole = repository.tree_of(work)?;
        let tree_for = |paths| tree_with_only(project, record, paths, fork.tree, whole);
        let tree = tree_for(paths)?;
        for path in paths {
            if tree == fork.tree || (paths.len() > 1 && tree_for(std::slice::from_ref(path))? == fork.tree) {
                return Err(Error::NoSuchChange { id: record.id.clone(), path: path.clone() });
            }
        }
        (tree != whole).then(|| Self::with_tree(repository, fork, tree)).transpose()
    }

    fn with_tree(repository: &Repository, fork: Fork, tree: Oid) -> Result<Self> {
        let parent = fork.to_commit(repository)?;
        Ok(Self {
            fork: Fork { commit: parent, ..fork },
            commit: commit::create(
                repository,
                tree,
                &[parent],
                "A part of the work",
                Authorship::Safekeeping,
            )?,
            paths: Vec::from_iter(repository.changed_paths(fork.tree, tree)?),
        })
    }
}

/// The tree `before`, with the changes that `after` has at `paths`. Those count from the caller's folder.
pub(crate) fn tree_with_only(
    project: &Project,
    record: &Record,
    paths: &[PathBuf],
    before: Oid,
    after: Oid,
) -> Result<Oid> {
    let tops = [record.environment.path.as_path(), project.top()];
    let repository = project.git()?;
    let mut pathspecs = Vec::new();
    for path in paths {
        let outside = || Error::NoSuchChange { id: record.id.clone(), path: path.clone() };
        let mut found = pathspec(&project.directory, &tops, path).ok_or_else(outside)?;
        // A name such as `[id].ts` stands for itself alone.
        if let Some(name) = found.strip_prefix(".").ok().filter(|name| name.file_name().is_some())
            && repository.entry_at(before, name)?.or(repository.entry_at(after, name)?).is_some()
        {
            found = OsString::from_iter([":(literal)".as_ref(), name.as_os_str()]).into();
        }
        pathspecs.push(found);
    }
    Ok(repository.part_of(before, after, &pathspecs)?)
}

/// `path` as seen from the first of `tops` that holds it. git's own magic, as in `:!docs`, passes as it is.
fn pathspec(directory: &Path, tops: &[&Path], path: &Path) -> Option<PathBuf> {
    if path.as_os_str().as_encoded_bytes().starts_with(b":") {
        return Some(path.to_owned());
    }
    let mut full = PathBuf::new();
    for component in directory.join(path).components() {
        match component {
            Component::ParentDir => drop(full.pop()),
            name => full.push(name),
        }
    }
    let inside = tops.iter().find_map(|top| full.strip_prefix(top).ok())?;
    // An unset variable in a script must not stand for everything.
    (!path.as_os_str().is_empty()).then(|| Path::new(".").join(inside))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_counts_from_the_callers_folder_and_stays_inside() {
        for (given, expected) in [
            ("a", Some("./src/a")),
            ("../docs/", Some("./docs")),
            ("..", Some("./")),
            ("/session/x", Some("./x")),
            (":!a", Some(":!a")),
            ("../..", None),
            ("", None),
        ] {
            let found =
                pathspec("/top/src".as_ref(), &["/session".as_ref(), "/top".as_ref()], given.as_ref());
            assert_eq!(found, expected.map(PathBuf::from), "{given}");
        }
    }
}
