//! What an environment holds that no commit can. An environment with such a gap is not removed.

use std::path::PathBuf;
use std::time::SystemTime;

use strawpot_fs::sync_trees;

use super::observe::Observed;
use crate::environment::Export;
use crate::model::{Gap, Result};
use crate::store::Record;

/// The gaps that show without a look into the ignored files.
pub(super) fn find(record: &Record, observed: &Observed) -> Vec<Gap> {
    let Observed { state, snapshot, left_out, .. } = observed;
    let gap_in = |paths: Vec<PathBuf>, gap: fn(Vec<PathBuf>) -> Gap| (!paths.is_empty()).then(|| gap(paths));
    let mut gaps = Vec::from_iter(state.paused.map(Gap::Paused));

    let is_from_setup =
        |changed: SystemTime| record.setup.ended_at.is_some_and(|ended| changed <= ended.into());
    let tool_data = state.tool_data.iter().filter(|(_, changed)| !is_from_setup(*changed));
    gaps.extend(gap_in(tool_data.map(|(path, _)| path.clone()).collect(), Gap::ToolData));
    gaps.extend(gap_in(left_out.in_doubt.clone(), Gap::InDoubt));

    let Some(snapshot) = snapshot else { return gaps };
    if snapshot.conflicted && gaps.is_empty() {
        gaps.push(Gap::Unresolved);
    }
    let nested = &snapshot.nested_repositories;
    let other_worktrees =
        state.worktrees.iter().filter(|path| !nested.iter().any(|inside| path.ends_with(inside)));
    gaps.extend(gap_in(nested.iter().chain(other_worktrees).cloned().collect(), Gap::NestedRepositories));
    gaps.extend(gap_in(snapshot.unreadable.clone(), Gap::Unreadable));
    gaps
}

/// The files of a gap exist only in the environment, so they must be on the disk.
pub(super) fn sync(gaps: &[Gap], export: &Export) -> Result<()> {
    let mut paths = Vec::new();
    for gap in gaps {
        match gap {
            Gap::NestedRepositories(found) | Gap::TooMuchIgnored { paths: found, .. } => {
                paths.extend(
                    found.iter().filter(|path| path.is_relative()).map(|path| export.files.join(path)),
                );
            }
            Gap::Paused(_) | Gap::ToolData(_) => {
                if let Some(git_dir) = export.git.path() {
                    sync_trees(git_dir, &[git_dir.to_owned()])?;
                }
            }
            _ => {}
        }
    }
    Ok(sync_trees(&export.files, &paths)?)
}
