//! Making and removing a session's environment. The record always moves first.

use std::path::Path;

use strawpot_git::{Change, EntryKind, Expect, Observer, RefUpdate};

use crate::session::{Held, Stage};
use crate::{Created, Environment, Notice, Oid, Result, Step};

impl Held<'_> {
    /// The handle as a strategy gets it: with the values that the record hides.
    pub(crate) fn unsealed(&self, environment: &Environment) -> Result<Environment> {
        self.context.unsealed(&self.record, environment)
    }

    /// Has the strategy create `environment`. Returns the handle that it got, and its answer.
    pub(crate) fn check_out(&self, environment: &Environment) -> Result<(Environment, Created)> {
        let (context, mut environment) = (self.context, self.unsealed(environment)?);
        let _working = context.working(Step::CheckingOut);
        environment.provisions.included = self.included(&environment)?;
        let created = context.block_on(self.strategy()?.create(&context.project, &environment))?;
        if let Some(commit) = environment.commit {
            Observer::new(self.repository()?, &environment.name).start(commit, created.git_dir.as_deref())?;
        }
        Ok((environment, created))
    }

    /// Tells the strategy that we are done writing to the environment's files.
    pub(crate) fn hand_over(&self, environment: &Environment) -> Result<()> {
        Ok(self
            .context
            .block_on(self.strategy()?.import(&self.context.project, &self.unsealed(environment)?))?)
    }

    /// Creates and prepares the environment of a record that was saved as `Creating`.
    pub(super) fn create_environment(&mut self) -> Result<()> {
        self.claim_port()?;
        let (environment, created) = self.check_out(&self.record.environment)?;
        if let Some(commit) = environment.commit {
            if let Some(snapshot) = self.record.snapshot.filter(|_| self.record.captured.work.is_none()) {
                self.apply_snapshot(commit, snapshot, created.git_dir.as_deref())?;
            }
            self.record.manifest = self.prepare(&environment, created.provided, true)?;
            self.restore_ignored()?;
            self.take_inventory(&environment.path, &[])?;
        }
        self.hand_over(&environment)?;
        if self.record.is_isolated() {
            (self.record.setup_output, self.record.setup_ended) = (None, None);
            self.record.in_doubt.clear();
            self.record.known_files = None;
            let tree = self.repository()?.tree_of(self.record.work()?)?;
            self.note_files(&environment.path, tree, std::time::SystemTime::now());
            self.warn_of_shared_git();
        }
        self.record.stage = Stage::Ready;
        if self.record.state == crate::State::Queued {
            self.record.set_state(crate::State::Running, None);
        }
        self.save()
    }

    /// Gives a fresh checkout of `commit` the files of `snapshot`, uncommitted.
    fn apply_snapshot(&self, commit: Oid, snapshot: Oid, git_dir: Option<&Path>) -> Result<()> {
        let (repository, environment, scratch) =
            (self.repository()?, &self.record.environment, self.scratch()?);
        let (from, to) = (repository.tree_of(commit)?, repository.tree_of(snapshot)?);
        let observer = Observer::new(repository, &environment.name);
        observer.apply(&environment.path, from, to, &scratch)?;
        // A reviewer of another session is to see all of its change in `git diff HEAD`.
        if let Some(git_dir) = git_dir.filter(|_| self.record.read_only && self.record.parent.is_some()) {
            let is_new_file = |change: &Change| {
                change.before.is_none()
                    && change.after.is_some_and(|entry| entry.kind != EntryKind::Submodule)
            };
            let added =
                repository.diff_trees(from, to)?.into_iter().filter(is_new_file).map(|change| change.path);
            observer.show_as_added(&environment.path, git_dir, &Vec::from_iter(added), &scratch)?;
        }
        Ok(())
    }

    /// Runs `teardown` and removes a freshly captured environment, unless it holds what no commit does.
    pub(super) fn remove_environment(&mut self) -> Result<()> {
        if self.record.stage == Stage::Ready && !self.record.captured.gaps.is_empty() {
            self.record.keep = true;
            return self.save();
        }
        self.remove_environment_whatever_it_holds()
    }

    pub(super) fn remove_environment_whatever_it_holds(&mut self) -> Result<()> {
        if self.record.stage == Stage::Ready {
            self.record.stage = Stage::Removing;
            self.save()?;
            if self.record.is_isolated() && self.path().is_dir() {
                self.run_teardown(&self.record.environment);
                self.warn_of_shared_git();
            }
        }
        self.finish_removal()
    }

    /// Removes whatever is left of an environment that holds no work, and a finished session's branch.
    pub(super) fn finish_removal(&mut self) -> Result<()> {
        if self.record.stage != Stage::Gone {
            self.destroy(&self.record.environment)?;
            self.release_port()?;
        }
        if self.record.state.is_finished() && self.record.is_isolated() {
            let branch = self.record.branch()?;
            let expected = self.record.captured.branch_at.map_or_else(|| self.record.base(), Ok)?;
            if !self.repository()?.delete_branch(branch, expected)? {
                self.context.notice(Notice::BranchStays(branch.to_owned()));
            }
        }
        self.record.stage = Stage::Gone;
        self.save()
    }

    pub(crate) fn destroy(&self, environment: &Environment) -> Result<()> {
        let (context, strategy) = (self.context, self.strategy()?);
        let _working = context.working(Step::Removing);
        context.block_on(strategy.stop(environment))?;
        context.block_on(strategy.destroy(&context.project, environment))?;
        if self.record.is_isolated() {
            Observer::new(self.repository()?, &environment.name).remove()?;
        }
        Ok(())
    }

    /// Removes every trace of a session in which nothing has run.
    pub(super) fn roll_back(mut self) -> Result<()> {
        if self.record.stage != Stage::Creating {
            self.record.stage = Stage::Creating;
            self.save()?;
        }
        self.destroy(&self.record.environment)?;
        self.release_port()?;
        // Without our pin, the branch was never ours: both are made in one step.
        if let Some(base) = self.record.base
            && self.repository()?.read_ref(&self.record.ref_name("base"))?.is_some()
        {
            self.repository()?.delete_branch(self.record.branch()?, base)?;
        }
        self.delete_refs()?;
        self.forget()
    }

    pub(super) fn delete_refs(&self) -> Result<()> {
        if !self.record.is_isolated() {
            return Ok(());
        }
        let repository = self.repository()?;
        let refs = repository.list_refs(&self.record.ref_name(""))?;
        let deletions: Vec<_> =
            refs.into_iter().map(|(name, commit)| RefUpdate::delete(name, Expect::At(commit))).collect();
        Ok(repository.update_refs(&deletions, "strawpot: forget")?)
    }
}

impl crate::context::Context {
    pub(crate) fn unsealed(
        &self,
        record: &crate::session::Record,
        environment: &Environment,
    ) -> Result<Environment> {
        let mut environment = environment.clone();
        if crate::config::has_hidden_values(&environment.settings) {
            environment.settings = record.thawed_config(self)?.strategy_table();
        }
        let source = if record.origin.is_dir() { &record.origin } else { self.project.root() };
        let is_planned = record.stage == Stage::Creating && record.manifest.is_empty();
        let links = record.config.worktree.symlink_directories.iter();
        // A link that came with the repository can lead anywhere, so only a real folder is forecast.
        let is_real = |link: &&std::path::PathBuf| {
            source.join(link).canonicalize().is_ok_and(|real| real == source.join(link))
        };
        let links = links.filter(|link| (is_planned && is_real(link)) || record.manifest.contains(link));
        environment.provisions.linked =
            links.filter_map(|link| source.join(link).canonicalize().ok()).collect();
        environment.provisions.source = source.to_owned();
        Ok(environment)
    }
}
