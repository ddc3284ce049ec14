//! Making a bare checkout ready to work in: submodules, links and copies.

use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, copy_tree, lstat_within, make_room};
use strawpot_git::{Checkout, Observer};

use super::{included, leaks};
use crate::session::Held;
use crate::{Environment, Notice, Protection, Result, Step};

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

    pub(super) fn source_checkout(&self) -> Result<Option<Checkout>> {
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

        if announce {
            // Unlike the other files, these clones could not be made again from the work.
            strawpot_fs::sync_trees(to, &repository.submodule_folders(to)?)?;
        }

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
        let linked = &self.record.config.worktree.symlink_directories;
        for copy in manifest.iter().filter(|path| !linked.contains(path)) {
            included::replace_outward_links(from, to, copy)?;
        }
        let hooks = repository.hooks_path();
        let may_be_built = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_hook = hooks.as_ref().is_some_and(|hooks| path.starts_with(hooks));
            !is_hook
                && !name.starts_with(b".env")
                && !name.ends_with(b".md")
                && !matches!(name, b"node_modules" | b".venv")
        };
        if !environment.provisions.fresh_times && manifest.iter().any(may_be_built) {
            Observer::new(repository, &environment.name).outdate_caches(to, &source)?;
        }
        drop(working);
        if announce {
            notices.extend(manifest.iter().filter_map(|folder| leaks::find(from, to, folder)));
            let missing = self.missing_hooks(from, environment)?;
            notices
                .extend((!missing.is_empty() && !self.record.read_only).then_some(Notice::NoHooks(missing)));
            notices.into_iter().for_each(|notice| self.context.notice(notice));
        }
        Ok(manifest)
    }

    /// The hooks that would check a commit in the checkout `source`, and do not in `environment`.
    fn missing_hooks(&self, source: &Path, environment: &Environment) -> Result<Vec<PathBuf>> {
        let repository = self.repository()?;
        let mut hooks = repository.commit_hooks(source);
        if self.strategy()?.protection() < Protection::Host {
            let present = repository.commit_hooks(&environment.path);
            hooks.retain(|hook| !present.contains(hook));
        } else {
            hooks.extend(repository.configured_hooks().map(PathBuf::from));
        }
        Ok(hooks)
    }
}
