//! Bringing a delegate's landing into its lead's environment.
//!
//! That may be no checkout that git can be trusted to run in, and it has files from `setup` that are no part of
//! the work. So its files and refs are written as data. That comes before the project's branch moves. After a
//! crash the lead may therefore have work that has yet to land, but it never lacks work that has: its next
//! capture would take that for reverted.

use std::path::Path;

use strawpot_git::{Oid, Repository};

use super::destination::in_the_way;
use crate::model::{Blocker, LandingResult, Reason};
use crate::store::Record;
use crate::store::format::Arrival;
use crate::workspace::isolation::Isolation;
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
    let busy = || {
        let detail = format!("Its lead, {}, has changed its own work meanwhile. Try again", lead.id);
        Blocker::new(Reason::TargetBusy, detail)
    };
    if !lead.status.environment_is_ready() {
        return Err(busy().into());
    }
    let obstacle = isolation.while_paused(lead, || {
        let writer = match MergeWriter::prepare(repository, isolation, lead, scratch, &arrival)? {
            // A commit that the lead has made meanwhile must stay on its branch.
            Some(writer) if writer.is_settled && repository.contains(to, writer.head)? => writer,
            _ => return Ok(Some(busy())),
        };
        match writer.in_the_way()? {
            paths if paths.is_empty() => writer.write(repository, isolation, lead, &arrival).map(|()| None),
            paths => Ok(Some(in_the_way(paths))),
        }
    })?;
    obstacle.map_or(Ok(()), |blocker| Err(blocker.into()))
}
