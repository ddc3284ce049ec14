//! Finding the conflicts that are still in a session's work, so that no marker lands.

use std::path::PathBuf;

use strawpot_git::Authorship;

use crate::session::Held;
use crate::{Error, Gap, Result};

impl Held<'_> {
    /// The files that still have markers of a merge that we handed over. Once there are none, that
    /// merge and what followed become one commit, so that no marker reaches history either.
    pub(crate) fn unresolved(&mut self) -> Result<Vec<PathBuf>> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        if self.record.repair.marked.is_empty() {
            let own = self.markers_of_own_merge()?;
            return if own.is_empty() { self.inherited_markers() } else { Ok(own) };
        }
        let merge = self.record.repair.merge.filter(|merge| repository.has_object(*merge));
        let sides = merge.map_or_else(
            || Ok::<_, Error>(vec![self.record.start_point()?]),
            |merge| Ok(repository.read_commit(merge)?.parents),
        )?;
        let left = repository.files_with_markers(work, &sides, &self.record.repair.marked)?;
        if !left.is_empty() {
            return Ok(left);
        }
        if let Some(merge) = merge.filter(|merge| *merge != work)
            && repository.contains(work, merge)?
        {
            let whole = repository.commit(
                repository.tree_of(work)?,
                &sides,
                &self.record.merge_message(None),
                Authorship::Safekeeping,
            )?;
            self.record.captured.drafts.push(whole);
            self.adopt(whole, Some(whole), &[])?;
        }
        let repair = &mut self.record.repair;
        (repair.marked, repair.merge, repair.resolved) = (Vec::new(), None, true);
        Ok(Vec::new())
    }

    /// Whoever merged or rebased in the environment may have committed the markers. Only files that
    /// the target brought along count, since others may have such lines on purpose.
    fn markers_of_own_merge(&self) -> Result<Vec<PathBuf>> {
        let (repository, base, work) = (self.repository()?, self.record.base()?, self.record.work()?);
        let Some((_, tip)) = self.target_tip()? else { return Ok(Vec::new()) };
        let Some(merged_in) =
            repository.merge_base(tip, work)?.filter(|shared| ![base, work].contains(shared))
        else {
            return Ok(Vec::new());
        };
        let brought = repository.diff_trees(repository.tree_of(base)?, repository.tree_of(merged_in)?)?;
        let mut marked = repository.files_with_markers(work, &[merged_in, base], &[])?;
        let own = repository.diff_trees(repository.tree_of(merged_in)?, repository.tree_of(work)?)?;
        let was_brought = |path: &PathBuf| brought.iter().any(|change| change.path == *path);
        let may_be_renamed = own.iter().any(|change| change.after.is_none() && was_brought(&change.path));
        marked.retain(|path| may_be_renamed || was_brought(path));
        Ok(marked)
    }

    /// The base may be the branch of a session that is held amid its repair.
    fn inherited_markers(&self) -> Result<Vec<PathBuf>> {
        let (repository, base, work) = (self.repository()?, self.record.base()?, self.record.work()?);
        let tip = self.record.target_tip(repository)?;
        let Some(tip) = tip.filter(|tip| *tip != base && self.record.start_point().ok() != Some(work)) else {
            return Ok(Vec::new());
        };
        let shared = repository.merge_base(tip, work)?;
        match shared {
            Some(shared) if shared != base && !repository.contains(shared, base)? => {
                Ok(repository.files_with_our_markers(shared, work)?)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The conflicts that no marker shows, as in a binary or deleted file, and that nobody has touched.
    pub(crate) fn passed_over(&self) -> Result<Vec<PathBuf>> {
        let (repository, repair) = (self.repository()?, &self.record.repair);
        let Some(written) =
            repair.written.filter(|tree| !repair.marked.is_empty() && repository.has_object(*tree))
        else {
            return Ok(Vec::new());
        };
        let now = self.context.changed_trees(&self.record, true)?.1;
        let (edited, shown) = (
            repository.diff_trees(written, now)?,
            repository.files_with_markers(written, &[self.record.start_point()?], &repair.marked)?,
        );
        let is_passed_over =
            |path: &&PathBuf| !shown.contains(path) && edited.iter().all(|edit| edit.path != **path);
        Ok(repair.marked.iter().filter(is_passed_over).cloned().collect())
    }

    /// For work that was captured amid a conflict: a new environment has the markers, but nothing
    /// else that would tell of it.
    pub(crate) fn remember_markers(&mut self) -> Result<()> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let captured = &self.record.captured;
        if captured.gaps.iter().any(Gap::taints_work) && captured.drafts.contains(&work) {
            let marked = repository.files_with_markers(work, &repository.read_commit(work)?.parents, &[])?;
            if !marked.is_empty() && self.record.repair.marked.is_empty() {
                (self.record.repair.marked, self.record.repair.merge) = (marked, Some(work));
            }
        }
        Ok(())
    }
}
