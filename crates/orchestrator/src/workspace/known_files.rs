//! Noting what an environment's files are, so that after a restart damage can be told from edits.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use jiff::Timestamp;
use strawpot_fs::{lstat_within, sync_in_bulk};
use strawpot_git::{Oid, Repository, ref_storage};

use crate::model::{Error, Reporter, Result};
use crate::project::Project;
use crate::store::format::KnownFiles;
use crate::store::{LockedSession, Record};

/// Tells this run of the machine from every other.
pub(crate) fn this_boot() -> String {
    strawpot_fs::boot_id().trim_ascii().escape_ascii().to_string()
}

/// Whether the machine has restarted since the session's files were last noted.
pub(crate) fn are_from_another_boot(record: &Record) -> bool {
    record.files.known.as_ref().is_some_and(|known| known.boot != this_boot())
}

/// Notes that the files below `top` were those of `tree`, and that any change since `at` is someone's doing.
pub(super) fn note(
    repository: &Repository,
    session: &mut LockedSession,
    top: &Path,
    tree: Oid,
    at: SystemTime,
) {
    session
        .reporter
        .tolerate("sync the session's files", sync_changes(repository, &session.record, top, tree));
    let at = Timestamp::try_from(at).unwrap_or_default();
    session.record.files.known = Some(KnownFiles { tree, at, boot: this_boot() });
}

/// The known tree, unless `git gc` has removed it: where it differs from the work, no ref keeps it.
pub(super) fn tree(repository: &Repository, record: &Record) -> Option<Oid> {
    record.files.known.as_ref().map(|known| known.tree).filter(|tree| repository.has_object(*tree))
}

/// A checked-out file that is lost shows as damage. An edit or a deletion that is lost would not.
fn sync_changes(repository: &Repository, record: &Record, top: &Path, now: Oid) -> Result<()> {
    let synced = match tree(repository, record) {
        Some(known) => known,
        None => repository.tree_of(record.environment.commit.unwrap_or(now))?,
    };
    let changed = repository.changed_paths(synced, now)?;
    let with_folders = BTreeSet::from_iter(changed.iter().flat_map(|path| path.ancestors()));
    let can_be_synced = |path: &&Path| matches!(lstat_within(top, path), Ok(Some(found)) if found.is_file() || found.is_dir());
    let paths = with_folders.into_iter().filter(can_be_synced).map(|path| top.join(path));
    Ok(sync_in_bulk(top, &Vec::from_iter(paths))?)
}

/// Puts commits on the disk, after a command has run in a session that is not captured then.
pub(crate) fn sync_commits(project: &Project, reporter: &Reporter) {
    if let Some(repository) = project.repository() {
        reporter.tolerate("sync the repository", ref_storage::sync_commits(repository).map_err(Error::from));
    }
}
