//! Noting what `setup` wrote, so that capture can leave it out.

use std::time::SystemTime;

use jiff::Timestamp;
use strawpot_git::{Authorship, Repository, commit};

use super::isolation::Isolation;
use super::observe::{self, Observed};
use super::{known_files, saved_ignored};
use crate::history::refs;
use crate::model::Result;
use crate::store::LockedSession;

/// Notes all that the environment has beyond the work as `setup`'s. The work must have been
/// captured just before `setup` ran, unless the environment was new.
pub(crate) fn note(
    repository: &Repository,
    isolation: &Isolation<'_>,
    session: &mut LockedSession,
) -> Result<()> {
    let work = session.record.work()?;
    let began = SystemTime::now();
    isolation.end_setup(&session.record)?;
    let observed = observe::observe(repository, isolation, &session.record, &session.scratch()?)?;
    let Some(Observed { export, snapshot: Some(snapshot), .. }) = observed else { return Ok(()) };

    let record = &mut session.record;
    saved_ignored::take_inventory(record, &export.files, &snapshot.ignored)?;
    record.setup.output = None;
    // On a later run, what is older may be an agent's.
    record.setup.ended_at = record.setup.ended_at.or(Timestamp::try_from(began).ok());
    if snapshot.on_disk != repository.tree_of(work)? {
        let output = commit::create(
            repository,
            snapshot.on_disk,
            &[work],
            "What setup changed",
            Authorship::Safekeeping,
        )?;
        refs::pin(repository, record, "setup", output, "strawpot: setup")?;
        record.setup.output = Some(output);
    }
    known_files::note(repository, session, &export.files, snapshot.on_disk, began);
    session.save()
}
