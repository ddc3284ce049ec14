//! Making a bare checkout ready to work in: submodules, links and copies.

use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, copy_tree, lstat_within, make_room};
use strawpot_git::{Checkout, Observer};

use super::leaks;
use crate::session::Held;
use crate::{Environment, Notice, Result, Step};

impl Held<'_> {
    /// The checkout that the session was started from, if it is still there.
    pub(crate) fn origin_checkout(&self) -> Result<Option<Checkout>> {
        let here =
            self.context.project.checkout().filter(|checkout| checkout.work_tree == self.record.origin);
        if here.is_some() {
            return Ok(here.cloned());
        }
        let checkouts = self.repository()?.checkouts()?;
        Ok(checkouts
            .into_iter()
            .find(|checkout| checkout.work_tree == self.record.origin && checkout.work_tree.is_dir()))
    }

    fn source_checkout(&self) -> Result<Option<Checkout>> {
        let main = self.repository()?.main_checkout();
        Ok(self.origin_checkout()?.or_else(|| main.cloned()))
    }

    /// Returns the manifest: the paths that were put there, `provided` among them, and must never land.
    pub(crate) fn prepare(
        &self,
        environment: &Environment,
        provided: Vec<PathBuf>,
        announce: bool,
    ) -> Result<Vec<PathBuf>> {
        let repository = self.repository()?;
        let (Some(source), Some(commit)) = (self.source_checkout()?, environment.commit) else {
            return Ok(Vec::new());
        };
        let working = self.context.working(Step::Copying);
        let (from, to) = (&source.work_tree, &environment.path);
        let mut notices = Vec::new();
        let empty = repository.fill_submodules(from, to, repository.tree_of(commit)?)?;
        notices.extend((!empty.is_empty()).then_some(Notice::EmptySubmodules(empty)));

        let mut manifest = provided;
        for path in
            self.record.config.worktree.symlink_directories.iter().filter(|path| environment.covers(path))
        {
            let why = match from.join(path).canonicalize() {
                Err(_) => "the project has no such folder",
                Ok(_) if manifest.iter().any(|linked| path.starts_with(linked)) => continue,
                Ok(_) if !make_room(to, path)? => "the session has files of its own there",
                Ok(target) => {
                    std::os::unix::fs::symlink(target, to.join(path)).doing("create", &to.join(path))?;
                    manifest.push(path.clone());
                    continue;
                }
            };
            notices.push(Notice::NotLinked { path: path.clone(), why });
        }
        let mut pending = environment.provisions.included.clone();
        while let Some(path) = pending.pop() {
            if manifest.iter().any(|placed| path.starts_with(placed)) {
                continue;
            }
            let is_folder = |root: &Path| {
                Ok::<_, strawpot_fs::Error>(lstat_within(root, &path)?.is_some_and(|found| found.is_dir()))
            };
            if is_folder(from)? && is_folder(to)? {
                pending.extend(
                    strawpot_fs::children(&from.join(&path))?
                        .iter()
                        .filter_map(|child| Some(path.join(child.file_name()?))),
                );
            } else if environment.covers(&path) && make_room(to, &path)? {
                copy_tree(&from.join(&path), &to.join(&path))?;
                manifest.push(path);
            }
        }
        let may_be_built = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            !name.starts_with(b".env") && !matches!(name, b"node_modules" | b".venv")
        };
        if manifest.iter().any(may_be_built) {
            Observer::new(repository, &environment.name).outdate_caches(to, &source)?;
        }
        drop(working);
        if announce {
            notices.extend(manifest.iter().filter_map(|folder| leaks::find(from, to, folder)));
            notices.into_iter().for_each(|notice| self.context.notice(notice));
        }
        Ok(manifest)
    }

    /// The ignored files and folders that `.worktreeinclude` and `include` ask for.
    pub(super) fn included(&self, environment: &Environment) -> Result<Vec<PathBuf>> {
        let files = &self.record.config.worktree;
        if files.include.is_empty() || environment.commit.is_none() {
            return Ok(Vec::new());
        }
        let Some(source) = self.source_checkout()? else { return Ok(Vec::new()) };
        let mut found = self.repository()?.ignored_matching(&source, &files.include)?;
        found.retain(|path| {
            // strawpot's home may lie in the project, and must not be copied into itself.
            let holds_us = environment.path.starts_with(source.work_tree.join(path));
            !holds_us && !files.symlink_directories.iter().any(|linked| path.starts_with(linked))
        });
        Ok(found)
    }
}
