//! Making a bare checkout ready to work in: submodules, links and copies.

use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, children, copy_tree, lstat_within, make_room};
use strawpot_git::{Observer, Repository, hooks, submodule};

use super::hidden::Hidden;
use super::isolation::Isolation;
use super::{dependency_links, included};
use crate::config::RealKeys;
use crate::environment::{Created, Environment};
use crate::model::{Notice, Result, Step};
use crate::project::Project;
use crate::store::{LockedSession, Record};

/// What was put in an environment, and what could not be.
#[derive(Default)]
pub(super) struct Provided {
    /// The links and copies. They must never land.
    pub(super) placed: Vec<PathBuf>,
    /// The checkout that they came from, if there was one.
    source: Option<PathBuf>,
    empty_submodules: Vec<PathBuf>,
    /// Each folder that could not be linked, with the reason.
    not_linked: Vec<(PathBuf, &'static str)>,
    /// The copies that an agent's key was taken out of.
    had_keys: Vec<PathBuf>,
}

pub(super) fn provision(
    project: &Project,
    isolation: &Isolation<'_>,
    session: &LockedSession,
    environment: &Environment,
    created: &Created,
) -> Result<Provided> {
    let repository = project.git()?;
    let Some(source) = included::source_checkout(project, &session.record)? else {
        return Ok(Provided::default());
    };
    let _working = session.reporter.working(Step::Copying);
    let from = &source.work_tree;
    let tree = repository.tree_of(environment.require_commit()?)?;
    let (linked, placed) = (&session.record.config.worktree.symlink_directories, created.provided.clone());
    // What the session has in those places decides what can be put there.
    isolation.fill_in(
        &session.record,
        environment,
        &[&linked[..], &environment.provisions.included].concat(),
    )?;
    let empty_submodules = submodule::fill(repository, from, &environment.path, tree)?;
    let mut provided =
        Provided { placed, source: Some(from.clone()), empty_submodules, ..Provided::default() };

    let hidden = Hidden::of(environment, from);
    for folder in linked.iter().filter(|folder| environment.covers(folder)) {
        provided.link(from, &environment.path, folder, &hidden, created.lacks_links)?;
    }
    provided.copy_included(from, environment)?;
    for copy in provided.placed.iter().filter(|path| !linked.contains(path)) {
        included::replace_outward_links(from, &environment.path, copy, &hidden)?;
    }
    provided.take_keys_out(&isolation.keys_to_withhold(&session.record)?, &environment.path)?;
    if !environment.provisions.fresh_times
        && provided.placed.iter().any(|path| may_be_build_output(repository, path))
    {
        Observer::new(repository, &environment.name).outdate_caches(&environment.path, &source)?;
    }
    Ok(provided)
}

impl Provided {
    fn holds(&self, path: &Path) -> bool {
        self.placed.iter().any(|placed| path.starts_with(placed))
    }

    fn link(
        &mut self,
        from: &Path,
        to: &Path,
        folder: &Path,
        hidden: &Hidden<'_>,
        must_copy: bool,
    ) -> Result<()> {
        let Ok(target) = from.join(folder).canonicalize() else {
            self.not_linked.push((folder.to_owned(), "the project has no such folder"));
            return Ok(());
        };
        if self.holds(folder) {
            return Ok(());
        }
        if hidden.touches(&target) {
            self.not_linked.push((folder.to_owned(), "it would show what is hidden"));
        } else if make_room(to, folder)? {
            if must_copy {
                copy_tree(&target, &to.join(folder))?;
            } else {
                std::os::unix::fs::symlink(target, to.join(folder)).doing("create", &to.join(folder))?;
            }
            self.placed.push(folder.to_owned());
        } else {
            self.not_linked.push((folder.to_owned(), "the session has files of its own there"));
        }
        Ok(())
    }

    /// A folder that the environment has too is copied entry by entry, around the tracked files.
    fn copy_included(&mut self, from: &Path, environment: &Environment) -> Result<()> {
        let to = &environment.path;
        let mut pending = environment.provisions.included.clone();
        while let Some(path) = pending.pop() {
            if self.holds(&path) {
                continue;
            }
            let is_folder_in =
                |top: &Path| lstat_within(top, &path).map(|found| found.is_some_and(|found| found.is_dir()));
            if is_folder_in(from)? && is_folder_in(to)? {
                pending.extend(
                    children(&from.join(&path))?
                        .iter()
                        .filter_map(|child| Some(path.join(child.file_name()?))),
                );
            } else if environment.covers(&path) && make_room(to, &path)? {
                copy_tree(&from.join(&path), &to.join(&path))?;
                self.placed.push(path);
            }
        }
        Ok(())
    }

    /// Only out of single files, such as `.env`. A folder may be as large as `node_modules`.
    fn take_keys_out(&mut self, keys: &RealKeys, top: &Path) -> Result<()> {
        for path in self.placed.iter().filter(|_| !keys.is_empty()) {
            let file = top.join(path);
            let Some(found) = lstat_within(top, path)?.filter(|found| found.is_file()) else { continue };
            let Some(content) = keys.taken_out_of(&file) else { continue };
            // Made anew, since the copy may be read-only.
            let rewritten = std::fs::remove_file(&file).and_then(|()| std::fs::write(&file, content));
            rewritten
                .and_then(|()| std::fs::set_permissions(&file, found.permissions()))
                .doing("write", &file)?;
            self.had_keys.push(path.clone());
        }
        Ok(())
    }

    /// What the user should know about the session's own environment.
    pub(super) fn notices(
        &self,
        repository: &Repository,
        record: &Record,
        runs_on_host: bool,
    ) -> Vec<Notice> {
        let Some(source) = &self.source else { return Vec::new() };
        let top = &record.environment.path;
        let mut notices = Vec::new();
        if !self.empty_submodules.is_empty() {
            notices.push(Notice::EmptySubmodules(self.empty_submodules.clone()));
        }
        notices.extend((!self.had_keys.is_empty()).then(|| Notice::KeyTakenOut(self.had_keys.clone())));
        notices
            .extend(self.not_linked.iter().map(|(path, why)| Notice::NotLinked { path: path.clone(), why }));
        notices.extend(self.placed.iter().filter_map(|folder| dependency_links::find(source, top, folder)));

        let mut missing_hooks = hooks::for_commits(repository, source);
        if runs_on_host {
            let present = hooks::for_commits(repository, top);
            missing_hooks.retain(|hook| !present.contains(hook));
        } else {
            missing_hooks.extend(hooks::in_config(repository).map(PathBuf::from));
        }
        if !missing_hooks.is_empty() && !record.read_only {
            notices.push(Notice::NoHooks(missing_hooks));
        }
        notices
    }
}

/// Whether a copy at `path` could be a build's cache, which would judge the sources by their times.
pub(super) fn may_be_build_output(repository: &Repository, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_hook = hooks::configured_path(repository).is_some_and(|hooks| path.starts_with(hooks));
    !is_hook
        && !name.starts_with(b".env")
        && !name.ends_with(b".md")
        && !matches!(name, b"node_modules" | b".venv" | b"venv" | b"Pods")
}
