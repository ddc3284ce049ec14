//! Turning what is in an environment into commits that the project holds.

use std::path::PathBuf;
use std::time::SystemTime;

use strawpot_git::{Expect, RefUpdate, branch_ref};

use super::LastLook;
use super::observe::Observed;
use crate::landing::{borrowed, rewrite};
use crate::session::{Held, LARGE_FILE, Stage, Warning};
use crate::{Export, Gap, GitDirectory, Notice, Oid, Result, Step};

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
        self.mend_after_reboot()?;
        let (repository, branch) = (self.repository()?, self.record.branch()?.to_owned());
        // Children land on this branch and in these files, so wait for a quiet moment.
        let _turn =
            if self.folder().join("children").exists() { self.take_turn(&branch, false)? } else { None };
        self.last_look = None;
        let began = SystemTime::now();
        let tip = repository.branch_tip(&branch)?;
        let Some(Observed { export, state, real_head, head, snapshot, merged_in, left_out }) =
            self.context.observe(&self.record, &self.scratch()?)?
        else {
            // With no environment, the branch is where someone may have added to the work.
            let moved = tip.filter(|tip| {
                !self.record.state.is_finished()
                    && Some(*tip) != self.record.captured.branch_at.or(self.record.base)
            });
            let Some(tip) = moved else { return self.count_changes(self.record.work()?).map(drop) };
            self.record.borrow(borrowed::newly_in(repository, &self.record, tip, &Default::default())?);
            return self.adopt(tip, tip.into(), &[]);
        };
        self.record.borrow(merged_in);
        let previous = self.record.captured.work;
        let work = match &snapshot {
            Some(snapshot) => self.commit_files(head, snapshot.tree)?,
            None => previous.filter(|work| repository.contains(*work, head).unwrap_or(false)).unwrap_or(head),
        };

        let mut gaps: Vec<_> = state.paused.map(Gap::Paused).into_iter().collect();
        let by_setup =
            |changed: SystemTime| self.record.setup_ended.is_some_and(|ended| changed <= ended.into());
        let tool_data = state.tool_data.iter().filter(|(_, changed)| !by_setup(*changed));
        let tool_data: Vec<_> = tool_data.map(|(path, _)| path.clone()).collect();
        gaps.extend((!tool_data.is_empty()).then_some(Gap::ToolData(tool_data)));
        gaps.extend((!left_out.in_doubt.is_empty()).then(|| Gap::InDoubt(left_out.in_doubt.clone())));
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
                snapshot.install_index(repository, git_dir)?;
            }
            gaps.extend(self.save_ignored(&export.files, &snapshot.ignored, snapshot.tree)?);
            self.record.captured.gaps = gaps;
            self.last_look = Some(LastLook { began, ignored: snapshot.ignored.clone() });
            self.note_files(&export.files, snapshot.on_disk, began);
            self.note_left_out(left_out);
            self.context.tolerate(|| "sync what was not captured".to_owned(), self.sync_gaps(&export));
        }
        self.warn_of_shared_git();
        self.context.tolerate(|| "look at the stash".to_owned(), self.warn_of_stash(&state.visited));
        Ok(())
    }

    /// What no commit holds is kept only as files in the environment, so those must be on the disk.
    fn sync_gaps(&self, export: &Export) -> Result<()> {
        let mut paths = Vec::new();
        for gap in &self.record.captured.gaps {
            match gap {
                Gap::NestedRepositories(found) | Gap::TooMuchIgnored { paths: found, .. } => {
                    paths.extend(
                        found.iter().filter(|path| path.is_relative()).map(|path| export.files.join(path)),
                    );
                }
                Gap::Paused(_) | Gap::ToolData(_) => {
                    if let Some(git_dir) = export.git.path() {
                        strawpot_fs::sync_trees(git_dir, &[git_dir.to_owned()])?;
                    }
                }
                _ => {}
            }
        }
        Ok(strawpot_fs::sync_trees(&export.files, &paths)?)
    }

    /// The files past [`LARGE_FILE`] that the commits after `start` bring into history.
    fn large_files(&self, start: Oid, work: Oid) -> Result<Vec<PathBuf>> {
        let repository = self.repository()?;
        let is_alone = repository.read_commit(work)?.parents == [start];
        let mut large = std::collections::BTreeSet::new();
        for id in if is_alone { vec![work] } else { repository.commits_since(work, &[start])? } {
            let commit = repository.read_commit(id)?;
            let Some((first, merged)) = commit.parents.split_first() else { continue };
            for change in rewrite::own_changes(repository, commit.tree, *first, merged)? {
                let size = change.after.and_then(|entry| repository.size_of(entry.id));
                large.extend((size > Some(LARGE_FILE)).then_some(change.path));
            }
        }
        Ok(Vec::from_iter(large))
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
        let start = self.count_changes(previous)?;
        if work != previous {
            self.record.warn(Warning::LargeFiles(self.large_files(start, work)?));
            if start != work && branch_to == Some(work) && self.record.review_of.is_none() {
                self.context.tolerate(|| "move strawpot/latest".to_owned(), self.context.move_latest(work));
            }
        }
        Ok(())
    }

    /// Notes what the work changes, which also depends on the target. Returns the commit that it begins after.
    fn count_changes(&mut self, previous: Oid) -> Result<Oid> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        if work == previous && (work == self.record.start_point()? || self.record.state.is_finished()) {
            return Ok(work);
        }
        let fork = self.context.fork_point(&self.record, work)?;
        // Work that someone merged by hand has no changes left, but is still worth describing.
        if fork.commit != work
            || !repository.contains(work, previous)?
            || previous == self.record.start_point()?
        {
            let changes = repository.diff_trees(fork.tree, repository.tree_of(work)?)?;
            self.record.captured.counted_from = Some(fork.tree);
            self.record.captured.files_changed = changes.into_iter().map(|change| change.path).collect();
        }
        Ok(fork.commit)
    }
}
