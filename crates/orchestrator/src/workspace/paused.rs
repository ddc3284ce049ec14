//! Working on the files of a running session, for an agent that is to see the result.
//!
//! An agent that could change them meanwhile could make us read or write a file of the user's for it.

use strawpot_fs::FileLock;

use super::isolation::Isolation;
use crate::model::Result;
use crate::store::Record;

/// Runs `work` with the session's processes paused, if it is a lead or a delegate.
pub(crate) fn while_paused<T>(
    isolation: &Isolation<'_>,
    record: &Record,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_watched_by_agent = record.is_delegate() || record.has_delegated();
    if !is_watched_by_agent || !record.status.environment_is_ready() || isolation.runs_on_host(record)? {
        return work();
    }
    // Otherwise the first to be done would let the processes go on.
    let _alone = FileLock::acquire(&record.folder.join("paused"))?;
    isolation.set_paused(record, true)?;
    let result = work();
    isolation.set_paused(record, false).and(result)
}
