//! After the machine has restarted: mending what a power cut may have damaged in an environment, before
//! anything takes that for someone's work. A clean shutdown leaves nothing to find.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use strawpot_fs::{
    Context as _, changed_at, copy_file, ends_at_a_page, lstat_within, read_if_exists, remove_within,
    sync_in_bulk, walk, write_synced,
};
use strawpot_git::{
    Change, LastKnown, Observer, Oid, Repository, SnapshotRequest, branch_ref, power_cut, private,
    ref_storage,
};

use super::isolation::Isolation;
use super::{known_files, observe, saved_ignored};
use crate::environment::GitDirectory;
use crate::model::{Error, Notice, Result, to_json};
use crate::project::Project;
use crate::store::format::InDoubt;
use crate::store::{LockedSession, Locks, Record, Store};

/// Mends the session `key`. One that is in use now, or fails, is mended when it is next needed.
pub(crate) fn mend_if_idle(
    project: &Project,
    isolation: &Isolation<'_>,
    store: &Store,
    locks: &Locks<'_>,
    key: &str,
) {
    let try_to_mend = || {
        if store.load(key)?.is_some()
            && let Some(mut session) = locks.try_open(key)?
            && !isolation.has_live_agent(&session.record)
        {
            mend(project, isolation, &mut session)?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = try_to_mend() {
        tracing::info!("not mended yet: {error}");
    }
}

/// Restores the files that are surely damaged, and notes those that are in doubt.
pub(crate) fn mend(project: &Project, isolation: &Isolation<'_>, session: &mut LockedSession) -> Result<()> {
    let record = &session.record;
    let has_restarted = known_files::are_from_another_boot(record);
    // A record that names no boot may be from any.
    let may_have_restarted = has_restarted || record.files.known.is_none();
    if !record.status.environment_is_ready() || !record.is_isolated() || !may_have_restarted {
        return Ok(());
    }
    // A remote environment's files were not on this machine.
    let export = if record.files.are_remote { None } else { isolation.export(record)? };
    let Some(export) = export.filter(|export| export.files.is_dir()) else {
        session.record.files.known = None;
        return Ok(());
    };
    let repository = project.git()?;
    let scratch = session.scratch()?;
    let observer = observe::observer(repository, record, record.work()?)?;
    let known = last_known(repository, record)?;
    let git_dir = mend_git_dir(repository, session, &export.git, &observer)?;
    let request = observe::snapshot_request(&export, record, git_dir.head, &scratch);
    let mut restored = restore_tracked(record, &observer, &request, known)?;
    restored.extend(restore_ignored(record, &export.files, known.at)?);
    observer.mend_index(&request, git_dir.has_stale_index)?;

    let began = SystemTime::now();
    let found = observer.snapshot(&request)?.tree;
    let were_damaged = !restored.is_empty();
    if has_restarted || were_damaged {
        let doubtful = observer.doubtful_changes(&request, known, found, were_damaged)?;
        note_doubts(repository, &mut session.record, doubtful, git_dir.head)?;
    }
    if were_damaged {
        let record = &mut session.record;
        isolation.sync_to_environment(record, &record.environment)?;
        // What `setup` installed is no better off, so it has to run again.
        record.setup.has_succeeded &= record.config.session.setup.is_empty();
        session.reporter.notice(Notice::Restored { id: record.id.clone(), paths: restored });
    }
    known_files::note(repository, session, &export.files, found, began);
    session.save_without_renewing()?;
    Ok(remove_within(&session.record.folder, &list_of_restoring(&session.record))?)
}

fn last_known(repository: &Repository, record: &Record) -> Result<LastKnown> {
    let tree = match known_files::tree(repository, record) {
        Some(tree) => tree,
        None => repository.tree_of(record.work()?)?,
    };
    Ok(LastKnown { tree, at: record.files.known.as_ref().map_or(record.updated_at, |known| known.at).into() })
}

struct MendedGitDir {
    head: Oid,
    /// Whether the index no longer fits `head`.
    has_stale_index: bool,
}

fn mend_git_dir(
    repository: &Repository,
    session: &LockedSession,
    git: &GitDirectory,
    observer: &Observer,
) -> Result<MendedGitDir> {
    let record = &session.record;
    let Some(git_dir) = git.path().filter(|git_dir| git_dir.is_dir()) else {
        return Ok(MendedGitDir { head: record.work()?, has_stale_index: false });
    };
    let branch = record.branch()?;
    let base = record.base()?;
    let sound = record.captured.branch_at.or(record.environment.commit).unwrap_or(base);
    ref_storage::clear_ref_locks(repository, &branch_ref(branch))?;
    power_cut::clear_locks_of(repository, git_dir)?;

    let mut has_lost_commits = false;
    let mut stages_lost_files = false;
    let head = if let GitDirectory::Linked(_) = git {
        has_lost_commits = power_cut::mend_linked(repository, git_dir, branch, sound)?;
        let head = repository.head_commit(git_dir)?;
        stages_lost_files = observer.stages_lost_files(git_dir)?;
        head
    } else {
        match private::import(repository, git_dir, &session.scratch()?) {
            Ok(state) if state.head.is_some() || state.branch.as_ref().is_some_and(|on| on != branch) => {
                state.head
            }
            Ok(_) | Err(strawpot_git::Error::Unreadable { .. })
                if known_files::are_from_another_boot(record) =>
            {
                private::advance(repository, git_dir, &[(branch, sound)], base)?;
                has_lost_commits = true;
                Some(sound)
            }
            imported => imported?.head,
        }
    };
    if has_lost_commits {
        session.reporter.notice(Notice::CommitsLost(record.id.clone()));
    }
    Ok(MendedGitDir { head: head.unwrap_or(sound), has_stale_index: has_lost_commits || stages_lost_files })
}

/// Lists the files that are being restored. A restore that was cut short would itself look like an edit.
fn list_of_restoring(record: &Record) -> PathBuf {
    record.folder.join("restoring.json")
}

/// Returns the paths that were restored.
fn restore_tracked(
    record: &Record,
    observer: &Observer,
    request: &SnapshotRequest<'_>,
    known: LastKnown,
) -> Result<Vec<PathBuf>> {
    let list = list_of_restoring(record);
    let unfinished: Vec<Change> =
        read_if_exists(&list)?.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
    let mut damaged: BTreeMap<_, _> =
        unfinished.into_iter().filter_map(|change| Some((change.path, change.after?))).collect();
    damaged.extend(observer.damaged_files(request, known)?);
    if !damaged.is_empty() {
        let changes = damaged.iter().map(|(path, entry)| Change {
            path: path.clone(),
            before: None,
            after: Some(*entry),
        });
        write_synced(&list, &to_json(&Vec::from_iter(changes))?)?;
        observer.restore(request, &Vec::from_iter(damaged.clone()))?;
    }
    Ok(damaged.into_keys().collect())
}

/// Ignored files come back from their saved copies, and included ones from the user's checkout.
fn restore_ignored(record: &Record, top: &Path, known_at: SystemTime) -> Result<Vec<PathBuf>> {
    let saved = saved_ignored::saved_folder(record);
    let mut originals = cut_short(top, &record.files.never_land, &record.origin.checkout, known_at);
    // A saved copy is the session's own version, even where that is empty.
    originals.retain(|path, _| matches!(lstat_within(&saved, path), Ok(None)));
    originals.extend(cut_short(top, &record.captured.ignored_saved, &saved, known_at));

    for (path, original) in &originals {
        remove_within(top, &top.join(path))?;
        copy_file(&original.canonicalize().doing("read", original)?, &top.join(path))?;
    }
    let restored = Vec::from_iter(originals.into_keys());
    sync_in_bulk(top, &Vec::from_iter(restored.iter().map(|path| top.join(path))))?;
    saved_ignored::add_to_inventory(record, top, &restored)?;
    Ok(restored)
}

/// The files at and below `paths` that look like a truncated copy of one in `source`, each with that original.
fn cut_short(
    top: &Path,
    paths: &[PathBuf],
    source: &Path,
    known_at: SystemTime,
) -> BTreeMap<PathBuf, PathBuf> {
    let mut originals = BTreeMap::new();
    for start in paths.iter().filter(|path| matches!(lstat_within(top, path), Ok(Some(_)))) {
        // What cannot be read, capture reports.
        let _ = walk(&top.join(start), |file, found| {
            let path = file.strip_prefix(top).unwrap_or(file);
            let original = source.join(path);
            if ends_at_a_page(found)
                && changed_at(found) <= known_at
                && original.metadata().is_ok_and(|whole| whole.is_file() && whole.len() > found.len())
            {
                originals.insert(path.to_owned(), original);
            }
            Ok(true)
        });
    }
    originals
}

fn note_doubts(repository: &Repository, record: &mut Record, doubtful: Vec<Change>, head: Oid) -> Result<()> {
    let since = Timestamp::now();
    let head_tree = repository.tree_of(head)?;
    // What the agent has committed since the last capture is newer than what we knew.
    let earlier_head =
        record.captured.private_head.or(record.captured.branch_at).or(record.environment.commit);
    let committed = match earlier_head.filter(|commit| repository.has_object(*commit)) {
        Some(commit) => repository.changed_paths(repository.tree_of(commit)?, head_tree)?,
        None => BTreeSet::new(),
    };
    for Change { path, before, .. } in doubtful {
        let sound = if committed.contains(&path) { repository.entry_at(head_tree, &path)? } else { before };
        record.files.in_doubt.push(InDoubt { path, sound, since });
    }
    Ok(())
}
