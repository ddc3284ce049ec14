//! `diff`: a session's changes, or the difference between two sessions.

use crate::history::part;
use crate::model::{DiffOptions, Result};
use crate::project::Project;
use crate::store::{Record, Store};
use crate::workspace::changes::{LiveChanges, Trees};

/// The two sides as they are now, uncommitted changes included.
pub(crate) fn trees(
    project: &Project,
    store: &Store,
    changes: &LiveChanges<'_>,
    record: &Record,
    options: &DiffOptions,
) -> Result<Trees> {
    let mut trees = changes.of(record)?;
    if let Some(other) = &options.from {
        trees = trees.against(project.git()?, changes.of(&store.find(other)?)?)?;
    }
    if !options.paths.is_empty() {
        trees.after = part::tree_with_only(project, record, &options.paths, trees.before, trees.after)?;
    }
    Ok(trees)
}
