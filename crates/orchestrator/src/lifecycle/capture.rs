//! Turning what is in an environment into commits that the project holds.

use std::path::Path;
use std::time::SystemTime;

use strawpot_git::{
    Authorship, Expect, Observer, RefUpdate, Snapshot, SnapshotRequest, WorkState, branch_ref,
};

use super::LastLook;
use crate::context::Context;
use crate::landing::rewrite;
use crate::session::{Held, Record, Stage};
use crate::{Error, Export, Gap, GitDirectory, Notice, Oid, Protection, Result, Step};

/// A look at a private repository fails if the agent's `git gc` moves its objects just then.
const MOST_GLANCES: usize = 5;

/// An environment as it is now. Taking one changes no ref and none of the agent's files.
pub(crate) struct Observed {
    pub(crate) export: Export,
    state: WorkState,
    real_head: Oid,
    /// What the files are a change to: that HEAD, less the paths that strawpot put there.
    head: Oid,
    /// `None` if the folder is gone.
    pub(crate) snapshot: Option<Snapshot>,
}

impl Context {
    pub(crate) fn observe(&self, record: &Record, scratch: &Path) -> Result<Option<Observed>> {
        let (repository, environment) = (self.project.git()?, &record.environment);
        let strategy = self.strategy(&record.config.isolation)?;
        let export = if record.stage == Stage::Ready {
            self.block_on(strategy.export(&self.project, environment))?
        } else {
            None
        };
        let Some(export) = export else { return Ok(None) };
        let (mut state, agent_git_dir) = match &export.git {
            GitDirectory::Linked(git_dir) => (repository.work_state(git_dir)?, Some(git_dir.as_path())),
            GitDirectory::Private(git_dir) => {
                (repository.import_private(git_dir, scratch)?, Some(git_dir.as_path()))
            }
            GitDirectory::None => (WorkState::default(), None),
        };
        let head =
            state.head.or(repository.branch_tip(record.branch()?)?).map_or_else(|| record.work(), Ok)?;
        let real_head = head;
        // A private HEAD does not follow capture's commits, as a linked one does.
        let known = record.captured.work.filter(|_| record.captured.seen == Some(real_head));
        let mut head = known.map_or_else(|| rewrite::without_manifest(repository, record, head), Ok)?;
        let mut snapshot = None;
        if strawpot_fs::lstat(&export.files)?.is_some_and(|found| found.is_dir()) {
            let observer = Observer::new(repository, &environment.name);
            if !observer.exists() {
                if !environment.sparse.is_empty() {
                    return Err(Error::Internal(
                        "the record of the sparse checkout's files is gone".to_owned(),
                    ));
                }
                observer.start(environment.commit.unwrap_or(head), None)?;
            }
            let request = SnapshotRequest {
                work_tree: &export.files,
                head,
                agent_git_dir,
                excluded: &record.manifest,
                touched: export.touched.as_deref(),
                scratch,
            };
            snapshot = Some(observer.snapshot(&request)?);
        }
        let is_on_host = strategy.protection() < Protection::Host;
        if let (GitDirectory::Private(_), Some(snapshot), None) = (&export.git, &snapshot, known) {
            // On this host it has the project's filters, but a store of its own for Git LFS.
            let filters: Vec<_> =
                repository.clean_filters().filter(|name| !is_on_host || *name == "lfs").collect();
            head = rewrite::with_filtered_files_of(repository, record, head, snapshot, &filters)?;
        }
        state.worktrees.retain(|path| !is_on_host || path.exists());
        Ok(Some(Observed { export, state, real_head, head, snapshot }))
    }

    /// The HEAD and the tree of an environment whose agent may be at work.
    fn glance(&self, record: &Record) -> Result<Option<(Oid, Oid)>> {
        let scratch = tempfile::tempdir().map_err(|error| Error::Internal(error.to_string()))?;
        let mut observed = self.observe(record, scratch.path());
        for _ in 1..MOST_GLANCES {
            if matches!(observed, Err(Error::Git(_) | Error::File(_))) {
                observed = self.observe(record, scratch.path());
            }
        }
        Ok(observed?.and_then(|observed| Some((observed.head, observed.snapshot?.tree))))
    }

    /// The two trees whose difference is the session's own work. With `live`, as it is right now.
    pub(crate) fn changed_trees(&self, record: &Record, live: bool) -> Result<(Oid, Oid)> {
        let (repository, work) = (self.project.git()?, record.work()?);
        let observed = if live { self.glance(record) } else { Ok(None) };
        // A folder that was being removed looks as if the agent had deleted its files.
        let is_intact = |now: &Record| now.uid == record.uid && now.stage == Stage::Ready;
        if live && record.stage == Stage::Ready && !self.load(&record.key)?.is_some_and(|now| is_intact(&now))
        {
            return self.changed_trees(&self.find(&record.uid)?, false);
        }
        match observed? {
            Some((head, tree)) if (head, tree) != (work, repository.tree_of(work)?) => {
                Ok((self.fork_point(record, head)?.tree, tree))
            }
            _ => Ok((
                record.captured.counted_from.unwrap_or(repository.tree_of(record.start_point()?)?),
                repository.tree_of(work)?,
            )),
        }
    }
}

impl Held<'_> {
    /// Captures, if the processes could be `stopped`. A failure becomes a gap, which keeps the environment.
    /// The record is changed but not saved.
    pub(super) fn capture_after(&mut self, stopped: Result<()>) -> Result<()> {
        self.record.base()?;
        let _working = self.context.working(Step::Capturing);
        if let Err(error) = stopped.and_then(|()| self.capture()) {
            if self.record.stage != Stage::Ready {
                return Err(error);
            }
            self.record.captured.gaps = vec![Gap::Failed(error.to_string())];
        }
        Ok(())
    }

    /// Adds to the manifest what the session's agents keep for themselves, unless the project tracks it.
    fn exclude_agents_own_files(&mut self) -> Result<()> {
        let (repository, base) = (self.repository()?, self.record.base()?);
        let agents = &self.record.config.agents;
        let used = crate::session::names_of_agents(self.context, &self.record);
        for path in used.iter().filter_map(|name| agents.get(name)).flat_map(|agent| &agent.own_files) {
            if !self.record.manifest.contains(path)
                && repository.entry_at(repository.tree_of(base)?, path)?.is_none()
            {
                self.record.manifest.push(path.clone());
            }
        }
        Ok(())
    }

    fn capture(&mut self) -> Result<()> {
        self.exclude_agents_own_files()?;
        let (repository, branch) = (self.repository()?, self.record.branch()?.to_owned());
        // Children land on this branch and in these files, so wait for a quiet moment.
        let _turn =
            if self.folder().join("children").exists() { self.take_turn(&branch, false)? } else { None };
        self.last_look = None;
        let began = SystemTime::now();
        let tip = repository.branch_tip(&branch)?;
        let Some(Observed { export, state, real_head, head, snapshot }) =
            self.context.observe(&self.record, &self.scratch()?)?
        else {
            // With no environment, the branch is where someone may have added to the work.
            let moved = tip.filter(|tip| {
                !self.record.state.is_finished()
                    && Some(*tip) != self.record.captured.branch_at.or(self.record.base)
            });
            return moved.map_or(Ok(()), |tip| self.adopt(tip, tip.into(), &[]));
        };
        let previous = self.record.captured.work;
        let work = match &snapshot {
            Some(snapshot) => self.commit_files(head, snapshot.tree)?,
            None => previous.filter(|work| repository.contains(*work, head).unwrap_or(false)).unwrap_or(head),
        };

        let mut gaps: Vec<_> = state.paused.map(Gap::Paused).into_iter().collect();
        if let Some(snapshot) = &snapshot {
            gaps.extend((snapshot.conflicted && gaps.is_empty()).then_some(Gap::Unresolved));
            let elsewhere = state
                .worktrees
                .iter()
                .filter(|path| !snapshot.nested_repositories.iter().any(|nested| path.ends_with(nested)));
            gaps.extend(
                Some(snapshot.nested_repositories.iter().chain(elsewhere).cloned().collect::<Vec<_>>())
                    .filter(|paths| !paths.is_empty())
                    .map(Gap::NestedRepositories),
            );
            gaps.extend(
                Some(snapshot.unreadable.clone()).filter(|paths| !paths.is_empty()).map(Gap::Unreadable),
            );
        }
        // Moving the branch would wreck a paused operation, and put conflict markers or a
        // gitlink that leads nowhere in the history that lands later.
        let branch_to = match work {
            _ if gaps.iter().any(Gap::taints_work) => tip,
            work if Some(work) == self.record.snapshot => self.record.environment.commit,
            work => Some(work),
        };
        let is_private = matches!(export.git, GitDirectory::Private(_));
        let is_replaced_draft = |commit: &Oid| {
            let is_elsewhere =
                self.record.captured.drafts.contains(commit) && state.branch.as_ref() != Some(&branch);
            Some(*commit) == previous && (is_private || is_elsewhere)
        };
        let abandoned_tip = tip.filter(|tip| {
            Some(*tip) != state.head && !is_replaced_draft(tip) && Some(*tip) != self.record.base
        });
        let mut strays = Vec::new();
        for commit in state.left_behind.iter().copied().chain(abandoned_tip) {
            let held_elsewhere = repository.contains(work, commit)?
                || (Some(commit) != tip && repository.is_on_a_branch(commit)?);
            if !held_elsewhere && !strays.contains(&commit) {
                strays.push(commit);
            }
        }
        if let Some(target) = state.branch.clone().filter(|on| Some(on) == self.record.target.as_ref())
            && !is_private
            && work != self.record.work()?
        {
            self.context.notice(Notice::WorkedOnTarget(target));
        }
        self.adopt(work, branch_to, &strays)?;
        let is_sound = !gaps.iter().any(Gap::taints_work);
        self.record.captured.seen =
            (is_private && is_sound && Some(work) != self.record.snapshot).then_some(real_head);

        if let Some(snapshot) = &snapshot {
            if let GitDirectory::Linked(git_dir) = &export.git
                && branch_to != tip
                && state.branch == Some(branch)
            {
                snapshot.install_index(git_dir)?;
            }
            gaps.extend(self.save_ignored(&export.files, &snapshot.ignored, snapshot.tree)?);
            self.record.captured.gaps = gaps;
            self.last_look = Some(LastLook { began, ignored: snapshot.ignored.clone() });
        }
        Ok(())
    }

    /// Notes the ignored files that `setup` has left, as not the session's own.
    pub(super) fn note_setup_files(&self) -> Result<()> {
        match self.context.observe(&self.record, &self.scratch()?)? {
            Some(Observed { export, snapshot: Some(snapshot), .. }) => {
                self.take_inventory(&export.files, &snapshot.ignored)
            }
            _ => Ok(()),
        }
    }

    /// A commit with `tree` on top of `head`, unless one that will do already exists.
    fn commit_files(&mut self, head: Oid, tree: Oid) -> Result<Oid> {
        let (repository, record) = (self.repository()?, &mut self.record);
        for known in [record.snapshot, Some(head), record.captured.work].into_iter().flatten() {
            let commit = repository.read_commit(known)?;
            if commit.tree == tree && (known == head || commit.parents == [head]) {
                return Ok(known);
            }
        }
        let draft = repository.commit(tree, &[head], &record.draft_message(), Authorship::Safekeeping)?;
        record.captured.drafts.push(draft);
        Ok(draft)
    }

    /// Makes `work` the session's work, pins it and `strays`, and puts the branch at `branch_to`.
    pub(crate) fn adopt(&mut self, work: Oid, branch_to: Option<Oid>, strays: &[Oid]) -> Result<()> {
        let (repository, branch) = (self.repository()?, self.record.branch()?);
        let previous = self.record.work()?;
        let strays: Vec<_> =
            strays.iter().copied().filter(|stray| !self.record.captured.strays.contains(stray)).collect();
        let mut updates: Vec<_> = strays
            .iter()
            .map(|stray| RefUpdate::set(self.record.stray_ref(*stray), *stray, Expect::Anything))
            .collect();
        if work != previous {
            updates.push(RefUpdate::set(self.record.ref_name("work"), work, Expect::Anything));
            // The agent may have thrown away what an earlier run captured.
            if self.record.captured.work.is_some() && !repository.contains(work, previous)? {
                updates.push(RefUpdate::set(
                    self.record.ref_name(format_args!("earlier-{}", previous.short())),
                    previous,
                    Expect::Anything,
                ));
            }
        }
        let tip = repository.branch_tip(branch)?;
        if let Some(branch_to) = branch_to.filter(|wanted| Some(*wanted) != tip) {
            let used_elsewhere =
                repository.checkouts_of(branch)?.iter().any(|checkout| checkout.work_tree != self.path());
            if !used_elsewhere {
                updates.push(RefUpdate::set(branch_ref(branch), branch_to, tip.into()));
            }
        }
        repository.update_refs(&updates, "strawpot: capture")?;

        let captured = &mut self.record.captured;
        captured.strays.extend(strays);
        (captured.work, captured.branch_at) = (Some(work), branch_to);
        if work != previous {
            let fork = self.context.fork_point(&self.record, work)?;
            let changes = repository.diff_trees(fork.tree, repository.tree_of(work)?)?;
            // Work that someone merged by hand has no changes left, but is still worth describing.
            if fork.commit != work
                || !repository.contains(work, previous)?
                || previous == self.record.start_point()?
            {
                self.record.captured.counted_from = Some(fork.tree);
                self.record.captured.files_changed = changes.into_iter().map(|change| change.path).collect();
            }
            if fork.commit != work && branch_to == Some(work) {
                self.context.tolerate(|| "move strawpot/latest".to_owned(), self.context.move_latest(work));
            }
        }
        Ok(())
    }
}
