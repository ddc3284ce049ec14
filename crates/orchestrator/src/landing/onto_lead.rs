//! Bringing a delegate's landing into the environment of a lead that is walled off.
//!
//! Such an environment is no checkout that git may run in, so its files and refs are written as data. That comes
//! before the project's branch moves. After a crash the lead may therefore have work that has yet to land, but
//! it never lacks work that has: its next capture would take that for reverted.

use std::path::Path;

use strawpot_git::{Oid, Repository};

use crate::model::{Blocker, LandingResult, Reason};
use crate::store::Record;
use crate::store::format::Arrival;
use crate::workspace::isolation::Isolation;
use crate::workspace::paused::while_paused;
use crate::workspace::write_merge::MergeWriter;

/// Moves the `lead`'s environment from the commit `from` to `to`, around what it has not committed.
pub(super) fn write(
    repository: &Repository,
    isolation: &Isolation<'_>,
    lead: &Record,
    scratch: &Path,
    (from, to): (Oid, Oid),
) -> LandingResult<()> {
    if lead.status.environment_is_gone() {
        return Ok(());
    }
    let arrival = Arrival { from, commit: to, files: repository.tree_of(to)?, local: None };
    let write = || match MergeWriter::prepare(repository, isolation, lead, scratch, &arrival)? {
        // A commit that the lead has made meanwhile must stay on its branch.
        Some(writer) if repository.contains(to, writer.head)? => {
            writer.write(repository, isolation, lead, &arrival).map(|()| true)
        }
        _ => Ok(false),
    };
    if lead.status.environment_is_ready() && while_paused(isolation, lead, write)? {
        return Ok(());
    }
    let detail = format!("Its lead, {}, has changed its own work meanwhile. Try again", lead.id);
    Err(Blocker::new(Reason::TargetBusy, detail).into())
}
