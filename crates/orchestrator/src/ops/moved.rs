//! A project's state is filed under a hash of its path, so one that has been moved must find it again.

use std::path::{Path, PathBuf};

use strawpot_fs::{FileLock, remove_within, rename, write_synced};
use strawpot_git::Repository;

use crate::model::{Error, Notice, Result};
use crate::project::{Home, Project};
use crate::store::{Record, SESSION_REFS, Store, names_in, write_record};
use crate::workspace::files;
use crate::workspace::isolation::Isolation;

/// How many of a vanished project's records are tried against our refs.
const RECORDS_TRIED: usize = 20;

/// Where this project's state was filed before the move.
struct FormerPlace {
    root: PathBuf,
    home: Home,
    store: Store,
}

/// Takes over the sessions of a project that is gone from its place, and whose refs are in ours.
/// A copy leaves the original where it was, and so takes nothing. Every operation does this first.
pub(crate) fn follow_move(
    project: &Project,
    home: &Home,
    store: &Store,
    isolation: &Isolation<'_>,
) -> Result<()> {
    let Some(repository) = project.repository() else { return Ok(()) };
    let find_former_place =
        || if home.sessions().exists() { Ok(None) } else { find_former_place(repository, home, store) };
    if !unfinished_move(home).exists() && find_former_place()?.is_none() {
        return Ok(());
    }
    let _alone = FileLock::acquire(&home.root().join("moving"))?;
    if let Some(former) = find_former_place()? {
        require_idle(&former, isolation)?;
        if former.home.project().exists() {
            write_synced(&unfinished_move(&former.home), b"")?;
        }
        // The records go last: until they have, all of this is found and tried again.
        for folder in [Home::project, Home::worktrees, Home::sessions] {
            if folder(&former.home).exists() {
                rename(&folder(&former.home), &folder(home))?;
            }
        }
        project.reporter.notice(Notice::ProjectMoved(former.root));
    }
    if unfinished_move(home).exists() {
        for record in store.all()?.into_iter().filter(|record| record.origin.project_root != project.root()) {
            relocate(project, home, isolation, record)?;
        }
        remove_within(&home.project(), &unfinished_move(home))?;
    }
    Ok(())
}

/// This file exists while some records still name the old place.
fn unfinished_move(home: &Home) -> PathBuf {
    home.project().join("moved")
}

fn find_former_place(repository: &Repository, home: &Home, store: &Store) -> Result<Option<FormerPlace>> {
    let hashes = names_in(&home.root().join("sessions")).unwrap_or_default();
    if hashes.is_empty() || !has_sessions(repository)? {
        return Ok(None);
    }
    for hash in hashes {
        let home = Home::new(home.root().to_owned(), &hash);
        let store = store.of_project(home.clone());
        let folders = std::fs::read_dir(home.sessions()).into_iter().flatten().flatten();
        let records = folders.filter_map(|folder| store.load(folder.file_name().to_str()?).ok()?);
        let mut former_root = None;
        for record in records.take(RECORDS_TRIED) {
            if repository.read_ref(&record.ref_name("base"))?.is_some() {
                former_root = Some(record.origin.project_root);
                break;
            }
        }
        if let Some(root) = former_root.filter(|root| is_vacated(root)) {
            return Ok(Some(FormerPlace { root, home, store }));
        }
    }
    Ok(None)
}

fn has_sessions(repository: &Repository) -> Result<bool> {
    Ok(!repository.list_refs(SESSION_REFS)?.is_empty())
}

/// Whether no repository is at `root` that the sessions filed there could belong to. A new clone has none.
fn is_vacated(root: &Path) -> bool {
    if !root.join(".git").exists() && !root.join("HEAD").exists() {
        return true;
    }
    matches!(Repository::discover(root), Ok(Some(other)) if matches!(has_sessions(&other), Ok(false)))
}

fn require_idle(former: &FormerPlace, isolation: &Isolation<'_>) -> Result<()> {
    for key in former.store.keys()? {
        let lock_file = former.home.locks().join(&key);
        // The file of a lock that nobody holds must stay, for recovery to find.
        let is_locked = lock_file.exists()
            && FileLock::try_acquire(&lock_file)
                .map_err(Error::Home)?
                .map(|mut lock| lock.keep_file(true))
                .is_none();
        if is_locked
            || former.store.load(&key).ok().flatten().is_some_and(|record| isolation.has_live_agent(&record))
        {
            return Err(Error::MovedWhileRunning { id: key, from: former.root.clone() });
        }
    }
    Ok(())
}

/// Rewrites the paths in a record, and mends its environment.
fn relocate(project: &Project, home: &Home, isolation: &Isolation<'_>, mut record: Record) -> Result<()> {
    if let Ok(inside) = record.origin.checkout.strip_prefix(&record.origin.project_root) {
        record.origin.checkout = project.root().components().chain(inside.components()).collect();
    }
    let is_isolated = record.is_isolated();
    for environment in std::iter::once(&mut record.environment).chain(&mut record.verify_environment) {
        let name = environment.path.file_name().unwrap_or_default();
        environment.path =
            if is_isolated { home.worktrees().join(name) } else { record.origin.checkout.clone() };
    }
    if record.status.environment_is_ready() {
        let mended = files::relocate(isolation, &record);
        project
            .reporter
            .about(&record)
            .tolerate(format_args!("mend the environment of session {}", record.id), mended);
    }
    record.origin.project_root = project.root().to_owned();
    record.guard_environment();
    write_record(&record)
}
